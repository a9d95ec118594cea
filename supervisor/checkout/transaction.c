#include "supervisor/checkout/transaction.h"

#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "supervisor/core/caller.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/lock.h"

#include <fcntl.h>
#include <signal.h>

static struct transaction *begin(struct checkouts *checkouts, struct call *call, pid_t leader)
{
    if (checkouts->count == CHECKOUT_MAX_TRANSACTIONS) {
        session_note_cap(call->session, CHECKOUT_MAX_TRANSACTIONS, "git checkouts at once");
        return NULL;
    }
    AUTO_FREE char *name = text_format("%d", leader);
    int process = openat(call->session->host->proc_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return NULL;
    struct transaction *transaction = NEW(struct transaction);
    *transaction =
        (struct transaction){leader, process, checkouts->transactions, .backup = BACKUP_NONE};
    checkouts->transactions = transaction;
    checkouts->count++;
    return transaction;
}

bool transaction_is_possible(struct checkouts *checkouts, struct call *call)
{
    pid_t pid = call_pid(call);
    const struct transaction *at = checkouts->transactions;
    while (at && at->caller != pid)
        at = at->next;
    return at || git_process_is_git(&call->caller->status);
}

struct transaction *transaction_of(struct checkouts *checkouts, struct call *call, bool may_begin)
{
    pid_t pid = call_pid(call), parent = call->caller->status.parent;
    struct transaction *found = checkouts->transactions;
    while (found && (found->caller != pid || found->callers_parent != parent))
        found = found->next;
    struct git_process role;
    if (found || !git_process_find(call, &role))
        return found;
    for (found = checkouts->transactions; found && found->leader != role.leader;)
        found = found->next;
    if (!found && (!may_begin || !(found = begin(checkouts, call, role.leader))))
        return NULL;
    found->caller = pid;
    found->callers_parent = parent;
    found->role = role;
    return found;
}

bool transaction_is_spoiled(const struct transaction *transaction)
{
    return transaction->blocked || transaction->wanted.list.count || transaction->unlinked.count;
}

void transaction_block(struct transaction *transaction, const char *path, int error)
{
    if (transaction->blocked)
        return;
    transaction->blocked = copy_string(path);
    transaction->blocked_by = error;
}

/* What git has deleted and not written again, it wants to be absent. */
static void want_deletions(struct transaction *transaction)
{
    MAP_FOREACH(pair, &transaction->unlinked) {
        struct version absent = {VERSION_ABSENT, *(bool *)pair.value};
        if (wanted_add(&transaction->wanted, pair.key, &absent) < 0)
            transaction_block(transaction, pair.key, -EFBIG);
    }
    map_clear(&transaction->unlinked);
}

static void report(struct call *call, const struct rule *rule, const char *path, const char *detail)
{
    (void)report_event(call, &(struct event){OP_WRITE, {false, rule}, path, .detail = detail});
}

static void add_outcome(struct buffer *out, int error)
{
    if (error == 0)
        buffer_add(out, "git was stopped, and all that it had changed was put back");
    else
        buffer_format(out,
                      "git was stopped, but not all could be put back (%s), so see `git status` "
                      "and `git stash list`",
                      error == -EFBIG   ? "stile keeps " BACKUP_CAPS
                      : error == -EBUSY ? "another program has changed a file since"
                                        : strerrordesc_np(-error));
}

void transaction_fail(struct checkouts *checkouts, struct transaction *transaction,
                      struct call *call)
{
    const struct wanted *wanted = &transaction->wanted;
    const char *project = policy_cwd(session_policy(call->session));
    AUTO_BUFFER struct buffer detail = {0};
    want_deletions(transaction);
    add_outcome(&detail, backup_restore(&transaction->backup, call));
    backup_free(&transaction->backup);
    transaction->has_failed = true;

    if (transaction->role.trusts_index)
        buffer_add(&detail, "; run `git status` to refresh the index");
    if (transaction->blocked_by == -EFBIG)
        buffer_add(&detail, "; a checkout may bring 4096 unknown versions, of 16 MiB each and "
                            "64 MiB in all");
    if (transaction->blocked_by == -ETXTBSY)
        buffer_add(&detail, "; this symlink leads to a file that may be open for writing");
    if (transaction->blocked) {
        report(call, BUILTIN(CHECKOUT_STOPPED), transaction->blocked, detail.data);
        return;
    }
    int error = wanted->list.count ? store_write_wanted(checkouts->store, project, wanted) : 0;
    if (error < 0)
        buffer_format(&detail, "; nothing can be kept for approval in stile's state folder (%s)",
                      strerrordesc_np(-error));
    for (size_t i = 0; i < wanted->list.count; i++)
        report(call, error < 0 ? BUILTIN(CHECKOUT_STOPPED) : BUILTIN(UNKNOWN_VERSION),
               wanted->list.items[i].path, detail.data);
}

/* The link goes as soon as the process ends, before its parent can learn of that. */
static bool has_gone(const struct transaction *transaction)
{
    char byte;
    return readlinkat(transaction->process, "exe", &byte, 1) < 0 &&
           (errno == ENOENT || errno == ESRCH);
}

void transaction_stop_git(const struct transaction *transaction)
{
    if (!has_gone(transaction))
        (void)kill(transaction->leader, SIGTERM);
}

static void transaction_free(struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->drafts.count; i++) {
        free(transaction->drafts.items[i].path);
        close(transaction->drafts.items[i].memory);
    }
    free(transaction->drafts.items);
    backup_free(&transaction->backup);
    map_clear(&transaction->unlinked);
    wanted_free(&transaction->wanted);
    free(transaction->blocked);
    close(transaction->process);
    free(transaction);
}

static bool any_has_gone(struct checkouts *checkouts)
{
    struct files *files = checkouts->command->session->files;
    AUTO_UNLOCK pthread_rwlock_t *tree = RWLOCK_SHARED(&files->tree_lock);
    const struct transaction *at = checkouts->transactions;
    while (at && !has_gone(at))
        at = at->next;
    return at;
}

static bool was_cut_short(const struct transaction *transaction)
{
    return !transaction->has_failed &&
           (transaction_is_spoiled(transaction) || transaction->drafts.count ||
            (transaction->has_put && transaction->locks));
}

void transactions_reap(struct checkouts *checkouts)
{
    if (!checkouts->count || !any_has_gone(checkouts))
        return;
    struct session *session = checkouts->command->session;
    AUTO_UNLOCK pthread_rwlock_t *tree = &session->files->tree_lock;
    pthread_rwlock_wrlock(tree);
    LOCKED(&checkouts->mutex);
    for (struct transaction *_Atomic *link = &checkouts->transactions, *at; (at = *link);) {
        if (!has_gone(at)) {
            link = &at->next;
            continue;
        }
        /* Git has gone, so this call only carries its name to the log. */
        struct caller git = {true, true, .status.pid = at->leader, .exe = "git"};
        if (was_cut_short(at))
            transaction_fail(checkouts, at,
                             &(struct call){session, checkouts->command, .caller = &git});
        *link = at->next;
        transaction_free(at);
        checkouts->count--;
    }
}
