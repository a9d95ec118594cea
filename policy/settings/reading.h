/* One settings file on its way into a builder, shared by the files that read its keys. */
#pragma once

#include "policy/base/json.h"
#include "policy/rules/builder.h"
#include "policy/settings/keys.h"

struct reading {
    struct policy_builder *builder;
    const char *name;
    struct buffer source; /* of the rule being added */
    size_t unknown_keys;
    bool is_loose; /* the text is parsed as Claude Code parses it */
    /* In Claude Code's shape: is tried first on each member, and returns 1 for one that it read. */
    int (*read_other)(struct reading *reading, enum section section, const struct json *member);
    /* In Claude Code's shape: takes the place of builder_add. */
    int (*add)(struct policy_builder *builder, const struct draft *draft);
};

/* Parses settings, which must be one object. */
int reading_parse(struct reading *reading, struct arena *arena, const char *text, size_t length,
                  const struct json **top);

/* Sets the builder's error, with its place in the file, and returns -EINVAL. */
PRINTF_LIKE(3, 4)
int reading_fail(struct reading *reading, struct json_place place, const char *format, ...);

/* Says where in the file the builder's present error arose. */
int reading_locate(struct reading *reading, const struct key *key, struct json_place place);

/* Fails unless the value has this type. `wanted` describes it, if the type's name will not do. */
int reading_expect(struct reading *reading, const struct key *key, const struct json *value,
                   enum json_type type, const char *wanted);

/* "FILE:LINE", for as long as the builder lives. */
const char *reading_source(struct reading *reading, const struct json *value);

int reading_add_rule(struct reading *reading, const struct key *key, enum rule_kind kind,
                     const struct json *text, bool literal);

/* Wherever a list is due, a lone item stands for a list of one. */
const struct json *reading_first_item(const struct json *list);
const struct json *reading_next_item(const struct json *list, const struct json *item);

/* Checks every key of an object, and takes in those that can be read one by one. */
int reading_section(struct reading *reading, enum section section, const struct json *object);

/* The keys of policy/relay.h. The entry of a mask has been through reading_section. */
int reading_proxy_port(struct reading *reading, const struct key *key, const struct json *value);
int reading_parent_proxy(struct reading *reading, const struct key *key, const struct json *value);
int reading_tls(struct reading *reading, const struct key *key, const struct json *value);
int reading_mask(struct reading *reading, enum section section, const struct json *entry);
