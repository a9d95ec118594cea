/* An arena, for many small allocations that are freed together, and growing arrays. */
#pragma once

#include "policy/base/scope.h"

#include <stddef.h>

/* A zeroed arena is empty and ready. */
struct arena {
    struct arena_chunk *chunks;
    char *next;
    size_t left;
};

#define AUTO_ARENA CLEANUP(arena_free)

void arena_free(struct arena *arena);

/* Zeroed memory, aligned for pointers, that stays in place until the arena is freed. */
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

/* Appends an item and gives its address. This may move the other items. */
#define ARRAY_ADD(array)                                                                      \
    ((array).items =                                                                          \
         arena_grow((array).items, (array).count, &(array).capacity, sizeof(*(array).items)), \
     &(array).items[(array).count++])

/*
 * Makes room for `more` items at once, which spares the copies and pages that growing would take.
 */
#define ARRAY_RESERVE(array, more)                                                           \
    ((array).items = arena_reserve((array).items, (array).count + (more), &(array).capacity, \
                                   sizeof(*(array).items)))

void *arena_reserve(void *items, size_t wanted, size_t *capacity, size_t item_size);
void *arena_grow(void *items, size_t count, size_t *capacity, size_t item_size);
