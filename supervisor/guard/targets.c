#include "supervisor/guard/targets.h"

#include "policy/names/protected.h"

/* A node exists only while there is a target at or below it. */
struct target_node {
    struct target_node *parent;
    struct map children;
    struct target *spellings; /* one for each spelling */
    char name[];
};

/* The kinds that one share gives a target. */
struct share_part {
    const struct target_share *share;
    unsigned kinds;
};

unsigned targets_kinds_of(const struct target *target)
{
    unsigned kinds = 0;
    for (unsigned kind = 0; kind < TARGET_KINDS; kind++)
        kinds |= target->counts[kind] ? 1U << kind : 0;
    return kinds;
}

static void count(struct target *target, unsigned kinds, int step)
{
    for (unsigned kind = 0; kind < TARGET_KINDS; kind++)
        if (kinds & 1U << kind)
            target->counts[kind] += (unsigned)step;
}

/* Folds the next name of an absolute path into `name`, and moves past it. */
static bool next_name(const char **path, struct buffer *name)
{
    if (!(*path)[0] || !(*path)[1])
        return false;
    size_t length = strcspn(++*path, "/");
    buffer_truncate(name, 0);
    protected_fold(name, *path, length);
    *path += length;
    return true;
}

static struct target_node *child_of(const struct target_node *node, const struct buffer *name)
{
    return node ? map_find(&node->children, buffer_text(name), name->length) : NULL;
}

static struct target_node *find_node(const struct targets *targets, const char *path)
{
    AUTO_BUFFER struct buffer name = {0};
    struct target_node *node = targets->top;
    while (node && next_name(&path, &name))
        node = child_of(node, &name);
    return node;
}

static struct target_node *make_node(struct targets *targets, const char *path)
{
    AUTO_BUFFER struct buffer name = {0};
    if (!targets->top)
        targets->top = NEW(struct target_node);
    struct target_node *node = targets->top;
    while (next_name(&path, &name)) {
        struct target_node *child = map_insert(&node->children, buffer_text(&name), name.length,
                                               sizeof(*child) + name.length + 1);
        child->parent = node;
        memcpy(child->name, buffer_text(&name), name.length);
        node = child;
    }
    return node;
}

/* Finds or creates the target for a path or an identity. */
static struct target *make_target(struct targets *targets, bool is_path, const void *key,
                                  size_t size)
{
    struct target *target = map_insert(is_path ? &targets->exact : &targets->files, key, size,
                                       sizeof(*target) + size + 1);
    if (target->key_size)
        return target;
    target->key_size = size;
    memcpy(target->key, key, size);
    if (is_path) {
        target->node = make_node(targets, target->key);
        target->next = target->node->spellings;
        target->node->spellings = target;
    }
    return target;
}

/* Takes a target out of the tree, with the nodes that only it needed. */
static void detach(struct targets *targets, struct target *target)
{
    struct target_node *node = target->node;
    struct target **link = &node->spellings;
    while (*link != target)
        link = &(*link)->next;
    *link = target->next;
    while (!node->spellings && !node->children.count) {
        struct target_node *parent = node->parent;
        if (!parent) {
            free(TAKE(targets->top));
            return;
        }
        map_remove(&parent->children, node->name, strlen(node->name));
        node = parent;
    }
}

void targets_clear(struct targets *targets)
{
    MAP_FOREACH(pair, &targets->exact) {
        struct target *target = pair.value;
        map_clear(&target->shares);
        detach(targets, target);
    }
    MAP_FOREACH(pair, &targets->files)
        map_clear(&((struct target *)pair.value)->shares);
    map_clear(&targets->exact);
    map_clear(&targets->files);
    targets->is_full = false;
}

bool targets_are_too_many(const struct targets *targets)
{
    return targets->exact.count + targets->files.count > TARGETS_MAX;
}

static void add(struct targets *targets, bool is_path, const void *key, size_t size, unsigned kinds)
{
    targets->is_full |= targets_are_too_many(targets);
    if (targets->is_full)
        return;
    struct target *target = make_target(targets, is_path, key, size);
    count(target, (kinds | TARGET_WAY) & ~targets_kinds_of(target), 1);
}

void targets_add(struct targets *targets, const char *path, unsigned kinds)
{
    add(targets, true, path, strlen(path), kinds);
}

void targets_add_way(const char *path, void *targets)
{
    targets_add(targets, path, TARGET_WAY);
}

void targets_add_file(struct targets *targets, const struct stat *status)
{
    struct identity key = identity_of(status);
    add(targets, false, &key, sizeof(key), 0);
}

void targets_add_all(struct targets *targets, const struct targets *more)
{
    MAP_FOREACH(pair, &more->exact)
        add(targets, true, pair.key, pair.key_size, targets_kinds_of(pair.value));
    MAP_FOREACH(pair, &more->files)
        add(targets, false, pair.key, pair.key_size, targets_kinds_of(pair.value));
    targets->is_full |= more->is_full;
}

static const struct target *find_file(const struct targets *targets, const struct stat *status)
{
    struct identity key = identity_of(status);
    return map_find(&targets->files, &key, sizeof(key));
}

bool targets_have_file(const struct targets *targets, const struct stat *status)
{
    return find_file(targets, status);
}

unsigned targets_exactly_at(const struct targets *targets, const char *path)
{
    const struct target *target = map_find(&targets->exact, path, strlen(path));
    return target ? targets_kinds_of(target) : 0;
}

struct targets_along targets_along(const struct targets *targets, const char *path)
{
    struct targets_along along = {0};
    AUTO_BUFFER struct buffer name = {0};
    for (const struct target_node *node = targets->top; node && next_name(&path, &name);) {
        node = child_of(node, &name);
        along.above |= along.at;
        along.parent = node || !*path ? along.at : 0;
        along.at = node ? TARGET_WAY : 0;
        for (const struct target *at = node ? node->spellings : NULL; at; at = at->next)
            along.at |= targets_kinds_of(at);
    }
    return along;
}

const struct target **targets_list_below(const struct targets *targets, const char *path)
{
    ARRAY(const struct target *) list = {0};
    ARRAY(const struct target_node *) pending = {0};
    for (const struct target_node *node = find_node(targets, path); node;) {
        for (const struct target *target = node->spellings; target; target = target->next)
            *ARRAY_ADD(list) = target; // NOLINT(bugprone-sizeof-expression)
        MAP_FOREACH(child, &node->children)
            *ARRAY_ADD(pending) = child.value; // NOLINT(bugprone-sizeof-expression)
        node = pending.count ? pending.items[--pending.count] : NULL;
    }
    free((void *)pending.items);
    *ARRAY_ADD(list) = NULL; // NOLINT(bugprone-sizeof-expression)
    return list.items;
}

/* Each share counts once for a target, so finding the same target again uses no more memory. */
static void add_to_share(struct targets *targets, struct target_share *share,
                         const struct target *found)
{
    struct target *target = make_target(targets, found->node, found->key, found->key_size);
    uintptr_t address = (uintptr_t)share;
    struct share_part *part = map_insert(&target->shares, &address, sizeof(address), sizeof(*part));
    if (!part->share)
        *ARRAY_ADD(share->records) = target; // NOLINT(bugprone-sizeof-expression)
    count(target, targets_kinds_of(found) & ~part->kinds, 1);
    *part = (struct share_part){share, part->kinds | targets_kinds_of(found)};
}

/* Removes from a share the kinds that `found` lacks. Returns whether the share keeps the target. */
static bool drop_stale(struct targets *targets, struct target_share *share, struct target *target,
                       const struct targets *found, unsigned kept)
{
    const struct target *again =
        map_find(target->node ? &found->exact : &found->files, target->key, target->key_size);
    uintptr_t address = (uintptr_t)share;
    struct share_part *part = map_find(&target->shares, &address, sizeof(address));
    kept |= again ? targets_kinds_of(again) : 0;
    count(target, part->kinds & ~kept, -1);
    part->kinds &= kept;
    if (part->kinds)
        return true;
    map_remove(&target->shares, &address, sizeof(address));
    if (target->shares.count)
        return false;
    if (target->node)
        detach(targets, target);
    map_remove(target->node ? &targets->exact : &targets->files, target->key, target->key_size);
    return false;
}

void targets_set_share(struct targets *targets, struct target_share *share,
                       const struct targets *found, unsigned kept)
{
    size_t staying = 0;
    for (size_t i = 0; i < share->records.count; i++)
        if (drop_stale(targets, share, share->records.items[i], found, kept))
            share->records.items[staying++] = share->records.items[i];
    share->records.count = staying;
    MAP_FOREACH(pair, &found->exact)
        add_to_share(targets, share, pair.value);
    MAP_FOREACH(pair, &found->files)
        add_to_share(targets, share, pair.value);
}

static void add_owners(const struct target *target, struct map *owners)
{
    MAP_FOREACH(pair, &target->shares) {
        const struct share_part *part = pair.value;
        map_insert(owners, part->share->owner, strlen(part->share->owner), 0);
    }
}

void targets_owners_below(const struct targets *targets, const char *path, struct map *owners)
{
    AUTO_FREE const struct target **below = targets_list_below(targets, path);
    for (size_t i = 0; below[i]; i++)
        add_owners(below[i], owners);
}

void targets_owners_above(const struct targets *targets, const char *path, unsigned kinds,
                          struct map *owners)
{
    AUTO_BUFFER struct buffer name = {0};
    const struct target_node *node = targets->top;
    while (next_name(&path, &name) && (node = child_of(node, &name)))
        for (const struct target *target = node->spellings; target; target = target->next)
            if (targets_kinds_of(target) & kinds)
                add_owners(target, owners);
}

void targets_owners_of_file(const struct targets *targets, const struct stat *status,
                            struct map *owners)
{
    const struct target *target = find_file(targets, status);
    if (target)
        add_owners(target, owners);
}
