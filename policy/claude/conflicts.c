/* Finds conflicts that show only once compiled: a deny that stops the shell, or is reopened. */
#include "policy/claude/internal.h"

#include <link.h>

static bool denies(enum rule_kind kind, enum access access)
{
    if (kind == RULE_BLANK_READ)
        return true;
    return access == ACCESS_READ ? kind == RULE_DENY_READ || kind == RULE_SECRET
                                 : kind == RULE_DENY_WRITE;
}

enum selection {
    ALL_CLAUSES,
    PROJECT_AND_READ_ALLOWS,
    MANAGED_READ_DENIES,
};

/* Compiles the selected path clauses. Returns NULL if their globs cost too much. */
static struct policy *compile_some(const struct policy_builder *builder,
                                   const struct clause *clauses, size_t count, enum selection which)
{
    struct policy_builder *part = policy_builder_new(builder->cwd, NULL);
    for (size_t i = 0; i < count; i++) {
        enum rule_kind kind = clauses[i].rule.kind;
        bool is_projects = i >= builder->claude->project_first && i < builder->claude->project_end;
        bool is_wanted =
            which == ALL_CLAUSES ||
            (which == PROJECT_AND_READ_ALLOWS && (is_projects || kind == RULE_ALLOW_READ)) ||
            (which == MANAGED_READ_DENIES && clauses[i].managed && denies(kind, ACCESS_READ));
        if (clauses[i].rule.path && is_wanted)
            *ARRAY_ADD(part->clauses) = clauses[i];
    }
    struct policy *policy = NULL;
    (void)policy_compile(part, &policy);
    policy_builder_free(part);
    return policy;
}

/* Removes the project's clauses that have been marked as RULE_IMPLICIT. */
static void remove_dropped(struct policy_builder *builder)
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

static struct policy *compile_project(const struct policy_builder *builder)
{
    return compile_some(builder, builder->clauses.items, builder->clauses.count,
                        PROJECT_AND_READ_ALLOWS);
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
    remove_dropped(builder);
}

/* Drops a deny that covers `needed`, or narrows it to the project (for reads, to home). */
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
        clause->depth = clause->existing = paths_depth(rest);
    } else {
        rule->kind = RULE_IMPLICIT;
    }
}

struct shell_check {
    struct policy_builder *builder;
    struct policy *policy; /* of the project's rules as they stand, or NULL */
};

/* Keeps the project's denies off a path. Its globs are dropped only if that is still needed. */
static void keep_accessible(struct shell_check *check, enum access access, const char *path)
{
    struct policy_builder *builder = check->builder;
    const char *needed = links_follow(builder, path, NULL, NULL).path;
    for (int globs = 0; globs <= 1 && check->policy; globs++) {
        struct verdict verdict = policy_check_path(check->policy, access, needed);
        if (verdict.allow || !denies(verdict.rule->kind, access))
            return;
        for (size_t i = builder->claude->project_first; i < builder->claude->project_end; i++) {
            struct clause *clause = &builder->clauses.items[i];
            if (denies(clause->rule.kind, access) && (globs || !clause->pattern) &&
                path_is_within(needed, clause->rule.path))
                narrow(builder, clause, needed);
        }
        remove_dropped(builder);
        policy_free(check->policy);
        check->policy = compile_project(builder);
    }
}

static int keep_library(struct dl_phdr_info *library, size_t size, void *check)
{
    (void)size;
    if (library->dlpi_name[0] == '/')
        keep_accessible(check, ACCESS_READ, library->dlpi_name);
    return 0;
}

void claude_keep_shell_usable(struct policy_builder *builder)
{
    static const char *const shells[] = {"/bin/sh", "/bin/bash", "/bin/zsh"};
    struct shell_check check = {builder, compile_project(builder)};
    /* The project gets half of the limit, which leaves the rest to the other scopes. */
    if (!check.policy || check.policy->effort > EFFORT_LIMIT / 2) {
        drop_globs(builder);
        policy_free(check.policy);
        check.policy = compile_project(builder);
    }
    /* Claude Code ends each line by writing the shell's directory to such a file. */
    keep_accessible(&check, ACCESS_WRITE, "/tmp/claude-0000-cwd");
    if (builder->claude->project.file_count) {
        for (size_t i = 0; i < COUNT_OF(shells); i++)
            keep_accessible(&check, ACCESS_READ, shells[i]);
        /* The loader and the C library, which the shell shares with stile. */
        dl_iterate_phdr(keep_library, &check);
    }
    policy_free(check.policy);
}

static bool is_hidden_by(const struct policy *policy, const struct clause *clause)
{
    return denies(policy_check_path(policy, ACCESS_READ, clause->rule.path).rule->kind,
                  ACCESS_READ);
}

/* Drops a project's allows inside a managed read deny, and its globs, which might match there. */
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
    remove_dropped(builder);
}

void claude_keep_closed(struct policy_builder *builder)
{
    const struct claude *claude = builder->claude;
    struct clause *clauses = builder->clauses.items;
    if (claude->project.trusted) {
        struct policy *managed =
            compile_some(builder, clauses, builder->clauses.count, MANAGED_READ_DENIES);
        if (managed && managed->clause_count)
            bind_project(builder, managed);
        policy_free(managed);
    }
    if (!claude->closed.count)
        return;
    struct policy *closed =
        compile_some(builder, claude->closed.items, claude->closed.count, ALL_CLAUSES);
    for (size_t i = 0; i < builder->clauses.count; i++) {
        if (clauses[i].rule.kind == RULE_ALLOW_WRITE)
            clauses[i].keeps_hidden |= !closed || is_hidden_by(closed, &clauses[i]);
    }
    policy_free(closed);
}
