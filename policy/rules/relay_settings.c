#include "policy/rules/builder.h"

static void copy_words(struct arena *arena, struct policy_words *words)
{
    const char **items = arena_allocate(arena, words->count * sizeof(*items));
    for (size_t i = 0; i < words->count; i++)
        items[i] = arena_string(arena, words->items[i]);
    words->items = items;
}

void relay_settings_compile(struct policy *policy, const struct policy_builder *builder)
{
    struct arena *arena = &policy->arena;
    struct policy_relay *relay = &policy->relay;
    *relay = builder->relay;
    const char **texts[] = {&relay->parent_http, &relay->parent_https, &relay->no_proxy,
                            &relay->ca_cert_path, &relay->ca_key_path};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_string(arena, *texts[i]);
    copy_words(arena, &relay->excluded_domains);
    copy_words(arena, &relay->extra_ca_paths);

    relay->masks = arena_allocate(arena, relay->mask_count * sizeof(*relay->masks));
    for (size_t i = 0; i < relay->mask_count; i++) {
        struct policy_mask *mask = &relay->masks[i];
        *mask = builder->relay.masks[i];
        mask->variable = arena_string(arena, mask->variable);
        mask->path = arena_string(arena, mask->path);
        mask->extract = arena_string(arena, mask->extract);
        mask->source = arena_string(arena, mask->source);
        copy_words(arena, &mask->hosts);
    }
}

static void describe_text(struct buffer *out, const char *text)
{
    buffer_format(out, "%d%s", text != NULL, text ?: "");
    buffer_add_char(out, '\0');
}

static void describe_words(struct buffer *out, const struct policy_words *words)
{
    for (size_t i = 0; i < words->count; i++)
        describe_text(out, words->items[i]);
    describe_text(out, NULL);
}

static void describe(struct buffer *out, const struct policy_builder *builder)
{
    const struct policy_relay *relay = &builder->relay;
    const char *texts[] = {relay->parent_http, relay->parent_https, relay->no_proxy,
                           relay->ca_cert_path, relay->ca_key_path};
    buffer_format(out, "%d %d %d %d ", relay->http_proxy_port, relay->socks_proxy_port,
                  relay->terminates_tls, builder->switches.allow_plaintext_inject);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        describe_text(out, texts[i]);
    describe_words(out, &relay->excluded_domains);
    describe_words(out, &relay->extra_ca_paths);
    for (size_t i = 0; i < relay->mask_count; i++) {
        const struct policy_mask *mask = &relay->masks[i];
        buffer_format(out, "%d %d %d ", (int)mask->on_no_match, mask->denies_on_fault,
                      mask->has_hosts);
        describe_text(out, mask->variable);
        describe_text(out, mask->path);
        describe_text(out, mask->extract);
        describe_words(out, &mask->hosts);
    }
}

bool relay_settings_are_same(const struct policy_builder *a, const struct policy_builder *b)
{
    AUTO_BUFFER struct buffer one = {0};
    AUTO_BUFFER struct buffer other = {0};
    describe(&one, a);
    describe(&other, b);
    return one.length == other.length && memcmp(one.data, other.data, one.length) == 0;
}

const struct policy_relay *policy_relay(const struct policy *policy)
{
    return &policy->relay;
}

bool policy_words_cover(const struct policy_words *entries, const char *host, int port)
{
    AUTO_BUFFER struct buffer why = {0};
    struct domain target;
    if (strpbrk(host, "*/") || domain_parse(host, &target, &why) < 0 || target.port)
        return false;
    for (size_t i = 0; i < entries->count; i++) {
        struct domain entry;
        if (domain_parse(entries->items[i], &entry, &why) == 0 &&
            (!entry.port || entry.port == port) && domain_covers(&entry, &target))
            return true;
    }
    return false;
}
