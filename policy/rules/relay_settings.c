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
