#include "policy/base/arena.h"

enum {
    CHUNK_SIZE = 4000,
    FIRST_CAPACITY = 16,
};

struct arena_chunk {
    struct arena_chunk *next;
    char bytes[];
};

void arena_free(struct arena *arena)
{
    while (arena->chunks) {
        struct arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    *arena = (struct arena){0};
}

void *arena_allocate(struct arena *arena, size_t size)
{
    size = (size + sizeof(void *) - 1) & ~(sizeof(void *) - 1);
    if (size > arena->left || !arena->next) {
        size_t room = size > CHUNK_SIZE ? size : CHUNK_SIZE;
        struct arena_chunk *chunk = must(calloc(1, sizeof(*chunk) + room));
        chunk->next = arena->chunks;
        *arena = (struct arena){chunk, chunk->bytes, room};
    }
    void *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    return memory;
}

char *arena_bytes(struct arena *arena, const char *bytes, size_t length)
{
    return memcpy(arena_allocate(arena, length + 1), bytes, length);
}

const char *arena_string(struct arena *arena, const char *text)
{
    return text ? arena_bytes(arena, text, strlen(text)) : NULL;
}

void *arena_reserve(void *items, size_t wanted, size_t *capacity, size_t item_size)
{
    if (wanted <= *capacity)
        return items;
    *capacity = wanted;
    return must(reallocarray(items, wanted, item_size));
}

void *arena_grow(void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (items && count < *capacity)
        return items;
    *capacity = count ? count * 2 : FIRST_CAPACITY;
    return must(reallocarray(items, *capacity, item_size));
}
