#include "supervisor/guard/targets.h"

#include "policy/names/protected.h"

/* A node exists only while there is a lead at or below it. */
struct lead_node {
    struct lead_node *parent;
    struct map children;
    struct lead_record *records; /* one for each spelling */
    char name[];
};

struct lead_record {
    struct lead_node *node; /* NULL for a file */
    struct lead_record *next;
    unsigned counts[TARGET_KINDS]; /* for each kind, how many shares have it */
    struct map shares;             /* the address of each share that has it, to a struct holding */
    size_t key_size;
    char key[];
};

/* What one share has of a record. */
struct holding {
    const struct lead_share *share;
    unsigned mask;
};

static unsigned mask_of(const struct lead_record *record)
{
    unsigned mask = 0;
    for (unsigned kind = 0; kind < TARGET_KINDS; kind++)
        mask |= record->counts[kind] ? 1U << kind : 0;
    return mask;
}

static void count(struct lead_record *record, unsigned mask, int step)
{
    for (unsigned kind = 0; kind < TARGET_KINDS; kind++)
        if (mask & 1U << kind)
            record->counts[kind] += (unsigned)step;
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

static struct lead_node *child_of(const struct lead_node *node, const struct buffer *name)
{
    return node ? map_find(&node->children, buffer_text(name), name->length) : NULL;
}

static struct lead_node *find_node(const struct targets *targets, const char *path)
{
    AUTO_BUFFER struct buffer name = {0};
    struct lead_node *node = targets->top;
    while (node && next_name(&path, &name))
        node = child_of(node, &name);
    return node;
}

static struct lead_node *make_node(struct targets *targets, const char *path)
{
    AUTO_BUFFER struct buffer name = {0};
    if (!targets->top)
        targets->top = NEW(struct lead_node);
    struct lead_node *node = targets->top;
    while (next_name(&path, &name)) {
        struct lead_node *child = map_insert(&node->children, buffer_text(&name), name.length,
                                             sizeof(*child) + name.length + 1);
        child->parent = node;
        memcpy(child->name, buffer_text(&name), name.length);
        node = child;
    }
    return node;
}

/* The record of a path or a file, which is made if there is none. */
static struct lead_record *make_record(struct targets *targets, bool is_path, const void *key,
                                       size_t size)
{
    struct lead_record *record = map_insert(is_path ? &targets->exact : &targets->files, key, size,
                                            sizeof(*record) + size + 1);
    if (record->key_size)
        return record;
    record->key_size = size;
    memcpy(record->key, key, size);
    if (is_path) {
        record->node = make_node(targets, record->key);
        record->next = record->node->records;
        record->node->records = record;
    }
    return record;
}

/* Takes a path's record out of the tree, with the nodes that only it needed. */
static void detach(struct targets *targets, struct lead_record *record)
{
    struct lead_node *node = record->node;
    struct lead_record **link = &node->records;
    while (*link != record)
        link = &(*link)->next;
    *link = record->next;
    while (!node->records && !node->children.count) {
        struct lead_node *parent = node->parent;
        if (!parent) {
            free(TAKE(targets->top));
            return;
        }
        map_remove(&parent->children, node->name, strlen(node->name));
        node = parent;
    }
}

static void release_record(const void *key, size_t size, void *value, void *targets)
{
    (void)key, (void)size;
    struct lead_record *record = value;
    map_clear(&record->shares);
    if (record->node)
        detach(targets, record);
}

void targets_clear(struct targets *targets)
{
    map_each(&targets->exact, release_record, targets);
    map_each(&targets->files, release_record, targets);
    map_clear(&targets->exact);
    map_clear(&targets->files);
    targets->is_full = false;
}

bool targets_are_too_many(const struct targets *targets)
{
    return targets->exact.count + targets->files.count > TARGETS_MAX;
}

static void add(struct targets *targets, bool is_path, const void *key, size_t size, unsigned mask)
{
    targets->is_full |= targets_are_too_many(targets);
    if (targets->is_full)
        return;
    struct lead_record *record = make_record(targets, is_path, key, size);
    count(record, (mask | TARGET_WAY) & ~mask_of(record), 1);
}

void targets_add(struct targets *targets, const char *path, unsigned mask)
{
    add(targets, true, path, strlen(path), mask);
}

void targets_add_file(struct targets *targets, const struct stat *status)
{
    struct file_key key = file_key_of(status);
    add(targets, false, &key, sizeof(key), 0);
}

static void add_record(const void *key, size_t size, void *value, void *targets)
{
    const struct lead_record *record = value;
    add(targets, record->node, key, size, mask_of(record));
}

void targets_add_all(struct targets *targets, const struct targets *more)
{
    map_each(&more->exact, add_record, targets);
    map_each(&more->files, add_record, targets);
    targets->is_full |= more->is_full;
}

static const struct lead_record *find_file(const struct targets *targets, const struct stat *status)
{
    struct file_key key = file_key_of(status);
    return map_find(&targets->files, &key, sizeof(key));
}

bool targets_have_file(const struct targets *targets, const struct stat *status)
{
    return find_file(targets, status);
}

unsigned targets_exactly_at(const struct targets *targets, const char *path)
{
    const struct lead_record *record = map_find(&targets->exact, path, strlen(path));
    return record ? mask_of(record) : 0;
}

struct targets_along targets_along(const struct targets *targets, const char *path)
{
    struct targets_along along = {0};
    AUTO_BUFFER struct buffer name = {0};
    for (const struct lead_node *node = targets->top; node && next_name(&path, &name);) {
        node = child_of(node, &name);
        along.above |= along.at;
        along.parent = node || !*path ? along.at : 0;
        along.at = node ? TARGET_WAY : 0;
        for (const struct lead_record *at = node ? node->records : NULL; at; at = at->next)
            along.at |= mask_of(at);
    }
    return along;
}

struct tour {
    int (*visit)(const char *, unsigned, void *);
    void *context;
    int error;
};

static void visit_lead(const struct lead_record *record, void *context)
{
    struct tour *tour = context;
    unsigned mask = mask_of(record);
    if (tour->error == 0 && mask != TARGET_WAY)
        tour->error = tour->visit(record->key, mask, tour->context);
}

static void visit_pair(const void *key, size_t size, void *record, void *tour)
{
    (void)key, (void)size;
    visit_lead(record, tour);
}

int targets_each(const struct targets *targets, int (*visit)(const char *, unsigned, void *),
                 void *context)
{
    struct tour tour = {visit, context, 0};
    map_each(&targets->exact, visit_pair, &tour);
    return tour.error;
}

struct pending {
    ARRAY(const struct lead_node *) nodes;
};

static void queue_node(const void *key, size_t size, void *node, void *context)
{
    (void)key, (void)size;
    struct pending *pending = context;
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
    *ARRAY_ADD(pending->nodes) = node;
}

static void each_below(const struct targets *targets, const char *path,
                       void (*visit)(const struct lead_record *, void *), void *context)
{
    struct pending pending = {0};
    for (const struct lead_node *node = find_node(targets, path); node;) {
        for (const struct lead_record *record = node->records; record; record = record->next)
            visit(record, context);
        map_each(&node->children, queue_node, &pending);
        node = pending.nodes.count ? pending.nodes.items[--pending.nodes.count] : NULL;
    }
    free((void *)pending.nodes.items);
}

int targets_each_below(const struct targets *targets, const char *path,
                       int (*visit)(const char *, unsigned, void *), void *context)
{
    struct tour tour = {visit, context, 0};
    each_below(targets, path, visit_lead, &tour);
    return tour.error;
}

struct sharing {
    struct targets *targets;
    struct lead_share *share;
};

/* Each share counts once towards a record, so that a lead found again and again takes no room. */
static void claim(const void *key, size_t size, void *value, void *context)
{
    const struct sharing *sharing = context;
    const struct lead_record *found = value;
    struct lead_share *share = sharing->share;
    struct lead_record *record = make_record(sharing->targets, found->node, key, size);
    uintptr_t address = (uintptr_t)share;
    struct holding *holding =
        map_insert(&record->shares, &address, sizeof(address), sizeof(*holding));
    if (!holding->share) {
        /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
        *ARRAY_ADD(share->records) = record;
    }
    count(record, mask_of(found) & ~holding->mask, 1);
    *holding = (struct holding){share, holding->mask | mask_of(found)};
}

/* Takes from a share what `found` does not have, and returns whether it keeps the record. */
static bool give_up(struct targets *targets, struct lead_share *share, struct lead_record *record,
                    const struct targets *found, unsigned kept)
{
    const struct lead_record *again =
        map_find(record->node ? &found->exact : &found->files, record->key, record->key_size);
    uintptr_t address = (uintptr_t)share;
    struct holding *holding = map_find(&record->shares, &address, sizeof(address));
    kept |= again ? mask_of(again) : 0;
    count(record, holding->mask & ~kept, -1);
    holding->mask &= kept;
    if (holding->mask)
        return true;
    map_remove(&record->shares, &address, sizeof(address));
    if (record->shares.count)
        return false;
    if (record->node)
        detach(targets, record);
    map_remove(record->node ? &targets->exact : &targets->files, record->key, record->key_size);
    return false;
}

void targets_set_share(struct targets *targets, struct lead_share *share,
                       const struct targets *found, unsigned kept)
{
    size_t staying = 0;
    for (size_t i = 0; i < share->records.count; i++)
        if (give_up(targets, share, share->records.items[i], found, kept))
            share->records.items[staying++] = share->records.items[i];
    share->records.count = staying;
    map_each(&found->exact, claim, &(struct sharing){targets, share});
    map_each(&found->files, claim, &(struct sharing){targets, share});
}

static void add_owner(const void *key, size_t size, void *value, void *owners)
{
    (void)key, (void)size;
    const struct holding *holding = value;
    map_insert(owners, holding->share->owner, strlen(holding->share->owner), 0);
}

static void add_owners(const struct lead_record *record, void *owners)
{
    map_each(&record->shares, add_owner, owners);
}

void targets_owners_below(const struct targets *targets, const char *path, struct map *owners)
{
    each_below(targets, path, add_owners, owners);
}

void targets_owners_above(const struct targets *targets, const char *path, unsigned kinds,
                          struct map *owners)
{
    AUTO_BUFFER struct buffer name = {0};
    const struct lead_node *node = targets->top;
    while (next_name(&path, &name) && (node = child_of(node, &name)))
        for (const struct lead_record *record = node->records; record; record = record->next)
            if (mask_of(record) & kinds)
                add_owners(record, owners);
}

void targets_owners_of_file(const struct targets *targets, const struct stat *status,
                            struct map *owners)
{
    const struct lead_record *record = find_file(targets, status);
    if (record)
        add_owners(record, owners);
}
