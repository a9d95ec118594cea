/* What becomes of git's changes to protected files, once the guard has refused them. */
#include "policy/builtin/rules.h"
#include "supervisor/checkout/checkout.h"
#include "supervisor/checkout/own_change.h"
#include "supervisor/checkout/transaction.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/lock.h"
#include "supervisor/guard/layout.h"
#include "supervisor/guard/name_aliases.h"

#include <fcntl.h>
#include <sys/mman.h>

static enum admission admission_of(bool is_hook)
{
    return is_hook ? ADMIT_HOOK : ADMIT_NAME;
}

bool protected_can_take_over(const struct change *change)
{
    const struct rule *rule = change->event.verdict.rule;
    const struct entry *entry = change->entry;
    bool is_name = rule == BUILTIN(PROTECTED_NAME);
    if ((!is_name && rule != BUILTIN(GIT_HOOK_MANAGER) && rule != BUILTIN(GIT_HOOKS)) ||
        entry->parent < 0 || git_path_is_internal(entry->path))
        return false;
    /* The guard is not asked again about a hook, so that must not complete a git directory. */
    if (rule == BUILTIN(GIT_HOOKS) && layout_is_marker(entry->path))
        return false;
    return change->op == OP_DELETE || change->op == OP_MKDIR ||
           (change->op == OP_SYMLINK && is_name) ||
           (change->op == OP_WRITE && change->is_open && !entry->exists);
}

/* Where a new link leads is protected from now on. */
static void search_aliases(struct guard *guard)
{
    GUARD_LOCKED(guard);
    name_aliases_search(guard);
}

/* Puts a known version in place. `file` is NULL for an absence. */
static int put(struct checkouts *checkouts, struct transaction *transaction, struct call *call,
               const char *path, const struct own_file *file, bool is_hook)
{
    enum admission admission = admission_of(is_hook);
    store_admit_present(checkouts->store, session_policy(call->session), path, is_hook);
    backup_before(&transaction->backup, call, path);
    int error =
        file ? own_put(call, path, file, admission) : own_remove(call, path, admission, false);
    if (error < 0) {
        transaction_block(transaction, path, 0);
        return error;
    }
    backup_after(&transaction->backup, path, admission);
    transaction->has_put = true;
    if (file && S_ISLNK(file->mode))
        search_aliases(call->session->guard);
    return 0;
}

/*
 * Git compares the contents of a file that is as new as its index, and would then stop a rebase
 * before it has shown all that it wants. So the file is dated back, until the rebase is undone.
 */
static void date_back(struct checkouts *checkouts, struct transaction *transaction,
                      struct call *call, const char *path, const struct version *present)
{
    static const struct timespec long_ago = {1};
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
        status.st_mtime > long_ago.tv_sec)
        (void)put(checkouts, transaction, call, path,
                  &(struct own_file){status.st_mode, &present->bytes, -1, &long_ago},
                  present->is_hook);
}

/* Puts a version in place if it is known, and otherwise notes that it is wanted. */
static int offer(struct checkouts *checkouts, struct transaction *transaction, struct call *call,
                 const char *path, struct version *version, const struct own_file *file)
{
    AUTO_VERSION struct version present = {.is_hook = version->is_hook};
    map_remove(&transaction->unlinked, path, strlen(path));
    bool is_read = version_read(&present, session_policy(call->session), path) == 0;
    if (is_read && version_equals(&present, version))
        return 0;
    if (store_knows(checkouts->store, path, version))
        return put(checkouts, transaction, call, path, file, version->is_hook);
    if (is_read && transaction->role.is_rebase && present.kind != VERSION_ABSENT &&
        present.kind != VERSION_SYMLINK)
        date_back(checkouts, transaction, call, path, &present);
    if (wanted_add(&transaction->wanted, path, version) < 0)
        transaction_block(transaction, path, -EFBIG);
    if (!transaction->locks && transaction->role.is_stash_apply) {
        transaction_fail(checkouts, transaction, call);
        transaction_stop_git(transaction);
    }
    return 0;
}

static int take_deletion(struct checkouts *checkouts, struct transaction *transaction,
                         const struct change *change, bool is_hook)
{
    const char *path = change->entry->path;
    if (store_knows(checkouts->store, path, &(struct version){VERSION_ABSENT, is_hook}))
        return put(checkouts, transaction, change->call, path, NULL, is_hook);
    if (transaction->unlinked.count == STORE_MAX_WANTED) {
        transaction_block(transaction, path, -EFBIG);
        return -EACCES;
    }
    *(bool *)map_insert(&transaction->unlinked, path, strlen(path), sizeof(bool)) = is_hook;
    return 0;
}

static int take_symlink(struct checkouts *checkouts, struct transaction *transaction,
                        const struct change *change)
{
    struct call *call = change->call;
    const char *path = change->entry->path;
    AUTO_VERSION struct version version = {0};
    int error =
        version_of_symlink(&version, session_policy(call->session), path, change->link_text);
    if (error < 0) {
        transaction_block(transaction, path, error);
        return -EACCES;
    }
    struct buffer text = {(char *)change->link_text, strlen(change->link_text)};
    return offer(checkouts, transaction, call, path, &version,
                 &(struct own_file){change->mode, &text});
}

static int find_free_slot(struct call *call)
{
    for (int slot = GUARD_FIRST_FD; slot < GUARD_FIRST_FD + GUARD_FD_COUNT; slot++) {
        AUTO_FD int fd = call_pin_fd(call, slot);
        if (fd == -EBADF)
            return slot;
    }
    return -EMFILE;
}

/* Gives git a file in memory, at a descriptor whose fstat and close are trapped. */
static int take_open(struct transaction *transaction, const struct change *change, bool is_hook)
{
    struct call *call = change->call;
    AUTO_FD int memory = memfd_create("checkout", MFD_CLOEXEC);
    struct stat status;
    int slot = transaction->drafts.count < CHECKOUT_MAX_DRAFTS ? find_free_slot(call) : -EMFILE;
    if (memory < 0 || fstat(memory, &status) < 0)
        slot = last_error();
    if (slot < 0 || (slot = call_install_fd(call, memory, slot, change->flags & O_CLOEXEC)) < 0) {
        transaction_block(transaction, change->entry->path, 0);
        return slot == -EBADF ? -EMFILE : slot;
    }
    mode_t mode = (change->mode & S_IXUSR ? ACCESSPERMS : DEFFILEMODE) & ~call_umask(call);
    *ARRAY_ADD(transaction->drafts) = (struct draft){copy_string(change->entry->path),
                                                     take_fd(&memory),
                                                     identity_of(&status),
                                                     S_IFREG | S_IRUSR | (mode & ~(mode_t)S_IWOTH),
                                                     is_hook,
                                                     own_mark_of(change->entry->path)};
    return slot;
}

/* An empty folder makes no program act. */
static int take_folder(struct transaction *transaction, struct change *change, bool is_hook)
{
    change->admission = admission_of(is_hook);
    change->takes_refusal = NULL;
    int result = change_take_steps(change->call, change);
    if (result >= 0)
        backup_after(&transaction->backup, change->entry->path, change->admission);
    return result;
}

int protected_take_over(struct checkouts *checkouts, struct transaction *transaction,
                        struct change *change)
{
    bool is_hook = change->event.verdict.rule == BUILTIN(GIT_HOOKS);
    if (change->op == OP_WRITE)
        return take_open(transaction, change, is_hook);
    if (change->op == OP_SYMLINK)
        return take_symlink(checkouts, transaction, change);
    bool is_folder = S_ISDIR(change->entry->status.st_mode);
    if (change->op == OP_MKDIR || (change->flags & AT_REMOVEDIR))
        return take_folder(transaction, change, is_hook);
    return is_folder ? -EISDIR : take_deletion(checkouts, transaction, change, is_hook);
}

static void settle(struct checkouts *checkouts, struct transaction *transaction, struct call *call,
                   const struct draft *draft)
{
    AUTO_VERSION struct version version = {version_kind_of_file(draft->mode), draft->is_hook};
    char link[FD_PATH_SIZE];
    int error =
        buffer_read_file(&version.bytes, AT_FDCWD, fd_path(draft->memory, link), VERSION_MAX_SIZE);
    /* What has come there since was not under the guard, and must not count as the user's. */
    if (error == 0 && !own_mark_holds(draft->replaces, draft->path))
        error = -EBUSY;
    if (error < 0)
        transaction_block(transaction, draft->path, error);
    else
        (void)offer(checkouts, transaction, call, draft->path, &version,
                    &(struct own_file){draft->mode, &version.bytes});
}

/*
 * Git puts the status of its descriptor in the index, and later compares that with the file. So
 * the descriptor is replaced by one that reads the file on disk. If the version was not known, git
 * then takes the old file for the new one, and a rebase goes on to show what else it wants.
 */
static void show_file_on_disk(struct call *call, const char *path)
{
    AUTO_FREE char *found = NULL;
    bool is_unlinked;
    AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
        fd_last_path(call->session, fd, &found, &is_unlinked) == 0 && strcmp(found, path) == 0 &&
        policy_check_path(session_policy(call->session), ACCESS_READ, path).allow)
        (void)call_install_fd(call, fd, (int)call->args[0], true);
}

/* Git has written all of a file when it asks for its status, or closes it. */
static void finish_draft(struct call *call, bool asks_status)
{
    struct checkouts *checkouts = call->session->checkouts;
    if (!checkouts->count)
        return;
    AUTO_FD int fd = call_pin_fd(call, (int)call->args[0]);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_nlink || call_confirm(call) < 0)
        return;
    TREE_LOCKED(call, LOCK_EXCLUSIVE);
    LOCKED(&checkouts->mutex);
    struct transaction *transaction = transaction_of(checkouts, call, false);
    for (size_t i = 0; transaction && i < transaction->drafts.count; i++) {
        struct draft draft = transaction->drafts.items[i];
        if (!identity_is(draft.identity, &status))
            continue;
        transaction->drafts.items[i] = transaction->drafts.items[--transaction->drafts.count];
        if (!transaction->has_failed)
            settle(checkouts, transaction, call, &draft);
        if (asks_status)
            show_file_on_disk(call, draft.path);
        free(draft.path);
        close(draft.memory);
        return;
    }
}

long checkout_stat(struct call *call)
{
    finish_draft(call, true);
    return CALL_CONTINUE;
}

long checkout_close(struct call *call)
{
    finish_draft(call, false);
    return guard_close(call);
}
