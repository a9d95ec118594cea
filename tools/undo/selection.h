/* Which runs and paths `stile diff` and `stile undo` act on, from their command lines. */
#pragma once

#include "supervisor/undo/span.h"
#include "tools/cli/options.h"

enum {
    SELECTION_FOUND = -1,
    SELECTION_STATUS_REFUSED = 1, /* there is no run to act on, or it cannot be done now */
};

struct selection {
    struct undo_folder undo_folder;
    struct run_span span;
    uint32_t last; /* the number of the last run */
    int root;
    char *cwd;
    struct arena arena;
};

#define SELECTION_NONE ((struct selection){UNDO_FOLDER_NONE, RUN_SPAN_NONE, .root = -1})
#define AUTO_SELECTION CLEANUP(selection_free)

/* --from. Its target is the selection. */
extern const struct option_spec selection_specs[];

/* These three return SELECTION_FOUND, or else print why not and return the exit status. */
int selection_parse(struct selection *selection, const struct usage *usage, char **words);

/* Takes the working directory's undo folder. A missing one is an empty history. */
int selection_open_history(struct selection *selection, enum undo_folder_use use);

/* Locks that folder, and settles which runs are meant. */
int selection_find(struct selection *selection);

void selection_free(struct selection *selection);

/* Adds a line on the runs of an open span: their numbers or time, and the first command. */
void selection_describe(struct buffer *out, const struct selection *selection);

/* Adds a journal's time as the user's clock shows it. */
void selection_add_time(struct buffer *out, const struct journal *journal);
