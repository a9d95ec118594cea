/* The state of reading one settings file into a builder, and the steps that its readers share. */
#pragma once

#include "policy/base/json.h"
#include "policy/rules/builder.h"
#include "policy/settings/keys.h"

struct reading {
    struct policy_builder *builder;
    const char *name;
    size_t unknown_keys;
    bool is_loose; /* parse with json_parse_loosely */
    /* Whether this file may set a key. If not, it has noted why, and the key is skipped. */
    bool (*admits)(struct reading *reading, const struct key *key, const struct json *value);
    const struct reading_dialect *dialect; /* NULL for stile's own format */
};

/* How another format differs when it embeds stile's keys. Claude Code's is the only one. */
struct reading_dialect {
    /* Sees each member first. Returns 1 if it read the member, and 0 to leave it to the table. */
    int (*read_member)(struct reading *reading, enum section section, const struct json *member);
    /* These replace builder_add and reading_mask. */
    int (*add_rule)(struct policy_builder *builder, const struct rule_spec *spec);
    int (*read_mask)(struct reading *reading, enum section section, const struct json *entry);
    /* Both return `error`, or 0 to carry on: after any key or entry, and after an unknown key. */
    int (*tolerate)(struct reading *reading, int error);
    int (*tolerate_unknown)(struct reading *reading, const struct key *guess,
                            const struct json *member, int error);
};

/* Parses settings, which must be one object. */
int reading_parse(struct reading *reading, struct arena *arena, const char *text, size_t length,
                  const struct json **top);

/* Sets the builder's error, with its place in the file, and returns -EINVAL. */
PRINTF_LIKE(3, 4)
int reading_fail(struct reading *reading, struct json_place place, const char *format, ...);

/* Puts the key and its place in the file before the builder's current error. */
int reading_locate(struct reading *reading, const char *key, struct json_place place);

/* Fails unless the value has this type. `wanted` describes it, if the type's name will not do. */
int reading_expect(struct reading *reading, const char *key, const struct json *value,
                   enum json_type type, const char *wanted);

/* Fails for a member that should be `name`, under `parent`: "" is the top, and NULL is here. */
int reading_refuse_typo(struct reading *reading, const struct json *member, const char *name,
                        const char *parent);

/* "FILE:LINE", for as long as the builder lives. */
const char *reading_source(struct reading *reading, const struct json *value);

int reading_add_rule(struct reading *reading, const struct key *key, enum rule_kind kind,
                     const struct json *text, bool literal);

/* Loops over a list, which may be NULL. A value that is no list counts as a list of one. */
#define READING_FOREACH(item, list)                                                       \
    for (const struct json *(item) = (list) && (list)->type == JSON_ARRAY ? (list)->first \
                                                                          : (list);       \
         (item); (item) = (item) == (list) ? NULL : (item)->next)

/* Checks every key of an object, and applies those that do not depend on their siblings. */
int reading_section(struct reading *reading, enum section section, const struct json *object);

/* These read the keys of policy/relay.h. Pass a mask's entry to reading_section first. */
int reading_proxy_port(struct reading *reading, const struct key *key, const struct json *value);
int reading_parent_proxy(struct reading *reading, const struct key *key, const struct json *value);
int reading_request_rule(struct reading *reading, const struct key *key, const struct json *item);
int reading_tls(struct reading *reading, const struct key *key, const struct json *value);
int reading_mask(struct reading *reading, enum section section, const struct json *entry);
