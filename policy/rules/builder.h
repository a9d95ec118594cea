/* The inside of a policy builder, shared by the files that add rules to it. */
#pragma once

#include "policy/base/limit.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/match/compiled.h"
#include "policy/net/domain.h"
#include "policy/rules/rule_store.h"

#define PROFILE_SOURCE "default profile"

enum {
    BUILDER_MAX_WARNINGS = 20,
};

/* One path at which a credential store, or a file that it links to, is hidden. */
struct hidden_path {
    const char *text; /* the store's name in messages */
    const char *path;
    const char *owner; /* a grant on this folder also opens this path; or NULL */
    const char *entry; /* the store or the link, as a path below `owner` */
    bool is_missing;
    bool is_public; /* a file that stays readable in the store `owner` */
};

/* What counts against the POLICY_MAX_ limits. */
struct builder_usage {
    size_t rules, components, path_bytes, request_rules;
};

struct policy_builder {
    struct arena arena;
    const char *cwd; /* the project: under --project, the top of the repository */
    const char *home;
    const char *start;        /* the real working directory, if that is not `cwd`; or NULL */
    const char *state_folder; /* or NULL */
    struct policy_switches switches;
    struct policy_relay relay;
    struct limit limits[LIMIT_COUNT];
    ARRAY(struct clause) clauses;
    ARRAY(struct muting) mutings;
    ARRAY(struct hidden_path) hidden_paths;
    struct map reasons;           /* from an entry of deniedDomains to the text of its refusals */
    struct map link_cache;        /* from a path to what lstat and readlink found there */
    const char *disabled_by;      /* the source of filesystem.disabled */
    const char *default_allow_by; /* of filesystem.default while it is "allow"; or NULL */
    const char *all_sockets_by;   /* likewise for allowAllUnixSockets while it is true */
    bool grants_worktrees;
    struct rule_store *store; /* holds the rules of compiled policies; or NULL */
    struct claude *claude;    /* policy/claude's state, opaque here; or NULL */
    void (*free_claude)(struct claude *claude);
    const char *base;              /* where relative paths start, if not in the working directory */
    const char *untrusted_root;    /* an allow follows no symlink inside this folder; or NULL */
    const char *domains_locked_by; /* the source of a key that bars more allows, or NULL */
    const char *reads_locked_by;   /* likewise */
    bool told_of_lock;
    bool adds_managed;
    struct builder_usage used;
    struct buffer error;
    const char *warnings[BUILDER_MAX_WARNINGS + 1];
    size_t warning_count;
};

/* A rule as it was written, before builder_add turns it into clauses. Its strings are copied. */
struct rule_spec {
    enum rule_kind kind;
    const char *text;
    const char *source;
    const char *advice; /* replaces the usual advice for its kind; not copied */
    const char *shown;  /* the rule as the user wrote it, if that is not `text` */
    bool literal;
    bool optional;
    bool built_in; /* not counted against the limit on rules */
};

/* Sets the error, which may be among the arguments, and returns -EINVAL. */
PRINTF_LIKE(2, 3) int builder_fail(struct policy_builder *builder, const char *format, ...);
PRINTF_LIKE(2, 3) void builder_warn(struct policy_builder *builder, const char *format, ...);

/* Checks a rule and adds it. The error does not say where the rule came from. */
int builder_add(struct policy_builder *builder, const struct rule_spec *spec);

/* The same, with the rule's source at the start of the error. */
int builder_add_sourced(struct policy_builder *builder, const struct rule_spec *spec);

/* Starts a clause for a rule. It has no path yet. */
struct clause builder_clause(struct policy_builder *builder, const struct rule_spec *spec);

/* Adds a clause for a resolved path that exists. The result is valid until the next addition. */
struct clause *builder_add_resolved(struct policy_builder *builder, const struct rule_spec *spec,
                                    const char *path);

/* Counts one more rule against the limit. */
int builder_count_rule(struct policy_builder *builder);

int builder_parse_domain(struct policy_builder *builder, const char *text, struct domain *domain);

/* Checks the name of a variable, and copies it into the builder. */
int builder_keep_variable(struct policy_builder *builder, const char *text, const char **name);

/* Sets, or finds, the text shown with the refusals of an entry of deniedDomains. */
int builder_add_reason(struct policy_builder *builder, const char *entry, const char *reason);
const char *builder_find_reason(const struct policy_builder *builder, const char *entry);

/* Adds a path or glob: one clause as written, and one for each place that a link leads it to. */
int paths_add(struct policy_builder *builder, const struct rule_spec *spec);

/* Expands "~" and a relative start in a literal path. The result lives in the builder. */
int paths_make_absolute(struct policy_builder *builder, const char *text, const char **path);

uint32_t paths_depth(const char *path);

/* Whether a path has a component that is too long for any rule, or any file. */
bool paths_has_long_name(const char *path);

/* An absolute path with "." and ".." taken out as text, not by following links. To be freed. */
char *paths_normalize(const char *path);

/* Adds rules for `hidden_paths`, and voids the implied grants that lie inside a store. */
void credentials_add_rules(struct policy_builder *builder);

/* Both list the credential stores in `hidden_paths`. The second warns if cwd is inside one. */
void credentials_find(struct policy_builder *builder);
void credentials_hide(struct policy_builder *builder);

/* Grants the git directories of the linked worktrees that `policy` lets the run change. */
bool worktree_add_grants(struct policy_builder *builder, const struct policy *policy);

/* Checks and adds a rule on requests. */
int requests_add(struct policy_builder *builder, const struct rule_spec *spec);
/* Fails if a setting would lead around those rules. */
int requests_check(struct policy_builder *builder);

/* Copies the proxy, TLS and mask settings into a policy. */
void relay_settings_compile(struct policy *policy, const struct policy_builder *builder);

/* Whether two builders agree on all that the relay is started with. */
bool relay_settings_are_same(const struct policy_builder *a, const struct policy_builder *b);

/* Where a path led when its symlinks were followed. */
struct link_end {
    const char *path;        /* lives as long as the builder */
    uint32_t existing;       /* how many of its leading components are folders */
    bool met_untrusted_link; /* it passed a link inside the builder's `untrusted_root` */
    bool exists;
};

/* Is called at each link with the whole path as it then reads, and whether the link is last. */
typedef void links_visitor(const char *path, bool ends_in_link, void *context);

/* Follows an absolute path as the kernel would, for as far as it exists. `visit` may be NULL. */
struct link_end links_follow(struct policy_builder *builder, const char *path, links_visitor *visit,
                             void *context);

/* The same, for a path that continues from `start`. */
struct link_end links_follow_from(struct policy_builder *builder, const struct link_end *start,
                                  const char *path, links_visitor *visit, void *context);

/* Caches a folder's listing, so that looking up a missing name in it needs no system call. */
void links_list(struct policy_builder *builder, const char *folder);
