/*
 * Turns a merge into a journal and an end state. The saved copies stay where their runs put them.
 */
#include "supervisor/undo/merge.h"

static int add_node(struct journal *journal, struct merged_file *file)
{
    const struct undo_node *saved = &file->saved;
    struct stat status = saved->before;
    status.st_dev = saved->identity.device;
    status.st_ino = saved->identity.inode;
    int error = journal_add_node(journal, &status, saved->link_text, &file->node);
    struct buffer xattrs = {(char *)saved->xattrs, saved->xattrs_length};
    if (error == 0 && (saved->marks & NODE_DESCRIBED))
        error = journal_describe(journal, file->node, &xattrs, saved->inode_flags);
    if (error == 0 && (saved->marks & NODE_COPIED))
        error = journal_mark_copied(journal, file->node, saved->digest);
    if (error == 0 && (saved->copy.run || saved->kept.run))
        error = journal_borrow(journal, file->node, saved->copy, saved->kept);
    /* It counts as gone until it is listed, since its inode number may now be another file's. */
    return error
               ?: journal_mark(journal, file->node,
                               (saved->marks & ~(unsigned)NODE_COPIED) | NODE_GONE);
}

static int list_file(struct journal *journal, struct buffer *out, struct merged_file *file,
                     uint32_t folder, const char *name)
{
    if (!file->is_listed) {
        file->at_end.node = file->node ? file->node->id : 0;
        file->at_end.number = file->at_end.node ?: END_STATE_FIRST_NEW + (uint32_t)out->length;
    }
    file->is_listed = true;
    end_state_add_entry(out, folder, name, &file->at_end);
    struct stat status = {.st_dev = file->saved.identity.device,
                          .st_ino = file->saved.identity.inode,
                          .st_mode = file->saved.before.st_mode};
    return file->node ? journal_bind(journal, file->node, &status) : 0;
}

/* Lists what can be reached from the root, and then what only the store keeps. */
static int list_files(const struct merge *merge, struct journal *journal, struct buffer *out)
{
    ARRAY(const struct merged_file *) folders = {0};
    int error = list_file(journal, out, merge->old_files.items[0], 0, "");
    *ARRAY_ADD(folders) = merge->old_files.items[0]; // NOLINT(bugprone-sizeof-expression)
    while (error == 0 && folders.count) {
        const struct merged_file *folder = folders.items[--folders.count];
        for (const struct merged_name *name = folder->names; error == 0 && name;
             name = name->next) {
            if (name->now && !name->now->is_listed)
                *ARRAY_ADD(folders) = name->now; // NOLINT(bugprone-sizeof-expression)
            if (name->now)
                error = list_file(journal, out, name->now, folder->at_end.number, name->text);
        }
    }
    free(folders.items);
    char name[JOURNAL_NAME_SIZE];
    for (size_t i = 0; error == 0 && i < merge->old_files.count; i++) {
        struct merged_file *file = merge->old_files.items[i];
        if (file->is_in_store && !file->is_listed)
            error = list_file(journal, out, file, 0, journal_kept_name(file->node, name));
    }
    return error;
}

int merge_finish(struct merge *merge, struct past_run *merged, struct buffer *end_state)
{
    struct journal *journal = &merged->journal;
    int error = journal_start(journal, merge->cwd, merge->command, merge->started, merge->first)
                    ?: journal_set_new_since(journal, merge->new_since);
    for (size_t i = 0; error == 0 && i < merge->chosen->count; i++)
        error = journal_add_path(journal, merge->chosen->items[i]);
    for (size_t i = 0; error == 0 && i < merge->undo_traces.count; i++)
        error = journal_add_undo_trace(journal, merge->undo_traces.items[i]);
    for (size_t i = 0; error == 0 && i < merge->old_files.count; i++)
        error = add_node(journal, merge->old_files.items[i]);
    for (size_t i = 0; error == 0 && i < merge->slots.count; i++) {
        const struct merged_name *name = merge->slots.items[i];
        error = journal_add_slot(journal, name->folder->node, name->text,
                                 name->original ? name->original->node : NULL, name->marks);
    }
    buffer_add(end_state, RECORD_FIRST_LINE);
    if (error == 0 && merge->old_files.count)
        error = list_files(merge, journal, end_state);
    end_state_add_end(end_state, journal);
    if (error < 0 || end_state->length > RECORD_MAX_FILE_SIZE)
        return error ?: -EFBIG;

    /*
     * What lies outside the chosen paths stays changed, so no change to it may take effect unseen.
     */
    merged->end_state.written = merge->chosen->count ? merge->started - 1 : merge->first_end;
    for (size_t i = 0; i < merge->edits.count; i++) {
        struct arena *arena = &merged->end_state.arena;
        *ARRAY_ADD(merged->end_state.edits) =
            (struct end_edit){arena_string(arena, merge->edits.items[i].path),
                              arena_string(arena, merge->edits.items[i].what)};
    }
    return end_state_parse(&merged->end_state, journal, end_state);
}
