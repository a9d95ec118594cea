/* The inside of a policy, shared by the files that compile it and decide with it. */
#pragma once

#include "policy/match/automaton.h"
#include "policy/match/folders.h"
#include "policy/net/url_rule.h"
#include "policy/policy.h"

/*
 * A rule in the form that is matched. One written rule becomes several clauses if its path passes
 * through symlinks: one for the path as written, and one for each place that it leads to.
 */
struct clause {
    struct rule rule;
    const struct rule *stored; /* in a policy: `rule` as verdicts give it. See rule_store.h */
    const char *pattern;       /* the components that follow `rule.path` in a glob, or NULL */
    uint32_t depth;            /* the number of components in `rule.path` */
    uint32_t existing;         /* how many of those, from the first, exist as folders */
    uint32_t weight;           /* the literal bytes in a glob's last component */
    bool exact;                /* covers nothing below what it matches */
    bool keeps_hidden;         /* a grant that lifts no read deny */
    bool anchored;             /* an allow on whose literal path no symlink may be made */
    bool optional;             /* dropped under filesystem.disabled */
    bool managed;              /* from managed settings, so policy_swap_domains keeps it */
    bool is_granted; /* by the user during a session, so policy_swap_domains keeps it too */
    bool is_store;   /* hides a credential store, and keeps broader write grants out of it */
    bool is_implied; /* a grant of the working directory, or another that the user did not name */
    bool stays_missing; /* a literal allow of a missing path, which it does not let the run make */
    bool is_void;       /* an implied grant inside a credential store, which is left out */
};

/* What a clause marks on the automaton's nodes. The marked value is always the clause. */
enum label {
    /* Where a rule matches. These apply to everything below as well. */
    AT_PRIVATE,
    AT_SCRATCH,
    AT_WRITE,
    AT_NO_WRITE,
    AT_NO_DELETE,
    AT_SOCKET,
    AT_STORE,
    AT_BLANK,
    AT_VISIBLE, /* readable in an isolated run, unless a deny covers it */
    AT_SECRET,
    AT_SECRET_GLOB,
    AT_HIDDEN,
    AT_HIDDEN_GLOB,
    AT_OPEN,
    AT_OPEN_GLOB,
    /* Where a rule matches that covers nothing below. */
    ONLY_DEVICE,
    ONLY_WRITE,
    ONLY_SOCKET,
    ONLY_OPEN_GLOB,
    /* On the folders above a rule's path. */
    ABOVE_GRANT,
    ABOVE_NO_CHANGE,
    ABOVE_HIDDEN,
    ABOVE_OPEN,
    ABOVE_PRIVATE,
    FOLDER_OF_OPEN_GLOB,
    FOLDER_TO_CREATE_IN,
};

#define LABEL(label) (1U << (label))
#define INHERITED_LABELS (LABEL(ONLY_DEVICE) - 1)

/* A pair from ignoreViolations. */
struct muting {
    const char *command;
    const char *target;
};

struct url_rule {
    const struct rule *rule;
    const struct url_entry *entry;
};

/* A zeroed index is empty and ready. */
struct host_index {
    struct hash_table rules;             /* by name or block, and port */
    ARRAY(const struct rule *) patterns; /* denies such as "example.*", tried in turn */
    ARRAY(struct url_rule) urls;         /* the rules on requests */
    struct arena arena;                  /* holds their entries, and the table */
    bool has_prefix[129];                /* which prefix lengths occur in address blocks */
};

struct policy {
    struct arena arena;
    const char *cwd;
    const char *home;
    struct policy_switches switches;
    struct policy_relay relay;
    struct clause *clauses;
    size_t clause_count;
    struct muting *mutings;
    size_t muting_count;
    struct automaton paths;
    uint64_t effort; /* see effort_of_step; zero without globs */
    struct folder_index folders;
    struct host_index hosts;
    const struct rule *dynamic_read_rule;
    bool domains_are_locked; /* only managed clauses allow any */
    bool reads_are_locked;   /* likewise */
};

/* Builds the automaton from the clauses, and finds the rule that makes reads dynamic. */
void match_compile(struct policy *policy);

/* Walks to the working directory and to the rules' folders, so that verdicts can start there. */
void match_walk_to_folders(struct policy *policy);

/* If some name could take more than EFFORT_LIMIT to judge, the costliest glob; else NULL. */
const struct rule *match_find_excess(const struct policy *policy);

/* Indexes a validated network rule, and ignores other kinds. The rule must not move. */
void host_index_add(struct host_index *hosts, const struct rule *rule);
void host_index_free(struct host_index *hosts);

/* Whether a rule denies every request to its host, and so refuses the host itself. */
bool host_index_refuses_host(const struct url_rule *url);
