/*
 * JSON as people save it: with a byte-order mark, comments and trailing commas, and otherwise
 * strict. A repeated key is an error, and so is text that is not UTF-8 or that holds a NUL.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"

enum {
    JSON_MAX_DEPTH = 64,
    JSON_MAX_VALUES = 1000000,
};

enum json_type {
    JSON_NULL,
    JSON_BOOLEAN,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

/* Both count from 1, the column in characters. */
struct json_place {
    uint32_t line;
    uint32_t column;
};

struct json {
    enum json_type type;
    struct json_place place;
    struct json_place key_place;
    size_t start; /* the value's bytes in the text */
    size_t end;
    size_t member_start;      /* of its key, if it has one */
    const char *key;          /* of a member of an object */
    const char *text;         /* a string, decoded; another scalar as written, less any ".0" */
    const struct json *first; /* of an array or object */
    const struct json *next;
};

struct json_fault {
    struct json_place place;
    struct buffer message; /* the cause and the fix; the caller frees it */
};

/* Parses a whole text into values that live in `arena`, or returns -EINVAL and the fault. */
int json_parse(struct arena *arena, const char *text, size_t length, const struct json **root,
               struct json_fault *fault);

/*
 * The same, but accepts what JavaScript does. Of a repeated key the last counts, and the others
 * become remarks. A NUL or half a surrogate pair becomes U+FFFD, and bytes that are not UTF-8 stay.
 */
int json_parse_loosely(struct arena *arena, const char *text, size_t length,
                       const struct json **root, struct json_fault *fault);

/* The value at a path of keys such as "sandbox.network", or NULL. `value` may be NULL. */
const struct json *json_find(const struct json *value, const char *path);

/* Whether a key is a remark by convention: it starts with "_", "//" or "#". Those may repeat. */
bool json_is_remark(const char *key);

/* Whether a value, which may be NULL, is true. */
bool json_is_true(const struct json *value);

/* Whether a value, which may be NULL, is a string or other scalar with this text. */
bool json_is_text(const struct json *value, const char *text);

/* An object's member, or NULL. A null counts as absent. `object` may be NULL or no object. */
const struct json *json_member(const struct json *object, const char *key);

/* Loops over the children of `parent`, unless that is NULL or not of the type `wanted`. */
#define JSON_FOREACH(child, parent, wanted) \
    for (const struct json *(child) = json_first(parent, wanted); (child); (child) = (child)->next)

static inline const struct json *json_first(const struct json *parent, enum json_type wanted)
{
    return parent && parent->type == wanted ? parent->first : NULL;
}
