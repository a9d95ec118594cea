/* The bytes of an answer. Only the fields that are named here ever reach the run. */
#include "supervisor/explain/answer.h"

#define SCALAR(answer, field) transfer_bytes(answer, &(field), sizeof(field))
#define LIST(answer, items, count) \
    ((items) = transfer_list(answer, items, &(count), sizeof(*(items))))

void query_answer_free(struct query_answer *answer)
{
    buffer_free(&answer->bytes);
    arena_free(&answer->arena);
}

/* The next `size` bytes, or NULL if there are not as many. */
static const char *take(struct query_answer *answer, size_t size)
{
    answer->is_damaged |= size > answer->bytes.length - answer->at;
    if (answer->is_damaged)
        return NULL;
    answer->at += size;
    return answer->bytes.data + answer->at - size;
}

static void transfer_bytes(struct query_answer *answer, void *field, size_t size)
{
    if (!answer->is_reading) {
        /* Stop just past the cap, which the caller checks. */
        if (answer->bytes.length <= QUERY_MAX_ANSWER)
            buffer_append(&answer->bytes, field, size);
        return;
    }
    const char *from = take(answer, size);
    if (from)
        memcpy(field, from, size);
}

static void transfer_text(struct query_answer *answer, const char **text)
{
    uint32_t size = *text && !answer->is_reading ? (uint32_t)strlen(*text) + 1 : 0;
    SCALAR(answer, size);
    if (answer->is_reading) {
        *text = size ? take(answer, size) : NULL;
        answer->is_damaged |= *text && (*text)[size - 1];
    } else if (size) {
        transfer_bytes(answer, (char *)*text, size);
    }
}

static void transfer_buffer(struct query_answer *answer, struct buffer *buffer)
{
    size_t length = buffer->length;
    SCALAR(answer, length);
    const char *from = answer->is_reading ? take(answer, length) : NULL;
    if (from)
        buffer_append(buffer, from, length);
    else if (!answer->is_reading && length)
        transfer_bytes(answer, buffer->data, length);
}

/* Transfers the count, and returns where the items are. The caller then transfers each. */
static void *transfer_list(struct query_answer *answer, void *items, size_t *count, size_t size)
{
    SCALAR(answer, *count);
    if (!answer->is_reading)
        return items;
    answer->is_damaged |= *count > answer->bytes.length;
    if (answer->is_damaged)
        *count = 0;
    return arena_allocate(&answer->arena, (*count + 1) * size);
}

void query_transfer_refusals(struct query_answer *answer, struct refusal_list *list,
                             const char **tmpdir)
{
    transfer_text(answer, tmpdir);
    SCALAR(answer, list->dropped);
    SCALAR(answer, list->reports_reads);
    LIST(answer, list->items, list->count);
    for (struct refusal *item = list->items; item < list->items + list->count; item++) {
        const char **const texts[] = {&item->op,     &item->target, &item->rule,  &item->source,
                                      &item->detail, &item->reason, &item->remedy};
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            transfer_text(answer, texts[i]);
        SCALAR(answer, item->count);
        SCALAR(answer, item->number);
        SCALAR(answer, item->is_probe);
    }
}

static void transfer_rule(struct query_answer *answer, struct rule *rule)
{
    SCALAR(answer, rule->kind);
    SCALAR(answer, rule->is_glob);
    SCALAR(answer, rule->is_device);
    SCALAR(answer, rule->is_throwaway);
    SCALAR(answer, rule->is_missing);
    const char **const texts[] = {&rule->text, &rule->source, &rule->path, &rule->flag,
                                  &rule->advice};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        transfer_text(answer, texts[i]);
}

void query_transfer_explanation(struct query_answer *answer, struct explanation *explanation)
{
    if (answer->is_reading)
        explanation->verdict.rule = arena_allocate(&answer->arena, sizeof(struct rule));
    SCALAR(answer, explanation->verdict.allow);
    SCALAR(answer, explanation->lacks_permission);
    transfer_rule(answer, (struct rule *)explanation->verdict.rule);
    transfer_buffer(answer, &explanation->target);
    transfer_buffer(answer, &explanation->remedy);
    transfer_buffer(answer, &explanation->notes);
}

static void transfer_words(struct query_answer *answer, struct policy_words *words)
{
    struct policy_words copy = *words;
    LIST(answer, copy.items, copy.count);
    for (size_t i = 0; i < copy.count; i++)
        transfer_text(answer, &copy.items[i]);
    if (answer->is_reading)
        *words = copy;
}

/* The proxies' URLs are left out, since they may hold passwords. A mask has only names. */
static void transfer_relay(struct query_answer *answer, struct policy_relay *relay)
{
    SCALAR(answer, relay->http_proxy_port);
    SCALAR(answer, relay->socks_proxy_port);
    SCALAR(answer, relay->terminates_tls);
    transfer_text(answer, &relay->ca_cert_path);
    transfer_text(answer, &relay->ca_key_path);
    transfer_words(answer, &relay->excluded_domains);
    transfer_words(answer, &relay->extra_ca_paths);
    LIST(answer, relay->masks, relay->mask_count);
    for (size_t i = 0; i < relay->mask_count; i++) {
        struct policy_mask *mask = &relay->masks[i];
        transfer_text(answer, &mask->variable);
        transfer_text(answer, &mask->path);
        transfer_text(answer, &mask->extract);
        transfer_text(answer, &mask->source);
        SCALAR(answer, mask->on_no_match);
        SCALAR(answer, mask->has_hosts);
        transfer_words(answer, &mask->hosts);
    }
}

static void transfer_proxy(struct query_answer *answer, struct proxy *proxy)
{
    const char *host = proxy->host;
    transfer_text(answer, &host);
    if (answer->is_reading && host)
        memcpy(proxy->host, host, strnlen(host, sizeof(proxy->host) - 1));
    SCALAR(answer, proxy->port);
}

void query_transfer_rules(struct query_answer *answer, struct query_rules *rules)
{
    struct policy *policy = &rules->policy;
    transfer_text(answer, &rules->tmpdir);
    SCALAR(answer, rules->supervised_reads);
    transfer_proxy(answer, &rules->proxies.http);
    transfer_proxy(answer, &rules->proxies.https);
    transfer_text(answer, (const char **)&rules->proxies.fault);
    transfer_text(answer, &policy->cwd);
    transfer_text(answer, &policy->home);
    SCALAR(answer, policy->switches);
    transfer_relay(answer, &policy->relay);
    LIST(answer, policy->mutings, policy->muting_count);
    for (size_t i = 0; i < policy->muting_count; i++) {
        transfer_text(answer, &policy->mutings[i].command);
        transfer_text(answer, &policy->mutings[i].target);
    }
    LIST(answer, policy->clauses, policy->clause_count);
    for (size_t i = 0; i < policy->clause_count; i++) {
        struct clause *clause = &policy->clauses[i];
        transfer_rule(answer, &clause->rule);
        transfer_text(answer, &clause->pattern);
        if (answer->is_reading)
            clause->stored = &clause->rule;
    }
}
