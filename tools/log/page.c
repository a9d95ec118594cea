/* All runs as one HTML page: page.html, with the runs as JSON in place of its marker. */
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "tools/log/views.h"

#include <fcntl.h>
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
    BIT_CACHE = 32,
};

enum {
    MAX_COMMAND = 16 << 10, /* bytes of one command line */
};

/*
 * Adds a string to a list, spelled as a terminal would show it. Unlike json_put_string it escapes
 * "<", so that no string can end the script element that holds the data.
 */
static void add_string(struct buffer *out, const char *prefix, const char *text)
{
    AUTO_BUFFER struct buffer shown = {0};
    buffer_add(&shown, prefix);
    quote_printable(&shown, text);
    buffer_add(out, out->data[out->length - 1] == '[' ? "\"" : ",\"");
    for (const char *at = buffer_text(&shown); *at;) {
        size_t length = strcspn(at, "\"\\<");
        buffer_append(out, at, length);
        at += length;
        if (*at)
            buffer_format(out, "\\u%04x", (unsigned)*at++);
    }
    buffer_add_char(out, '"');
}

static void add_path(struct buffer *out, const struct activity *activity, const char *path)
{
    const char *prefix;
    const char *rest = activity_shorten(activity, path, &prefix);
    add_string(out, prefix, rest);
}

/* A row names its program by an index into the list of names. */
struct program_table {
    struct map numbers; /* from a name to its index plus one */
    ARRAY(const char *) names;
};

static void begin_row(struct buffer *out, const struct activity *activity,
                      struct program_table *programs, const char *program, int64_t time)
{
    int64_t *number = map_insert(&programs->numbers, program, strlen(program), sizeof(*number));
    if (!*number) {
        *number = (int64_t)programs->numbers.count;
        *ARRAY_ADD(programs->names) = *program ? program : "(unknown program)";
    }
    json_open(out, NULL, '[');
    json_put_number(out, NULL, *number - 1);
    json_put_number(out, NULL,
                    activity->began >= 0 && time > activity->began ? time - activity->began : 0);
}

static void add_facts(struct buffer *out, const struct effect_facts *facts)
{
    json_put_number(out, NULL, facts->has_mode ? (int64_t)facts->mode : -1);
    json_put_number(out, NULL, facts->has_size ? facts->size : -1);
    add_string(out, "", facts->sha256 ?: "");
    add_string(out, "", facts->points_to ?: "");
}

static void add_commands(struct buffer *out, const struct activity *activity,
                         struct program_table *programs)
{
    const struct process_tree *tree = &activity->processes;
    json_open(out, "commands", '[');
    for (uint32_t number = 0; (number = processes_next(tree, number));) {
        const struct logged_command *command = &tree->commands.items[number];
        if (!command->is_shown)
            continue;
        AUTO_BUFFER struct buffer line = {0};
        processes_add_line(&line, command, MAX_COMMAND);
        begin_row(out, activity, programs, command->program, command->time);
        json_put_number(out, NULL, number);
        json_put_number(out, NULL, command->parent);
        json_put_number(out, NULL, command->pid);
        add_string(out, "", buffer_text(&line));
        add_path(out, activity, command->cwd);
        add_path(out, activity, command->made ?: "");
        json_put_number(out, NULL, command->is_gone);
        json_put_number(out, NULL, command->is_context);
        json_put_number(out, NULL, activity_is_misnamed(activity, command));
        json_close(out, ']');
    }
    json_close(out, ']');
}

static void add_changes(struct buffer *out, const struct activity *activity,
                        struct program_table *programs)
{
    json_open(out, "changes", '[');
    for (size_t i = 0; i < activity->files.changes.count; i++) {
        const struct effect_change *change = &activity->files.changes.items[i];
        begin_row(out, activity, programs, change->program, change->time);
        json_put_number(out, NULL, change->kind);
        json_put_number(out, NULL,
                        change->is_folder * BIT_FOLDER | change->is_written * BIT_WRITTEN |
                            change->has_attributes * BIT_ATTRIBUTES |
                            change->replaces * BIT_REPLACES | change->is_flagged * BIT_FLAGGED |
                            (activity_cache_length(activity, change) > 0) * BIT_CACHE);
        add_path(out, activity, change->path);
        add_path(out, activity, change->from ?: "");
        json_put_number(out, NULL, change->command);
        add_facts(out, &change->facts);
        json_close(out, ']');
    }
    json_close(out, ']');
}

static void add_events(struct buffer *out, const struct activity *activity,
                       struct program_table *programs)
{
    json_open(out, "notes", '[');
    for (size_t i = 0; i < activity->events.count; i++) {
        const struct activity_event *event = &activity->events.items[i];
        begin_row(out, activity, programs, event->program, event->time);
        json_put_string(out, NULL, activity_kind_names[event->kind]);
        json_put_number(out, NULL, (int64_t)event->count);
        add_string(out, "", event->op);
        add_path(out, activity, event->target);
        add_string(out, "", event->rule);
        json_put_number(out, NULL, event->command);
        add_string(out, "", event->server_name);
        json_put_number(out, NULL, event->has_bytes ? event->sent : -1);
        json_put_number(out, NULL, event->received);
        json_put_number(out, NULL, event->mode);
        json_close(out, ']');
    }
    json_close(out, ']');
}

void view_add_to_page(struct buffer *data, const struct activity *activity)
{
    struct program_table programs = {0};
    if (!data->length)
        buffer_append(data, log_page, (size_t)(strstr(log_page, marker) - log_page));
    json_open(data, NULL, '{');
    json_open(data, "about", '[');
    add_string(data, "", activity->command);
    add_string(data, "", activity->cwd);
    add_string(data, "", activity->began_text);
    add_string(data, "", activity->unrecorded ?: "");
    json_close(data, ']');
    add_commands(data, activity, &programs);
    add_changes(data, activity, &programs);
    add_events(data, activity, &programs);
    json_open(data, "programs", '[');
    for (size_t i = 0; i < programs.names.count; i++)
        add_string(data, "", programs.names.items[i]);
    json_close(data, ']');
    json_open(data, "bins", '[');
    for (size_t i = 0; i < ACTIVITY_BINS; i++) {
        json_open(data, NULL, '[');
        for (size_t lane = 0; lane < LANES; lane++)
            json_put_number(data, NULL, (int64_t)activity->bins[i][lane]);
        json_close(data, ']');
    }
    json_close(data, ']');
    json_put_number(data, "watchesReads", activity->watches_reads);
    if (activity->has_exit)
        json_put_number(data, "status", activity->status);
    json_put_number(data, "onlyRefusals", activity->only_refusals);
    json_put_number(data, "isDifference", activity->is_difference);
    json_put_number(data, "isScratch", activity->is_scratch);
    json_put_number(data, "hasGap", activity->has_gap);
    json_put_number(data, "binWidth", activity->bin_width);
    json_put_number(data, "length", activity->ended - activity->began);
    json_close(data, '}');
    map_clear(&programs.numbers);
    free(programs.names.items);
}

int view_check_page(const char *path, const char *log)
{
    struct stat page;
    struct stat source;
    if (strcmp(path, "-") == 0 || lstat(path, &page) < 0)
        return 0;
    /* The logged run may have left a symlink under this name. */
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

/* The page reveals as much as the log does, so it too gets mode 0600, from mkostemp. */
static int replace(const struct buffer *data, const char *path)
{
    AUTO_FREE char *temporary =
        text_format("%.*s.stile-XXXXXX", (int)(path_last_name(path) - path), path);
    AUTO_FD int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return last_error();
    int error = buffer_write_fd(data, fd) ?: errno_of(rename(temporary, path));
    if (error < 0)
        (void)unlink(temporary);
    return error;
}

int view_save_page(struct buffer *data, const char *path)
{
    buffer_add(data, strstr(log_page, marker) + strlen(marker));
    int error = strcmp(path, "-") == 0 ? buffer_write_fd(data, STDOUT_FILENO) : replace(data, path);
    if (error < 0)
        complain("cannot write the page %s: %s", path, strerror(-error));
    return error;
}
