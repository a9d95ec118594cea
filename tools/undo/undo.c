/* `stile undo`: takes back the last undoable run that was started in this folder. */
#include "policy/base/complain.h"
#include "supervisor/core/options.h"
#include "tools/cli/commands.h"
#include "tools/undo/last_run.h"

struct undo_request {
    bool forces;
    bool forgets;
};

static const struct option_spec specs[] = {
    {'f', "--force", NULL, "undo even what was edited after the run, and lose those edits",
     last_run_note_switch, offsetof(struct undo_request, forces)},
    {0, "--forget", NULL, "keep the run's changes, and discard what was saved",
     last_run_note_switch, offsetof(struct undo_request, forgets)},
    {0},
};

static const char synopsis[] =
    "Usage: stile undo [--force | --forget]\n"
    "\n"
    "Takes back the last 'stile run --undoable' that was started in this folder: contents,\n"
    "names, modes, times and links. If that would lose a later edit, or could not be exact,\n"
    "it names the files and changes nothing. An undo that was cut short is finished by the next.\n";

static const char examples[] =
    "Examples:\n"
    "  stile run --undoable -- npm install\n"
    "  stile diff --brief\n"
    "  stile undo\n"
    "\n"
    "The exit status is 1 if there is no such run, it has not ended, or it cannot be undone\n"
    "exactly, and 125 if stile failed.\n";

static int undo_now(struct last_run *run, bool forces, struct buffer *out)
{
    int error =
        past_run_open(&run->past, run->folder, run->root) ?: past_run_undo(&run->past, forces);
    if (error < 0)
        return error;
    buffer_add(out, "Undid the ");
    last_run_describe(out, &run->past.journal);
    past_run_free(&run->past);
    return 0;
}

int command_undo(char **words)
{
    struct undo_request request = {0};
    const struct option_group groups[] = {{"Options", specs, &request}, {0}};
    AUTO_LAST_RUN struct last_run run = LAST_RUN_NONE;
    int status = last_run_find(&run, &(struct usage){"undo", synopsis, examples, groups}, words);
    if (status != LAST_RUN_FOUND)
        return status;
    if (request.forces && request.forgets) {
        complain("--force takes the run back and --forget keeps it; give one of them");
        return RUN_STATUS_FAILED;
    }

    AUTO_BUFFER struct buffer out = {0};
    int error = request.forgets ? 0 : undo_now(&run, request.forces, &out);
    if (error < 0)
        return error == -ECANCELED ? LAST_RUN_STATUS_REFUSED : RUN_STATUS_FAILED;
    undo_folder_set_undone(&run.undo_folder, !request.forgets);
    if (request.forgets)
        buffer_add(&out, "The last run's changes stay, and can no longer be undone.\n");
    if ((error = undo_folder_discard_from(&run.undo_folder, run.undo_folder.last)) < 0) {
        complain("cannot empty %s: %s", run.undo_folder.path, strerror(-error));
        return RUN_STATUS_FAILED;
    }
    return options_print(&out) < 0 ? RUN_STATUS_FAILED : 0;
}
