#include "policy/base/map.h"

#include <search.h>

/* One allocation holds this header, then the value, then the key. */
struct pair {
    const void *key;
    size_t key_size;
    max_align_t value[];
};

static int compare(const void *left, const void *right)
{
    const struct pair *a = left;
    const struct pair *b = right;
    int order = memcmp(a->key, b->key, a->key_size < b->key_size ? a->key_size : b->key_size);
    return order ? order : (a->key_size > b->key_size) - (a->key_size < b->key_size);
}

static struct pair *find(const struct map *map, const void *key, size_t key_size)
{
    struct pair **node = tfind(&(struct pair){key, key_size}, &map->root, compare);
    return node ? *node : NULL;
}

void *map_find(const struct map *map, const void *key, size_t key_size)
{
    struct pair *pair = find(map, key, key_size);
    return pair ? pair->value : NULL;
}

void *map_insert(struct map *map, const void *key, size_t key_size, size_t value_size)
{
    struct pair *pair = find(map, key, key_size);
    if (!pair) {
        pair = must(calloc(1, sizeof(*pair) + value_size + key_size + 1));
        pair->key = memcpy((char *)pair->value + value_size, key, key_size);
        pair->key_size = key_size;
        must(tsearch(pair, &map->root, compare));
        map->count++;
    }
    return pair->value;
}

void map_remove(struct map *map, const void *key, size_t key_size)
{
    struct pair *pair = find(map, key, key_size);
    if (pair) {
        tdelete(pair, &map->root, compare);
        free(pair);
        map->count--;
    }
}

void map_clear(struct map *map)
{
    tdestroy(map->root, free);
    *map = (struct map){0};
}

static void list_node(const void *node, VISIT when, void *closure)
{
    struct map_walk *walk = closure;
    if (when == postorder || when == leaf)
        walk->pairs[walk->count++] = *(void *const *)node;
}

struct map_walk map_walk_start(const struct map *map)
{
    struct map_walk walk = {.pairs = must(calloc(map->count + 1, sizeof(void *)))};
    twalk_r(map->root, list_node, &walk);
    return walk;
}

bool map_walk_next(struct map_walk *walk)
{
    if (walk->next == walk->count)
        return false;
    struct pair *pair = walk->pairs[walk->next++];
    walk->key = pair->key;
    walk->key_size = pair->key_size;
    walk->value = pair->value;
    return true;
}

void map_walk_end(struct map_walk *walk)
{
    free(walk->pairs);
}
