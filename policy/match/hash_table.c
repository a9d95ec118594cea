#include "policy/match/hash_table.h"

#include "policy/match/edges.h"

enum {
    FIRST_CAPACITY = 32,
    SLOTS_PER_ENTRY = 2, /* at least */
};

struct hash_slot {
    uint64_t hash;
    struct hash_entry *entry;
};

static inline uint64_t hash_key(const struct hash_table *table, const void *bytes, size_t length,
                                int32_t number)
{
    return hash_bytes(table->seed + (uint32_t)number, bytes, length);
}

/* A key's slot, or the free one where it would go. */
static inline struct hash_slot *find_slot(const struct hash_table *table, const void *bytes,
                                          size_t length, int32_t number)
{
    uint64_t hash = hash_key(table, bytes, length, number);
    for (size_t at = hash;; at++) {
        struct hash_slot *slot = &table->slots[at & table->mask];
        const struct hash_entry *entry = slot->entry;
        if (!entry || (slot->hash == hash && entry->length == length && entry->number == number &&
                       !memcmp(entry->bytes, bytes, length)))
            return slot;
    }
}

static void reserve(struct hash_table *table, struct arena *arena)
{
    const struct hash_slot *old = table->slots;
    size_t capacity = old ? table->mask + 1 : 0;
    if (table->count * SLOTS_PER_ENTRY < capacity)
        return;
    table->seed = secret_seed();
    table->mask = (old ? capacity * 2 : FIRST_CAPACITY) - 1;
    table->slots = arena_allocate(arena, (table->mask + 1) * sizeof(*old));
    for (size_t i = 0; i < capacity; i++) {
        const struct hash_entry *entry = old[i].entry;
        if (entry)
            *find_slot(table, entry->bytes, entry->length, entry->number) = old[i];
    }
}

struct hash_entry *hash_table_add(struct hash_table *table, struct arena *arena, const void *bytes,
                                  size_t length, int32_t number)
{
    reserve(table, arena);
    struct hash_slot *slot = find_slot(table, bytes, length, number);
    if (!slot->entry) {
        struct hash_entry *entry = arena_allocate(arena, sizeof(*entry) + length);
        entry->number = number;
        entry->length = (uint32_t)length;
        memcpy(entry->bytes, bytes, length);
        *slot = (struct hash_slot){hash_key(table, bytes, length, number), entry};
        table->count++;
        table->lengths |= filter_bit(length);
    }
    return slot->entry;
}

const struct hash_entry *hash_table_find(const struct hash_table *table, const void *bytes,
                                         size_t length, int32_t number)
{
    return table->lengths & filter_bit(length) ? find_slot(table, bytes, length, number)->entry
                                               : NULL;
}
