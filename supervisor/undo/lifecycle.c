/* Starts and ends an undoable run. If the keeper or the supervisor is killed, the other ends it. */
#include "policy/base/complain.h"
#include "policy/base/quote.h"
#include "policy/rules/undo_store.h"
#include "supervisor/undo/restore.h"
#include "supervisor/undo/saver.h"
#include "supervisor/undo/undo.h"

#include <fcntl.h>

enum {
    MAX_COMMAND_LENGTH = 200,
};

static void undo_free(struct undo *undo)
{
    journal_free(&undo->journal);
    map_clear(&undo->made);
    free(undo->unguarded.items);
    scope_close(&undo->folder);
    undo_folder_release(&undo->undo_folder);
    free(undo);
}

static int start_journal(struct undo *undo, const char *cwd, char **argv)
{
    AUTO_BUFFER struct buffer command = {0};
    for (char **word = argv; *word && command.length < MAX_COMMAND_LENGTH; word++) {
        buffer_add(&command, word == argv ? "" : " ");
        quote_shell_word(&command, *word);
    }
    if (command.length > MAX_COMMAND_LENGTH) {
        buffer_truncate(&command, MAX_COMMAND_LENGTH);
        buffer_add(&command, "...");
    }
    int folder = undo_folder_open(&undo->undo_folder, UNDO_FOLDER_NEW);
    if (folder < 0)
        return folder;
    undo->folder = folder;
    return journal_create(&undo->journal, folder, cwd, buffer_text(&command))
               ?: end_state_prepare(folder);
}

static int prepare_store(struct undo *undo, const struct session_options *options, char **argv)
{
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    int error =
        cwd ? undo_folder_take(&undo->undo_folder, options->state_folder, cwd, true) : last_error();
    if (error == -EBUSY) {
        complain("another undoable run, or an undo, is under way in this folder; two at once "
                 "could not be taken back apart");
        return error;
    }
    if (error == 0 && undo_folder_is_half_undone(undo->undo_folder.fd)) {
        complain("an undo in this folder is not finished; 'stile undo' tries again, and "
                 "'stile undo --forget' gives it up");
        return -EBUSY;
    }
    if (error < 0 || (error = start_journal(undo, cwd, argv)) < 0) {
        complain("cannot prepare the undo store in %s: %s", options->state_folder,
                 strerror(-error));
        return error;
    }
    undo_folder_prune(&undo->undo_folder);
    return 0;
}

int undo_begin(struct command *command, struct policy_builder *builder)
{
    struct session *session = command->session;
    const struct session_options *options = session->options;
    if (!options->undoable)
        return 0;
    struct undo *undo = NEW(struct undo);
    *undo = (struct undo){
        .inherited = &command->inherited,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .undo_folder = UNDO_FOLDER_NONE,
        .folder = -1,
        .journal = JOURNAL_NONE,
        .limit = options->undo_limit ? (uint64_t)options->undo_limit : UNDO_DEFAULT_LIMIT,
        .keeper = getpid(),
    };
    session->undo = undo;
    int error = prepare_store(undo, options, command->options->argv);
    if (error == 0 && (error = policy_hide_undo_store(builder, options->state_folder)) < 0)
        complain("%s", policy_builder_error(builder));
    if (error < 0) {
        if (undo->folder >= 0)
            (void)undo_folder_discard(&undo->undo_folder, UNDO_FOLDER_NEW);
        undo_free(TAKE(session->undo));
    }
    return error;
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
    return thread_start(keep_heartbeat, session->undo);
}

static int record_end(struct undo *undo, int root)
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
static int undo_now(const struct undo *undo, int root)
{
    AUTO_PAST_RUN struct past_run past = PAST_RUN_NONE;
    past.end_state.is_early = true;
    return past_run_open(&past, undo->folder, root) ?: past_run_undo(&past, false);
}

void undo_record_end_state(struct session *session)
{
    struct undo *undo = session->undo;
    if (!undo)
        return;
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
    if (record_end(undo, root) == 0 && session->options->scratch && getppid() != undo->keeper &&
        undo_now(undo, root) == 0)
        (void)undo_folder_discard(&undo->undo_folder, UNDO_FOLDER_NEW);
    undo->has_ended = true;
}

int undo_end(struct session *session, int status)
{
    struct undo *undo = session->undo;
    if (!undo)
        return status;
    /* A command that never started does not take the place of the last run. */
    bool never_started = status >= RUN_STATUS_FAILED && status <= RUN_STATUS_NOT_FOUND &&
                         lseek(undo->journal.fd, 0, SEEK_END) == (off_t)undo->journal.size;
    AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
    int error = never_started ? 0 : record_end(undo, root);
    if (!never_started && session->options->scratch && (error = undo_now(undo, root)) < 0)
        status = RUN_STATUS_FAILED;
    /* If either fails, the undo folder's next holder tries again. */
    if (never_started || (session->options->scratch && error == 0))
        (void)undo_folder_discard(&undo->undo_folder, UNDO_FOLDER_NEW);
    else
        (void)undo_folder_promote(&undo->undo_folder);
    undo_free(TAKE(session->undo));
    return status;
}
