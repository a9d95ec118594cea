/* What the files that save a run share. `mutex` protects all of it but the heartbeat. */
#pragma once

#include "supervisor/undo/folder.h"
#include "supervisor/undo/journal.h"

#include <stdatomic.h>

enum {
    UNDO_MAX_MADE = 1 << 20, /* beyond this, new files are recognized only by where they are */
    UNDO_MAX_JOURNAL = 256 << 20,
};

/* Returned in place of a negative errno. */
enum {
    UNDO_FULL = -4096, /* the run's limit has been reached */
    UNDO_JOURNAL_FULL = -4097,
};

struct session;

/* A name: its open folder, and its resolved path. */
struct undo_place {
    int folder;
    const char *path;
};

/* A file that the change in progress may take a name from. */
struct loss {
    struct undo_place place;
    struct stat status;     /* zeroed if there is none */
    struct undo_node *node; /* NULL if the run made it */
    bool was_just_kept;
};

struct undo {
    char *state_folder;
    char *cwd;
    bool is_session;
    uint64_t session_started; /* by the clock that stamps files */
    bool is_scratch;
    bool has_pruned;
    pthread_mutex_t mutex;
    struct undo_folder undo_folder;
    int folder; /* of the open run, or -1 between a session's commands */
    int owner;  /* the descriptor for the status of that run's command; -1 for the background */
    int diff;   /* of --keep-diff, or -1 */
    struct journal journal;
    uint64_t limit, used; /* bytes of saved files */
    struct map made;      /* the identities of what the run made */
    struct identity tmpdir;
    pid_t keeper;
    atomic_bool has_ended;

    size_t running_count;  /* of a session's undoable commands */
    bool saves_background; /* its last command was undoable */
    int64_t last_change;   /* in the background, by CLOCK_MONOTONIC */
    pthread_mutex_t heartbeat_mutex;
    pthread_cond_t has_heartbeat;
    int heartbeat; /* in a session, the open run's journal or -1 */

    const struct inherited *inherited; /* by the command, or by all of a session's */
    struct loss losses[2];
    struct undo_node *moved;
    ARRAY(struct undo_node *) unguarded; /* what the change in progress takes from a guarded name */
    uint64_t room_for_name;              /* promised for the name that it makes */
    int failure; /* from writing a record after a change; refuses all later changes */
};

/*
 * Locks the undo folder and starts a run in it. Returns a descriptor for
 * about_add_status. `notes` gets a line if it fails, or if the history has met a cap.
 */
int saver_open_run(struct undo *undo, char **argv, struct buffer *notes);
int saver_record_end(struct undo *undo, int root);
void saver_forget_run(struct undo *undo);

/* Whether a session saves changes at present. */
bool commands_want_saving(const struct undo *undo);

/* In a session: opens a run for the background, unless one is open. */
int commands_before_change(struct undo *undo);
void commands_close_run(struct undo *undo);

/*
 * A session's thread, which keeps the heartbeat and closes the background's run when it is quiet.
 */
void *commands_watch(void *argument);

/*
 * Finds or adds the node for a pinned file, with the folders above it. Gives NULL if the run made
 * the file. `place.folder` may be -1.
 */
int originals_record_file(struct undo *undo, int pin, struct undo_place place,
                          struct undo_node **node);

/* Records what a name holds, if anything, before it is given to another file or taken away. */
int originals_record_name(struct undo *undo, struct undo_place place, struct undo_node **node);

/* Whether a deleted file has other names and no link in the store. */
bool originals_lack_links(const struct undo *undo);

/* Looks for those names below the working directory. An undo reports any that are not found. */
void originals_find_links(struct undo *undo);

/* FUSE and NFS keep a file that was deleted while open under such a name, until it is closed. */
bool originals_is_hidden_name(const char *name);

void originals_note_new(struct undo *undo, const struct stat *status);

/* Saves what is missing of NODE_DESCRIBED and NODE_COPIED in `wanted`. */
int preserve_file(struct undo *undo, struct undo_node *node, int pin, unsigned wanted);

/*
 * Saves the file at a name, if any, before it is deleted or replaced. With `lives_on`, others can
 * still write the file afterwards, so it is copied and not just linked.
 */
int preserve_loss(struct session *session, struct undo_place place, struct loss *loss,
                  bool lives_on);

/* After the change: records the loss, or drops the store's link if the file is still there. */
void preserve_settle(struct undo *undo, const struct loss *loss);
