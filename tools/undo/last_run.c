#include "tools/undo/last_run.h"

#include "policy/base/complain.h"
#include "policy/base/quote.h"
#include "supervisor/core/options.h"
#include "tools/cli/folders.h"

#include <fcntl.h>

void last_run_free(struct last_run *run)
{
    past_run_free(&run->past);
    scope_close(&run->folder);
    scope_close(&run->root);
    undo_folder_release(&run->undo_folder);
}

int last_run_note_switch(void *target, const struct option_spec *spec, const char *value)
{
    (void)value;
    *(bool *)((char *)target + spec->detail) = true;
    return 0;
}

static int explain(const struct undo_folder *undo_folder, const char *cwd, int error)
{
    if (error == -ENOENT && undo_folder->marker && undo_folder_was_undone(undo_folder)) {
        complain("the last undoable run in this folder has been undone already");
        return 0;
    }
    if (error == -ENOENT)
        complain("no undoable run was started in %s; 'stile run --undoable' starts one", cwd);
    else if (error == -EBUSY)
        complain("an undoable run, or an undo, is still under way in this folder");
    else
        complain("cannot open the undo store at %s: %s", undo_folder->path, strerror(-error));
    return error == -ENOENT || error == -EBUSY ? LAST_RUN_STATUS_REFUSED : RUN_STATUS_FAILED;
}

int last_run_find(struct last_run *run, const struct usage *usage, char **words)
{
    int result = options_parse(usage, &words);
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
    if (*words) {
        complain("%s takes no \"%s\"; use it in the folder that the run was started in",
                 usage->command, *words);
        return RUN_STATUS_FAILED;
    }
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (!cwd) {
        complain("cannot find the working directory: %s", strerror(errno));
        return RUN_STATUS_FAILED;
    }
    AUTO_FREE char *state = folders_state();
    int folder = state ? undo_folder_take(&run->undo_folder, state, cwd, UNDO_FOLDER_TO_CHANGE) : -ENOENT;
    if (folder == 0 && run->undo_folder.last <= run->undo_folder.closed)
        folder = -ENOENT;
    if (folder < 0 || (folder = undo_folder_open_run(&run->undo_folder, run->undo_folder.last)) < 0)
        return explain(&run->undo_folder, cwd, folder);
    run->folder = folder;
    run->root = open("/", O_PATH | O_CLOEXEC);
    return LAST_RUN_FOUND;
}

void last_run_describe(struct buffer *out, const struct journal *journal)
{
    char text[sizeof("2000-01-01 00:00:00")] = "";
    time_t started = (time_t)(journal->started / 1000000000);
    struct tm parts;
    if (localtime_r(&started, &parts))
        (void)strftime(text, sizeof(text), "%F %T", &parts);
    buffer_format(out, "run of %s: ", text);
    quote_printable(out, journal->command);
    buffer_add_char(out, '\n');
}
