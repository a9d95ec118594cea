#include "policy/match/cursor.h"

#include "policy/base/fold.h"
#include "policy/match/edges.h"

enum {
    COPY_BLOCK = 4,
};

/* A component of a path, either as given or case-folded. */
struct hashed_name {
    struct span text;
    uint64_t hash;
};

static void set_start(struct node_set *set)
{
    set->nodes = set->room;
    set->count = 0;
    set->capacity = COUNT_OF(set->room);
}

static void set_free(struct node_set *set)
{
    if (set->nodes != set->room)
        free(set->nodes);
}

static void set_grow(struct node_set *set)
{
    size_t capacity = set->count * 2 + CURSOR_INLINE_NODES;
    uint32_t *nodes = must(calloc(capacity, sizeof(*nodes)));
    memcpy(nodes, set->nodes, set->count * sizeof(*nodes));
    set_free(set);
    set->nodes = nodes;
    set->capacity = capacity;
}

static inline void set_add(struct node_set *set, uint32_t node)
{
    if (set->count == set->capacity)
        set_grow(set);
    set->nodes[set->count++] = node;
}

/* Reads COPY_BLOCK nodes even if there are fewer, which is quicker than a loop or a call. */
static inline void set_load(struct node_set *set, const uint32_t *nodes, size_t count)
{
    set_start(set);
    set->count = count;
    memcpy(set->room, nodes, COPY_BLOCK * sizeof(*nodes));
    for (size_t i = COPY_BLOCK; i < count; i++)
        set->room[i] = nodes[i];
}

static int compare_nodes(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void set_sort_unique(struct node_set *set)
{
    if (set->count < 2)
        return;
    qsort(set->nodes, set->count, sizeof(*set->nodes), compare_nodes);
    size_t kept = 1;
    for (size_t i = 1; i < set->count; i++) {
        if (set->nodes[i] != set->nodes[kept - 1])
            set->nodes[kept++] = set->nodes[i];
    }
    set->count = kept;
}

/* Makes the "**" after a node live at once, since that can match zero components. */
static void enter_loops(struct cursor *cursor, const struct trie_node *node)
{
    const struct trie_node *nodes = cursor->automaton->nodes.items;
    for (; node->any; node = &nodes[node->any]) {
        set_add(&cursor->loops, node->any);
        cursor->loop_mark_bits |= nodes[node->any].mark_bits;
    }
}

static inline void arrive(struct cursor *cursor, uint32_t index)
{
    const struct trie_node *node = &cursor->automaton->nodes.items[index];
    set_add(cursor->now, index);
    cursor->mark_bits |= node->mark_bits;
    if (node->any)
        enter_loops(cursor, node);
}

static inline void finish_step(struct cursor *cursor, size_t earlier_loops)
{
    if (cursor->loops.count != earlier_loops)
        set_sort_unique(&cursor->loops);
    cursor->mark_bits |= cursor->loop_mark_bits;
}

void cursor_start(struct cursor *cursor, const struct automaton *automaton)
{
    cursor->automaton = automaton;
    cursor->now = &cursor->sets[0];
    cursor->mark_bits = cursor->loop_mark_bits = 0;
    set_start(&cursor->sets[0]);
    set_start(&cursor->sets[1]);
    set_start(&cursor->loops);
    arrive(cursor, AUTOMATON_EXACT_ROOT);
    arrive(cursor, AUTOMATON_FOLDED_ROOT);
    finish_step(cursor, 0);
}

bool cursor_save(const struct cursor *cursor, struct arena *arena, struct saved_cursor *saved)
{
    if (cursor->now->count > CURSOR_INLINE_NODES || cursor->loops.count > CURSOR_INLINE_NODES)
        return false;
    uint32_t *nodes = arena_allocate(arena, (cursor_count(cursor) + COPY_BLOCK) * sizeof(*nodes));
    for (size_t i = 0; i < cursor_count(cursor); i++)
        nodes[i] = cursor_node(cursor, i);
    *saved =
        (struct saved_cursor){cursor->mark_bits, cursor->loop_mark_bits,
                              (uint32_t)cursor->now->count, (uint32_t)cursor->loops.count, nodes};
    return true;
}

void cursor_resume(struct cursor *cursor, const struct automaton *automaton,
                   const struct saved_cursor *saved)
{
    cursor->automaton = automaton;
    cursor->now = &cursor->sets[0];
    cursor->mark_bits = saved->mark_bits;
    cursor->loop_mark_bits = saved->loop_mark_bits;
    set_load(&cursor->sets[0], saved->nodes, saved->count);
    set_start(&cursor->sets[1]);
    set_load(&cursor->loops, saved->nodes + saved->count, saved->loop_count);
}

void cursor_free(struct cursor *cursor)
{
    set_free(&cursor->sets[0]);
    set_free(&cursor->sets[1]);
    set_free(&cursor->loops);
}

static void follow_shapes(struct cursor *cursor, uint32_t parent, enum shape_list list,
                          struct span name, struct span spelled)
{
    const struct automaton *automaton = cursor->automaton;
    const struct trie_node *nodes = automaton->nodes.items;
    for (uint32_t i = nodes[parent].shapes[list]; i; i = automaton->shapes.items[i].next) {
        const struct shape *shape = &automaton->shapes.items[i];
        if ((size_t)shape->prefix + shape->suffix > spelled.length ||
            !(shape->filter & anchor_bit(shape, spelled)))
            continue;
        uint32_t key = anchor_key(automaton, parent, shape, spelled);
        uint32_t child = find_edge(automaton, key, parent, NULL)->node;
        for (; child; child = nodes[child].alike) {
            struct span pattern = {nodes[child].text, nodes[child].length};
            if (nodes[child].is_plain ? glob_match_plain(pattern, spelled)
                                      : glob_match(pattern, name, nodes[child].folded))
                arrive(cursor, child);
        }
    }
}

static inline bool may_end_so(const struct automaton *automaton, uint32_t parent,
                              enum shape_list list, struct span spelled)
{
    return automaton->nodes.items[parent].shapes[list] && spelled.length >= END_BYTES &&
           may_have_edge(automaton, end_key(automaton, parent, list, spelled));
}

/* `spellings` holds the name as it is, and folded. */
__attribute__((always_inline)) static inline void follow(struct cursor *cursor, uint32_t parent,
                                                         const struct hashed_name spellings[2])
{
    const struct automaton *automaton = cursor->automaton;
    const struct trie_node *node = &automaton->nodes.items[parent];
    const struct hashed_name *spelling = &spellings[node->folded];
    if (node->name_filter & filter_bit(spelling->hash)) {
        uint32_t key = edge_key(EDGE_NAME, parent, spelling->hash);
        uint32_t child = may_have_edge(automaton, key)
                             ? find_edge(automaton, key, parent, &spelling->text)->node
                             : 0;
        if (child)
            arrive(cursor, child);
    }
    if (!node->has_patterns)
        return;
    if (may_end_so(automaton, parent, SHAPES_BY_TAIL, spelling->text))
        follow_shapes(cursor, parent, SHAPES_BY_TAIL, spellings->text, spelling->text);
    if (may_end_so(automaton, parent, SHAPES_BY_HEAD, spelling->text))
        follow_shapes(cursor, parent, SHAPES_BY_HEAD, spellings->text, spelling->text);
    if (node->shapes[SHAPES_SHORT])
        follow_shapes(cursor, parent, SHAPES_SHORT, spellings->text, spelling->text);
}

/* Whether any byte is a capital or not ASCII. A carry only comes from a non-ASCII byte. */
static inline bool word_may_fold(uint64_t word)
{
    const uint64_t each = UINT64_MAX / 0xff;
    uint64_t capitals = (word + each * (0x80 - 'A')) & ~(word + each * (0x7f - 'Z'));
    return (word | capitals) & each * 0x80;
}

static inline bool may_fold(struct span name)
{
    bool found = word_may_fold(last_word(name.data, name.length));
    for (size_t at = 0; at + 8 < name.length; at += 8)
        found |= word_may_fold(load_64(name.data + at));
    return found;
}

/* Swaps the two sets, empties the new current one, and returns the old one. */
static inline const struct node_set *begin_step(struct cursor *cursor)
{
    const struct node_set *from = cursor->now;
    cursor->now = &cursor->sets[from == &cursor->sets[0]];
    cursor->now->count = 0;
    cursor->mark_bits = 0;
    return from;
}

/* If not, the name can only leave a "**" by a pattern in SHAPES_SHORT. */
static inline bool may_leave_loops(const struct automaton *automaton,
                                   const struct hashed_name *name)
{
    return may_leave_loop(automaton, edge_key(EDGE_NAME, 0, name->hash)) ||
           (name->text.length >= END_BYTES &&
            (may_leave_loop(automaton, end_key(automaton, 0, SHAPES_BY_TAIL, name->text)) ||
             may_leave_loop(automaton, end_key(automaton, 0, SHAPES_BY_HEAD, name->text))));
}

static void take_step(struct cursor *cursor, const struct hashed_name spellings[2])
{
    const struct automaton *automaton = cursor->automaton;
    const struct node_set *from = begin_step(cursor);
    size_t loops = cursor->loops.count;
    for (size_t i = 0; i < from->count; i++)
        follow(cursor, from->nodes[i], spellings);
    /* One "**" is quicker to follow than to rule out. */
    bool may_leave = loops < 2 || may_leave_loops(automaton, &spellings[0]) ||
                     (spellings[1].text.data != spellings[0].text.data &&
                      may_leave_loops(automaton, &spellings[1]));
    for (size_t i = 0; i < loops; i++) {
        uint32_t loop = cursor->loops.nodes[i];
        if (may_leave || automaton->nodes.items[loop].shapes[SHAPES_SHORT])
            follow(cursor, loop, spellings);
    }
    finish_step(cursor, loops);
}

/* Not inlined, so that other steps do not pay for its stack buffer. */
__attribute__((noinline)) static void take_folding_step(struct cursor *cursor,
                                                        struct hashed_name exact)
{
    struct span name = exact.text;
    char room[AUTOMATON_MAX_NAME];
    AUTO_FREE char *more_room = name.length > sizeof(room) ? must(malloc(name.length)) : NULL;
    char *out = more_room ?: room;
    size_t length = fold_text(name.data, name.length, out);
    struct hashed_name folded = {{out, length}, hash_bytes(cursor->automaton->seed, out, length)};
    take_step(cursor, (struct hashed_name[]){exact, folded});
}

void cursor_step(struct cursor *cursor, struct span name)
{
    struct hashed_name exact = {name, hash_bytes(cursor->automaton->seed, name.data, name.length)};
    if (may_fold(name))
        take_folding_step(cursor, exact);
    else
        take_step(cursor, (struct hashed_name[]){exact, exact});
}

const void *cursor_marked(const struct cursor *cursor, unsigned label)
{
    if (!(cursor->mark_bits & 1U << label))
        return NULL;
    const void *value = NULL;
    for (size_t i = 0; !value && i < cursor_count(cursor); i++)
        value = automaton_marked(cursor->automaton, cursor_node(cursor, i), label);
    return value;
}

static void drop_dead_ends(struct cursor *cursor)
{
    struct node_set *set = cursor->now;
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        const struct trie_node *node = &cursor->automaton->nodes.items[set->nodes[i]];
        if (node->name_filter || node->has_patterns)
            set->nodes[kept++] = set->nodes[i];
    }
    set->count = kept;
    set_sort_unique(set);
}

static bool set_equal(const struct node_set *left, const struct node_set *right)
{
    return left->count == right->count &&
           memcmp(left->nodes, right->nodes, left->count * sizeof(*left->nodes)) == 0;
}

bool cursor_same_future(struct cursor *left, struct cursor *right)
{
    drop_dead_ends(left);
    drop_dead_ends(right);
    return set_equal(left->now, right->now) && set_equal(&left->loops, &right->loops);
}
