/* The key "stile" in the user's own settings, in which `stile setup claude` keeps its options. */
#include "policy/claude/internal.h"
#include "policy/presets/presets.h"

static int read_presets(struct reading *reading, const struct json *list)
{
    READING_FOREACH(item, list) {
        int error = reading_expect(reading, list->key, item, JSON_STRING, "a list of strings");
        if (error < 0)
            return error;
        const struct preset *preset = preset_find(item->text);
        if (!preset)
            return reading_fail(reading, item->place,
                                "there is no preset \"%.80s\"; write one that --preset takes",
                                item->text);
        reading->builder->switches.presets |= preset_bit(preset);
    }
    return 0;
}

static int read_choice(struct reading *reading, const struct json *member)
{
    struct claude_modes *modes = &reading->builder->claude->modes;
    if (strcmp(member->key, "presets") == 0)
        return read_presets(reading, member);
    bool *field = strcmp(member->key, "undoable") == 0 ? &modes->undoable
                  : strcmp(member->key, "audit") == 0  ? &modes->audit
                                                       : NULL;
    if (!field)
        return reading_fail(reading, member->key_place,
                            "\"%s\" takes presets, undoable and audit, not \"%.80s\"",
                            CLAUDE_CHOICES_KEY, member->key);
    *field = json_is_true(member);
    return reading_expect(reading, member->key, member, JSON_BOOLEAN,
                          "true or false, without quotes");
}

int claude_read_choices(struct policy_builder *builder, const struct claude_file *file)
{
    struct reading reading = {builder, file->path};
    const struct json *choices = json_member(file->top, CLAUDE_CHOICES_KEY);
    if (!choices || choices->type == JSON_NULL)
        return 0;
    int error = reading_expect(&reading, choices->key, choices, JSON_OBJECT, NULL);
    JSON_FOREACH(member, choices, JSON_OBJECT) {
        if (!error && !json_is_remark(member->key) && member->type != JSON_NULL)
            error = read_choice(&reading, member);
    }
    return error;
}
