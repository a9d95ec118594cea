/* Settles what only compiled rules can show: a deny that stops the shell, or one that is reopened.
 */
#include "policy/base/buffer.h"
#include "policy/base/path.h"
#include "policy/claude/scopes.h"
#include "policy/match/effort.h"
#include "policy/rules/links.h"

#include <link.h>

#define AUTO_POLICY CLEANUP(free_policy)

static void free_policy(struct policy **policy)
{
    policy_free(*policy);
}

typedef bool clause_test(const struct claude *claude, const struct clause *clause, size_t index);

/* A policy of the clauses that pass a test; or NULL if their globs cost too much. */
static struct policy *compile_some(const struct policy_builder *builder,
                                   const struct clause *clauses, size_t count, clause_test *test)
{
    struct policy_builder *part = policy_builder_new(builder->cwd, NULL);
    for (size_t i = 0; i < count; i++) {
        if (clauses[i].rule.path && (!test || test(builder->claude, &clauses[i], i)))
            *ARRAY_ADD(part->clauses) = clauses[i];
    }
    struct policy *policy = NULL;
    (void)policy_compile(part, &policy);
    policy_builder_free(part);
    return policy;
}

static bool is_projects(const struct claude *claude, size_t index)
{
    return index >= claude->project_first && index < claude->project_end;
}

/* Removes the project's clauses that have been marked as RULE_IMPLICIT. */
static void sweep(struct policy_builder *builder)
{
    struct clause *clauses = builder->clauses.items;
    size_t kept = builder->claude->project_first;
    for (size_t i = kept; i < builder->clauses.count; i++) {
        if (clauses[i].rule.kind != RULE_IMPLICIT)
            clauses[kept++] = clauses[i];
    }
    builder->claude->project_end -= builder->clauses.count - kept;
    builder->clauses.count = kept;
}

static bool bears_on_shell(const struct claude *claude, const struct clause *clause, size_t index)
{
    return is_projects(claude, index) || clause->rule.kind == RULE_ALLOW_READ;
}

static struct policy *compile_project(const struct policy_builder *builder)
{
    return compile_some(builder, builder->clauses.items, builder->clauses.count, bears_on_shell);
}

static void drop_globs(struct policy_builder *builder)
{
    const char *source = NULL;
    for (size_t i = builder->claude->project_first; i < builder->claude->project_end; i++) {
        struct clause *clause = &builder->clauses.items[i];
        if (clause->rule.path && clause->pattern) {
            source = source ?: clause->rule.source;
            clause->rule.kind = RULE_IMPLICIT;
        }
    }
    if (source)
        builder_warn(builder,
                     "%s: left out the project's globs, since too many would be tried on each "
                     "name; use fewer, or give them literal folders, starts or ends",
                     source);
    sweep(builder);
}

/* A deny of a whole tree goes on holding for the project, or for reads the home directory. */
static void narrow(struct policy_builder *builder, struct clause *clause, const char *needed)
{
    struct rule *rule = &clause->rule;
    const char *rest = rule->kind == RULE_DENY_WRITE ? builder->claude->places.root : builder->home;
    bool stays = rest && !clause->pattern && path_is_within(rest, rule->path) &&
                 !path_is_within(needed, rest);
    builder_warn(builder, "%s: \"%.80s\" %s%s, since the shell needs %s", rule->source, rule->text,
                 stays ? "holds only for " : "has no effect", stays ? rest : "", needed);
    if (stays) {
        rule->path = rest;
        clause->depth = clause->settled = paths_depth(rest);
    } else {
        rule->kind = RULE_IMPLICIT;
    }
}

struct trial {
    struct policy_builder *builder;
    struct policy *policy; /* of the project's rules as they stand, or NULL */
};

static bool denies(enum rule_kind kind, enum access access)
{
    return access == ACCESS_READ ? kind == RULE_DENY_READ || kind == RULE_SECRET
                                 : kind == RULE_DENY_WRITE;
}

/* The project's fixed paths go first, and its globs only if that is not enough. */
static void keep_open(struct trial *trial, enum access access, const char *path)
{
    struct policy_builder *builder = trial->builder;
    const char *needed = links_follow(builder, path, NULL, NULL).path;
    for (int globs = 0; globs <= 1 && trial->policy; globs++) {
        struct verdict verdict = policy_check_path(trial->policy, access, needed);
        if (verdict.allow || !denies(verdict.rule->kind, access))
            return;
        for (size_t i = builder->claude->project_first; i < builder->claude->project_end; i++) {
            struct clause *clause = &builder->clauses.items[i];
            if (denies(clause->rule.kind, access) && (globs || !clause->pattern) &&
                path_is_within(needed, clause->rule.path))
                narrow(builder, clause, needed);
        }
        sweep(builder);
        policy_free(trial->policy);
        trial->policy = compile_project(builder);
    }
}

static int keep_library(struct dl_phdr_info *library, size_t size, void *trial)
{
    (void)size;
    if (library->dlpi_name[0] == '/')
        keep_open(trial, ACCESS_READ, library->dlpi_name);
    return 0;
}

void claude_keep_shell_usable(struct policy_builder *builder)
{
    static const char *const shells[] = {"/bin/sh", "/bin/bash", "/bin/zsh"};
    struct trial trial = {builder, compile_project(builder)};
    /* The other half is for the globs of the other scopes. */
    if (!trial.policy || trial.policy->effort > EFFORT_LIMIT / 2) {
        drop_globs(builder);
        policy_free(trial.policy);
        trial.policy = compile_project(builder);
    }
    /* Claude Code ends each line by writing the shell's directory to such a file. */
    keep_open(&trial, ACCESS_WRITE, "/tmp/claude-0000-cwd");
    if (builder->claude->project.file_count) {
        for (size_t i = 0; i < COUNT_OF(shells); i++)
            keep_open(&trial, ACCESS_READ, shells[i]);
        /* The loader and the C library, which the shell shares with stile. */
        dl_iterate_phdr(keep_library, &trial);
    }
    policy_free(trial.policy);
}

static bool is_managed_read_deny(const struct claude *claude, const struct clause *clause,
                                 size_t index)
{
    (void)claude;
    (void)index;
    return clause->managed && denies(clause->rule.kind, ACCESS_READ);
}

static bool is_hidden_by(const struct policy *policy, const struct clause *clause)
{
    return denies(policy_check_path(policy, ACCESS_READ, clause->rule.path).rule->kind,
                  ACCESS_READ);
}

/* What a glob will match is not known, so a project's may reopen nothing under a managed deny. */
static void bind_project(struct policy_builder *builder, const struct policy *managed)
{
    for (size_t i = builder->claude->project_first; i < builder->claude->project_end; i++) {
        struct clause *clause = &builder->clauses.items[i];
        struct rule *rule = &clause->rule;
        if ((rule->kind != RULE_ALLOW_READ && rule->kind != RULE_ALLOW_WRITE) ||
            (!clause->pattern && !is_hidden_by(managed, clause)))
            continue;
        builder_warn(builder,
                     "%s: \"%.80s\" has no effect: it could reopen what the managed settings hide",
                     rule->source, rule->text);
        rule->kind = RULE_IMPLICIT;
    }
    sweep(builder);
}

void claude_keep_closed(struct policy_builder *builder)
{
    const struct claude *claude = builder->claude;
    struct clause *clauses = builder->clauses.items;
    if (claude->project.trusted) {
        AUTO_POLICY struct policy *managed =
            compile_some(builder, clauses, builder->clauses.count, is_managed_read_deny);
        if (managed && managed->clause_count)
            bind_project(builder, managed);
    }
    if (!claude->closed.count)
        return;
    AUTO_POLICY struct policy *closed =
        compile_some(builder, claude->closed.items, claude->closed.count, NULL);
    for (size_t i = 0; i < builder->clauses.count; i++) {
        if (clauses[i].rule.kind == RULE_ALLOW_WRITE)
            clauses[i].keeps_hidden |= !closed || is_hidden_by(closed, &clauses[i]);
    }
}
