/* A run's digest as JSON Lines, with names spelled as the log spells them. */
#include "policy/base/buffer.h"
#include "policy/base/quote.h"
#include "tools/log/views.h"
#include "tools/records/input.h"

static void add_text(struct buffer *out, const char *name, const char *value)
{
    if (value && *value) {
        buffer_format(out, ",\"%s\":", name);
        quote_json(out, value);
    }
}

static void add_flag(struct buffer *out, const char *name, bool value)
{
    if (value)
        buffer_format(out, ",\"%s\":true", name);
}

static void begin(struct buffer *out, size_t run, const char *kind, const char *program)
{
    buffer_format(out, "{\"run\":%zu,\"kind\":\"%s\"", run, kind);
    add_text(out, "exe", program);
}

static void add_change(struct buffer *out, size_t run, const struct effect_change *change)
{
    begin(out, run, effect_kind_name(change->kind), change->program);
    add_text(out, "path", change->path);
    add_text(out, "from", change->from);
    add_flag(out, "folder", change->is_folder);
    add_flag(out, "written", change->is_written);
    add_flag(out, "attributes", change->has_attributes);
    add_flag(out, "replaces", change->replaces);
    add_flag(out, "flagged", change->is_flagged);
    buffer_add(out, "}\n");
}

int view_json(const struct digest *digest, size_t run, bool only_refusals)
{
    AUTO_BUFFER struct buffer out = {0};
    int error = 0;
    for (size_t i = 0; !error && i < digest->files.changes.count; i++) {
        add_change(&out, run, &digest->files.changes.items[i]);
        error = input_flush(&out, false);
    }
    for (size_t i = 0; !error && i < digest->notes.count; i++) {
        const struct note *note = &digest->notes.items[i];
        if (only_refusals && note->kind < NOTE_REFUSED)
            continue;
        begin(&out, run, digest_note_name(note->kind), note->program);
        add_text(&out, "op", note->op);
        add_text(&out, "target", note->target);
        add_text(&out, "rule", note->rule);
        buffer_format(&out, ",\"count\":%zu}\n", note->count);
        error = input_flush(&out, false);
    }
    return error ?: input_flush(&out, true);
}
