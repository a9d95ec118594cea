#include "policy/rules/renewal.h"

#include "policy/rules/builder.h"
#include "policy/rules/isolation.h"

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
    return strcmp(source, "built-in") == 0 || strcmp(source, "--audit") == 0 ||
           strcmp(source, "--stats") == 0 || strcmp(source, ISOLATION_SOURCE) == 0 ||
           (strcmp(source, PROFILE_SOURCE) == 0 && clause->rule.kind != RULE_SCRATCH);
}

static bool is_in_lists(const struct clause *clause)
{
    switch (clause->rule.kind) {
    case RULE_ALLOW_WRITE:
    case RULE_DENY_WRITE:
    case RULE_ALLOW_READ:
    case RULE_DENY_READ:
    case RULE_BLANK_READ:
    case RULE_ALLOW_DOMAIN:
    case RULE_DENY_DOMAIN:
    case RULE_DENY_ADDRESS:
    case RULE_ALLOW_SOCKET:
    case RULE_ALLOW_PORT:
        return !is_derived(clause);
    default:
        return false;
    }
}

/* A rule has a clause for each place that its links lead to, which a run can change. */
static void add_rules(struct buffer *out, const struct policy_builder *builder, bool of_lists)
{
    AUTO_MAP struct map rules = {0};
    for (size_t i = 0; i < builder->clauses.count; i++) {
        const struct clause *clause = &builder->clauses.items[i];
        const char *entry = clause->rule.kind == RULE_ALLOW_VARIABLE ? clause->pattern : NULL;
        AUTO_FREE char *line =
            text_format("%d %d %s", clause->rule.kind, clause->managed, entry ?: clause->rule.text);
        if (!is_derived(clause) && is_in_lists(clause) == of_lists)
            map_insert(&rules, line, strlen(line), 0);
    }
    MAP_FOREACH(rule, &rules)
        add_text(out, rule.key);
}

struct settings_digest renewal_digest(const struct policy_builder *builder)
{
    AUTO_BUFFER struct buffer lists = {0};
    add_rules(&lists, builder, true);
    AUTO_BUFFER struct buffer text = {0};
    add_text(&text, builder->cwd);
    add_rules(&text, builder, false);
    add_relay(&text, &builder->relay);
    for (size_t i = 0; i < builder->mutings.count; i++) {
        add_text(&text, builder->mutings.items[i].command);
        add_text(&text, builder->mutings.items[i].target);
    }
    for (const struct limit *limit = builder->limits; limit < builder->limits + LIMIT_COUNT;
         limit++)
        buffer_format(&text, " %lld", limit->is_set ? (long long)limit->value : -1);
    /* Read as bytes, so that no switch is forgotten. A builder starts out zeroed. */
    const unsigned char *switches = (const unsigned char *)&builder->switches;
    for (size_t i = 0; i < sizeof(builder->switches); i++)
        buffer_format(&text, " %d", switches[i]);
    buffer_format(&text, " %d %d %d %d", !builder->default_allow_by, !builder->all_sockets_by,
                  !builder->domains_locked_by, !builder->reads_locked_by);
    return (struct settings_digest){text_hash(buffer_text(&lists)), text_hash(buffer_text(&text))};
}

/* A clause travels as its bytes, and then each of these strings: 0 for NULL, or 1 and the text. */
#define STRINGS_OF(clause)                                                                    \
    {                                                                                         \
        &(clause).rule.text, &(clause).rule.source, &(clause).rule.path, &(clause).rule.flag, \
            &(clause).rule.advice, &(clause).pattern                                          \
    }

void renewal_export(const struct policy_builder *builder, struct buffer *out)
{
    for (size_t i = 0; i < builder->clauses.count; i++) {
        struct clause clause = builder->clauses.items[i];
        if (!is_in_lists(&clause))
            continue;
        if (clause.rule.kind == RULE_DENY_DOMAIN)
            clause.rule.advice =
                builder_find_reason(builder, clause.rule.text) ?: clause.rule.advice;
        buffer_append(out, &clause, sizeof(clause));
        const char **strings[] = STRINGS_OF(clause);
        for (size_t j = 0; j < COUNT_OF(strings); j++) {
            buffer_add_char(out, *strings[j] ? 1 : 0);
            if (*strings[j])
                buffer_append(out, *strings[j], strlen(*strings[j]) + 1);
        }
    }
}

/* Returns where the next clause starts, or NULL if this one is cut short. */
static const char *import_clause(struct policy_builder *builder, const char *at, const char *end)
{
    struct clause clause;
    if ((size_t)(end - at) < sizeof(clause))
        return NULL;
    memcpy(&clause, at, sizeof(clause));
    clause.stored = NULL;
    at += sizeof(clause);
    const char **strings[] = STRINGS_OF(clause);
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        if (at == end || (*at && !memchr(at, '\0', (size_t)(end - at))))
            return NULL;
        *strings[i] = *at ? arena_string(&builder->arena, at + 1) : NULL;
        at += strlen(at) + 1;
    }
    *ARRAY_ADD(builder->clauses) = clause;
    return at;
}

struct policy_builder *renewal_import(const struct policy_builder *first, const char *bytes,
                                      size_t size)
{
    struct policy_builder *fresh = NEW(struct policy_builder);
    *fresh = (struct policy_builder){.cwd = first->cwd,
                                     .home = first->home,
                                     .switches = first->switches,
                                     .relay = first->relay,
                                     .disabled_by = first->disabled_by,
                                     .default_allow_by = first->default_allow_by,
                                     .all_sockets_by = first->all_sockets_by,
                                     .grants_worktrees = first->grants_worktrees,
                                     .domains_locked_by = first->domains_locked_by,
                                     .reads_locked_by = first->reads_locked_by};
    for (const char *at = bytes; at != bytes + size;) {
        if (!(at = import_clause(fresh, at, bytes + size))) {
            policy_builder_free(fresh);
            return NULL;
        }
    }
    for (size_t i = 0; i < first->clauses.count; i++)
        if (!is_in_lists(&first->clauses.items[i]))
            *ARRAY_ADD(fresh->clauses) = first->clauses.items[i];
    for (size_t i = 0; i < first->mutings.count; i++)
        *ARRAY_ADD(fresh->mutings) = first->mutings.items[i];
    for (size_t i = 0; i < first->hidden_paths.count; i++)
        *ARRAY_ADD(fresh->hidden_paths) = first->hidden_paths.items[i];
    return fresh;
}

bool renewal_fits(const struct policy_builder *first, const struct policy_builder *fresh,
                  bool (*has_room)(const void *context, const char *path), const void *context)
{
    AUTO_MAP struct map granted = {0};
    for (size_t i = 0; i < first->clauses.count; i++) {
        const struct rule *rule = &first->clauses.items[i].rule;
        if (rule->kind == RULE_ALLOW_WRITE)
            map_insert(&granted, rule->path, strlen(rule->path), 0);
    }
    for (size_t i = 0; i < fresh->clauses.count; i++) {
        const struct rule *rule = &fresh->clauses.items[i].rule;
        if (rule->kind == RULE_ALLOW_WRITE && !map_find(&granted, rule->path, strlen(rule->path)) &&
            !has_room(context, rule->path))
            return false;
    }
    return true;
}

const char *policy_builder_cwd(const struct policy_builder *builder)
{
    return builder->cwd;
}

const char *policy_builder_start(const struct policy_builder *builder)
{
    return builder->start ?: builder->cwd;
}

struct limit policy_builder_limit(const struct policy_builder *builder, enum limit_kind kind)
{
    return builder->limits[kind];
}

const char *policy_builder_state_folder(const struct policy_builder *builder)
{
    return builder->state_folder;
}
