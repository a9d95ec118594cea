/* Digests as one HTML page: page.html, with the runs as JSON in the place of its marker. */
#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "tools/log/views.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

__asm__(".pushsection .rodata\nlog_page:\n"
        ".incbin \"tools/log/page.html\"\n.byte 0\n.popsection");
extern const char log_page[] __attribute__((visibility("hidden")));

static const char marker[] = "@RUNS@";

enum change_bit {
    BIT_FOLDER = 1,
    BIT_WRITTEN = 2,
    BIT_ATTRIBUTES = 4,
    BIT_REPLACES = 8,
    BIT_FLAGGED = 16,
};

/* A JSON string as a terminal would show it. With no "<", it cannot end its script element. */
static void add_string(struct buffer *out, const char *prefix, const char *text)
{
    AUTO_BUFFER struct buffer shown = {0};
    buffer_add(&shown, prefix);
    quote_printable(&shown, text);
    buffer_add_char(out, '"');
    for (const char *at = buffer_text(&shown); *at;) {
        size_t length = strcspn(at, "\"\\<");
        buffer_append(out, at, length);
        at += length;
        if (*at)
            buffer_format(out, "\\u%04x", (unsigned)*at++);
    }
    buffer_add(out, "\",");
}

static void add_path(struct buffer *out, const struct digest *digest, const char *path)
{
    const char *prefix;
    const char *rest = digest_shorten(digest, path, &prefix);
    add_string(out, prefix, rest);
}

static void end_list(struct buffer *out)
{
    buffer_truncate(out, out->length - (out->data[out->length - 1] == ','));
    buffer_add(out, "],");
}

struct programs {
    struct map numbers;
    struct buffer names;
};

static void begin_row(struct buffer *out, const struct digest *digest, struct programs *programs,
                      const char *program, int64_t time)
{
    size_t *number = map_insert(&programs->numbers, program, strlen(program), sizeof(*number));
    if (!*number) {
        *number = programs->numbers.count;
        add_string(&programs->names, "", *program ? program : "(unknown program)");
    }
    buffer_format(out, "[%zu,%" PRId64 ",", *number - 1,
                  digest->began >= 0 && time > digest->began ? time - digest->began : 0);
}

static void add_changes(struct buffer *out, const struct digest *digest, struct programs *programs)
{
    buffer_add(out, "\"changes\":[");
    for (size_t i = 0; i < digest->files.changes.count; i++) {
        const struct effect_change *change = &digest->files.changes.items[i];
        begin_row(out, digest, programs, change->program, change->time);
        buffer_format(out, "%d,%d,", change->kind,
                      change->is_folder * BIT_FOLDER | change->is_written * BIT_WRITTEN |
                          change->has_attributes * BIT_ATTRIBUTES |
                          change->replaces * BIT_REPLACES | change->is_flagged * BIT_FLAGGED);
        add_path(out, digest, change->path);
        if (change->from)
            add_path(out, digest, change->from);
        end_list(out);
    }
    end_list(out);
}

static void add_notes(struct buffer *out, const struct digest *digest, struct programs *programs,
                      bool only_refusals)
{
    buffer_add(out, "\"notes\":[");
    for (size_t i = 0; i < digest->notes.count; i++) {
        const struct note *note = &digest->notes.items[i];
        if (only_refusals && note->kind < NOTE_REFUSED)
            continue;
        begin_row(out, digest, programs, note->program, note->time);
        buffer_format(out, "\"%s\",%zu,", digest_note_name(note->kind), note->count);
        add_string(out, "", note->op);
        add_string(out, "", note->target);
        add_string(out, "", note->rule);
        end_list(out);
    }
    end_list(out);
}

void view_add_to_page(struct buffer *data, const struct digest *digest, bool only_refusals)
{
    struct programs programs = {0};
    buffer_add(data, data->length ? ",{\"about\":[" : "{\"about\":[");
    add_string(data, "", digest->command);
    add_string(data, "", digest->cwd);
    add_string(data, "", digest->began_text);
    end_list(data);
    add_changes(data, digest, &programs);
    add_notes(data, digest, &programs, only_refusals);
    buffer_format(data, "\"programs\":[%s", buffer_text(&programs.names));
    end_list(data);
    buffer_add(data, "\"bins\":[");
    for (size_t i = 0; i < DIGEST_BINS; i++)
        buffer_format(data, "[%zu,%zu,%zu],", digest->bins[i][LANE_FILES],
                      digest->bins[i][LANE_NETWORK], digest->bins[i][LANE_REFUSED]);
    end_list(data);
    buffer_format(data, "\"watchesReads\":%d,", digest->watches_reads);
    if (digest->has_exit)
        buffer_format(data, "\"status\":%d,", digest->status);
    buffer_format(data, "\"onlyRefusals\":%d,\"binWidth\":%" PRId64 ",\"length\":%" PRId64 "}",
                  only_refusals, digest->bin_width, digest->ended - digest->began);
    map_clear(&programs.numbers);
    buffer_free(&programs.names);
}

int view_check_page(const char *path, const char *log)
{
    struct stat page;
    struct stat source;
    if (strcmp(path, "-") == 0 || lstat(path, &page) < 0)
        return 0;
    /* The run may have left a link under the name. */
    if (!S_ISREG(page.st_mode)) {
        complain("%s is not a plain file, so it was left alone; name another, or - for "
                 "standard output",
                 path);
        return -EINVAL;
    }
    if ((strcmp(log, "-") == 0 ? fstat(STDIN_FILENO, &source) : stat(log, &source)) == 0 &&
        source.st_dev == page.st_dev && source.st_ino == page.st_ino) {
        complain("%s is the log itself; name another file for the page", path);
        return -EINVAL;
    }
    return 0;
}

static int write_page(int fd, const struct buffer *data)
{
    const char *place = must(strstr(log_page, marker));
    AUTO_BUFFER struct buffer head = {0};
    AUTO_BUFFER struct buffer tail = {0};
    buffer_append(&head, log_page, (size_t)(place - log_page));
    buffer_add(&tail, place + strlen(marker));
    return buffer_write_fd(&head, fd) ?: buffer_write_fd(data, fd) ?: buffer_write_fd(&tail, fd);
}

/* The page tells what the log does, so it has the same mode. */
static int replace(const struct buffer *data, const char *path)
{
    AUTO_FREE char *draft =
        text_format("%.*s.stile-XXXXXX", (int)(path_last_name(path) - path), path);
    AUTO_FD int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return last_error();
    int error = write_page(fd, data) ?: errno_of(rename(draft, path));
    if (error < 0)
        (void)unlink(draft);
    return error;
}

int view_save_page(const struct buffer *data, const char *path)
{
    int error = strcmp(path, "-") == 0 ? write_page(STDOUT_FILENO, data) : replace(data, path);
    if (error < 0)
        complain("cannot write the page %s: %s", path, strerror(-error));
    return error;
}
