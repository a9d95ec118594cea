/* Follows a run's changes. Paths can be of any depth, so nothing here recurses. */
#include "policy/base/path.h"
#include "tools/records/effect_tree.h"

/* Where a path ends: a name in a folder, which may or may not be there. */
struct effect_slot {
    struct effect_node *folder;
    const char *name;
    size_t length;
};

struct effect *effect_new(void)
{
    struct effect *effect = NEW(struct effect);
    effect->now = NEW(struct effect_node);
    effect->now->origin = effect->now->file = &effect->before;
    return effect;
}

static void free_node(struct effect_node *node)
{
    if (node->facts) {
        free((char *)node->facts->points_to);
        free((char *)node->facts->sha256);
    }
    free(node->facts);
    free(node);
}

/* Frees a node that has been taken out of its folder, with all below it, and marks their origins as
 * deleted by `touch`. An empty touch stands for the removal of $TMPDIR: the deletion is then put
 * down to the program that moved the node there. */
static void drop(struct effect_node *node, struct effect_touch touch)
{
    struct effect_node *left = NULL;
    bool is_tmpdir = !touch.program;
    while (node) {
        MAP_FOREACH(pair, &node->children) {
            struct effect_node *child = *(struct effect_node **)pair.value;
            child->next = left;
            left = child;
        }
        map_clear(&node->children);
        if (is_tmpdir && node->touch.program)
            touch = node->touch;
        if (node->origin) {
            node->origin->is_gone = true;
            node->origin->went_with_tmpdir = is_tmpdir;
            node->origin->touch = touch;
        }
        free_node(node);
        node = left;
        left = left ? left->next : NULL;
    }
}

void effect_free(struct effect *effect)
{
    if (!effect)
        return;
    drop(effect->now, (struct effect_touch){0});
    for (struct old_entry *old = effect->latest; old; old = old->earlier)
        map_clear(&old->children);
    map_clear(&effect->before.children);
    map_clear(&effect->programs);
    arena_free(&effect->arena);
    free(effect);
}

static struct effect_node *peek(struct effect_slot slot)
{
    struct effect_node **node = map_find(&slot.folder->children, slot.name, slot.length);
    return node ? *node : NULL;
}

static struct effect_node *take(struct effect_slot slot)
{
    struct effect_node *node = peek(slot);
    if (node)
        map_remove(&slot.folder->children, slot.name, slot.length);
    return node;
}

static struct effect_node *put(struct effect_slot slot, struct effect_node *node,
                               struct effect_touch touch)
{
    struct effect_node **held =
        map_insert(&slot.folder->children, slot.name, slot.length, sizeof(struct effect_node *));
    drop(*held, touch);
    node->touch = touch;
    return *held = node;
}

/* The node of a name that exists. One that the run has not touched yet is older than the run. */
static struct effect_node *existing_node(struct effect *effect, struct effect_slot slot,
                                         mode_t type)
{
    struct effect_node *node = peek(slot);
    if (node)
        return node;
    node = put(slot, NEW(struct effect_node), (struct effect_touch){0});
    node->type = type;
    struct old_entry *parent = slot.folder->origin;
    if (!parent || map_find(&parent->children, slot.name, slot.length))
        return node; /* something outside the run has made it meanwhile */
    struct old_entry *old = map_insert(&parent->children, slot.name, slot.length, sizeof(*old));
    *old =
        (struct old_entry){.parent = parent, .earlier = effect->latest, .is_folder = S_ISDIR(type)};
    old->name = arena_bytes(&effect->arena, slot.name, slot.length);
    effect->latest = node->origin = node->file = old;
    return node;
}

static struct effect_slot find_slot(struct effect *effect, const char *path)
{
    struct effect_node *folder = effect->now;
    for (const char *name = path + 1;;) {
        struct effect_slot slot = {folder, name, strcspn(name, "/")};
        if (!name[slot.length])
            return slot;
        folder = existing_node(effect, slot, S_IFDIR);
        name += slot.length + 1;
    }
}

static struct effect_node *find(const struct effect *effect, const char *path, size_t length)
{
    struct effect_slot slot = {effect->now, path + 1};
    for (; slot.folder && slot.name < path + length; slot.name += slot.length + 1) {
        slot.length = strcspn(slot.name, "/");
        slot.folder = peek(slot);
    }
    return slot.folder;
}

bool effect_is_new(const struct effect *effect, const char *path, size_t length)
{
    const struct effect_node *node = find(effect, path, length);
    return node && !node->origin;
}

bool effect_is_written(const struct effect *effect, const char *path)
{
    const struct effect_node *node = find(effect, path, strlen(path));
    return node && !S_ISDIR(node->type) &&
           (node->file ? node->file->is_written : node->touch.program != NULL);
}

bool effect_was_free(const struct effect *effect, const char *path)
{
    const struct effect_node *node = find(effect, path, strlen(path));
    return node && node->was_free;
}

mode_t effect_type(const struct effect *effect, const char *path)
{
    const struct effect_node *node = find(effect, path, strlen(path));
    return node ? node->type : 0;
}

void effect_remove_tmpdir(struct effect *effect)
{
    if (effect->tmpdir)
        drop(take(find_slot(effect, effect->tmpdir)), (struct effect_touch){0});
}

static struct effect_facts *facts_of(struct effect_node *node)
{
    return node->facts = node->facts ?: NEW(struct effect_facts);
}

static void replace_text(const char **text, const char *value)
{
    free((char *)*text);
    *text = value ? copy_string(value) : NULL;
}

/* The mode that a call asks for when it makes a file is not the file's: the umask applies. */
static void note_facts(struct effect_node *node, const struct record *record)
{
    bool is_content = record->op == RECORD_CONTENT;
    bool has_mode = record->mode && (is_content || record->op == RECORD_ATTRIB);
    if (!node || !(is_content || has_mode || record->points_to))
        return;
    struct effect_facts *facts = facts_of(node);
    if (has_mode) {
        facts->has_mode = true;
        facts->mode = record_mode(record);
    }
    if (record->points_to)
        replace_text(&facts->points_to, record->points_to);
    if (is_content) {
        facts->has_size = record->size >= 0;
        facts->size = record->size;
        replace_text(&facts->sha256, record->sha256);
    }
}

static struct effect_node *make(struct effect_slot slot, const struct record *record,
                                struct effect_touch touch)
{
    static const mode_t types[] = {[RECORD_WRITE] = S_IFREG,
                                   [RECORD_MKDIR] = S_IFDIR,
                                   [RECORD_SYMLINK] = S_IFLNK,
                                   [RECORD_MKNOD] = 0};
    struct effect_node *node = put(slot, NEW(struct effect_node), touch);
    node->type = record->op == RECORD_LINK ? record_type(record) : types[record->op];
    node->is_flagged = record->flagged;
    node->was_free = true;
    note_facts(node, record);
    return node;
}

static void alter(struct effect_node *node, const struct record *record, struct effect_touch touch)
{
    node->is_flagged |= record->flagged;
    node->touch.time = touch.time;
    note_facts(node, record);
    if (!node->origin && !node->touch.program)
        node->touch = touch;
    if (!node->file && record->op == RECORD_WRITE && touch.command != node->touch.command)
        facts_of(node)->rewriter = touch.command;
    if (node->file) {
        node->file->touch = touch;
        *(record->op == RECORD_WRITE ? &node->file->is_written : &node->file->has_attributes) =
            true;
    }
}

static void move(struct effect *effect, const struct record *record, struct effect_touch touch)
{
    /* As in a run, any rename uses up a new name, even one that does nothing. */
    struct effect_node *same =
        record->same ? find(effect, record->path, strlen(record->path)) : NULL;
    if (same)
        same->was_free = false;
    if (record->same || path_is_within(record->to, record->path) ||
        path_is_within(record->path, record->to))
        return;
    struct effect_slot from = find_slot(effect, record->path);
    struct effect_slot to = find_slot(effect, record->to);
    struct effect_node *node = existing_node(effect, from, record_type(record));
    node->is_flagged |= record->flagged;
    take(from);
    node->was_free = !(record->replaces || record->exchange) ||
                     existing_node(effect, to, record->to_folder ? S_IFDIR : 0)->was_free;
    if (record->exchange)
        put(from, take(to), touch)->was_free = false;
    put(to, node, touch);
}

static void change(struct effect *effect, const struct record *record, struct effect_touch touch)
{
    if (record->to && record->op == RECORD_RENAME) {
        move(effect, record, touch);
    } else if (record->to && record->op == RECORD_LINK) {
        struct old_entry *file =
            record->unlinked
                ? NULL
                : existing_node(effect, find_slot(effect, record->path), record_type(record))->file;
        make(find_slot(effect, record->to), record, touch)->file = file;
    } else if (!record->unlinked) {
        struct effect_slot slot = find_slot(effect, record->path);
        if (record->op == RECORD_DELETE) {
            existing_node(effect, slot, record_type(record));
            drop(take(slot), touch);
        } else if (record->op == RECORD_ATTRIB ||
                   (record->op == RECORD_WRITE && !record->created)) {
            alter(existing_node(effect, slot, record_type(record)), record, touch);
        } else {
            make(slot, record, touch);
        }
    }
}

static bool is_below_root(const char *path)
{
    return record_path_is_resolved(path) && path[1];
}

static const char *keep_program(struct effect *effect, const char *exe)
{
    const char **kept = map_insert(&effect->programs, exe, strlen(exe), sizeof(*kept));
    if (!*kept)
        *kept = arena_string(&effect->arena, exe);
    return *kept;
}

void effect_apply(struct effect *effect, const struct record *record)
{
    effect_apply_by(effect, record, 0);
}

void effect_apply_by(struct effect *effect, const struct record *record, uint32_t command)
{
    const char *tmpdir = effect->tmpdir ? NULL : record_tmpdir(record);
    if (tmpdir) {
        effect->tmpdir = arena_string(&effect->arena, tmpdir);
        put(find_slot(effect, tmpdir), NEW(struct effect_node), (struct effect_touch){0})->type =
            S_IFDIR;
    }
    if (record->op == RECORD_CONTENT) {
        if (record->path && is_below_root(record->path))
            note_facts(find(effect, record->path, strlen(record->path)), record);
        return;
    }
    if (!record_is_change(record) || !record_succeeded(record) || !is_below_root(record->path) ||
        (record->to && !is_below_root(record->to)) ||
        (record->op == RECORD_WRITE && S_ISFIFO(record_type(record))))
        return;
    change(effect, record,
           (struct effect_touch){keep_program(effect, record->exe), record_time(record), command});
}
