/*
 * A map from byte strings to fixed-size values, ordered by key. It is a balanced tree, so hostile
 * keys cannot slow it down. A zeroed map is empty and ready. Callers bring their own lock and cap.
 */
#pragma once

#include "policy/base/scope.h"

#include <stdbool.h>
#include <stddef.h>

struct map {
    void *root;
    size_t count;
};

#define AUTO_MAP CLEANUP(map_clear)

/* The value stored under a key, or NULL. It stays in place until its key is removed. */
void *map_find(const struct map *map, const void *key, size_t key_size);

/* The value stored under a key, made and zeroed first if there is none. */
void *map_insert(struct map *map, const void *key, size_t key_size, size_t value_size);

void map_remove(struct map *map, const void *key, size_t key_size);
void map_clear(struct map *map);

/*
 * Loops over the pairs in key order. Each key is followed by a NUL. The body may remove the pair
 * at hand, and does not meet pairs that it adds.
 *
 *     MAP_FOREACH(pair, &map)
 *         use(pair.key, pair.key_size, pair.value);
 */
#define MAP_FOREACH(name, map) \
    for (CLEANUP(map_walk_end) struct map_walk name = map_walk_start(map); map_walk_next(&(name));)

struct map_walk {
    const void *key;
    size_t key_size;
    void *value;
    void **pairs;
    size_t count, next;
};

struct map_walk map_walk_start(const struct map *map);
bool map_walk_next(struct map_walk *walk);
void map_walk_end(struct map_walk *walk);
