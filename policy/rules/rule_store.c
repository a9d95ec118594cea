#include "policy/rules/rule_store.h"

#include "policy/base/buffer.h"

const struct rule *rule_store_keep(struct rule_store *store, const struct rule *rule)
{
    struct rule copy = *rule;
    const char **texts[] = {&copy.text, &copy.source, &copy.path, &copy.flag, &copy.advice};
    AUTO_BUFFER struct buffer key = {0};
    buffer_format(&key, "%d %d%d%d%d", (int)rule->kind, rule->is_throwaway, rule->is_glob,
                  rule->is_device, rule->is_missing);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        buffer_add_char(&key, '\0');
        if (*texts[i])
            buffer_format(&key, "=%s", *texts[i]);
    }

    struct rule *kept = map_insert(&store->rules, key.data, key.length, sizeof(*kept));
    if (!kept->text) {
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            *texts[i] = arena_string(&store->texts, *texts[i]);
        *kept = copy;
    }
    return kept;
}

void rule_store_free(struct rule_store *store)
{
    map_clear(&store->rules);
    arena_free(&store->texts);
}
