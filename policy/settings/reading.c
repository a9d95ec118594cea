#include "policy/settings/reading.h"

int reading_fail(struct reading *reading, struct json_place place, const char *format, ...)
{
    AUTO_BUFFER struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&message, format, arguments);
    va_end(arguments);
    return builder_fail(reading->builder, "%s:%u:%u: %s", reading->name, place.line, place.column,
                        buffer_text(&message));
}

int reading_parse(struct reading *reading, struct arena *arena, const char *text, size_t length,
                  const struct json **top)
{
    struct json_fault fault = {0};
    int error =
        (reading->is_loose ? json_parse_loosely : json_parse)(arena, text, length, top, &fault);
    if (error < 0)
        error = reading_fail(reading, fault.place, "%s", buffer_text(&fault.message));
    else if ((*top)->type != JSON_OBJECT)
        error = reading_fail(reading, (*top)->place,
                             "settings are one object, such as {\"filesystem\": {}}");
    buffer_free(&fault.message);
    return error;
}

int reading_locate(struct reading *reading, const char *key, struct json_place place)
{
    return reading_fail(reading, place, "%s: %s", key, policy_builder_error(reading->builder));
}

int reading_expect(struct reading *reading, const char *key, const struct json *value,
                   enum json_type type, const char *wanted)
{
    static const char *const names[] = {
        [JSON_NULL] = "null",       [JSON_BOOLEAN] = "true or false", [JSON_NUMBER] = "a number",
        [JSON_STRING] = "a string", [JSON_ARRAY] = "a list",          [JSON_OBJECT] = "an object",
    };
    if (value->type == type)
        return 0;
    return reading_fail(reading, value->place, "%s takes %s, not %s", key, wanted ?: names[type],
                        value->type == JSON_BOOLEAN ? value->text : names[value->type]);
}

const char *reading_source(struct reading *reading, const struct json *value)
{
    AUTO_FREE char *source = text_format("%s:%u", reading->name, value->place.line);
    return arena_string(&reading->builder->arena, source);
}

int reading_add_rule(struct reading *reading, const struct key *key, enum rule_kind kind,
                     const struct json *text, bool literal)
{
    AUTO_FREE char *source = text_format("%s:%u", reading->name, text->place.line);
    struct rule_spec spec = {
        .kind = kind,
        .text = text->text,
        .source = source,
        .literal = literal,
        .optional = key->section == SECTION_FILESYSTEM && key->type == KEY_PATHS,
    };
    if ((reading->dialect ? reading->dialect->add_rule : builder_add)(reading->builder, &spec) < 0)
        return reading_locate(reading, key->name, text->place);
    return 0;
}

int reading_refuse_typo(struct reading *reading, const struct json *member, const char *name,
                        const char *parent)
{
    struct json_place place = member->key_place;
    if (!parent)
        return reading_fail(reading, place, "unknown key \"%.80s\"; did you mean \"%s\"?",
                            member->key, name);
    if (!*parent)
        return reading_fail(reading, place, "\"%.80s\" is misplaced; put \"%s\" at the top level",
                            member->key, name);
    return reading_fail(reading, place, "\"%.80s\" is misplaced; put \"%s\" under \"%s\"",
                        member->key, name, parent);
}
