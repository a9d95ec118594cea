/* The hash table of an automaton's edges, which building fills and a cursor reads. */
#pragma once

#include "policy/match/automaton.h"

#include <sys/auxv.h>

/* What an edge's key was made from. */
enum edge_kind {
    EDGE_NAME,
    EDGE_PATTERN,
    EDGE_ANCHORS,
    EDGE_END, /* only records that some pattern starts, or ends, with these END_BYTES */
};

enum {
    END_BYTES = 3,
    LOOP_EXIT_WORDS = 512,
};

/* A slot of the hash table that holds the edges of all nodes. */
struct edge {
    uint32_t key;
    uint32_t node;
};

/* A group of a node's patterns whose literal start and end have the same lengths. */
struct shape {
    uint64_t filter;
    uint32_t next;
    uint32_t effort; /* the greatest among its nodes */
    uint16_t prefix;
    uint16_t suffix;
};

static inline uint64_t mix(uint64_t value)
{
    __uint128_t product = (__uint128_t)value * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t load_64(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof(word));
    return word;
}

static inline uint64_t load_32(const char *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof(word));
    return word;
}

/* The last eight bytes of a text, or every byte of a shorter one. None outside it is read. */
static inline uint64_t last_word(const char *bytes, size_t length)
{
    if (length >= 8)
        return load_64(bytes + length - 8);
    if (length >= 4)
        return load_32(bytes) << 32 | load_32(bytes + length - 4);
    const unsigned char *few = (const unsigned char *)bytes;
    return length ? (uint64_t)few[0] << 16 | (uint64_t)few[length / 2] << 8 | few[length - 1] : 0;
}

static inline uint64_t hash_bytes(uint64_t seed, const char *bytes, size_t length)
{
    uint64_t hash = seed * (2 * length + 1);
    for (size_t at = 0; at + 8 < length; at += 8)
        hash = mix(hash ^ load_64(bytes + at)) + seed;
    return mix(hash ^ last_word(bytes, length));
}

/* A secret seed keeps rules from being chosen to collide. This one costs no system call. */
static inline uint64_t secret_seed(void)
{
    const char *random = (const char *)getauxval(AT_RANDOM); // NOLINT(performance-no-int-to-ptr)
    return random ? hash_bytes(0, random, 16) : 0;
}

static inline uint64_t filter_bit(uint64_t hash)
{
    return UINT64_C(1) << (hash & 63);
}

static inline uint32_t edge_key(enum edge_kind kind, uint32_t parent, uint64_t hash)
{
    return (uint32_t)mix(hash + parent) << 2 | kind;
}

static inline uint64_t *bloom_word(const struct automaton *automaton, uint32_t key)
{
    return &automaton->bloom[key >> 2 & automaton->edge_mask >> 3];
}

/* A large table takes its word from the same bits of the key, so they are spread again. */
static inline uint64_t bloom_bits(uint32_t key)
{
    uint32_t spread = key * 0x9e3779b1;
    return filter_bit(spread >> 26) | filter_bit(spread >> 20) | filter_bit(spread >> 14);
}

static inline bool may_have_edge(const struct automaton *automaton, uint32_t key)
{
    return !(~*bloom_word(automaton, key) & bloom_bits(key));
}

/* A key's slot, or the free one where it would go. With `text`, the node's text must match. */
static inline struct edge *find_edge(const struct automaton *automaton, uint32_t key,
                                     uint32_t parent, const struct span *text)
{
    for (size_t i = key >> 2;; i++) {
        struct edge *edge = &automaton->edges[i & automaton->edge_mask];
        if (!edge->node)
            return edge;
        if (edge->key != key)
            continue;
        const struct trie_node *node = &automaton->nodes.items[edge->node];
        if (node->parent == parent && (!text || (node->length == text->length &&
                                                 !memcmp(node->text, text->data, text->length))))
            return edge;
    }
}

static inline uint64_t anchor_bit(const struct shape *shape, struct span text)
{
    unsigned first = shape->prefix ? (unsigned char)text.data[0] : 0;
    unsigned last = shape->suffix ? (unsigned char)text.data[text.length - shape->suffix] : 0;
    return filter_bit(first * 7 + last);
}

static inline uint32_t anchor_key(const struct automaton *automaton, uint32_t parent,
                                  const struct shape *shape, struct span text)
{
    uint64_t hash = hash_bytes(automaton->seed, text.data, shape->prefix);
    hash = hash_bytes(hash, text.data + text.length - shape->suffix, shape->suffix);
    return edge_key(EDGE_ANCHORS, parent, hash);
}

/* The text has at least END_BYTES. */
static inline uint32_t end_key(const struct automaton *automaton, uint32_t parent,
                               enum shape_list list, struct span text)
{
    const char *start = text.data + (list == SHAPES_BY_TAIL ? text.length - END_BYTES : 0);
    uint64_t end = last_word(start, END_BYTES);
    return edge_key(EDGE_END, parent, automaton->seed + (end << 32) + ((uint64_t)list << 31));
}

/*
 * A "**" stays live for the rest of a path, and few names lead out of it. So one more Bloom filter
 * has the names and ends that follow any "**", each under the key that it would have below node 0.
 */
static inline uint64_t *loop_exit_word(const struct automaton *automaton, uint32_t key)
{
    return &automaton->loop_exits[(key >> 2) % LOOP_EXIT_WORDS];
}

static inline bool may_leave_loop(const struct automaton *automaton, uint32_t key)
{
    return !(~*loop_exit_word(automaton, key) & bloom_bits(key));
}
