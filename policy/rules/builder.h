/* The inside of a policy builder, shared by the files that add rules to it. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/map.h"
#include "policy/match/compiled.h"
#include "policy/net/domain.h"
#include "policy/rules/credentials.h"

#define PROFILE_SOURCE "default profile"

enum {
    BUILDER_MAX_WARNINGS = 20,
};

struct policy_builder {
    struct arena arena;
    const char *cwd;
    const char *home;
    struct policy_switches switches;
    struct policy_relay relay;
    ARRAY(struct clause) clauses;
    ARRAY(struct muting) mutings;
    ARRAY(struct hidden_place) hidden_places;
    struct map reasons; /* a parsed entry of deniedDomains, to the text shown with its refusals */
    struct map seen;    /* a path, to what the search for links found there */
    const char *disabled_by;    /* the source of filesystem.disabled */
    const char *open_by;        /* the source of filesystem.default while it is "allow", or NULL */
    const char *all_sockets_by; /* likewise for allowAllUnixSockets while it is true */
    bool grants_worktrees;
    struct claude *claude; /* policy/claude's state, opaque here; or NULL */
    void (*free_claude)(struct claude *claude);
    const char *base;              /* where relative paths start, if not in the working directory */
    const char *fence;             /* a folder out of which no allow follows a link; or NULL */
    const char *domains_locked_by; /* the source of a key that drops further allows; or NULL */
    const char *reads_locked_by;   /* likewise */
    bool told_of_lock;
    bool adds_managed;
    size_t written_rules;
    size_t components;
    size_t path_bytes;
    struct buffer error;
    const char *warnings[BUILDER_MAX_WARNINGS + 1];
    size_t warning_count;
};

/* A rule on its way in. Its strings are copied. */
struct draft {
    enum rule_kind kind;
    const char *text;
    const char *source;
    const char *advice; /* in place of the usual one for its kind; not copied */
    const char *shown;  /* the rule as the user wrote it, if that is not `text` */
    bool literal;
    bool optional;
    bool built_in; /* not counted against the limit on rules */
};

/* Sets the error, which may be among the arguments, and returns -EINVAL. */
PRINTF_LIKE(2, 3) int builder_fail(struct policy_builder *builder, const char *format, ...);
PRINTF_LIKE(2, 3) void builder_warn(struct policy_builder *builder, const char *format, ...);

/* Checks a rule and adds it. The error does not say where the rule came from. */
int builder_add(struct policy_builder *builder, const struct draft *draft);

/* A clause for a draft, with no place yet. */
struct clause builder_clause(struct policy_builder *builder, const struct draft *draft);

/* Adds a clause for a path known to be resolved, and to need no folder made. Valid until the next.
 */
struct clause *builder_add_resolved(struct policy_builder *builder, const struct draft *draft,
                                    const char *path);

/* Counts one more rule against the limit. */
int builder_count_rule(struct policy_builder *builder);

int builder_parse_domain(struct policy_builder *builder, const char *text, struct domain *domain);

/* Checks the name of a variable, and copies it into the builder. */
int builder_keep_variable(struct policy_builder *builder, const char *text, const char **name);

/* Sets, or finds, the text shown with the refusals of an entry of deniedDomains. */
int builder_add_reason(struct policy_builder *builder, const char *entry, const char *reason);
const char *builder_find_reason(const struct policy_builder *builder, const char *entry);

/* Adds a path or glob at each place that it names. */
int paths_add(struct policy_builder *builder, const struct draft *draft);

/* The absolute path, kept in the builder, of one file as people write it. */
int paths_make_absolute(struct policy_builder *builder, const char *text, const char **path);

/* The number of components in a path. */
uint32_t paths_depth(const char *path);

/* Whether a path has a component that is too long for any rule, or any file. */
bool paths_has_long_name(const char *path);

/* Adds the components of `more` to a normalized path, taking "." and ".." at their word. */
void paths_append(struct buffer *path, const char *more);

/* Hides the default profile's credential stores. */
int profile_hide_credentials(struct policy_builder *builder);

/* Grants the git directories of the linked worktrees that `policy` lets the run change. */
bool worktree_add_grants(struct policy_builder *builder, const struct policy *policy);

/* Refuses settings of the relay that do not fit together; copies them into a policy. */
int relay_settings_check(struct policy_builder *builder);
void relay_settings_compile(struct policy *policy, const struct policy_builder *builder);
