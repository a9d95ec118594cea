/* A run's activity as JSON Lines, with names spelled as the log spells them. */
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/text.h"
#include "tools/log/views.h"
#include "tools/records/input.h"

static void add_text(struct buffer *out, const char *name, const char *value)
{
    if (value && *value)
        json_put_string(out, name, value);
}

static void begin(struct buffer *out, size_t run, const char *kind, const char *program,
                  uint32_t command)
{
    json_open(out, NULL, '{');
    json_put_number(out, "run", (int64_t)run);
    json_put_string(out, "kind", kind);
    add_text(out, "exe", program);
    json_put_number_if_set(out, "command", command);
}

static void add_mode(struct buffer *out, mode_t mode)
{
    AUTO_FREE char *octal = text_format("%04o", mode);
    json_put_string(out, "mode", octal);
}

static void add_command(struct buffer *out, size_t run, const struct logged_command *command,
                        uint32_t number)
{
    begin(out, run, command->is_context ? "context" : "ran", command->program, number);
    json_put_number_if_set(out, "parent", command->parent);
    json_put_number(out, "pid", command->pid);
    json_open(out, "argv", '[');
    const char *word = command->words;
    for (uint32_t i = 0; i < command->word_count; i++, word += strlen(word) + 1)
        json_put_string(out, NULL, word);
    json_close(out, ']');
    json_put_flag_if_set(out, "argv_cut", command->is_cut);
    add_text(out, "cwd", command->cwd);
    add_text(out, "made", command->made);
    json_put_flag_if_set(out, "gone", command->is_gone);
    buffer_add(out, "}\n");
}

static void add_event(struct buffer *out, size_t run, const struct activity_event *event)
{
    begin(out, run, activity_kind_names[event->kind], event->program, event->command);
    add_text(out, "op", event->op);
    add_text(out, "target", event->target);
    add_text(out, "rule", event->rule);
    json_put_number(out, "count", (int64_t)event->count);
    add_text(out, "server_name", event->server_name);
    if (event->has_bytes) {
        json_put_number(out, "sent", event->sent);
        json_put_number(out, "received", event->received);
    }
    if (event->kind == ACTIVITY_SETUID)
        add_mode(out, event->mode);
    buffer_add(out, "}\n");
}

static void add_change(struct buffer *out, size_t run, const struct effect_change *change)
{
    begin(out, run, effect_kind_name(change->kind), change->program, change->command);
    add_text(out, "path", change->path);
    add_text(out, "from", change->from);
    json_put_flag_if_set(out, "folder", change->is_folder);
    json_put_flag_if_set(out, "written", change->is_written);
    json_put_flag_if_set(out, "attributes", change->has_attributes);
    json_put_flag_if_set(out, "replaces", change->replaces);
    json_put_flag_if_set(out, "flagged", change->is_flagged);
    if (change->facts.has_mode)
        add_mode(out, change->facts.mode);
    add_text(out, "points_to", change->facts.points_to);
    if (change->facts.has_size)
        json_put_number(out, "size", change->facts.size);
    add_text(out, "sha256", change->facts.sha256);
    buffer_add(out, "}\n");
}

/* Scripts rely on these being all the kinds of event, unless they ask for commands. */
static bool is_host_or_refusal(enum activity_kind kind)
{
    return kind <= ACTIVITY_BOUND || activity_is_refusal(kind);
}

int view_json(const struct activity *activity, size_t run)
{
    AUTO_BUFFER struct buffer out = {0};
    int error = 0;
    if (activity->unrecorded && !activity->is_by_program)
        complain("run %zu: %s", run, activity->unrecorded);
    /* With --denied every line is a refusal, so that scripts can count them. */
    for (uint32_t i = 1;
         !error && !activity->only_refusals && i < activity->processes.commands.count; i++) {
        if (activity->processes.commands.items[i].is_shown)
            add_command(&out, run, &activity->processes.commands.items[i], i);
        error = input_flush(&out, false);
    }
    for (size_t i = 0; !error && i < activity->files.changes.count; i++) {
        add_change(&out, run, &activity->files.changes.items[i]);
        error = input_flush(&out, false);
    }
    for (size_t i = 0; !error && i < activity->events.count; i++) {
        if (!activity->is_by_program || is_host_or_refusal(activity->events.items[i].kind))
            add_event(&out, run, &activity->events.items[i]);
        error = input_flush(&out, false);
    }
    return error ?: input_flush(&out, true);
}
