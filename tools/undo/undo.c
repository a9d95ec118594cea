/* `stile undo`: takes back undoable runs that were started in this folder. */
#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "supervisor/core/options.h"
#include "tools/cli/commands.h"
#include "tools/undo/changes.h"
#include "tools/undo/selection.h"

struct undo_request {
    bool forces;
    bool forgets;
};

static const struct option_spec specs[] = {
    {'f', "--force", NULL, "undo even what was edited after the run, and lose those edits",
     OPTION_FLAG(struct undo_request, forces)},
    {0, "--forget", NULL, "keep the run's changes, and discard what was saved",
     OPTION_FLAG(struct undo_request, forgets)},
    {0},
};

static const char synopsis[] =
    "Usage: stile undo [--force | --forget] [--from N] [PATH...]\n"
    "\n"
    "Takes back the last 'stile run --undoable' that was started in this folder, or all from\n"
    "run N on: contents, names, modes, times and links. With paths, it takes back only what is\n"
    "at or below them. If that would lose a later edit, or could not be exact, it names the\n"
    "files and changes nothing. An undo that was cut short is finished by the next.\n";

static const char examples[] =
    "Examples:\n"
    "  stile run --undoable -- npm install\n"
    "  stile diff --brief\n"
    "  stile undo\n"
    "  stile undo --from 12 src/main.c\n"
    "\n"
    "The exit status is 1 if there is no such run, it has not ended, or it cannot be undone\n"
    "exactly, and 125 if stile failed.\n";

/* A path that the runs did not change is probably mistyped. */
static int check_paths(struct run_span *span)
{
    AUTO_DIFFERENCES struct differences found = {0};
    differences_find(&found, &span->past.inventory);
    for (size_t i = 0; i < span->chosen.count; i++) {
        const char *path = span->chosen.items[i];
        bool is_changed = false;
        for (size_t j = 0; !is_changed && j < found.list.count; j++) {
            const struct difference *difference = &found.list.items[j];
            is_changed = path_is_within(difference->path, path) ||
                         (difference->moved_from && path_is_within(difference->moved_from, path));
        }
        if (!is_changed) {
            complain("nothing was undone, since run %u and any later ones left no change at %s",
                     span->first, path);
            return -ECANCELED;
        }
    }
    return 0;
}

static int undo_now(struct selection *selection, bool forces, struct buffer *out)
{
    struct run_span *span = &selection->span;
    int error = run_span_open(span, selection->root);
    if (error == 0 && span->chosen.count && !span->past.journal.is_undoing && !forces)
        error = check_paths(span);
    if (error < 0 || (error = run_span_undo(span, forces)) < 0)
        return error;
    buffer_add(out, span->chosen.count ? "Undid, for the chosen paths, the " : "Undid the ");
    selection_describe(out, selection);
    return 0;
}

static int forget(struct selection *selection, struct buffer *out)
{
    if (selection->span.chosen.count)
        buffer_add(out, "The undo of the chosen paths is given up.\n");
    else if (selection->span.first < selection->last)
        buffer_format(out, "The changes of runs %u to %u stay, and can no longer be undone.\n",
                      selection->span.first, selection->last);
    else
        buffer_add(out, "The last run's changes stay, and can no longer be undone.\n");
    return run_span_forget(&selection->span);
}

int command_undo(char **words)
{
    struct undo_request request = {0};
    AUTO_SELECTION struct selection selection = SELECTION_NONE;
    const struct option_group groups[] = {
        {"Options", specs, &request}, {"Which runs", selection_specs, &selection}, {0}};
    int status =
        selection_parse(&selection, &(struct usage){"undo", synopsis, examples, groups}, words);
    if (status != SELECTION_FOUND)
        return status;
    if (request.forgets && (request.forces || selection.span.chosen.count)) {
        complain(request.forces
                     ? "--force takes the run back and --forget keeps it; give one of them"
                     : "--forget discards whole runs, and takes no path");
        return RUN_STATUS_FAILED;
    }
    if ((status = selection_find(&selection)) != SELECTION_FOUND)
        return status;
    AUTO_BUFFER struct buffer out = {0};
    int error =
        request.forgets ? forget(&selection, &out) : undo_now(&selection, request.forces, &out);
    if (error < 0)
        return error == -ECANCELED ? SELECTION_STATUS_REFUSED : RUN_STATUS_FAILED;
    return options_print(&out) < 0 ? RUN_STATUS_FAILED : 0;
}
