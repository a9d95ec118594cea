/* Tells whether a session's settings have changed, and carries new rules to its supervisor. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/limit.h"
#include "policy/policy.h"

/*
 * Each number differs if that part of the settings does. They ignore where a rule was written, and
 * the rules that stile derives from what is on disk. They do not resist chosen collisions.
 */
struct settings_digest {
    uint64_t lists; /* the lists of paths, hosts, ports and sockets, which can be replaced */
    uint64_t rest;  /* what a session builds on as it starts */
};

struct settings_digest renewal_digest(const struct policy_builder *builder);

/* Appends the lists, in a form that only the same version of stile reads. */
void renewal_export(const struct policy_builder *builder, struct buffer *out);

/* Returns a builder like `first`, which must outlast it, with those lists; NULL if they are bad. */
struct policy_builder *renewal_import(const struct policy_builder *first, const char *bytes,
                                      size_t size);

/* Whether `has_room` accepts the path of each write grant that `fresh` has and `first` lacks. */
bool renewal_fits(const struct policy_builder *first, const struct policy_builder *fresh,
                  bool (*has_room)(const void *context, const char *path), const void *context);

const char *policy_builder_cwd(const struct policy_builder *builder);

/* The folder that stile was started in, which under --project may lie below that one. */
const char *policy_builder_start(const struct policy_builder *builder);

/* As given to policy_add_builtins; or NULL. */
const char *policy_builder_state_folder(const struct policy_builder *builder);

/* A key of `limits` in the settings. A flag wins over it. */
struct limit policy_builder_limit(const struct policy_builder *builder, enum limit_kind kind);
