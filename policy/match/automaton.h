/*
 * A nondeterministic automaton over path components. Rules share a trie, and a cursor follows every
 * branch that matches a path at once. It is never made deterministic, so its size is linear in the
 * rules.
 *
 * A step costs one hash lookup for each live node, however many children that has. Patterns are
 * indexed by their literal start and end (their "anchors"), and only those that share both are
 * tried in turn. A Bloom filter spares most failing lookups a cache miss.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/match/glob.h"

#include <stdint.h>

/* Case is ignored below the second root. Zero is never a child, so it can also mean "none". */
enum {
    AUTOMATON_EXACT_ROOT,
    AUTOMATON_FOLDED_ROOT,
};

enum {
    AUTOMATON_MAX_NAME = 1024, /* bytes in one component of a rule */
};

/* A node lists its patterns by their literal end, so that a name can skip whole lists. */
enum shape_list {
    SHAPES_BY_TAIL,
    SHAPES_BY_HEAD,
    SHAPES_SHORT,
    SHAPE_LISTS,
};

struct trie_node {
    const char *text;     /* the name or pattern that leads here */
    uint64_t name_filter; /* a Bloom filter of the children's names */
    uint32_t parent;
    uint32_t any; /* the child for "**" */
    uint32_t shapes[SHAPE_LISTS];
    uint32_t effort; /* worst cost of this pattern and those in its `alike` chain; 0 for a name */
    uint32_t alike;  /* the parent's next pattern with this start and end */
    uint32_t marks;
    uint32_t mark_bits;
    uint16_t length;
    bool folded;
    bool is_plain;     /* a plain pattern, whose text is folded if the node is */
    bool has_patterns; /* among its children */
};

struct automaton {
    ARRAY(struct trie_node) nodes;
    ARRAY(struct shape) shapes;
    ARRAY(struct mark) marks;
    struct edge *edges;
    uint64_t *bloom;      /* eight bits for each slot of `edges`; each key sets three in one word */
    uint64_t *loop_exits; /* see may_leave_loop; NULL if there is no "**" */
    size_t edge_count;
    size_t edge_mask;
    uint64_t seed;
    struct arena texts;
};

#define AUTO_AUTOMATON CLEANUP(automaton_free)

void automaton_init(struct automaton *automaton);
void automaton_free(struct automaton *automaton);

/* The child of a node for a literal name, or for a component of a glob, made if it is new. */
uint32_t automaton_add_name(struct automaton *automaton, uint32_t parent, struct span name);
uint32_t automaton_add_pattern(struct automaton *automaton, uint32_t parent, struct span pattern);

/* The child for a literal name, or zero. */
uint32_t automaton_find_name(const struct automaton *automaton, uint32_t parent, struct span name);

/* Marks a node with a value under a label below 32. Only the first value for a label is kept. */
void automaton_mark(struct automaton *automaton, uint32_t node, unsigned label, const void *value);
const void *automaton_marked(const struct automaton *automaton, uint32_t node, unsigned label);

/*
 * An upper bound on the work that one component of a path can cause, whatever the path. A unit is
 * about one byte compared, and names are taken to have at most NAME_MAX bytes.
 */
enum {
    EFFORT_LIMIT = 1 << 24,
};

uint64_t effort_of_pattern(struct span pattern);
uint64_t effort_of_step(const struct automaton *automaton);
