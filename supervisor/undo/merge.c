#include "supervisor/undo/merge.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"

#include <fcntl.h>
#include <limits.h>

enum {
    SAVED_MARKS =
        NODE_DESCRIBED | NODE_COPIED | NODE_ALTERED | NODE_WRITTEN | NODE_DROPPED | NODE_DISOWNED,
};

/* One run that is being merged. */
struct addition {
    struct merge *merge;
    const struct journal *journal;
    uint32_t number;
    struct merged_file **files; /* by the id of its node; NULL outside the chosen paths */
    struct map new_folders;     /* from an entry's number to a pointer to the file */
};

struct name_key {
    const struct merged_file *folder;
    char text[NAME_MAX];
};

void merge_free(struct merge *merge)
{
    free(merge->old_files.items);
    free(merge->slots.items);
    free(merge->edits.items);
    free(merge->undo_traces.items);
    map_clear(&merge->names);
    map_clear(&merge->identities);
    arena_free(&merge->arena);
}

static size_t make_key(struct name_key *key, const struct merged_file *folder, const char *text)
{
    size_t length = strnlen(text, NAME_MAX);
    key->folder = folder;
    memcpy(key->text, text, length);
    return offsetof(struct name_key, text) + length;
}

static struct merged_name *find_name(const struct merge *merge, const struct merged_file *folder,
                                     const char *text)
{
    struct name_key key;
    return map_find(&merge->names, &key, make_key(&key, folder, text));
}

static struct merged_name *add_name(struct merge *merge, struct merged_file *folder,
                                    const char *text)
{
    struct name_key key;
    struct merged_name *name =
        map_insert(&merge->names, &key, make_key(&key, folder, text), sizeof(*name));
    if (name->folder)
        return name;
    *name = (struct merged_name){folder, arena_string(&merge->arena, text), .next = folder->names};
    folder->names = name;
    if (folder->is_old)
        *ARRAY_ADD(merge->slots) = name; // NOLINT(bugprone-sizeof-expression)
    return name;
}

static struct merged_file *add_file(struct merge *merge, bool is_old, const struct stat *status)
{
    struct merged_file *file = arena_allocate(&merge->arena, sizeof(*file));
    file->is_old = is_old;
    file->saved.before = *status;
    file->saved.link_text = "";
    if (is_old)
        *ARRAY_ADD(merge->old_files) = file; // NOLINT(bugprone-sizeof-expression)
    return file;
}

static bool has_type(const struct merged_file *file, mode_t mode)
{
    return file && !((file->saved.before.st_mode ^ mode) & S_IFMT);
}

/* Whether an undo deletes or rewrites it. */
static bool is_at_stake(const struct merged_file *file)
{
    return !file->is_old || (file->saved.marks & (NODE_ALTERED | NODE_COPIED));
}

static void note_edit(const struct addition *addition, const struct undo_slot *slot,
                      const char *verb)
{
    struct merge *merge = addition->merge;
    AUTO_FREE char *path = journal_path(slot);
    AUTO_FREE char *what =
        text_format("%s before run %u, and not by an undoable run", verb, addition->number);
    *ARRAY_ADD(merge->edits) =
        (struct end_edit){arena_string(&merge->arena, path), arena_string(&merge->arena, what)};
}

/* The file that earlier runs knew under another hard link, if any. */
static struct merged_file *find_linked(const struct merge *merge, const struct undo_node *node)
{
    struct merged_file **file =
        map_find(&merge->identities, &node->identity, sizeof(node->identity));
    bool is_same = file && !S_ISDIR(node->before.st_mode) && node->before.st_nlink > 1 &&
                   (*file)->is_present && has_type(*file, node->before.st_mode) &&
                   (*file)->at_end.modified == time_as_number(node->before.st_mtim);
    return is_same ? *file : NULL;
}

/* Compares what the run found at a name with what the earlier ones left there. */
static void take_slot(struct addition *addition, const struct undo_slot *slot, unsigned marks)
{
    struct merge *merge = addition->merge;
    struct merged_file *folder = addition->files[slot->folder->id];
    bool is_known = !folder->is_old || find_name(merge, folder, slot->name);
    struct merged_name *name = add_name(merge, folder, slot->name);
    const struct undo_node *node = slot->original;
    struct merged_file *found = node ? addition->files[node->id] ?: find_linked(merge, node) : NULL;
    if (node && !found)
        found = add_file(merge, !is_known, &node->before);
    if (node)
        addition->files[node->id] = found;

    if (!is_known && (!found || found->is_old)) {
        name->original = found;
    } else if (found != name->now && (found || name->now->is_old)) {
        note_edit(addition, slot, found ? "made" : "deleted or moved");
        marks |= SLOT_TOUCHED;
    }
    name->marks |= marks & SLOT_TOUCHED;
    name->now = slot->marks & SLOT_REFILLED ? found : NULL;
}

static int refuse_folder(const char *path)
{
    complain("%s was both made and deleted, or replaced, by these runs; name that folder, and not "
             "what is in it",
             path);
    return -ECANCELED;
}

static bool was_deleted(const struct undo_slot *slot)
{
    return !slot->original->at_end && !(slot->marks & SLOT_REFILLED);
}

/* A folder above a chosen path is left as it is, unless it has to come back. */
static int take_slot_above(struct addition *addition, const struct undo_slot *slot)
{
    const struct merged_name *name =
        find_name(addition->merge, addition->files[slot->folder->id], slot->name);
    if (name && (!name->now || (name->now->made_by && was_deleted(slot)))) {
        AUTO_FREE char *path = journal_path(slot);
        return refuse_folder(path);
    }
    take_slot(addition, slot, was_deleted(slot) ? slot->marks : 0);
    return 0;
}

/*
 * Folders come first, so that a file with several names is known by any of them before it is taken.
 */
static int take_slots(struct addition *addition, bool takes_folders)
{
    const struct journal *journal = addition->journal;
    int error = 0;
    for (size_t i = 0; i < journal->nodes.count; i++) {
        const struct merged_file *folder = addition->files[i + 1];
        for (const struct undo_slot *slot = journal->nodes.items[i]->slots;
             folder && error == 0 && slot; slot = slot->next) {
            const struct undo_node *node = slot->original;
            bool is_folder = node && S_ISDIR(node->before.st_mode);
            enum chosen_part part = chosen_part_of_slot(addition->merge->chosen, journal, slot);
            if (part == CHOSEN_OUTSIDE || (part == CHOSEN_ABOVE && !is_folder))
                continue;
            const struct merged_name *name = find_name(addition->merge, folder, slot->name);
            if (takes_folders && node && name && has_type(name->now, node->before.st_mode))
                addition->files[node->id] = addition->files[node->id] ?: name->now;
            if (is_folder != takes_folders)
                continue;
            if (part == CHOSEN_ABOVE)
                error = take_slot_above(addition, slot);
            else
                take_slot(addition, slot, slot->marks);
        }
    }
    return error;
}

/* Of each thing that is saved of an old file, the first run's counts. */
static void take_saved(struct addition *addition, struct merged_file *file,
                       const struct undo_node *node)
{
    struct arena *arena = &addition->merge->arena;
    struct undo_node *saved = &file->saved;
    struct stat first = saved->before;
    if (!(saved->marks & (NODE_ALTERED | NODE_DESCRIBED)) && !saved->kept.run) {
        saved->before = node->before;
        saved->before.st_nlink = first.st_nlink;
        saved->link_text = arena_string(arena, node->link_text);
    }
    if (saved->marks & NODE_RELISTED) {
        saved->before.st_atim = first.st_atim;
        saved->before.st_mtim = first.st_mtim;
    }
    for (const struct undo_slot *slot = node->slots; slot; slot = slot->next)
        saved->marks |= slot->marks & SLOT_TOUCHED ? NODE_RELISTED : 0;
    if (node->marks & ~saved->marks & NODE_DESCRIBED) {
        saved->xattrs = arena_bytes(arena, node->xattrs, node->xattrs_length);
        saved->xattrs_length = node->xattrs_length;
        saved->inode_flags = node->inode_flags;
    }
    if (node->marks & ~saved->marks & NODE_COPIED) {
        saved->copy = (struct undo_source){addition->number, node->id};
        saved->digest = node->digest;
    }
    char name[JOURNAL_NAME_SIZE];
    if (!saved->kept.run && (node->marks & NODE_DROPPED) &&
        faccessat(addition->journal->folder, journal_kept_name(node, name), F_OK,
                  AT_SYMLINK_NOFOLLOW) == 0)
        saved->kept = (struct undo_source){addition->number, node->id};
    saved->marks |= node->marks & SAVED_MARKS;
}

static void take_node(struct addition *addition, struct merged_file *file,
                      const struct undo_node *node)
{
    const struct merge *merge = addition->merge;
    if (file->is_present && is_at_stake(file) && node->origin &&
        !end_state_was_as_left(addition->journal, node, &file->at_end))
        note_edit(addition, node->origin, "changed");
    file->is_present = file->is_in_store = false;
    file->saved.identity = node->identity;
    bool stays = node->origin ? !was_deleted(node->origin) &&
                                    chosen_part_of_slot(merge->chosen, addition->journal,
                                                        node->origin) == CHOSEN_ABOVE
                              : merge->chosen->count > 0;
    if (stays)
        file->saved.before.st_atim.tv_nsec = file->saved.before.st_mtim.tv_nsec = UTIME_OMIT;
    else if (file->is_old)
        take_saved(addition, file, node);
    if (node->origin && (node->origin->marks & SLOT_REFILLED)) { /* by an undo of chosen paths */
        file->at_end = end_state_entry_of(&node->before);
        file->is_present = true;
    }
}

static void set_identity(struct merge *merge, struct merged_file *file, struct identity identity)
{
    file->saved.identity = identity;
    *(struct merged_file **)map_insert(&merge->identities, &identity, sizeof(identity),
                                       sizeof(struct merged_file *)) = file;
}

static void take_undo_trace(struct merge *merge, struct undo_trace trace)
{
    *ARRAY_ADD(merge->undo_traces) = trace;
    struct merged_file **known = map_find(&merge->identities, &trace.from, sizeof(trace.from));
    struct merged_file *file = known && trace.from.inode ? *known : NULL;
    if (!file || file->remade_at == trace.ended) /* it has just been given that number */
        return;
    file->remade_at = trace.ended;
    map_remove(&merge->identities, &trace.from, sizeof(trace.from));
    set_identity(merge, file, trace.to);
}

static void take_end(struct addition *addition, struct merged_file *file,
                     const struct end_entry *entry)
{
    const struct undo_node *node = journal_node(addition->journal, entry->node);
    /* A run that only moved the file did not read it, and must not hide an edit. */
    if (node && !(node->marks & NODE_ALTERED) && !entry->digest && file->at_end.mode &&
        is_at_stake(file))
        file->at_end.changed = entry->changed;
    else
        file->at_end = *entry;
    file->is_present = true;
    file->is_in_store = !entry->parent;
    set_identity(addition->merge, file,
                 entry->identity.inode ? entry->identity : file->saved.identity);
}

static struct merged_file *make_new(struct addition *addition, const struct end_entry *entry,
                                    bool is_above)
{
    struct merged_file **linked =
        map_find(&addition->merge->identities, &entry->identity, sizeof(entry->identity));
    struct stat status = {.st_mode = (mode_t)entry->mode};
    if (linked && entry->identity.inode && (*linked)->made_by == addition->number &&
        !S_ISDIR(status.st_mode))
        return *linked;
    status.st_atim.tv_nsec = status.st_mtim.tv_nsec = UTIME_OMIT;
    struct merged_file *file = add_file(addition->merge, is_above, &status);
    file->made_by = addition->number;
    if (S_ISDIR(status.st_mode))
        *(struct merged_file **)map_insert(&addition->new_folders, &entry->number,
                                           sizeof(entry->number), sizeof(struct merged_file *)) =
            file;
    return file;
}

static struct merged_file *folder_of(const struct addition *addition, const struct end_entry *entry)
{
    const struct end_entry *parent = entry->parent;
    if (parent->node)
        return addition->files[parent->node];
    struct merged_file **folder =
        map_find(&addition->new_folders, &parent->number, sizeof(parent->number));
    return folder ? *folder : NULL;
}

static int take_entry(struct addition *addition, const struct end_entry *entry)
{
    struct merge *merge = addition->merge;
    struct merged_file *file = addition->files[entry->node];
    if (!entry->parent) { /* the root, or a link in the store */
        if (file)
            take_end(addition, file, entry);
        return 0;
    }
    struct merged_file *folder = folder_of(addition, entry);
    enum chosen_part part = chosen_part_of_entry(merge->chosen, addition->journal, entry);
    if (!folder || part == CHOSEN_OUTSIDE)
        return 0;
    bool is_known = find_name(merge, folder, entry->name);
    if (part == CHOSEN_ABOVE && !file && is_known) {
        AUTO_FREE char *path = end_state_path(entry);
        return refuse_folder(path);
    }
    if (!file && (entry->node || (part == CHOSEN_ABOVE && !S_ISDIR(entry->mode))))
        return 0;
    struct merged_name *name = add_name(merge, folder, entry->name);
    name->now = file ?: make_new(addition, entry, part == CHOSEN_ABOVE);
    /* A new folder above a chosen path stays, so it counts as an old one. */
    if (!is_known && part == CHOSEN_ABOVE)
        name->original = name->now;
    else if (!is_known)
        name->marks = SLOT_TOUCHED;
    take_end(addition, name->now, entry);
    return 0;
}

static int take_run(struct merge *merge, const struct past_run *run, uint32_t number)
{
    const struct journal *journal = &run->journal;
    if (!merge->old_files.count) {
        add_file(merge, true, &journal->nodes.items[0]->before);
        merge->first_end = run->end_state.written;
    }
    AUTO_FREE struct merged_file **files =
        must(calloc(journal->nodes.count + 1, sizeof(struct merged_file *)));
    struct addition addition = {merge, journal, number, files};
    files[1] = merge->old_files.items[0];
    int error = chosen_check(merge->chosen, run, number)
                    ?: take_slots(&addition, true) ?: take_slots(&addition, false);
    for (size_t i = 0; error == 0 && i < journal->nodes.count; i++)
        if (files[i + 1])
            take_node(&addition, files[i + 1], journal->nodes.items[i]);
    for (size_t i = 0; error == 0 && i < run->end_state.entries.count; i++)
        error = take_entry(&addition, run->end_state.entries.items[i]);
    map_clear(&addition.new_folders);
    return error;
}

int merge_add(struct merge *merge, const struct past_run *run, uint32_t number)
{
    const struct journal *journal = &run->journal;
    if (number == merge->first) {
        merge->cwd = arena_string(&merge->arena, journal->cwd);
        merge->command = arena_string(&merge->arena, journal->command);
        merge->started = merge->new_since = journal->started;
    }
    if (journal->new_since < merge->new_since)
        merge->new_since = journal->new_since;
    int error = journal->nodes.count ? take_run(merge, run, number) : 0;
    for (size_t i = 0; i < journal->undo_traces.count; i++)
        take_undo_trace(merge, journal->undo_traces.items[i]);
    return error;
}
