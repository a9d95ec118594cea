/*
 * An automaton over path components. Rules share a tree of nodes, and a cursor follows every branch
 * that a path fits at once. It is never made deterministic, so its size is linear in the rules.
 *
 * A step costs one hash lookup for each live node, however many names lead on from it. Patterns are
 * found by their literal start and end; only those that share both are tried one after another.
 * A sieve in front of the table turns most failing lookups away without a cache miss.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/match/glob.h"

#include <stdint.h>

/* Below the second root, case is ignored. No other node is zero. */
enum {
    AUTOMATON_EXACT_ROOT,
    AUTOMATON_FOLDED_ROOT,
};

enum {
    AUTOMATON_MAX_NAME = 1024, /* bytes in one component of a rule */
};

/* A node keeps the shapes of its patterns in three lists. A name's ends can rule two of them out.
 */
enum shape_list {
    SHAPES_BY_TAIL,
    SHAPES_BY_HEAD,
    SHAPES_SHORT,
    SHAPE_LISTS,
};

struct node {
    const char *text;     /* the name or pattern that leads here */
    uint64_t name_filter; /* one bit of the hash of each name that leads on */
    uint32_t parent;
    uint32_t any; /* the child for "**" */
    uint32_t shapes[SHAPE_LISTS];
    uint32_t effort; /* at worst, of trying this pattern and those alike after it; 0 for others */
    uint32_t alike;  /* the parent's next pattern with this start and end */
    uint32_t marks;
    uint32_t mark_bits;
    uint16_t length;
    bool folded;
    bool is_plain;     /* a plain pattern, whose text is folded if the node is */
    bool has_patterns; /* that lead on */
};

struct automaton {
    ARRAY(struct node) nodes;
    ARRAY(struct shape) shapes;
    ARRAY(struct mark) marks;
    struct edge *edges;
    uint8_t *sieve; /* eight bits for each slot of `edges`; each key sets one */
    size_t edge_count;
    size_t edge_mask;
    uint64_t seed;
    struct arena texts;
};

#define AUTO_AUTOMATON CLEANUP(automaton_free)

void automaton_init(struct automaton *automaton);
void automaton_free(struct automaton *automaton);

/* The child of a node for a literal name, or for a component of a glob, made if it is new. */
uint32_t automaton_add_name(struct automaton *automaton, uint32_t parent, struct slice name);
uint32_t automaton_add_pattern(struct automaton *automaton, uint32_t parent, struct slice pattern);

/* The child for a literal name, or zero. */
uint32_t automaton_find_name(const struct automaton *automaton, uint32_t parent, struct slice name);

/* Hangs a value on a node under a label below 32. The first value under each label stays. */
void automaton_mark(struct automaton *automaton, uint32_t node, unsigned label, const void *value);
const void *automaton_marked(const struct automaton *automaton, uint32_t node, unsigned label);
