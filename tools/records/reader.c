#include "tools/records/reader.h"

#include "policy/base/text.h"

enum {
    CHUNK_SIZE = 64 << 10,
};

void log_reader_free(struct log_reader *reader)
{
    record_free(&reader->record);
    buffer_free(&reader->fault);
    buffer_free(&reader->input);
}

static int fill(struct log_reader *reader)
{
    char chunk[CHUNK_SIZE];
    if (reader->taken)
        buffer_drop_front(&reader->input, reader->taken);
    reader->taken = 0;
    int count = errno_of(TEMP_FAILURE_RETRY(read(reader->fd, chunk, sizeof(chunk))));
    if (count < 0) {
        buffer_format(&reader->fault, "it cannot be read: %s", strerror(-count));
        return count;
    }
    buffer_append(&reader->input, chunk, (size_t)count);
    reader->at_end = count == 0;
    return 0;
}

/* Gives the next line, or NULL. A NUL also ends a line: a crash can leave NULs in a file. */
static int next_line(struct log_reader *reader, char **line)
{
    struct buffer *input = &reader->input;
    size_t length = 0;
    for (;;) {
        length += strcspn(buffer_text(input) + reader->taken + length, "\n");
        if (reader->taken + length < input->length || reader->at_end)
            break;
        int error = fill(reader);
        if (error < 0)
            return error;
    }
    *line = reader->taken < input->length ? input->data + reader->taken : NULL;
    if (!*line)
        return 0;
    reader->line = reader->lines + 1;
    reader->lines += (*line)[length] == '\n';
    reader->taken += length + (reader->taken + length < input->length);
    (*line)[length] = '\0';
    return 0;
}

static int parse_next(struct log_reader *reader)
{
    char *line;
    do {
        int error = next_line(reader, &line);
        if (error < 0 || !line)
            return error;
        if (!reader->has_started && !line[0] && reader->line > reader->lines)
            break; /* a NUL before any record: the input is something else, and may be endless */
        if (text_starts_with(line, "\xef\xbb\xbf"))
            line += 3;
    } while (!line[strspn(line, " \t\r")]);

    if (!reader->has_started && line[strspn(line, " \t")] != '{') {
        buffer_add(&reader->fault, text_starts_with(line, "\x1f\x8b")
                                       ? "it is compressed; pass it through zcat"
                                       : "it is not an audit log");
        return -EILSEQ;
    }
    AUTO_BUFFER struct buffer why = {0};
    int error = record_parse(line, &reader->record, &why);
    if (error < 0)
        buffer_format(&reader->fault, "%s%s",
                      error == -EPROTONOSUPPORT ? "" : "broken record: ", buffer_text(&why));
    return error ?: LOG_RECORD;
}

/* Only a run's last line can have been cut off: the end or another run must come next. */
static int check_cut(struct log_reader *reader)
{
    size_t line = reader->line;
    size_t length = reader->fault.length;
    int next = parse_next(reader);
    while (next == -ENODATA && reader->record.op_name && !strcmp(reader->record.op_name, "start"))
        next = parse_next(reader);
    if (next == LOG_RECORD && reader->record.op == RECORD_START)
        reader->held_line = reader->line;
    if (next == -EPROTONOSUPPORT) {
        buffer_drop_front(&reader->fault, length);
        return next;
    }
    reader->line = line;
    bool is_cut = next == LOG_END || reader->held_line;
    buffer_truncate(&reader->fault, is_cut ? 0 : length);
    return is_cut ? LOG_CUT : -EINVAL;
}

int log_read(struct log_reader *reader)
{
    int result = reader->held_line ? LOG_RECORD : parse_next(reader);
    reader->line = reader->held_line ?: reader->line;
    reader->held_line = 0;
    if (result == -ENODATA)
        result = check_cut(reader);
    if (reader->has_started || result < 0 || reader->held_line)
        return result;
    reader->has_started = result == LOG_RECORD && reader->record.op == RECORD_START;
    if (reader->has_started)
        return result;
    static const char *const faults[] = {
        [LOG_END] = "it is empty",
        [LOG_RECORD] = "it is not a whole audit log: the first record is no \"start\"",
        [LOG_CUT] = "it is cut off within its first record, or is not an audit log",
    };
    buffer_add(&reader->fault, faults[result]);
    return -EINVAL;
}
