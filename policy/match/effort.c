/* Bounds the work of matching, so that rules which would make it slow can be refused. */
#include "policy/match/edges.h"

#include <limits.h>

enum {
    LOOKUP_EFFORT = 16,
    CHARACTER_EFFORT = 4, /* of decoding one, and matching it against a class or folded */
};

uint64_t effort_of_pattern(struct span pattern)
{
    struct glob_outline outline = glob_outline(pattern);
    if (outline.is_plain)
        return pattern.length + LOOKUP_EFFORT * outline.stars + (outline.inner ? 2 * NAME_MAX : 0);
    size_t passes = outline.stars ? 2 + outline.inner : 0;
    return LOOKUP_EFFORT + CHARACTER_EFFORT * (2 * pattern.length + passes * NAME_MAX);
}

/* For each shape, a name can reach only one chain of patterns. */
static uint64_t effort_at(const struct automaton *automaton, const struct trie_node *node)
{
    uint64_t effort = LOOKUP_EFFORT;
    for (size_t list = 0; list < SHAPE_LISTS; list++) {
        for (uint32_t i = node->shapes[list]; i; i = automaton->shapes.items[i].next)
            effort += LOOKUP_EFFORT + (uint64_t)automaton->shapes.items[i].effort;
    }
    return effort;
}

struct subtree {
    bool in_loop;
    uint64_t together; /* the sum over children that can be live at once */
    uint64_t either;   /* the greatest among those that exclude each other */
};

uint64_t effort_of_step(const struct automaton *automaton)
{
    const struct trie_node *nodes = automaton->nodes.items;
    size_t count = automaton->nodes.count;
    AUTO_FREE struct subtree *subtrees = must(calloc(count, sizeof(*subtrees)));
    for (size_t i = AUTOMATON_FOLDED_ROOT + 1; i < count; i++)
        subtrees[i].in_loop = subtrees[nodes[i].parent].in_loop || nodes[nodes[i].parent].any == i;

    /* A path follows only one named child of a node, unless a "**" above brings it back. */
    uint64_t total = 0;
    for (size_t i = count; i--;) {
        uint64_t effort =
            effort_at(automaton, &nodes[i]) + subtrees[i].together + subtrees[i].either;
        struct subtree *parent = &subtrees[nodes[i].parent];
        if (i <= AUTOMATON_FOLDED_ROOT)
            total += effort;
        else if (subtrees[i].in_loop || nodes[i].effort)
            parent->together += effort;
        else if (effort > parent->either)
            parent->either = effort;
    }
    return total;
}
