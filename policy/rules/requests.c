/* Adds the rules on requests, and checks that the other settings let them be enforced. */
#include "policy/rules/builder.h"

int requests_add(struct policy_builder *builder, const struct rule_spec *spec)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUFFER struct buffer why = {0};
    const struct url_entry *entry = url_rule_parse(&arena, spec->kind, spec->text, &why);
    if (!entry)
        return builder_fail(builder, "\"%s\" is not a rule on requests: %s", spec->text,
                            buffer_text(&why));
    if (spec->kind == RULE_DOWNLOAD_POST && !*entry->glob)
        return builder_fail(builder,
                            "\"%s\" would let anything be posted to that host; add the path, such "
                            "as \"/**/git-upload-pack\"",
                            spec->text);
    if (!spec->built_in && ++builder->used.request_rules > POLICY_MAX_REQUEST_RULES)
        return builder_fail(builder, "there are more than %d rules on requests; use fewer",
                            POLICY_MAX_REQUEST_RULES);
    struct clause clause = builder_clause(builder, spec);
    clause.rule.is_glob = entry->domain.form == DOMAIN_EVERYTHING;
    *ARRAY_ADD(builder->clauses) = clause;
    return 0;
}

int requests_check(struct policy_builder *builder)
{
    const char *source = builder->switches.download_only ? "--download-only" : NULL;
    for (size_t i = 0; !source && i < builder->clauses.count; i++) {
        const struct rule *rule = &builder->clauses.items[i].rule;
        if (url_rule_allows(rule->kind) || url_rule_denies(rule->kind))
            source = rule->source;
    }
    if (source && (builder->relay.http_proxy_port || builder->relay.socks_proxy_port))
        return builder_fail(builder,
                            "%s: stile cannot judge the requests that go to httpProxyPort or "
                            "socksProxyPort; name that proxy in parentProxy instead",
                            source);
    return 0;
}
