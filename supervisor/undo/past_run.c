#include "policy/base/buffer.h"
#include "policy/base/complain.h"
#include "supervisor/undo/check.h"
#include "supervisor/undo/restore.h"

enum {
    MAX_LISTED_EDITS = 50,
};

void past_run_free(struct past_run *run)
{
    survey_free(&run->survey);
    end_state_free(&run->end_state);
    journal_free(&run->journal);
}

static int complain_of_survey(const struct survey *survey, const char *action, int error)
{
    AUTO_FREE char *path = survey->culprit ? item_path(survey, survey->culprit) : NULL;
    const char *cause = error == -ESTALE ? "it is being changed" : strerror(-error);
    if (room_is_lacking(error))
        cause = path ? "its disk, or that of the undo store, is full"
                     : "the disk of the undo store is full";
    else if (error == -EFBIG && !path)
        cause = "a file of the undo store would exceed 1 GiB, or the limit on file size";
    complain("cannot %s %s: %s", action, path ?: "the run", cause);
    return error;
}

int past_run_open(struct past_run *run, int folder, int root)
{
    int error =
        journal_open(&run->journal, folder) ?: end_state_read(&run->end_state, &run->journal);
    if (error == -EPROTONOSUPPORT)
        complain("the run was saved in a format that only a later stile can read");
    else if (error == -EBADMSG)
        complain("what was saved of the run is damaged; 'stile undo --forget' discards it");
    else if (error < 0)
        complain("cannot read what was saved of the run: %s", strerror(-error));
    if (error < 0)
        return error;
    error = survey_take(&run->survey, &run->journal, &run->end_state, root);
    return error < 0 ? complain_of_survey(&run->survey, "look at", error) : 0;
}

/*
 * A node that was not found must not be taken for an heir to its inode's number. With `revives`,
 * one that the run left in place is from now on to be made anew, whatever a later seal says.
 */
static int write_off_missing(struct past_run *run, bool revives)
{
    int error = 0;
    run->survey.culprit = NULL;
    for (size_t i = 0; error == 0 && i < run->journal.nodes.count; i++) {
        struct node *node = run->journal.nodes.items[i];
        bool is_wanted = revives && (node->sealed || !run->end_state.exists);
        if (!node->item)
            error = journal_mark(&run->journal, node, NODE_GONE | (is_wanted ? NODE_DROPPED : 0));
    }
    return error;
}

int past_run_end_state(struct past_run *run)
{
    int error = write_off_missing(run, false) ?: end_state_write(&run->survey);
    return error < 0 ? complain_of_survey(&run->survey, "record the end of", error) : 0;
}

static void list_edit(const char *path, const char *what, void *context)
{
    size_t *count = context;
    if (++*count <= MAX_LISTED_EDITS)
        complain("%s: %s", path, what);
}

static void pass_over_edit(const char *path, const char *what, void *context)
{
    (void)path;
    (void)what;
    (void)context;
}

static void end_list(size_t listed)
{
    if (listed > MAX_LISTED_EDITS)
        complain("and %zu more", listed - MAX_LISTED_EDITS);
}

/* The tree is surveyed anew, so that this rests on nothing that the undo believes it has done. */
static int verify(struct past_run *run, int root)
{
    size_t listed = 0;
    survey_free(&run->survey);
    int error = survey_take(&run->survey, &run->journal, &run->end_state, root);
    if (error < 0)
        return complain_of_survey(&run->survey, "look at", error);
    check_say_shortfalls(&run->survey);
    end_list(check_restored(&run->survey, list_edit, &listed));
    if (listed)
        complain("the undo is not complete; 'stile undo' tries again, and "
                 "'stile undo --forget' gives it up");
    return listed ? -EIO : 0;
}

static int restore(struct past_run *run, bool has_edits)
{
    int error = write_off_missing(run, true);
    /* What has been accepted now must not stop the undo that finishes this one. */
    if (error == 0 && (has_edits || !run->end_state.exists))
        error = end_state_write(&run->survey);
    if (error == 0 || room_is_lacking(error))
        error = restore_tree(&run->survey);
    if (error < 0) {
        complain_of_survey(&run->survey, "restore", error);
        complain("once that is mended, 'stile undo' finishes the job");
    }
    return error;
}

int past_run_undo(struct past_run *run, bool forces)
{
    struct survey *survey = &run->survey;
    size_t listed = 0;
    end_state_listener *tell = forces ? pass_over_edit : list_edit;
    size_t edits = end_state_find_edits(survey, tell, &listed);
    size_t losses = check_saved(survey, list_edit, &listed);
    size_t obstacles = forces ? 0 : check_obstacles(survey, list_edit, &listed);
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
    int error = restore(run, edits > 0);
    if (error < 0 || !losses)
        return error ?: verify(run, survey->root);
    complain("the run was undone except for the above; 'stile undo --forget' discards what "
             "was saved");
    return -ECANCELED;
}
