#include "supervisor/report/written.h"

#include "policy/base/arena.h"
#include "policy/match/glob.h"

/* With `makes`, NULL means that the cap has been met. */
static struct written_name *find(struct written *written, const char *path, bool makes)
{
    struct written_name *name = &written->root;
    for (struct span part; glob_next_component(&path, &part);) {
        struct written_name *child = map_find(&name->children, part.data, part.length);
        if (!child && makes && written->count < WRITTEN_MAX_NAMES) {
            child = map_insert(&name->children, part.data, part.length, sizeof(*child));
            written->count++;
        }
        if (!child) {
            written->has_overflowed |= makes;
            return NULL;
        }
        name = child;
    }
    return name;
}

struct level {
    struct map children;
    struct map_walk walk;
    size_t path_length;
};

/* Frees all below `top`. Renames can nest folders without limit, so this does not recurse. */
static void drain(struct written *written, struct written_name top, written_visitor *visit,
                  void *context)
{
    ARRAY(struct level) levels = {0};
    AUTO_BUFFER struct buffer path = {0};
    *ARRAY_ADD(levels) = (struct level){top.children, map_walk_start(&top.children)};
    while (levels.count) {
        struct level *level = &levels.items[levels.count - 1];
        if (!map_walk_next(&level->walk)) {
            map_walk_end(&level->walk);
            written->count -= level->children.count;
            map_clear(&level->children);
            levels.count--;
            continue;
        }
        const struct written_name *name = level->walk.value;
        buffer_truncate(&path, level->path_length);
        buffer_format(&path, "/%s", (const char *)level->walk.key);
        if (visit && name->is_written)
            visit(path.data, context);
        if (name->children.count)
            *ARRAY_ADD(levels) =
                (struct level){name->children, map_walk_start(&name->children), path.length};
    }
    free(levels.items);
}

/* Removes a name from the tree, and returns it with all that is below it. */
static struct written_name take(struct written *written, const char *path)
{
    const char *last = strrchr(path, '/') + 1;
    AUTO_FREE char *above = must(strndup(path, (size_t)(last - path)));
    struct written_name *folder = find(written, above, false);
    struct written_name *name = folder ? map_find(&folder->children, last, strlen(last)) : NULL;
    if (!name)
        return (struct written_name){0};
    struct written_name taken = *name;
    map_remove(&folder->children, last, strlen(last));
    written->count--;
    return taken;
}

/*
 * `path` has been taken. A file counts as written once it has a new name; a folder's files do not.
 */
static void put(struct written *written, const char *path, struct written_name moved,
                bool is_folder)
{
    moved.is_written = !is_folder;
    struct written_name *name =
        moved.is_written || moved.children.count ? find(written, path, true) : NULL;
    if (name)
        *name = moved;
    else
        drain(written, moved, NULL, NULL);
}

static void note_rename(struct written *written, const struct event *event)
{
    struct written_name moved = take(written, event->path);
    struct written_name replaced = take(written, event->to);
    put(written, event->to, moved, S_ISDIR(event->facts.type));
    if (event->facts.exchanges)
        put(written, event->path, replaced, event->facts.to_is_folder);
    else
        drain(written, replaced, NULL, NULL);
}

static void mark(struct written *written, const char *path)
{
    struct written_name *name = find(written, path, true);
    if (name)
        name->is_written = true;
}

void written_note(struct written *written, const struct event *event)
{
    if (!event->verdict.allow || event->error || !event->path || event->path[0] != '/')
        return;
    if (event->op == OP_LINK)
        mark(written, event->to);
    else if ((event->op == OP_WRITE || event->op == OP_MKNOD) && !event->facts.is_unlinked)
        mark(written, event->path);
    else if (event->op == OP_DELETE)
        drain(written, take(written, event->path), NULL, NULL);
    else if (event->op == OP_RENAME && !event->facts.is_same)
        note_rename(written, event);
}

void written_drain(struct written *written, written_visitor *visit, void *context)
{
    drain(written, written->root, visit, context);
    written->root = (struct written_name){0};
}
