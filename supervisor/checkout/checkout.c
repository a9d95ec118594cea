/* Follows the changes of each git command, and decides when it has to fail. */
#include "supervisor/checkout/checkout.h"

#include "policy/base/clock.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/checkout/transaction.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/guard/tree_view.h"

#include <fcntl.h>
#include <stdio.h>

struct checkouts *checkouts_new(struct command *command)
{
    const struct session *session = command->session;
    struct checkouts *checkouts = NEW(struct checkouts);
    checkouts->command = command;
    checkouts->store = store_open(session->options->state_folder);
    checkouts->started = clock_ns(CLOCK_REALTIME);
    checkouts->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (size_t i = 0; i < policy_rule_count(session->policy); i++)
        checkouts->lifts_names |= policy_rule(session->policy, i)->kind == RULE_ALLOW_PROTECTED;
    return checkouts;
}

int checkouts_store(const struct checkouts *checkouts)
{
    return checkouts->store;
}

void checkouts_command_starts(struct session *session)
{
    live_policy_refresh(session);
    if (!policy_switches(session_policy(session))->files_disabled)
        present_note_project(session->checkouts);
}

void checkouts_command_ended(struct session *session)
{
    live_policy_refresh(session);
    transactions_reap(session->checkouts);
    present_command_ended(session->checkouts);
}

void checkouts_free(struct session *session)
{
    checkouts_command_ended(session);
    scope_close(&session->checkouts->store);
    free(TAKE(session->checkouts));
}

static bool is_index_lock(const struct entry *entry)
{
    return strcmp(entry->name, "index.lock") == 0;
}

static bool removes(const struct change *change)
{
    return change->op == OP_DELETE || change->op == OP_RENAME;
}

/* Whether a rebase will go on by itself after the step that is writing this index.lock. */
static bool has_more_picks(const char *lock)
{
    AUTO_FREE char *git_dir = tree_view_parent(lock);
    AUTO_FREE char *path = tree_view_join(git_dir, "rebase-merge/git-rebase-todo");
    AUTO_BUFFER struct buffer todo = {0};
    if (buffer_read_file(&todo, AT_FDCWD, path, TREE_VIEW_MAX_FILE_SIZE) < 0)
        return false;
    bool has_pick = false;
    for (char *rest = todo.data, *line; (line = strsep(&rest, "\n"));) {
        if (*line && *line != '#' && !text_starts_with(line, "pick "))
            return false;
        has_pick |= *line == 'p';
    }
    return has_pick;
}

/*
 * Whether git is about to record its work, or to give up. A rebase is let through its steps first,
 * so that one approval covers them all. It ends by moving its branch or deleting its state, or it
 * stops at a conflict, or puts a step that failed back on its list.
 */
static bool is_last_moment(const struct transaction *transaction, const struct change *change)
{
    const char *path = (change->to ?: change->entry)->path;
    if (!removes(change))
        return false;
    if (is_index_lock(change->entry))
        return transaction->blocked || !transaction->role.is_rebase ||
               !has_more_picks(change->entry->path);
    if (transaction->locks)
        return false;
    if (change->to && text_ends_with(path, "/rebase-merge/git-rebase-todo"))
        return change->entry->status.st_size > change->to->status.st_size;
    return strstr(path, "/refs/heads/") || text_ends_with(path, "/refs/stash") ||
           text_ends_with(path, "/rebase-merge/stopped-sha") ||
           text_ends_with(path, "/rebase-merge/head-name");
}

/* Whether git is changing the worktree, as it does under the index's lock. */
static bool is_checking_out(const struct transaction *transaction)
{
    return transaction->locks || transaction->role.is_stash;
}

static void note_result(struct checkouts *checkouts, struct transaction *transaction,
                        const struct change *change, int result)
{
    const struct entry *entry = change->entry;
    if (result < 0) {
        if (!change->event.verdict.allow && !change->event.routine &&
            is_checking_out(transaction) && !git_path_is_internal(entry->path) &&
            !S_ISDIR(entry->status.st_mode))
            transaction_block(transaction, entry->path, 0);
        return;
    }
    /* The user has answered a question about it. */
    if (transaction->blocked && strcmp(transaction->blocked, entry->path) == 0)
        free(TAKE(transaction->blocked));
    if (is_index_lock(entry) && change->op == OP_WRITE)
        transaction->locks++;
    else if (is_index_lock(entry) && removes(change) && transaction->locks &&
             --transaction->locks == 0)
        backup_seal(&transaction->backup);
    bool lost_name = change->op == OP_DELETE && present_is_protected(checkouts, entry->path);
    backup_after(&transaction->backup, entry->path, lost_name ? ADMIT_NAME : ADMIT_NOTHING);
    if (change->to)
        backup_after(&transaction->backup, change->to->path, ADMIT_NOTHING);
}

static int apply_for_git(struct checkouts *checkouts, struct transaction *transaction,
                         struct call *call, struct change *change)
{
    const struct entry *entry = change->entry;
    if (transaction->has_failed) {
        if (change->op != OP_DELETE)
            transaction_stop_git(transaction);
        return -EACCES;
    }
    if (transaction_is_spoiled(transaction) && is_last_moment(transaction, change)) {
        transaction_fail(checkouts, transaction, call);
        /* Git fails by itself if it cannot rename a lock, or remove the state of a rebase. */
        if (change->op == OP_DELETE && !transaction->role.is_rebase)
            transaction_stop_git(transaction);
        return -EACCES;
    }

    if (change->op == OP_DELETE && present_is_protected(checkouts, entry->path))
        present_before_deletion(checkouts, entry);
    backup_before(&transaction->backup, call, entry->path);
    if (change->to)
        backup_before(&transaction->backup, call, change->to->path);
    change->takes_refusal = is_checking_out(transaction) ? protected_can_take_over : NULL;
    int result = change_take_steps(call, change);
    if (change->is_refusal_taken)
        return protected_take_over(checkouts, transaction, change);
    note_result(checkouts, transaction, change, result);
    return result;
}

/* A worktree can have a folder named objects too, and lie in one whose name ends in .git. */
static bool is_object(const char *path)
{
    const char *in_git_dir = strstr(path, ".git/");
    const char *name = in_git_dir ? strstr(in_git_dir, "/objects/") : NULL;
    if (!name || strstr(in_git_dir, "/refs/"))
        return false;
    name += strlen("/objects/");
    return git_path_is_internal(path) || text_starts_with(name, "pack/") ||
           (strspn(name, "0123456789abcdef") == 2 && strcspn(name, "/") == 2);
}

/* New objects harm nothing and are kept, and a device or a staged file has nothing to put back. */
static bool is_followed(const struct change *change)
{
    const struct entry *entry = change->entry;
    return !change->publication && entry->parent >= 0 && change->op != OP_ATTRIB &&
           !is_object(entry->path);
}

static void note_move(struct checkouts *checkouts, const struct change *change)
{
    if (!S_ISDIR(change->entry->status.st_mode) && !(change->flags & RENAME_EXCHANGE))
        return;
    LOCKED(&checkouts->mutex);
    for (struct transaction *at = checkouts->transactions; at; at = at->next) {
        backup_distrust(&at->backup, change->entry->path);
        backup_distrust(&at->backup, change->to->path);
    }
}

static int apply(struct call *call, struct change *change)
{
    struct checkouts *checkouts = call->session->checkouts;
    const char *path = change->entry->path;
    if (checkouts->lifts_names)
        present_before_change(checkouts, change);
    if (change->op == OP_RENAME && checkouts->count)
        note_move(checkouts, change);
    /* Each of these commands starts in the git directory. Other changes cost no look at /proc. */
    bool may_begin = strstr(path, ".git/") || is_index_lock(change->entry);
    if ((may_begin || checkouts->count) && is_followed(change) &&
        transaction_is_possible(checkouts, call)) {
        LOCKED(&checkouts->mutex);
        struct transaction *transaction = transaction_of(checkouts, call, may_begin);
        /* At a deletion, the transaction may put other files in place, or put all of them back. */
        if (transaction && change->shares_tree)
            return CHANGE_NEEDS_TREE;
        if (transaction)
            return apply_for_git(checkouts, transaction, call, change);
    }
    return change_take_steps(call, change);
}

static bool is_unlinked_for(struct call *call, const char *path)
{
    struct checkouts *checkouts = call->session->checkouts;
    if (!checkouts->count || !transaction_is_possible(checkouts, call))
        return false;
    LOCKED(&checkouts->mutex);
    const struct transaction *transaction = transaction_of(checkouts, call, false);
    return transaction && map_find(&transaction->unlinked, path, strlen(path));
}

static void before_lock(struct session *session)
{
    if (!session->is_dry_run) /* a question from inside a run has no transactions */
        transactions_reap(session->checkouts);
}

const struct change_interceptor checkouts_interceptor = {before_lock, is_unlinked_for, apply};
