/* The inside of a policy, shared by the files that compile it and decide with it. */
#pragma once

#include "policy/match/automaton.h"
#include "policy/match/hosts.h"
#include "policy/policy.h"

/* A rule in one place, with what matching needs to know of it. */
struct clause {
    struct rule rule;
    const char *pattern; /* the components that follow `rule.path` in a glob, or NULL */
    uint32_t depth;      /* the number of components in `rule.path` */
    uint32_t settled;    /* how many of them, from the first, are folders already there */
    uint32_t weight;     /* the literal bytes in a glob's last component */
    bool exact;          /* covers nothing below what it matches */
    bool keeps_hidden;   /* a write grant that does not reopen reading */
    bool anchored;       /* an allow on whose literal path no symlink may be made */
    bool optional;       /* void under filesystem.disabled */
    bool managed;        /* an administrator's, which no new domain list displaces */
    bool is_store;   /* a read deny of a credential store, which also keeps broader grants out */
    bool is_implied; /* a grant of the working directory, or another that the user did not name */
    bool is_void;    /* an implied grant inside a credential store, which is left out */
};

/* A pair from ignoreViolations. */
struct muting {
    const char *command;
    const char *target;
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
    uint64_t effort;                /* see match/effort.h; zero without globs */
    const struct walk *walk_to_cwd; /* or NULL */
    size_t cwd_length;
    struct hosts hosts;
    const struct rule *dynamic_read_rule;
    bool domains_are_locked; /* only managed clauses allow any */
};

/* Builds the automaton from the clauses, and finds the rule that makes reads dynamic. */
void files_compile(struct policy *policy);

/* Walks to the working directory once, so that verdicts below it can start from there. */
void files_walk_to_cwd(struct policy *policy);

/* If some name could take more than EFFORT_LIMIT to judge, the costliest glob; else NULL. */
const struct rule *files_find_excess(const struct policy *policy);
