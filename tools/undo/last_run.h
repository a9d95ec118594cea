/* Finds the last undoable run in this folder, for `stile diff` and `stile undo`. */
#pragma once

#include "supervisor/undo/folder.h"
#include "supervisor/undo/restore.h"
#include "tools/cli/options.h"

enum {
    LAST_RUN_FOUND = -1,
    LAST_RUN_STATUS_REFUSED = 1, /* there is no run to act on, or it cannot be done now */
};

struct last_run {
    struct undo_folder undo_folder;
    int folder, root;
    struct past_run past;
};

#define LAST_RUN_NONE ((struct last_run){UNDO_FOLDER_NONE, -1, -1, PAST_RUN_NONE})
#define AUTO_LAST_RUN CLEANUP(last_run_free)

/*
 * Parses a command line that has only options, and locks the undo folder. Returns LAST_RUN_FOUND,
 * or else prints why not and returns the exit status.
 */
int last_run_find(struct last_run *run, const struct usage *usage, char **words);
void last_run_free(struct last_run *run);

/* For an option that sets the bool at offset `detail` in its target. */
int last_run_note_switch(void *target, const struct option_spec *spec, const char *value);

/* Adds when the run started and its command, made printable. */
void last_run_describe(struct buffer *out, const struct journal *journal);
