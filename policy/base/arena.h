/* Storage for what a policy is made of: many small things that are freed together, and arrays. */
#pragma once

#include "policy/base/scope.h"

#include <stddef.h>

/* A zeroed store is empty and ready. */
struct arena {
    struct arena_chunk *chunks;
    char *next;
    size_t left;
};

#define AUTO_ARENA CLEANUP(arena_free)

void arena_free(struct arena *arena);

/* Zeroed memory, aligned for pointers, that stays in place until the store is freed. */
void *arena_allocate(struct arena *arena, size_t size);

/* A terminated copy of some bytes, or of a string. The copy of NULL is NULL. */
char *arena_bytes(struct arena *arena, const char *bytes, size_t length);
const char *arena_string(struct arena *arena, const char *text);

/* A growing array. A zeroed one is empty, and its owner frees `items`. */
#define ARRAY(type)      \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* The place of one more item. Adding it may move the others. */
#define ARRAY_ADD(array)                                                                      \
    ((array).items =                                                                          \
         arena_grow((array).items, (array).count, &(array).capacity, sizeof(*(array).items)), \
     &(array).items[(array).count++])

void *arena_grow(void *items, size_t count, size_t *capacity, size_t item_size);
