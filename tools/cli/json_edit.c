#include "tools/cli/json_edit.h"

#include "policy/base/quote.h"

static void replace(struct buffer *text, size_t start, size_t end, const char *with)
{
    struct buffer edited = {0};
    buffer_append(&edited, text->data, start);
    buffer_add(&edited, with);
    buffer_append(&edited, text->data + end, text->length - end);
    buffer_free(text);
    *text = edited;
}

/* Adds the value for a missing or null member, wrapped in one object for each remaining key. */
static void add_nested(struct buffer *out, const char *const *keys, enum json_edit_kind kind,
                       const char *value)
{
    size_t depth = 0;
    for (; keys[depth]; depth++) {
        buffer_add_char(out, '{');
        quote_json(out, keys[depth]);
        buffer_add(out, ": ");
    }
    buffer_format(out, kind == JSON_EDIT_APPEND ? "[%s]" : "%s", value);
    while (depth--)
        buffer_add_char(out, '}');
}

/* A new item goes on a line of its own if the last one has one, with the same indent. */
static void add_gap(struct buffer *out, const struct buffer *text, const struct json *last)
{
    size_t start = last->member_start;
    size_t at = start;
    while (at && (text->data[at - 1] == ' ' || text->data[at - 1] == '\t'))
        at--;
    if (!at || text->data[at - 1] != '\n') {
        buffer_add_char(out, ' ');
        return;
    }
    at -= at > 1 && text->data[at - 2] == '\r' ? 2 : 1;
    buffer_append(out, text->data + at, start - at);
}

static void add_last(struct buffer *text, const struct json *parent, const char *item)
{
    const struct json *last = parent->first;
    while (last && last->next)
        last = last->next;
    AUTO_BUFFER struct buffer added = {0};
    if (last) {
        buffer_add_char(&added, ',');
        add_gap(&added, text, last);
    }
    buffer_add(&added, item);
    size_t at = last ? last->end : parent->start + 1;
    replace(text, at, at, added.data);
}

static const struct json *find_member(const struct json *object, const char *key)
{
    const struct json *member = object->first;
    while (member && strcmp(member->key, key) != 0)
        member = member->next;
    return member;
}

static int refuse(struct json_fault *fault, const struct json *value, const char *wanted)
{
    fault->place = value->place;
    buffer_format(&fault->message, "this value is not %s", wanted);
    return -EINVAL;
}

static int edit_from(struct buffer *text, const struct json *at, const char *const *keys,
                     enum json_edit_kind kind, const char *value, struct json_fault *fault)
{
    AUTO_BUFFER struct buffer added = {0};
    for (; *keys && at->type != JSON_NULL; keys++) {
        if (at->type != JSON_OBJECT)
            return refuse(fault, at, "an object");
        const struct json *member = find_member(at, *keys);
        if (!member) {
            quote_json(&added, *keys);
            buffer_add(&added, ": ");
            add_nested(&added, keys + 1, kind, value);
            add_last(text, at, added.data);
            return 0;
        }
        at = member;
    }
    if (at->type == JSON_NULL || kind == JSON_EDIT_SET) {
        add_nested(&added, keys, kind, value);
    } else if (at->type == JSON_ARRAY) {
        add_last(text, at, value);
        return 0;
    } else if (at->type == JSON_STRING) {
        buffer_format(&added, "[%.*s, %s]", (int)(at->end - at->start), text->data + at->start,
                      value);
    } else {
        return refuse(fault, at, "a list");
    }
    replace(text, at->start, at->end, added.data);
    return 0;
}

int json_edit_apply(struct buffer *text, const char *const *keys, enum json_edit_kind kind,
                    const char *value, struct json_fault *fault)
{
    if (!text->length)
        buffer_add(text, "{}\n");
    AUTO_ARENA struct arena arena = {0};
    const struct json *root = NULL;
    int error = json_parse(&arena, text->data, text->length, &root, fault);
    return error < 0 ? error : edit_from(text, root, keys, kind, value, fault);
}
