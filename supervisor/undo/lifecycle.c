/* Starts and ends an undoable run. If the keeper or the supervisor is killed, the other ends it. */
#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/base/quote.h"
#include "policy/rules/renewal.h"
#include "policy/rules/undo_store.h"
#include "supervisor/undo/about.h"
#include "supervisor/undo/kept_diff.h"
#include "supervisor/undo/restore.h"
#include "supervisor/undo/saver.h"
#include "supervisor/undo/undo.h"

#include <fcntl.h>

enum {
    MAX_COMMAND_LENGTH = 200,
};

void saver_forget_run(struct undo *undo)
{
    journal_free(&undo->journal);
    map_clear(&undo->made);
    scope_close(&undo->folder);
    undo->used = 0;
    undo->failure = 0;
}

static void undo_free(struct undo *undo)
{
    saver_forget_run(undo);
    free(undo->unguarded.items);
    scope_close(&undo->owner);
    scope_close(&undo->diff);
    undo_folder_release(&undo->undo_folder);
    free(undo->state_folder);
    free(undo->cwd);
    free(undo);
}

static int start_journal(struct undo *undo, char **argv)
{
    AUTO_BUFFER struct buffer command = {0};
    buffer_add(&command, argv ? "" : "(background)");
    for (char **word = argv; word && *word && command.length < MAX_COMMAND_LENGTH; word++) {
        buffer_add(&command, word == argv ? "" : " ");
        quote_shell_word(&command, *word);
    }
    if (command.length > MAX_COMMAND_LENGTH) {
        buffer_truncate(&command, MAX_COMMAND_LENGTH);
        buffer_add(&command, "...");
    }
    int folder = undo_folder_make(&undo->undo_folder, UNDO_FOLDER_NEW);
    if (folder < 0)
        return folder;
    undo->folder = folder;
    AUTO_FD int about = about_create(folder, argv);
    int error = about < 0 ? about
                          : journal_create(&undo->journal, folder, undo->cwd, buffer_text(&command))
                                ?: end_state_prepare(folder);
    if (error == 0)
        return take_fd(&about);
    (void)undo_folder_discard(&undo->undo_folder, UNDO_FOLDER_NEW);
    saver_forget_run(undo);
    return error;
}

static int explain(const struct undo *undo, int error, struct buffer *notes)
{
    if (error == -EBUSY)
        buffer_add(notes, "another undoable run, or an undo, is under way in this folder; two at "
                          "once could not be taken back apart\n");
    else
        buffer_format(notes, "cannot prepare the undo store in %s: %s\n", undo->state_folder,
                      strerror(-error));
    return error;
}

int saver_open_run(struct undo *undo, char **argv, struct buffer *notes)
{
    struct undo_folder *folder = &undo->undo_folder;
    int error = undo_folder_take(folder, undo->state_folder, undo->cwd, UNDO_FOLDER_TO_ADD);
    if (error < 0)
        return explain(undo, error, notes);
    if (undo_folder_is_half_undone(folder)) {
        buffer_add(notes, "an undo in this folder is not finished; 'stile undo' tries again, and "
                          "'stile undo --forget' gives it up\n");
        return -EBUSY;
    }
    AUTO_FD int last = undo_folder_open_run(folder, folder->last);
    if (last >= 0)
        (void)past_run_record_late_end(last);
    if (argv && !undo->is_scratch)
        undo_folder_keep_to_caps(folder, notes);
    int about = start_journal(undo, argv);
    if (about < 0)
        return explain(undo, about, notes);
    if (!undo->has_pruned)
        undo_folder_prune(folder);
    undo->has_pruned = true;
    return about;
}

static void make_undo(struct session *session, const char *state_folder, const char *project)
{
    session->undo = NEW(struct undo);
    *session->undo = (struct undo){
        .state_folder = copy_string(state_folder),
        .cwd = copy_string(project),
        .session_started = (uint64_t)clock_ns(CLOCK_REALTIME_COARSE),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .undo_folder = UNDO_FOLDER_NONE,
        .folder = -1,
        .owner = -1,
        .diff = -1,
        .journal = JOURNAL_NONE,
        .limit = (uint64_t)session->options->undo_limit ?: UNDO_DEFAULT_LIMIT,
        .keeper = getpid(),
        .heartbeat_mutex = PTHREAD_MUTEX_INITIALIZER,
        .has_heartbeat = PTHREAD_COND_INITIALIZER,
        .heartbeat = -1,
    };
}

int undo_begin(struct command *command, struct policy_builder *builder)
{
    struct session *session = command->session;
    const struct session_options *options = session->options;
    if (!options->undoable)
        return 0;
    make_undo(session, options->state_folder, policy_builder_cwd(builder));
    struct undo *undo = session->undo;
    AUTO_BUFFER struct buffer notes = {0};
    undo->inherited = &command->inherited;
    undo->is_scratch = options->scratch;
    int error = undo->owner = saver_open_run(undo, command->options->argv, &notes);
    if (notes.length)
        complain("%.*s", (int)notes.length - 1, notes.data);
    if (error >= 0 && (error = policy_hide_undo_store(builder, undo->state_folder)) < 0)
        complain("%s", policy_builder_error(builder));
    if (error >= 0 && options->diff_path &&
        (undo->diff = kept_diff_open(options->diff_path, builder)) < 0)
        error = undo->diff;
    if (error < 0) {
        if (undo->folder >= 0)
            (void)undo_folder_discard(&undo->undo_folder, UNDO_FOLDER_NEW);
        undo_free(TAKE(session->undo));
    }
    return error;
}

int undo_begin_session(struct command *command, struct policy_builder *builder)
{
    struct session *session = command->session;
    const char *state_folder = session->options->state_folder;
    int error = policy_hide_future_undo_store(builder, state_folder);
    if (error < 0) {
        complain("%s", policy_builder_error(builder));
        return error;
    }
    make_undo(session, state_folder, policy_builder_cwd(builder));
    session->undo->is_session = true;
    session->undo->inherited = &command->inherited;
    return 0;
}

int undo_folder_fd(const struct undo *undo)
{
    return undo->undo_folder.fd;
}

static void *keep_heartbeat(void *argument)
{
    const struct undo *undo = argument;
    while (!undo->has_ended) {
        (void)futimens(undo->journal.fd, NULL);
        (void)usleep(END_STATE_HEARTBEAT_MILLISECONDS * 1000);
    }
    return NULL;
}

int undo_watch(struct session *session)
{
    struct stat status;
    if (!session->undo)
        return 0;
    if (stat(session->tmpdir, &status) < 0)
        return last_error();
    session->undo->tmpdir = identity_of(&status);
    return thread_start(session->undo->is_session ? commands_watch : keep_heartbeat, session->undo);
}

int saver_record_end(struct undo *undo, int root)
{
    AUTO_PAST_RUN struct past_run past = PAST_RUN_NONE;
    if (faccessat(undo->folder, END_STATE_FILE, F_OK, 0) == 0)
        return 0;
    if (getpid() == undo->keeper) /* its copy of the journal dates from before the run */
        journal_free(&undo->journal);
    if ((undo->journal.fd >= 0 || journal_open(&undo->journal, undo->folder) == 0) &&
        originals_lack_links(undo)) {
        /* An inventory widens the modes of folders that the run locked, so the search can enter. */
        AUTO_PAST_RUN struct past_run opener = PAST_RUN_NONE;
        if (past_run_open(&opener, undo->folder, root) == 0)
            originals_find_links(undo);
    }
    return past_run_open(&past, undo->folder, root) ?: past_run_record_end(&past);
}

/*
 * Undoes a scratch run. Output can reach a file after the end state is written, and must not count
 * as a later edit that stops the undo.
 */
static int undo_now(struct session *session, int root)
{
    const struct undo *undo = session->undo;
    AUTO_PAST_RUN struct past_run past = PAST_RUN_NONE;
    past.end_state.is_early = true;
    int error = past_run_open(&past, undo->folder, root);
    if (error == 0 && undo->diff >= 0 &&
        session->options->write_diff(&past.inventory, session->policy, undo->diff) < 0)
        session->failed = true;
    return error ?: past_run_undo(&past, false);
}

void undo_record_end_state(struct session *session)
{
    struct undo *undo = session->undo;
    if (!undo)
        return;
    if (undo->is_session) {
        LOCKED(&undo->mutex);
        commands_close_run(undo);
        undo->has_ended = true;
        return;
    }
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
    if (saver_record_end(undo, root) == 0 && session->options->scratch &&
        getppid() != undo->keeper && undo_now(session, root) == 0)
        (void)undo_folder_discard(&undo->undo_folder, UNDO_FOLDER_NEW);
    undo->has_ended = true;
}

int undo_end(struct session *session, int status)
{
    struct undo *undo = session->undo;
    if (!undo)
        return status;
    if (undo->is_session) { /* a run that a kill left open is ended by the folder's next holder */
        undo_free(TAKE(session->undo));
        return status;
    }
    about_add_status(undo->owner, status);
    /* A command that never started is left out of the history. */
    bool never_started = status >= RUN_STATUS_FAILED && status <= RUN_STATUS_NOT_FOUND &&
                         lseek(undo->journal.fd, 0, SEEK_END) == (off_t)undo->journal.size;
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
    int error = never_started ? 0 : saver_record_end(undo, root);
    if (!never_started && session->options->scratch &&
        ((error = undo_now(session, root)) < 0 || session->failed))
        status = RUN_STATUS_FAILED;
    /* If either fails, the undo folder's next holder tries again. */
    if (never_started || (session->options->scratch && error == 0))
        (void)undo_folder_discard(&undo->undo_folder, UNDO_FOLDER_NEW);
    else
        (void)undo_folder_promote(&undo->undo_folder);
    undo_free(TAKE(session->undo));
    return status;
}
