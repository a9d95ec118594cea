/* Follows a path through an automaton, one component at a time. */
#pragma once

#include "policy/match/automaton.h"

enum {
    CURSOR_INLINE_NODES = 32,
};

struct node_set {
    uint32_t *nodes;
    size_t count;
    size_t capacity;
    uint32_t room[CURSOR_INLINE_NODES];
};

/* The nodes that a path has reached. It points into itself, so it cannot be copied. */
struct cursor {
    const struct automaton *automaton;
    struct node_set *now;
    struct node_set sets[2];
    struct node_set loops; /* the "**" nodes, which stay live once reached; sorted */
    uint32_t mark_bits;    /* the labels on all reached nodes */
    uint32_t loop_mark_bits;
};

void cursor_start(struct cursor *cursor, const struct automaton *automaton);
void cursor_step(struct cursor *cursor, struct span name);
void cursor_free(struct cursor *cursor);

/* What a cursor has reached. */
struct saved_cursor {
    uint32_t mark_bits, loop_mark_bits;
    uint32_t count, loop_count;
    const uint32_t *nodes; /* and then the loops */
};

/* False if either of its sets has more than CURSOR_INLINE_NODES. */
bool cursor_save(const struct cursor *cursor, struct arena *arena, struct saved_cursor *saved);

/* Starts a cursor where a saved one was. */
void cursor_resume(struct cursor *cursor, const struct automaton *automaton,
                   const struct saved_cursor *saved);

static inline size_t cursor_count(const struct cursor *cursor)
{
    return cursor->now->count + cursor->loops.count;
}

static inline uint32_t cursor_node(const struct cursor *cursor, size_t index)
{
    size_t count = cursor->now->count;
    return index < count ? cursor->now->nodes[index] : cursor->loops.nodes[index - count];
}

/* The value under a label on any reached node, or NULL. */
const void *cursor_marked(const struct cursor *cursor, unsigned label);

/* Whether all further steps take two cursors to the same nodes. */
bool cursor_same_future(struct cursor *left, struct cursor *right);
