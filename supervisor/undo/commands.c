/*
 * Saves each command of a session as a run of its own. One run is open at a time, and gets every
 * change: that of the command which began last, or else one for the background. The undo folder is
 * locked only while a run is open.
 */
#include "policy/base/clock.h"
#include "supervisor/core/session.h"
#include "supervisor/undo/about.h"
#include "supervisor/undo/end_state.h"
#include "supervisor/undo/saver.h"
#include "supervisor/undo/undo.h"

#include <fcntl.h>

enum {
    QUIET_MILLISECONDS = 1000, /* after which a run for the background is closed */
};

static void set_heartbeat(struct undo *undo, int fd)
{
    LOCKED(&undo->heartbeat_mutex);
    undo->heartbeat = fd;
    pthread_cond_signal(&undo->has_heartbeat);
}

/* After a failure, the undo folder's next holder ends the run. */
void commands_close_run(struct undo *undo)
{
    if (undo->folder < 0)
        return;
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
    if (undo->owner < 0 && !undo->journal.nodes.count) {
        (void)undo_folder_discard(&undo->undo_folder, UNDO_FOLDER_NEW);
    } else {
        (void)saver_record_end(undo, root);
        (void)undo_folder_promote(&undo->undo_folder);
    }
    set_heartbeat(undo, -1);
    saver_forget_run(undo);
    undo_folder_release(&undo->undo_folder);
    undo->owner = -1;
}

/* Returns a descriptor for the run's status. */
static int open_run(struct undo *undo, char **argv, struct buffer *notes)
{
    commands_close_run(undo);
    int about = undo->has_ended ? -ECANCELED : saver_open_run(undo, argv, notes);
    if (about < 0)
        undo_folder_release(&undo->undo_folder);
    else
        set_heartbeat(undo, undo->journal.fd);
    return about;
}

bool commands_want_saving(const struct undo *undo)
{
    return undo->running_count || undo->saves_background;
}

int commands_before_change(struct undo *undo)
{
    if (undo->folder < 0) {
        AUTO_BUFFER struct buffer notes = {0};
        AUTO_FD int about = open_run(undo, NULL, &notes);
        if (about < 0)
            return about;
    }
    if (undo->owner < 0)
        undo->last_change = clock_ns(CLOCK_MONOTONIC);
    return 0;
}

int undo_command_begin(struct session *session, const struct session_options *options, char **argv,
                       int *ticket, struct buffer *notes)
{
    struct undo *undo = session->undo;
    *ticket = -1;
    if (options->scratch) {
        buffer_add(notes, "--scratch cannot be used in a session; use --undoable, and then "
                          "'stile undo'\n");
        return -EINVAL;
    }
    LOCKED(&undo->mutex);
    undo->saves_background = options->undoable;
    if (!undo->saves_background) {
        if (undo->owner < 0)
            commands_close_run(undo);
        return 0;
    }
    int about = open_run(undo, argv, notes);
    if (about < 0)
        return about;
    undo->limit = (uint64_t)options->undo_limit ?: UNDO_DEFAULT_LIMIT;
    undo->running_count++;
    *ticket = undo->owner = about;
    return 0;
}

void undo_command_end(struct session *session, int ticket, int status)
{
    struct undo *undo = session->undo;
    if (ticket < 0)
        return;
    LOCKED(&undo->mutex);
    undo->running_count--;
    about_add_status(ticket, status);
    if (ticket == undo->owner)
        commands_close_run(undo);
    close(ticket);
}

/* Sleeps while no run is open. */
static void beat(struct undo *undo)
{
    LOCKED(&undo->heartbeat_mutex);
    while (undo->heartbeat < 0)
        pthread_cond_wait(&undo->has_heartbeat, &undo->heartbeat_mutex);
    (void)futimens(undo->heartbeat, NULL);
}

void *commands_watch(void *argument)
{
    struct undo *undo = argument;
    while (!undo->has_ended) {
        beat(undo);
        (void)usleep(END_STATE_HEARTBEAT_MILLISECONDS * 1000);
        if (pthread_mutex_trylock(&undo->mutex) != 0) /* a long copy must not stop the heartbeat */
            continue;
        int64_t quiet = clock_ns(CLOCK_MONOTONIC) - undo->last_change;
        if (undo->owner < 0 && (!undo->journal.nodes.count ||
                                quiet / NANOSECONDS_PER_MILLISECOND >= QUIET_MILLISECONDS))
            commands_close_run(undo);
        pthread_mutex_unlock(&undo->mutex);
    }
    return NULL;
}
