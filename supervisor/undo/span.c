#include "supervisor/undo/span.h"

#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "supervisor/undo/merge.h"

#include <fcntl.h>
#include <stdio.h>

void run_span_free(struct run_span *span)
{
    past_run_free(&span->past);
    scope_close(&span->folder);
    buffer_free(&span->end_state);
    free(span->chosen.items);
}

bool run_span_find_unfinished(struct run_span *span, struct arena *arena)
{
    if (!undo_folder_is_half_undone(span->undo_folder))
        return false;
    AUTO_JOURNAL struct journal journal = JOURNAL_NONE;
    AUTO_FD int folder = undo_folder_open(span->undo_folder, UNDO_FOLDER_MERGED);
    bool is_merged = folder >= 0 && journal_open(&journal, folder) == 0;
    span->first = is_merged ? journal.first_merged : span->undo_folder->last;
    span->chosen.count = 0;
    for (size_t i = 0; i < journal.paths.count; i++)
        *ARRAY_ADD(span->chosen) = arena_string(arena, journal.paths.items[i]);
    return true;
}

static int merge_runs(struct run_span *span, int root)
{
    CLEANUP(merge_free) struct merge merge = {.first = span->first, .chosen = &span->chosen};
    for (uint32_t number = span->first; number <= span->undo_folder->last; number++) {
        AUTO_PAST_RUN struct past_run run = PAST_RUN_NONE;
        AUTO_FD int folder = undo_folder_open_run(span->undo_folder, number);
        int error = folder < 0 ? folder
                               : past_run_record_late_end(folder)
                                     ?: past_run_read(&run, folder) ?: merge_add(&merge, &run, number);
        if (error < 0 && error != -ECANCELED)
            complain("cannot read run %u; the runs after it can still be undone", number);
        if (error < 0)
            return error;
    }
    span->past.journal.folder = span->folder;
    int error = merge_finish(&merge, &span->past, &span->end_state);
    if (error < 0)
        complain("cannot take these runs as one: %s; give a later --from", strerror(-error));
    return error ?: past_run_look(&span->past, root);
}

int run_span_open(struct run_span *span, int root)
{
    span->folder = undo_folder_open(span->undo_folder, UNDO_FOLDER_MERGED);
    if (span->folder >= 0)
        return past_run_open(&span->past, span->folder, root);
    span->folder = undo_folder_open_run(span->undo_folder, span->undo_folder->last);
    if (span->first == span->undo_folder->last && !span->chosen.count) {
        int error = past_run_read(&span->past, span->folder);
        if (error < 0 || !span->past.journal.paths.count)
            return error ?: past_run_look(&span->past, root);
        past_run_free(&span->past);
        span->past = PAST_RUN_NONE;
    }
    return merge_runs(span, root);
}

/* From here on the merge is a run like any other, so an undo that is cut short can be finished. */
static int store_merge(struct run_span *span)
{
    struct journal *journal = &span->past.journal;
    int folder = undo_folder_make(span->undo_folder, UNDO_FOLDER_MERGED);
    if (room_is_lacking(folder) && room_release(span->folder, UINT64_MAX))
        folder = undo_folder_make(span->undo_folder, UNDO_FOLDER_MERGED);
    int error = folder;
    if (folder >= 0) {
        (void)room_release(span->folder, UINT64_MAX);
        close(span->folder);
        span->folder = folder;
        error = end_state_store(folder, &span->end_state) ?: journal_store(journal, folder);
    }
    if (error < 0)
        complain("nothing was undone, since the undo store cannot be written: %s",
                 strerror(-error));
    return error;
}

/* Keeps, with the last run that is left, the traces that undos have left on its files. */
static void note_undo_traces(const struct run_span *span, const struct journal *undone)
{
    AUTO_JOURNAL struct journal journal = JOURNAL_NONE;
    AUTO_FD int folder = undo_folder_open_run(span->undo_folder, span->undo_folder->last);
    if (folder < 0 || faccessat(folder, END_STATE_FILE, F_OK, 0) < 0 ||
        journal_open(&journal, folder) < 0)
        return;
    for (size_t i = 0; !span->chosen.count && i < undone->undo_traces.count; i++)
        (void)journal_add_undo_trace(&journal, undone->undo_traces.items[i]);
    struct undo_trace trace = {undone->undo_began, (uint64_t)clock_ns(CLOCK_REALTIME)};
    (void)journal_add_undo_trace(&journal, trace);
    for (size_t i = 0; i < undone->nodes.count; i++) {
        const struct undo_node *node = undone->nodes.items[i];
        trace.from = identity_of(&node->before);
        trace.to = node->identity;
        if (node->was_remade && !S_ISDIR(node->before.st_mode) && node->before.st_nlink > 1)
            (void)journal_add_undo_trace(&journal, trace);
    }
}

/* The merge goes last, so that the next undo does this again if it is cut short. */
static int discard(struct run_span *span, bool was_undone)
{
    struct undo_folder *undo_folder = span->undo_folder;
    int error = span->chosen.count ? 0 : undo_folder_discard_from(undo_folder, span->first);
    for (uint32_t number = span->first; was_undone && error == 0 && number <= undo_folder->last;
         number++) {
        AUTO_PAST_RUN struct past_run run = PAST_RUN_NONE;
        AUTO_FD int folder = undo_folder_open_run(undo_folder, number);
        error = past_run_read(&run, folder) ?: chosen_drop(&span->chosen, &run);
    }
    if (error == 0 && was_undone)
        note_undo_traces(span, &span->past.journal);
    if (error == 0)
        error = undo_folder_discard(undo_folder, UNDO_FOLDER_MERGED);
    if (error < 0)
        complain("cannot update the history in %s: %s", undo_folder->path, strerror(-error));
    return error;
}

int run_span_undo(struct run_span *span, bool forces)
{
    int error = past_run_check(&span->past, forces);
    if (error == 0 && span->end_state.length)
        error = store_merge(span);
    if (error < 0 || (error = past_run_restore(&span->past)) < 0)
        return error;
    inventory_free(&span->past.inventory);
    scope_close(&span->past.journal.fd); /* FUSE and NFS cannot delete an open file */
    if (!span->chosen.count)
        undo_folder_set_undone(span->undo_folder, true);
    return discard(span, true);
}

int run_span_forget(struct run_span *span)
{
    undo_folder_set_undone(span->undo_folder, false);
    return discard(span, false);
}
