/* Compiles a builder's rules into a policy, and tells what a policy holds. */
#include "policy/rules/builder.h"

enum {
    MAX_SWITCH_CLAUSES = 3, /* the most that add_clauses makes from switches */
};

static void add_clause(struct policy *policy, const struct policy_builder *builder,
                       const struct clause *from)
{
    struct arena *arena = &policy->arena;
    struct clause *clause = &policy->clauses[policy->clause_count++];
    struct rule *rule = &clause->rule;
    *clause = *from;
    clause->pattern = arena_string(arena, clause->pattern);
    rule->text = arena_string(arena, rule->text);
    rule->source = arena_string(arena, rule->source);
    rule->path = arena_string(arena, rule->path);
    if (rule->kind == RULE_DENY_DOMAIN)
        rule->advice =
            arena_string(arena, builder_find_reason(builder, rule->text)) ?: rule->advice;
    if (url_rule_denies(rule->kind))
        rule->advice = arena_string(arena, rule->advice);
    clause->stored = builder->store ? rule_store_keep(builder->store, rule) : rule;
    host_index_add(&policy->hosts, clause->stored);
}

static void add_clauses(struct policy *policy, const struct policy_builder *builder)
{
    bool disabled = builder->switches.files_disabled;
    policy->clauses =
        must(calloc(builder->clauses.count + MAX_SWITCH_CLAUSES, sizeof(struct clause)));
    for (size_t i = 0; i < builder->clauses.count; i++) {
        const struct clause *clause = &builder->clauses.items[i];
        if (!clause->is_void && !(disabled && clause->optional))
            add_clause(policy, builder, clause);
    }
    if (disabled || builder->default_allow_by) {
        struct rule rule = {
            .kind = RULE_ALLOW_WRITE,
            .text = disabled ? "filesystem.disabled" : "filesystem.default",
            .source = (disabled ? builder->disabled_by : builder->default_allow_by) ?: "built-in",
            .path = "/",
        };
        add_clause(policy, builder, &(struct clause){.rule = rule, .keeps_hidden = true});
    }
    if (builder->all_sockets_by) {
        struct rule rule = {RULE_ALLOW_SOCKET, "allowAllUnixSockets", builder->all_sockets_by, "/"};
        add_clause(policy, builder, &(struct clause){.rule = rule});
        rule.path = NULL;
        rule.is_glob = true;
        add_clause(policy, builder, &(struct clause){.rule = rule, .pattern = "@*"});
    }
}

static struct policy *compile(const struct policy_builder *builder)
{
    struct policy *policy = NEW(struct policy);
    struct arena *arena = &policy->arena;
    policy->cwd = arena_string(arena, builder->cwd);
    policy->home = arena_string(arena, builder->home);
    policy->switches = builder->switches;
    policy->domains_are_locked = builder->domains_locked_by != NULL;
    policy->reads_are_locked = builder->reads_locked_by != NULL;
    policy->muting_count = builder->mutings.count;
    policy->mutings = arena_allocate(arena, policy->muting_count * sizeof(struct muting));
    for (size_t i = 0; i < policy->muting_count; i++) {
        const struct muting *muting = &builder->mutings.items[i];
        bool repeats = i > 0 && muting->command == muting[-1].command;
        policy->mutings[i].command =
            repeats ? policy->mutings[i - 1].command : arena_string(arena, muting->command);
        policy->mutings[i].target = arena_string(arena, muting->target);
    }
    relay_settings_compile(policy, builder);
    add_clauses(policy, builder);
    match_compile(policy);
    return policy;
}

static int compile_with_worktrees(struct policy_builder *builder, struct policy **policy)
{
    struct policy *compiled = compile(builder);
    const struct rule *costly = match_find_excess(compiled);
    if (costly) {
        int error =
            builder_fail(builder,
                         "%s: too many globs such as \"%.60s\" would be tried on each name; "
                         "use fewer, or give them literal folders, starts or ends",
                         costly->source, costly->text);
        policy_free(compiled);
        return error;
    }
    /* Which worktrees count depends on the verdicts, so their grants take a second pass. */
    if (builder->grants_worktrees && worktree_add_grants(builder, compiled)) {
        policy_free(compiled);
        compiled = compile(builder);
    }
    *policy = compiled;
    return 0;
}

int policy_compile(struct policy_builder *builder, struct policy **policy)
{
    const struct policy_relay *relay = &builder->relay;
    if (relay->mask_count && !relay->terminates_tls && !builder->switches.allow_plaintext_inject)
        return builder_fail(builder,
                            "%s: a mask needs stile to read the requests; add \"tlsTerminate\": {} "
                            "under \"network\", or for plain HTTP alone set allowPlaintextInject",
                            relay->masks[0].source);
    if (requests_check(builder) < 0)
        return -EINVAL;
    /* The clauses for stores and worktrees depend on the others, so they are removed again. */
    size_t count = builder->clauses.count;
    credentials_add_rules(builder);
    int error = compile_with_worktrees(builder, policy);
    builder->clauses.count = count;
    return error;
}

struct policy *policy_swap_domains(const struct policy *base, const struct policy_builder *lists)
{
    struct policy *policy = NEW(struct policy);
    policy->switches.download_only = base->switches.download_only;
    policy->clauses =
        must(calloc(base->clause_count + lists->clauses.count + 1, sizeof(struct clause)));
    for (size_t i = 0; i < lists->clauses.count; i++) {
        enum rule_kind kind = lists->clauses.items[i].rule.kind;
        if ((kind == RULE_ALLOW_DOMAIN && !base->domains_are_locked) || kind == RULE_DENY_DOMAIN)
            add_clause(policy, lists, &lists->clauses.items[i]);
    }
    for (size_t i = 0; i < base->clause_count; i++) {
        enum rule_kind kind = base->clauses[i].rule.kind;
        bool is_listed = kind == RULE_ALLOW_DOMAIN || kind == RULE_DENY_DOMAIN;
        if (kind == RULE_ALLOW_PORT || kind == RULE_DENY_ADDRESS || url_rule_is_kind(kind) ||
            (is_listed && (base->clauses[i].managed || base->clauses[i].is_granted)))
            add_clause(policy, lists, &base->clauses[i]);
    }
    return policy;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    automaton_free(&policy->paths);
    host_index_free(&policy->hosts);
    arena_free(&policy->arena);
    free(policy->clauses);
    free(policy);
}

size_t policy_rule_count(const struct policy *policy)
{
    return policy->clause_count;
}

const struct rule *policy_rule(const struct policy *policy, size_t index)
{
    return policy->clauses[index].stored;
}

const struct policy_switches *policy_switches(const struct policy *policy)
{
    return &policy->switches;
}

const char *policy_cwd(const struct policy *policy)
{
    return policy->cwd;
}

const char *policy_home(const struct policy *policy)
{
    return policy->home;
}

const struct rule *policy_dynamic_read_rule(const struct policy *policy)
{
    return policy->dynamic_read_rule;
}

bool policy_is_muted(const struct policy *policy, const char *command, const char *target)
{
    for (size_t i = 0; i < policy->muting_count; i++) {
        const struct muting *muting = &policy->mutings[i];
        if (strstr(target, muting->target) &&
            (strcmp(muting->command, "*") == 0 || strstr(command, muting->command)))
            return true;
    }
    return false;
}
