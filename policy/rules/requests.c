/* Adds the rules on requests. */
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
    const char *name = entry->domain.name;
    if (entry->domain.form == DOMAIN_NAME && !entry->domain.port && !strchr(name, '.') &&
        strcmp(name, "localhost") != 0)
        builder_warn(builder,
                     "%s: \"%s\" is taken as a host; rules on files go under \"filesystem\"",
                     spec->source, name);
    struct clause clause = builder_clause(builder, spec);
    clause.rule.is_glob = entry->domain.form == DOMAIN_EVERYTHING;
    *ARRAY_ADD(builder->clauses) = clause;
    return 0;
}

int requests_check(struct policy_builder *builder)
{
    const struct policy_relay *relay = &builder->relay;
    const char *source = builder->switches.download_only ? "--download-only" : NULL;
    for (size_t i = 0; !source && i < builder->clauses.count; i++) {
        const struct rule *rule = &builder->clauses.items[i].rule;
        if (url_rule_allows(rule->kind) || url_rule_denies(rule->kind))
            source = rule->source;
    }
    if (!source || !(relay->http_proxy_port || relay->socks_proxy_port))
        return 0;
    return builder_fail(builder,
                        "%s: rules on requests cannot be kept behind network.%s, whose tunnels "
                        "stile does not read; remove it, or name an HTTP proxy in parentProxy",
                        source, relay->http_proxy_port ? "httpProxyPort" : "socksProxyPort");
}
