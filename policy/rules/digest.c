#include "policy/rules/digest.h"

#include "policy/rules/builder.h"

static void add_text(struct buffer *out, const char *text)
{
    buffer_format(out, "%zu:%s", text ? strlen(text) + 1 : 0, text ?: "");
}

static void add_words(struct buffer *out, const struct policy_words *words)
{
    buffer_format(out, "[%zu]", words->count);
    for (size_t i = 0; i < words->count; i++)
        add_text(out, words->items[i]);
}

static void add_relay(struct buffer *out, const struct policy_relay *relay)
{
    const char *texts[] = {relay->parent_http, relay->parent_https, relay->no_proxy,
                           relay->ca_cert_path, relay->ca_key_path};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        add_text(out, texts[i]);
    buffer_format(out, " %d %d %d", relay->http_proxy_port, relay->socks_proxy_port,
                  relay->terminates_tls);
    add_words(out, &relay->excluded_domains);
    add_words(out, &relay->extra_ca_paths);
    for (size_t i = 0; i < relay->mask_count; i++) {
        const struct policy_mask *mask = &relay->masks[i];
        add_text(out, mask->variable ?: mask->path);
        add_text(out, mask->extract);
        buffer_format(out, " %d %d %d", mask->on_no_match, mask->denies_on_fault, mask->has_hosts);
        add_words(out, &mask->hosts);
    }
}

static bool is_derived(const struct clause *clause)
{
    const char *source = clause->rule.source ?: "";
    return strcmp(source, "built-in") == 0 ||
           (strcmp(source, PROFILE_SOURCE) == 0 && clause->rule.kind != RULE_SCRATCH);
}

/* A rule has a clause for each place that its links lead to, which a run can change. */
static void add_rules(struct buffer *out, const struct policy_builder *builder)
{
    AUTO_MAP struct map rules = {0};
    for (size_t i = 0; i < builder->clauses.count; i++) {
        const struct clause *clause = &builder->clauses.items[i];
        AUTO_FREE char *line =
            text_format("%d %d %s", clause->rule.kind, clause->managed, clause->rule.text);
        if (!is_derived(clause))
            map_insert(&rules, line, strlen(line), 0);
    }
    MAP_FOREACH(rule, &rules)
        add_text(out, rule.key);
}

uint64_t policy_builder_digest(const struct policy_builder *builder)
{
    AUTO_BUFFER struct buffer text = {0};
    add_text(&text, builder->cwd);
    add_rules(&text, builder);
    add_relay(&text, &builder->relay);
    for (size_t i = 0; i < builder->mutings.count; i++) {
        add_text(&text, builder->mutings.items[i].command);
        add_text(&text, builder->mutings.items[i].target);
    }
    /* Read as bytes, so that no switch is forgotten. A builder starts out zeroed. */
    const unsigned char *switches = (const unsigned char *)&builder->switches;
    for (size_t i = 0; i < sizeof(builder->switches); i++)
        buffer_format(&text, " %d", switches[i]);
    buffer_format(&text, " %d %d %d %d", !builder->default_allow_by, !builder->all_sockets_by,
                  !builder->domains_locked_by, !builder->reads_locked_by);
    return text_hash(buffer_text(&text));
}

const char *policy_builder_cwd(const struct policy_builder *builder)
{
    return builder->cwd;
}
