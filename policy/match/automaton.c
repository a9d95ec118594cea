#include "policy/match/automaton.h"

#include "policy/base/fold.h"
#include "policy/match/edges.h"

enum {
    FIRST_EDGE_CAPACITY = 128,
    MAX_ANCHOR = 24,
};

struct mark {
    const void *value;
    uint32_t next;
    unsigned label;
};

static void put_edge(struct automaton *automaton, struct edge *slot, struct edge edge)
{
    automaton->edge_count += !slot->node;
    *bloom_word(automaton, edge.key) |= bloom_bits(edge.key);
    *slot = edge;
}

/* The Bloom filter shares the table's allocation. */
static void start_table(struct automaton *automaton, size_t capacity)
{
    automaton->edges = must(calloc(capacity, sizeof(struct edge) + 1));
    automaton->bloom = (uint64_t *)(automaton->edges + capacity);
    automaton->edge_mask = capacity - 1;
    automaton->edge_count = 0;
}

/* Makes sure that the three edges of a pattern leave the table at most half full. */
static void reserve_edges(struct automaton *automaton)
{
    size_t capacity = automaton->edge_mask + 1;
    if ((automaton->edge_count + 3) * 2 <= capacity)
        return;
    AUTO_FREE struct edge *old = automaton->edges;
    start_table(automaton, capacity * 2);
    for (size_t i = 0; i < capacity; i++) {
        if (old[i].node)
            put_edge(automaton, find_edge(automaton, old[i].key, UINT32_MAX, NULL), old[i]);
    }
}

void automaton_init(struct automaton *automaton)
{
    *automaton = (struct automaton){0};
    start_table(automaton, FIRST_EDGE_CAPACITY);
    automaton->seed = secret_seed();
    *ARRAY_ADD(automaton->nodes) = (struct trie_node){.folded = false};
    *ARRAY_ADD(automaton->nodes) = (struct trie_node){.folded = true};
    /* Index zero ends a list. */
    *ARRAY_ADD(automaton->shapes) = (struct shape){0};
    *ARRAY_ADD(automaton->marks) = (struct mark){0};
}

void automaton_free(struct automaton *automaton)
{
    free(automaton->nodes.items);
    free(automaton->shapes.items);
    free(automaton->marks.items);
    free(automaton->edges);
    free(automaton->loop_exits);
    arena_free(&automaton->texts);
    *automaton = (struct automaton){0};
}

static uint32_t add_node(struct automaton *automaton, uint32_t parent, struct span text)
{
    struct trie_node node = {
        .text = arena_bytes(&automaton->texts, text.data, text.length),
        .length = (uint16_t)text.length,
        .parent = parent,
        .folded = automaton->nodes.items[parent].folded,
    };
    *ARRAY_ADD(automaton->nodes) = node;
    return (uint32_t)automaton->nodes.count - 1;
}

static void note_loop_exit(struct automaton *automaton, uint32_t parent, uint32_t key)
{
    const struct trie_node *nodes = automaton->nodes.items;
    if (parent && nodes[nodes[parent].parent].any == parent)
        *loop_exit_word(automaton, key) |= bloom_bits(key);
}

/* A rule's text, case-folded if the node ignores case. `room` holds AUTOMATON_MAX_NAME bytes. */
static struct span spell(const struct trie_node *node, struct span text, char *room)
{
    if (text.length > AUTOMATON_MAX_NAME)
        abort();
    return node->folded ? (struct span){room, fold_text(text.data, text.length, room)} : text;
}

uint32_t automaton_add_name(struct automaton *automaton, uint32_t parent, struct span name)
{
    char room[AUTOMATON_MAX_NAME];
    name = spell(&automaton->nodes.items[parent], name, room);
    uint64_t hash = hash_bytes(automaton->seed, name.data, name.length);
    uint32_t key = edge_key(EDGE_NAME, parent, hash);
    reserve_edges(automaton);
    struct edge *edge = find_edge(automaton, key, parent, &name);
    if (!edge->node) {
        put_edge(automaton, edge, (struct edge){key, add_node(automaton, parent, name)});
        automaton->nodes.items[parent].name_filter |= filter_bit(hash);
        note_loop_exit(automaton, parent, edge_key(EDGE_NAME, 0, hash));
    }
    return edge->node;
}

uint32_t automaton_find_name(const struct automaton *automaton, uint32_t parent, struct span name)
{
    char room[AUTOMATON_MAX_NAME];
    name = spell(&automaton->nodes.items[parent], name, room);
    uint32_t key = edge_key(EDGE_NAME, parent, hash_bytes(automaton->seed, name.data, name.length));
    return find_edge(automaton, key, parent, &name)->node;
}

static struct shape *add_shape(struct automaton *automaton, uint32_t *list,
                               struct glob_outline outline)
{
    struct shape wanted = {
        .prefix = outline.prefix < MAX_ANCHOR ? (uint16_t)outline.prefix : MAX_ANCHOR,
        .suffix = outline.suffix < MAX_ANCHOR ? (uint16_t)outline.suffix : MAX_ANCHOR,
        .next = *list,
    };
    for (uint32_t i = *list; i; i = automaton->shapes.items[i].next) {
        struct shape *shape = &automaton->shapes.items[i];
        if (shape->prefix == wanted.prefix && shape->suffix == wanted.suffix)
            return shape;
    }
    *list = (uint32_t)automaton->shapes.count;
    *ARRAY_ADD(automaton->shapes) = wanted;
    return &automaton->shapes.items[*list];
}

/* Indexes a new pattern's node by its literal start and end. */
static void add_anchors(struct automaton *automaton, uint32_t child, struct span pattern)
{
    struct trie_node *nodes = automaton->nodes.items;
    struct trie_node *node = &nodes[child];
    uint64_t effort = effort_of_pattern(pattern);
    char room[AUTOMATON_MAX_NAME];
    pattern = spell(node, pattern, room);
    struct glob_outline outline = glob_outline(pattern);
    enum shape_list list = outline.suffix >= END_BYTES   ? SHAPES_BY_TAIL
                           : outline.prefix >= END_BYTES ? SHAPES_BY_HEAD
                                                         : SHAPES_SHORT;
    if (list != SHAPES_SHORT) {
        struct edge end = {end_key(automaton, node->parent, list, pattern), child};
        put_edge(automaton, find_edge(automaton, end.key, node->parent, NULL), end);
        note_loop_exit(automaton, node->parent, end_key(automaton, 0, list, pattern));
    }
    struct shape *shape = add_shape(automaton, &nodes[node->parent].shapes[list], outline);
    shape->filter |= anchor_bit(shape, pattern);
    uint32_t key = anchor_key(automaton, node->parent, shape, pattern);
    struct edge *edge = find_edge(automaton, key, node->parent, NULL);
    node->alike = edge->node;
    put_edge(automaton, edge, (struct edge){key, child});

    effort += nodes[node->alike].effort;
    node->effort = effort < UINT32_MAX ? (uint32_t)effort : UINT32_MAX;
    shape->effort = node->effort > shape->effort ? node->effort : shape->effort;
}

uint32_t automaton_add_pattern(struct automaton *automaton, uint32_t parent, struct span pattern)
{
    if (glob_is_run(pattern, '*', 2)) {
        uint32_t any = automaton->nodes.items[parent].any ?: add_node(automaton, parent, pattern);
        automaton->nodes.items[parent].any = any;
        if (!automaton->loop_exits)
            automaton->loop_exits = must(calloc(LOOP_EXIT_WORDS, sizeof(uint64_t)));
        return any;
    }
    struct glob_outline outline = glob_outline(pattern);
    if (!outline.has_wildcard)
        return automaton_add_name(automaton, parent, pattern);
    char room[AUTOMATON_MAX_NAME];
    if (outline.is_plain)
        pattern = spell(&automaton->nodes.items[parent], pattern, room);
    uint64_t hash = hash_bytes(automaton->seed, pattern.data, pattern.length);
    uint32_t key = edge_key(EDGE_PATTERN, parent, hash);
    reserve_edges(automaton);
    struct edge *edge = find_edge(automaton, key, parent, &pattern);
    if (!edge->node) {
        put_edge(automaton, edge, (struct edge){key, add_node(automaton, parent, pattern)});
        automaton->nodes.items[edge->node].is_plain = outline.is_plain;
        automaton->nodes.items[parent].has_patterns = true;
        add_anchors(automaton, edge->node, pattern);
    }
    return edge->node;
}

void automaton_mark(struct automaton *automaton, uint32_t node, unsigned label, const void *value)
{
    struct trie_node *marked = &automaton->nodes.items[node];
    if (marked->mark_bits & 1U << label)
        return;
    *ARRAY_ADD(automaton->marks) = (struct mark){value, marked->marks, label};
    marked->marks = (uint32_t)automaton->marks.count - 1;
    marked->mark_bits |= 1U << label;
}

const void *automaton_marked(const struct automaton *automaton, uint32_t node, unsigned label)
{
    const struct trie_node *marked = &automaton->nodes.items[node];
    if (!(marked->mark_bits & 1U << label))
        return NULL;
    const struct mark *mark = &automaton->marks.items[marked->marks];
    while (mark->label != label)
        mark = &automaton->marks.items[mark->next];
    return mark->value;
}
