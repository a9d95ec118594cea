/* A rule's text is only the name, since rules are shown and logged. A value is in its `pattern`. */
#include "policy/rules/variables.h"

#include "policy/rules/builder.h"

static const char *const basic_names[] = {"PATH", "TERM", "LANG", "LANGUAGE", "LC_*"};
static const char *const own_names[] = {"TMPDIR", "STILE_RUN", "STILE_SESSION"};

static bool matches(const char *pattern, const char *entry)
{
    return glob_match((struct span){pattern, strlen(pattern)},
                      (struct span){entry, strcspn(entry, "=")}, false);
}

static bool has_name(const char *entry, const char *name)
{
    size_t length = strcspn(entry, "=");
    return strncmp(entry, name, length) == 0 && !name[length];
}

/* Checks a name in which "*" and "?" may stand for other characters. */
static int check_pattern(struct policy_builder *builder, const char *pattern)
{
    if (strpbrk(pattern, "=$ \t\n"))
        return builder_fail(builder,
                            "\"%s\" is not a variable's name; write one name, such as "
                            "\"API_TOKEN\", or a pattern, such as \"*_TOKEN\"",
                            pattern);
    AUTO_FREE char *plain = copy_string(pattern);
    for (char *at = plain; (at = strpbrk(at, "*?"));)
        *at = '_';
    return builder_keep_variable(builder, plain, &(const char *){0});
}

int variables_add(struct policy_builder *builder, const struct rule_spec *spec)
{
    bool allows = spec->kind == RULE_ALLOW_VARIABLE;
    const char *equals = allows ? strchr(spec->text, '=') : NULL;
    AUTO_FREE char *name = must(strndup(spec->text, strcspn(spec->text, allows ? "=" : "")));
    int error = equals ? builder_keep_variable(builder, name, &(const char *){0})
                       : check_pattern(builder, name);
    if (error < 0)
        return error;
    for (size_t i = 0; allows && i < COUNT_OF(own_names); i++) {
        if (strcmp(name, own_names[i]) == 0)
            return builder_fail(builder, "stile sets %s itself; leave it out", name);
    }
    struct rule_spec named = *spec;
    named.text = name;
    struct clause clause = builder_clause(builder, &named);
    clause.pattern = equals ? arena_string(&builder->arena, spec->text) : NULL;
    *ARRAY_ADD(builder->clauses) = clause;
    return 0;
}

static const char *last_setting(const struct clause *clauses, size_t count, const char *entry)
{
    while (count-- > 0) {
        const struct clause *clause = &clauses[count];
        if (clause->rule.kind == RULE_ALLOW_VARIABLE && has_name(entry, clause->rule.text))
            return clause->pattern;
    }
    return NULL;
}

const char *variables_find(const struct policy_builder *builder, const char *name)
{
    const char *entry = last_setting(builder->clauses.items, builder->clauses.count, name);
    return entry ? entry + strlen(name) + 1 : getenv(name);
}

static bool is_listed(const struct policy *policy, enum rule_kind kind, const char *entry)
{
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct rule *rule = &policy->clauses[i].rule;
        if (rule->kind == kind && (has_name(entry, rule->text) || matches(rule->text, entry)))
            return true;
    }
    return false;
}

bool variables_is_denied(const struct policy *policy, const char *entry)
{
    for (size_t i = 0; i < COUNT_OF(own_names); i++) {
        if (has_name(entry, own_names[i]))
            return false;
    }
    return is_listed(policy, RULE_DENY_VARIABLE, entry);
}

bool variables_is_kept(const struct policy *policy, const char *entry)
{
    for (size_t i = 0; i < COUNT_OF(basic_names); i++) {
        if (matches(basic_names[i], entry))
            return true;
    }
    for (size_t i = 0; i < policy->relay.mask_count; i++) {
        if (policy->relay.masks[i].variable && has_name(entry, policy->relay.masks[i].variable))
            return true;
    }
    return is_listed(policy, RULE_ALLOW_VARIABLE, entry);
}

const char *variables_replacement(const struct policy *policy, const char *entry)
{
    return last_setting(policy->clauses, policy->clause_count, entry);
}

const char *variables_set_by(const struct policy *policy, size_t index)
{
    const struct clause *clause = &policy->clauses[index];
    const char *entry = clause->rule.kind == RULE_ALLOW_VARIABLE ? clause->pattern : NULL;
    return entry && variables_replacement(policy, entry) == entry ? entry : NULL;
}
