#include "tools/records/input.h"

#include "policy/base/complain.h"

#include <fcntl.h>

enum {
    FLUSH_SIZE = 64 << 10,
};

int input_parse(const struct usage *usage, char **words, const char **log)
{
    int result = options_parse(usage, &words);
    if (result != 0 || (*log && !*words))
        return result;
    if (!*words || !**words) {
        complain("name a log that 'stile run --audit' wrote; see 'stile %s --help'",
                 usage->command);
        return -EINVAL;
    }
    const char *named = *words++;
    if ((result = options_parse(usage, &words)) != 0)
        return result;
    if (*words || *log) {
        complain("%s takes one log, but \"%s\" follows it; join several with cat", usage->command,
                 *words ?: named);
        return -EINVAL;
    }
    *log = named;
    return 0;
}

int input_read(const char *log, input_visitor *visit, void *context)
{
    return input_read_counting(log, visit, context, &(size_t){0});
}

int input_read_counting(const char *log, input_visitor *visit, void *context, size_t *cuts)
{
    bool is_input = strcmp(log, "-") == 0;
    const char *name = is_input ? "standard input" : log;
    AUTO_FD int fd = is_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(log, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) {
        int error = last_error();
        complain("cannot open the log %s: %s", name, strerror(-error));
        return error;
    }
    AUTO_LOG_READER struct log_reader reader = {.fd = fd};
    int result;
    while ((result = log_read(&reader)) > 0) {
        *cuts += result == LOG_CUT;
        if (result == LOG_CUT)
            complain("%s:%zu: the log is cut off here; that last record is left out", name,
                     reader.line);
        else if ((result = visit(&reader.record, reader.line, context)) < 0)
            return result;
    }
    if (result < 0 && reader.line)
        complain("%s:%zu: %s", name, reader.line, buffer_text(&reader.fault));
    else if (result < 0)
        complain("%s: %s", name, buffer_text(&reader.fault));
    return result;
}

int input_flush(struct buffer *out, bool is_last)
{
    if (!out->length || (!is_last && out->length < FLUSH_SIZE))
        return 0;
    int error = options_print(out);
    buffer_truncate(out, 0);
    return error;
}

/* A request is spelled as "POST example.com/path", with the port unless it is 80 or 443. */
static void add_request(struct buffer *out, const struct record *record, const char *place)
{
    buffer_format(out, strchr(place, ':') && *place != '[' ? "%s [%s]" : "%s %s", record->method,
                  place);
    if (record->port && record->port != 80 && record->port != 443)
        buffer_format(out, ":%d", record->port);
    buffer_add(out, record->url_path ?: "");
}

void input_add_target(struct buffer *out, const struct record *record)
{
    const char *place = record->host ?: record->address ?: record->call ?: "";
    if (record->op == RECORD_SIGNAL)
        buffer_format(out, "process %s%d", record->target < 0 ? "group " : "", abs(record->target));
    else if (record->op == RECORD_REQUEST)
        add_request(out, record, place);
    else if (record->path)
        buffer_format(out, "%s%s%s", record->path, record->to ? " to " : "", record->to ?: "");
    else if (record->port)
        buffer_format(out, strchr(place, ':') ? "[%s]:%d" : "%s:%d", place, record->port);
    else
        buffer_add(out, place);
}
