#include "policy/base/complain.h"
#include "supervisor/undo/check.h"
#include "supervisor/undo/restore.h"

#include <fcntl.h>

enum {
    MAX_LISTED_EDITS = 50,
};

void past_run_free(struct past_run *run)
{
    inventory_free(&run->inventory);
    end_state_free(&run->end_state);
    journal_free(&run->journal);
}

static int complain_of_inventory(const struct inventory *inventory, const char *action, int error)
{
    AUTO_FREE char *path =
        inventory->failed_at ? inventory_path(inventory, inventory->failed_at) : NULL;
    const char *cause = error == -ESTALE ? "it is being changed" : strerror(-error);
    if (room_is_lacking(error))
        cause = path ? "its disk, or that of the undo store, is full"
                     : "the disk of the undo store is full";
    else if (error == -EFBIG && !path)
        cause = "a file of the undo store would exceed 1 GiB, or the limit on file size";
    complain("cannot %s %s: %s", action, path ?: "the run", cause);
    return error;
}

int past_run_read(struct past_run *run, int folder)
{
    int error = folder < 0 ? folder :
        journal_open(&run->journal, folder) ?: end_state_read(&run->end_state, &run->journal);
    if (error == -EPROTONOSUPPORT)
        complain("the run was saved in a format that only a later stile can read");
    else if (error == -EBADMSG)
        complain("what was saved of the run is damaged; 'stile undo --forget' discards it");
    else if (error < 0)
        complain("cannot read what was saved of the run: %s", strerror(-error));
    return error;
}

int past_run_look(struct past_run *run, int root)
{
    int error = inventory_take(&run->inventory, &run->journal, &run->end_state, root);
    return error < 0 ? complain_of_inventory(&run->inventory, "look at", error) : 0;
}

int past_run_open(struct past_run *run, int folder, int root)
{
    return past_run_read(run, folder) ?: past_run_look(run, root);
}

/*
 * Marks the nodes that were not found as gone, since another file may reuse their inode numbers.
 * With `remakes`, those that the run left in place will be recreated, whatever a later end state
 * says.
 */
static int mark_missing(struct past_run *run, bool remakes)
{
    int error = 0;
    run->inventory.failed_at = NULL;
    for (size_t i = 0; error == 0 && i < run->journal.nodes.count; i++) {
        struct undo_node *node = run->journal.nodes.items[i];
        bool is_wanted = remakes && (node->at_end || !run->end_state.exists);
        if (!node->item)
            error = journal_mark(&run->journal, node, NODE_GONE | (is_wanted ? NODE_DROPPED : 0));
    }
    return error;
}

int past_run_record_end(struct past_run *run)
{
    int error = mark_missing(run, false) ?: end_state_write(&run->inventory);
    return error < 0 ? complain_of_inventory(&run->inventory, "record the end of", error) : 0;
}

int past_run_record_late_end(int folder)
{
    if (faccessat(folder, END_STATE_FILE, F_OK, 0) == 0)
        return 0;
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
    AUTO_PAST_RUN struct past_run run = PAST_RUN_NONE;
    int error = past_run_open(&run, folder, root);
    if (error < 0)
        return error;
    run.end_state.killed = end_state_last_sign_of_life(&run.journal);
    /* What is missing and was not deleted by the run is left out, as if deleted during the run. */
    return past_run_record_end(&run);
}

static void list_edit(const char *path, const char *what, void *context)
{
    size_t *count = context;
    if (++*count <= MAX_LISTED_EDITS)
        complain("%s: %s", path, what);
}

static void end_list(size_t listed)
{
    if (listed > MAX_LISTED_EDITS)
        complain("and %zu more", listed - MAX_LISTED_EDITS);
}

/* Takes a new inventory, so that the check does not rely on what the undo believes it has done. */
static int verify(struct past_run *run, int root)
{
    size_t listed = 0;
    inventory_free(&run->inventory);
    int error = inventory_take(&run->inventory, &run->journal, &run->end_state, root);
    if (error < 0)
        return complain_of_inventory(&run->inventory, "look at", error);
    check_say_shortfalls(&run->inventory);
    end_list(check_restored(&run->inventory, list_edit, &listed));
    if (listed)
        complain("the undo is not complete; 'stile undo' tries again, and "
                 "'stile undo --forget' gives it up");
    return listed ? -EIO : 0;
}

static int restore(struct past_run *run)
{
    int error = mark_missing(run, true);
    /* Edits that --force accepted must not stop a second undo, should this one be interrupted. */
    if (error == 0 && (run->has_edits || !run->end_state.exists))
        error = end_state_write(&run->inventory);
    if (error == 0 || room_is_lacking(error))
        error = restore_tree(&run->inventory);
    if (error < 0) {
        complain_of_inventory(&run->inventory, "restore", error);
        complain("once that is mended, 'stile undo' finishes the job");
    }
    return error;
}

int past_run_check(struct past_run *run, bool forces)
{
    struct inventory *inventory = &run->inventory;
    size_t listed = 0;
    size_t edits = check_later_edits(inventory, forces ? NULL : list_edit, &listed);
    size_t losses = check_saved(inventory, list_edit, &listed);
    size_t obstacles = forces ? 0 : check_obstacles(inventory, list_edit, &listed);
    end_list(listed);
    if (listed && !forces) {
        if (obstacles)
            complain("nothing was undone; mend the above, and then run 'stile undo'");
        else if (losses)
            complain("nothing was undone, since the above cannot be brought back; "
                     "'stile undo --force' undoes the rest");
        else
            complain("nothing was undone, since that would lose the above; "
                     "'stile undo --force' goes ahead");
        return -ECANCELED;
    }
    run->has_edits = edits > 0;
    run->has_losses = losses > 0;
    return 0;
}

int past_run_restore(struct past_run *run)
{
    int error = restore(run);
    if (error < 0 || !run->has_losses)
        return error ?: verify(run, run->inventory.root);
    complain("the run was undone except for the above; 'stile undo --forget' discards what "
             "was saved");
    return -ECANCELED;
}

int past_run_undo(struct past_run *run, bool forces)
{
    return past_run_check(run, forces) ?: past_run_restore(run);
}
