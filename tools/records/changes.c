/* Lists an effect's changes, by holding the present tree against the one before the run. */
#include "policy/base/path.h"
#include "tools/records/tree.h"

struct visit {
    const struct node *node;
    const char *name;
    struct place *place; /* what had this name before the run, in this folder or its forerunner */
    size_t folder_length;
};

struct listing {
    struct effect_list *list;
    struct map programs; /* from the effect's copy of a name to the list's */
    ARRAY(struct visit) left;
    struct buffer path;
};

const char *effect_kind_name(enum effect_kind kind)
{
    static const char *const names[] = {"made", "changed", "moved", "deleted"};
    return names[kind];
}

static const char *path_of(struct arena *arena, const struct place *place)
{
    size_t length = 0;
    for (const struct place *at = place; at->parent; at = at->parent)
        length += strlen(at->name) + 1;
    char *path = arena_allocate(arena, length + 1);
    for (const struct place *at = place; at->parent; at = at->parent) {
        size_t name_length = strlen(at->name);
        length -= name_length + 1;
        path[length] = '/';
        memcpy(path + length + 1, at->name, name_length);
    }
    return path;
}

static void add(struct listing *listing, struct effect_change change, struct touch touch)
{
    struct arena *arena = &listing->list->arena;
    uintptr_t key = (uintptr_t)touch.program;
    const char **program = map_insert(&listing->programs, &key, sizeof(key), sizeof(*program));
    if (!*program)
        *program = arena_string(arena, touch.program ?: "");
    change.program = *program;
    change.time = touch.time;
    change.path = change.path ?: arena_string(arena, listing->path.data);
    *ARRAY_ADD(listing->list->changes) = change;
}

/* Queues the entries of a folder, each with what had its name in `before`, which may be NULL. */
static void queue(struct listing *listing, const struct node *folder, const struct place *before)
{
    MAP_FOREACH(child, &folder->children) {
        struct place *place =
            before ? map_find(&before->children, child.key, child.key_size) : NULL;
        *ARRAY_ADD(listing->left) =
            (struct visit){*(struct node **)child.value, child.key, place, listing->path.length};
    }
}

/* Lists one node if it differs, and gives the folder that those below it are held against. */
static const struct place *compare(struct listing *listing, const struct node *node,
                                   struct place *place)
{
    const struct place *origin = node->origin;
    struct effect_change change = {.is_folder = S_ISDIR(node->type),
                                   .is_flagged = node->is_flagged};
    bool replaces = place && place->is_gone && place->is_folder == change.is_folder &&
                    !(place->is_folder && place->is_swept);
    if (!origin && !node->touch.program)
        return NULL;
    if (replaces)
        place->is_replaced = true;
    if (!origin) {
        change.kind = replaces ? EFFECT_CHANGED : EFFECT_MADE;
        change.is_written = true;
        add(listing, change, node->touch);
        return replaces ? place : NULL;
    }
    change.is_written = origin->is_written;
    change.has_attributes = origin->has_attributes;
    if (origin != place) {
        change.kind = EFFECT_MOVED;
        change.from = path_of(&listing->list->arena, origin);
        change.replaces = replaces;
        add(listing, change, node->touch.program ? node->touch : origin->touch);
    } else if (origin->is_written || origin->has_attributes) {
        change.kind = EFFECT_CHANGED;
        add(listing, change, origin->touch);
    }
    return origin;
}

static void list_present(struct listing *listing, struct effect *effect)
{
    buffer_add_char(&listing->path, '/');
    queue(listing, effect->now, &effect->before);
    while (listing->left.count) {
        struct visit visit = listing->left.items[--listing->left.count];
        buffer_truncate(&listing->path, visit.folder_length);
        path_push(&listing->path, visit.name, strlen(visit.name));
        queue(listing, visit.node, compare(listing, visit.node, visit.place));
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
    struct listing listing = {list};
    effect_sweep(effect);
    list_present(&listing, effect);
    for (const struct place *place = effect->latest; place; place = place->earlier) {
        if (!place->is_gone || place->is_replaced)
            continue;
        struct effect_change change = {.kind = EFFECT_DELETED};
        change.path = path_of(&list->arena, place);
        change.is_folder = place->is_folder;
        add(&listing, change, place->touch);
    }
    if (list->changes.count)
        qsort(list->changes.items, list->changes.count, sizeof(struct effect_change),
              compare_changes);
    map_clear(&listing.programs);
    free(listing.left.items);
    buffer_free(&listing.path);
}

void effect_list_free(struct effect_list *list)
{
    free(list->changes.items);
    arena_free(&list->arena);
}
