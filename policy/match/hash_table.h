/* A hash table that only grows, for the folders and hosts of a compiled policy. */
#pragma once

#include "policy/base/arena.h"

#include <stdint.h>

/* A key is some bytes together with a number. */
struct hash_entry {
    void *value;
    int32_t number;
    uint32_t length;
    char bytes[]; /* not terminated */
};

/*
 * A zeroed table is empty and ready. All its memory is in the arena that hash_table_add is given.
 */
struct hash_table {
    uint64_t seed;
    struct hash_slot *slots;
    size_t mask, count;
    uint64_t lengths; /* a bit for each length of a key, modulo 64 */
};

/* The key's entry. A new one has no value. */
struct hash_entry *hash_table_add(struct hash_table *table, struct arena *arena, const void *bytes,
                                  size_t length, int32_t number);

/* The key's entry, or NULL. */
const struct hash_entry *hash_table_find(const struct hash_table *table, const void *bytes,
                                         size_t length, int32_t number);
