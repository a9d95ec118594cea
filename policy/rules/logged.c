#include "policy/rules/logged.h"

#include "policy/base/json_writer.h"
#include "policy/base/text.h"
#include "policy/match/compiled.h"

#include <assert.h>

const struct logged_flag logged_switches[] = {
    {"disabled", offsetof(struct policy_switches, files_disabled)},
    {"allowGitConfig", offsetof(struct policy_switches, allow_git_config)},
    {"strict", offsetof(struct policy_switches, strict)},
    {"allowLocalBinding", offsetof(struct policy_switches, allow_local_binding)},
    {"strictAllowlist", offsetof(struct policy_switches, strict_allowlist)},
    {"requireHostMatch", offsetof(struct policy_switches, require_host_match)},
    {"allowPlaintextInject", offsetof(struct policy_switches, allow_plaintext_inject)},
    {"isolate", offsetof(struct policy_switches, isolate)},
    {"clearEnv", offsetof(struct policy_switches, clear_env)},
    {"downloadOnly", offsetof(struct policy_switches, download_only)},
    {0},
};

const struct logged_flag logged_clause_flags[] = {
    {"glob", offsetof(struct clause, rule.is_glob)},
    {"device", offsetof(struct clause, rule.is_device)},
    {"throwaway", offsetof(struct clause, rule.is_throwaway)},
    {"missing", offsetof(struct clause, rule.is_missing)},
    {"exact", offsetof(struct clause, exact)},
    {"keeps_hidden", offsetof(struct clause, keeps_hidden)},
    {"anchored", offsetof(struct clause, anchored)},
    {"optional", offsetof(struct clause, optional)},
    {"store", offsetof(struct clause, is_store)},
    {"implied", offsetof(struct clause, is_implied)},
    {"granted", offsetof(struct clause, is_granted)},
    {0},
};

const char *logged_kind_name(enum rule_kind kind)
{
    static const char *const names[] = {
        [RULE_IMPLICIT] = "",
        [RULE_ALLOW_WRITE] = "allowWrite",
        [RULE_DENY_WRITE] = "denyWrite",
        [RULE_DENY_DELETE] = "denyDelete",
        [RULE_ALLOW_READ] = "allowRead",
        [RULE_DENY_READ] = "denyRead",
        [RULE_BLANK_READ] = "blankRead",
        [RULE_SECRET] = "secret",
        [RULE_SCRATCH] = "scratch",
        [RULE_PRIVATE] = "private",
        [RULE_ALLOW_PROTECTED] = "allowProtected",
        [RULE_AUDIT_READ] = "auditReads",
        [RULE_ALLOW_DOMAIN] = "allowDomain",
        [RULE_DENY_DOMAIN] = "denyDomain",
        [RULE_DENY_ADDRESS] = "denyAddress",
        [RULE_ALLOW_SOCKET] = "allowSocket",
        [RULE_ALLOW_PORT] = "allowPort",
        [RULE_DENY_VARIABLE] = "denyEnv",
        [RULE_ALLOW_VARIABLE] = "allowEnv",
        [RULE_ALLOW_URL_READ] = "allowUrlRead",
        [RULE_ALLOW_URL_WRITE] = "allowUrlWrite",
        [RULE_DENY_URL_READ] = "denyUrlRead",
        [RULE_DENY_URL_WRITE] = "denyUrlWrite",
        [RULE_DOWNLOAD_POST] = "downloadPost",
    };
    static_assert(COUNT_OF(names) == RULE_KIND_COUNT, "each kind of rule needs a name in the log");
    return names[kind];
}

static void put_flags(struct buffer *out, const struct logged_flag *flags, const void *structure)
{
    for (const struct logged_flag *flag = flags; flag->name; flag++)
        json_put_flag_if_set(out, flag->name,
                             *(const bool *)((const char *)structure + flag->offset));
}

static void put_clause(struct buffer *out, const struct clause *clause)
{
    const struct rule *rule = &clause->rule;
    json_open(out, NULL, '{');
    json_put_string(out, "kind", logged_kind_name(rule->kind));
    json_put_string(out, "text", rule->text);
    json_put_string(out, "source", rule->source);
    json_put_string_if_set(out, "path", rule->path);
    if (rule->kind != RULE_ALLOW_VARIABLE) /* whose pattern is its value */
        json_put_string_if_set(out, "pattern", clause->pattern);
    if (clause->existing < clause->depth)
        json_put_number(out, "absent", clause->depth - clause->existing);
    json_put_number_if_set(out, "weight", clause->weight);
    put_flags(out, logged_clause_flags, clause);
    json_close(out, '}');
}

/* The default profile hides hundreds of stores that are not there. Their names say all. */
static bool is_missing_store(const struct policy *policy, const struct clause *clause)
{
    const struct rule *rule = &clause->rule;
    return clause->is_store && rule->is_missing && policy->home &&
           text_starts_with(rule->text, "~/") && text_starts_with(rule->path, policy->home) &&
           strcmp(rule->path + strlen(policy->home), rule->text + 1) == 0;
}

static void put_missing_stores(struct buffer *out, const struct policy *policy)
{
    json_open(out, "missing_stores", '[');
    for (size_t i = 0; i < policy->clause_count; i++) {
        if (is_missing_store(policy, &policy->clauses[i]))
            json_put_string(out, NULL, policy->clauses[i].rule.text);
    }
    json_close(out, ']');
}

static void put_clauses(struct buffer *out, const struct policy *policy, bool wants_domains)
{
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct rule *rule = &policy->clauses[i].rule;
        bool is_domain = rule->kind == RULE_ALLOW_DOMAIN || rule->kind == RULE_DENY_DOMAIN;
        if (is_domain == wants_domains && strcmp(rule->source, LOGGED_POLICY_OMITS) != 0 &&
            !is_missing_store(policy, &policy->clauses[i]))
            put_clause(out, &policy->clauses[i]);
    }
}

static void put_relay(struct buffer *out, const struct policy_relay *relay)
{
    json_put_flag_if_set(out, "parent_proxy", relay->parent_http || relay->parent_https);
    json_put_flag_if_set(out, "terminates_tls", relay->terminates_tls);
    json_open(out, "tls_excluded", '[');
    for (size_t i = 0; i < relay->excluded_domains.count; i++)
        json_put_string(out, NULL, relay->excluded_domains.items[i]);
    json_close(out, ']');
    json_open(out, "masked", '[');
    for (size_t i = 0; i < relay->mask_count; i++)
        json_put_string(out, NULL, relay->masks[i].variable ?: relay->masks[i].path);
    json_close(out, ']');
}

void logged_policy_write(struct buffer *out, const struct policy *policy,
                         const struct policy *hosts)
{
    json_open(out, NULL, '{');
    json_open(out, "switches", '{');
    put_flags(out, logged_switches, &policy->switches);
    json_close(out, '}');
    put_relay(out, &policy->relay);
    json_open(out, "rules", '[');
    put_clauses(out, policy, false);
    put_clauses(out, hosts, true);
    json_close(out, ']');
    put_missing_stores(out, policy);
    json_close(out, '}');
}
