/* A run's activity as JSON Lines, with names spelled as the log spells them. */
#include "policy/base/json_writer.h"
#include "tools/log/views.h"
#include "tools/records/input.h"

static void add_text(struct buffer *out, const char *name, const char *value)
{
    if (value && *value)
        json_put_string(out, name, value);
}

static void begin(struct buffer *out, size_t run, const char *kind, const char *program)
{
    json_open(out, NULL, '{');
    json_put_number(out, "run", (int64_t)run);
    json_put_string(out, "kind", kind);
    add_text(out, "exe", program);
}

static void add_change(struct buffer *out, size_t run, const struct effect_change *change)
{
    begin(out, run, effect_kind_name(change->kind), change->program);
    add_text(out, "path", change->path);
    add_text(out, "from", change->from);
    json_put_flag_if_set(out, "folder", change->is_folder);
    json_put_flag_if_set(out, "written", change->is_written);
    json_put_flag_if_set(out, "attributes", change->has_attributes);
    json_put_flag_if_set(out, "replaces", change->replaces);
    json_put_flag_if_set(out, "flagged", change->is_flagged);
    buffer_add(out, "}\n");
}

int view_json(const struct activity *activity, size_t run)
{
    AUTO_BUFFER struct buffer out = {0};
    int error = 0;
    for (size_t i = 0; !error && i < activity->files.changes.count; i++) {
        add_change(&out, run, &activity->files.changes.items[i]);
        error = input_flush(&out, false);
    }
    for (size_t i = 0; !error && i < activity->events.count; i++) {
        const struct activity_event *event = &activity->events.items[i];
        begin(&out, run, activity_kind_names[event->kind], event->program);
        add_text(&out, "op", event->op);
        add_text(&out, "target", event->target);
        add_text(&out, "rule", event->rule);
        json_put_number(&out, "count", (int64_t)event->count);
        buffer_add(&out, "}\n");
        error = input_flush(&out, false);
    }
    return error ?: input_flush(&out, true);
}
