/* Lists an effect's changes, by comparing the present tree with the one before the run. */
#include "policy/base/path.h"
#include "tools/records/effect_tree.h"

struct pending_node {
    const struct effect_node *node;
    const char *name;
    struct old_entry *old; /* what had this name before the run */
    size_t folder_length;
};

struct effect_lister {
    struct effect_list *list;
    struct map programs; /* from the effect's copy of a name to the list's */
    ARRAY(struct pending_node) left;
    struct buffer path;
};

const char *effect_kind_name(enum effect_kind kind)
{
    static const char *const names[] = {"made", "changed", "moved", "deleted"};
    return names[kind];
}

static const char *path_of(struct arena *arena, const struct old_entry *old)
{
    size_t length = 0;
    for (const struct old_entry *at = old; at->parent; at = at->parent)
        length += strlen(at->name) + 1;
    char *path = arena_allocate(arena, length + 1);
    for (const struct old_entry *at = old; at->parent; at = at->parent) {
        size_t name_length = strlen(at->name);
        length -= name_length + 1;
        path[length] = '/';
        memcpy(path + length + 1, at->name, name_length);
    }
    return path;
}

static void add(struct effect_lister *lister, struct effect_change change,
                struct effect_touch touch)
{
    struct arena *arena = &lister->list->arena;
    uintptr_t key = (uintptr_t)touch.program;
    const char **program = map_insert(&lister->programs, &key, sizeof(key), sizeof(*program));
    if (!*program)
        *program = arena_string(arena, touch.program ?: "");
    change.program = *program;
    change.time = touch.time;
    change.command = touch.command;
    change.facts.points_to = arena_string(arena, change.facts.points_to);
    change.facts.sha256 = arena_string(arena, change.facts.sha256);
    change.path = change.path ?: arena_string(arena, lister->path.data);
    *ARRAY_ADD(lister->list->changes) = change;
}

/* Queues the entries of a folder, each with what had its name in `before`, which may be NULL. */
static void queue(struct effect_lister *lister, const struct effect_node *folder,
                  const struct old_entry *before)
{
    MAP_FOREACH(child, &folder->children) {
        struct old_entry *old =
            before ? map_find(&before->children, child.key, child.key_size) : NULL;
        *ARRAY_ADD(lister->left) = (struct pending_node){*(struct effect_node **)child.value,
                                                         child.key, old, lister->path.length};
    }
}

/* Lists one node if it differs, and returns the old folder to compare its children with. */
static const struct old_entry *compare(struct effect_lister *lister, const struct effect_node *node,
                                       struct old_entry *old)
{
    const struct old_entry *origin = node->origin;
    struct effect_change change = {.is_folder = S_ISDIR(node->type),
                                   .is_flagged = node->is_flagged};
    if (node->facts)
        change.facts = *node->facts;
    bool replaces = old && old->is_gone && old->is_folder == change.is_folder &&
                    !(old->is_folder && old->went_with_tmpdir);
    if (!origin && !node->touch.program)
        return NULL;
    if (replaces)
        old->is_replaced = true;
    if (!origin) {
        change.kind = replaces ? EFFECT_CHANGED : EFFECT_MADE;
        change.is_written = true;
        add(lister, change, node->touch);
        return replaces ? old : NULL;
    }
    change.is_written = origin->is_written;
    change.has_attributes = origin->has_attributes;
    if (origin != old) {
        change.kind = EFFECT_MOVED;
        change.from = path_of(&lister->list->arena, origin);
        change.replaces = replaces;
        add(lister, change, node->touch.program ? node->touch : origin->touch);
    } else if (origin->is_written || origin->has_attributes) {
        change.kind = EFFECT_CHANGED;
        add(lister, change, origin->touch);
    }
    return origin;
}

static void list_present(struct effect_lister *lister, struct effect *effect)
{
    buffer_add_char(&lister->path, '/');
    queue(lister, effect->now, &effect->before);
    while (lister->left.count) {
        struct pending_node visit = lister->left.items[--lister->left.count];
        buffer_truncate(&lister->path, visit.folder_length);
        path_push(&lister->path, visit.name, strlen(visit.name));
        queue(lister, visit.node, compare(lister, visit.node, visit.old));
    }
}

/* A folder comes right before what is in it. What had a name comes before what has it now. */
static int compare_changes(const void *left, const void *right)
{
    const struct effect_change *one = left;
    const struct effect_change *other = right;
    const unsigned char *a = (const unsigned char *)one->path;
    const unsigned char *b = (const unsigned char *)other->path;
    for (; *a && *a == *b; a++)
        b++;
    if (*a == *b)
        return (int)other->kind - (int)one->kind;
    if (*a && *b && (*a == '/' || *b == '/'))
        return *a == '/' ? -1 : 1;
    return *a - *b;
}

void effect_finish(struct effect *effect, struct effect_list *list)
{
    struct effect_lister lister = {list};
    effect_remove_tmpdir(effect);
    list_present(&lister, effect);
    for (const struct old_entry *old = effect->latest; old; old = old->earlier) {
        if (!old->is_gone || old->is_replaced)
            continue;
        struct effect_change change = {.kind = EFFECT_DELETED};
        change.path = path_of(&list->arena, old);
        change.is_folder = old->is_folder;
        add(&lister, change, old->touch);
    }
    if (list->changes.count)
        qsort(list->changes.items, list->changes.count, sizeof(struct effect_change),
              compare_changes);
    map_clear(&lister.programs);
    free(lister.left.items);
    buffer_free(&lister.path);
}

void effect_list_free(struct effect_list *list)
{
    free(list->changes.items);
    arena_free(&list->arena);
}
