/* An open goes from open_for_caller, at the end, through try_open to open_resolved. */
#include "supervisor/fs/open.h"

#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/verdict/blank.h"
#include "supervisor/core/deferred_close.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/audited_reads.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/judge.h"
#include "supervisor/fs/masked.h"
#include "supervisor/fs/procfs.h"
#include "supervisor/fs/resolve.h"

#include <linux/major.h>
#include <linux/openat2.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

enum {
    MAX_ATTEMPTS = 64, /* an open is retried if another process made the name meanwhile */
    CONTROLLING_TERMINAL_MINOR = 0,
    PTY_MASTER_MINOR = 2,
    LINUX_WITH_FD_FIRST = 7,
};

/* One attempt, from resolving the path to holding the file. */
struct attempt {
    struct call *call;
    const struct path_arg *path;
    const struct open_request *request;
    pthread_rwlock_t *tree_lock; /* NULL once released */
    struct entry entry;
    int fd; /* to install in the caller; -1 if there is none, or the guard has installed one */
    bool try_again;
};

static void attempt_release(struct attempt *attempt)
{
    lock_release(&attempt->tree_lock);
    entry_release(&attempt->entry);
    close_later(&attempt->fd);
}

static bool reads(int flags)
{
    return (flags & O_ACCMODE) != O_WRONLY;
}

static bool writes(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY;
}

/* Takes the result of an open: keeps a descriptor for the caller, or returns the error. */
static int keep(struct attempt *attempt, int fd)
{
    attempt->fd = fd < 0 ? -1 : fd;
    return fd < 0 ? fd : 0;
}

/* Opens a pinned file by its procfs link. With a trailing slash, a folder can keep O_NOFOLLOW. */
static int reopen(const struct entry *entry, int flags, mode_t mode)
{
    char link[FD_PATH_SIZE + 1];
    fd_path(entry->object, link);
    if (S_ISDIR(entry->status.st_mode))
        memcpy(link + strlen(link), "/", sizeof("/"));
    else
        flags &= ~O_NOFOLLOW;
    return errno_of(open(link, flags, mode));
}

/* Refuses a symlink with RESOLVE_NO_SYMLINKS, as the caller would see O_NOFOLLOW in F_GETFL. */
static int open_entry(const struct entry *entry, int flags, mode_t mode)
{
    flags |= O_CLOEXEC | O_NOCTTY;
    if (entry->object >= 0)
        return reopen(entry, flags, mode);
    struct open_how how = {(unsigned)flags, mode, RESOLVE_NO_SYMLINKS};
    return errno_of(syscall(__NR_openat2, entry->parent, entry->name, &how, sizeof(how)));
}

static long open_and_wait(void *argument)
{
    const struct attempt *attempt = argument;
    /* On anything but a regular file, O_TRUNC only asks for the permission to write. */
    int dropped = O_CREAT | (S_ISREG(attempt->entry.status.st_mode) ? O_TRUNC : 0);
    return open_entry(&attempt->entry, attempt->request->flags & ~dropped, 0);
}

static int open_blocking(struct attempt *attempt)
{
    int error = entry_pin(&attempt->entry);
    lock_release(&attempt->tree_lock);
    path_arg_give_back(attempt->path);
    return error < 0 ? error : (int)call_block(attempt->call, open_and_wait, attempt);
}

/* With the tree lock held, an open must not wait for another process to give up a lease. */
static int open_file(struct attempt *attempt, int flags)
{
    stats_enter(attempt->call->timing, STAGE_ACT);
    bool may_block = attempt->call->session->files->leases_in_use && !(flags & O_NONBLOCK);
    int error = keep(attempt, open_entry(&attempt->entry, flags | (may_block ? O_NONBLOCK : 0), 0));
    if (error == 0 && may_block)
        return errno_of(fcntl(attempt->fd, F_SETFL, flags));
    return error;
}

static int act(const struct change *change)
{
    struct attempt *attempt = change->context;
    const struct open_request *request = attempt->request;
    if (change->entry->exists)
        return open_file(attempt, request->flags);
    if (change->entry->object >= 0) /* a spare has just been put there: see spares.h */
        return open_file(attempt, request->flags & ~(O_CREAT | O_EXCL));

    /* A new file was judged, so O_EXCL makes sure that no existing one is opened. */
    WITH_CALLERS_UMASK(change->call);
    return keep(attempt, open_entry(change->entry, request->flags | O_EXCL, request->mode));
}

/* A file under blankRead. No open of it that reads may get the real file, whatever else it does. */
static int authorize_blank(struct attempt *attempt, struct event *event)
{
    struct call *call = attempt->call;
    const struct entry *entry = &attempt->entry;
    int flags = attempt->request->flags;
    if (!entry->exists || writes(flags) || (flags & O_TRUNC))
        event->op = OP_WRITE;
    else
        event->verdict =
            verdict_blank(session_policy(call->session), event->verdict,
                          &(struct file_facts){entry->path, event->facts.type}, call_exe(call));
    if (event->verdict.allow && !verdict_is_blank(event->verdict))
        return 0;
    event->detail = event->verdict.allow ? "read as empty" : NULL;
    if (report_event(call, event) < 0 || !event->verdict.allow)
        return -EACCES;
    return keep(attempt, masked_open_blank(&entry->status, flags));
}

static const struct rule *find_audited_read(const struct attempt *attempt)
{
    const struct entry *entry = &attempt->entry;
    return entry->exists ? audited_reads_find(attempt->call->session, entry->path) : NULL;
}

static int open_masked(struct attempt *attempt, const struct masked_file *masked)
{
    struct event event = {OP_READ,
                          {true, find_audited_read(attempt)},
                          attempt->entry.path,
                          .detail = "read masked",
                          .facts.type = S_IFREG};
    if (event.verdict.rule && report_event(attempt->call, &event) < 0)
        return -EACCES;
    return keep(attempt, masked_open(masked, attempt->request->flags));
}

/*
 * Judges an open that changes no file. Reports a refusal, a read under --audit-reads, and a write
 * to a named FIFO. If the caller is to read a blank, this opens that.
 */
static int authorize(struct attempt *attempt, enum access access)
{
    struct entry *entry = &attempt->entry;
    struct event event = {
        .op = access == ACCESS_READ ? OP_READ : OP_WRITE,
        .verdict = judge_open(attempt->call->command, entry, access),
        .path = entry->path,
        .facts.type = entry->status.st_mode & S_IFMT,
    };
    /* In an isolated run, ps and pkill try every process on the machine. */
    event.routine = access == ACCESS_READ && event.verdict.rule == BUILTIN(OUTSIDE_PROCESS_FILE);
    if (access == ACCESS_READ && verdict_is_blank(event.verdict))
        return authorize_blank(attempt, &event);
    bool is_named_fifo = S_ISFIFO(entry->status.st_mode) && !entry_is_anonymous(entry);
    if (event.verdict.allow &&
        !(access == ACCESS_READ ? find_audited_read(attempt) != NULL : is_named_fifo))
        return 0;
    int error = report_event(attempt->call, &event);
    return event.verdict.allow ? error : -EACCES;
}

/* The kernel may run a writing open even if the path changes: Landlock allows only /dev/tty. */
static long open_controlling_terminal(struct attempt *attempt)
{
    const struct open_request *request = attempt->request;
    int mode = request->flags & O_ACCMODE;
    if (!request->flags_are_in_memory && (mode == O_WRONLY || mode == O_RDWR))
        return CALL_CONTINUE;
    return keep(attempt, terminals_open_controlling(attempt->call, request->flags));
}

/* Devices and FIFOs. Opening one changes no file, but may wait. */
static long open_special(struct attempt *attempt)
{
    int flags = attempt->request->flags;
    int error = writes(flags) ? authorize(attempt, ACCESS_WRITE) : 0;
    if (error < 0)
        return error;

    stats_enter(attempt->call->timing, STAGE_ACT);
    const struct stat *status = &attempt->entry.status;
    dev_t device = S_ISCHR(status->st_mode) ? status->st_rdev : 0;
    if (device == makedev(TTYAUX_MAJOR, CONTROLLING_TERMINAL_MINOR))
        return open_controlling_terminal(attempt);
    if (major(device) == MEM_MAJOR)
        return keep(attempt, open_entry(&attempt->entry, flags & ~O_CREAT, 0));
    if (call_is_out_of_fds(attempt->call))
        return -EMFILE;
    error = keep(attempt, open_blocking(attempt));
    if (error == 0 && device == makedev(TTYAUX_MAJOR, PTY_MASTER_MINOR))
        terminals_adopt(&attempt->call->session->files->terminals, attempt->fd);
    return error;
}

/* O_TMPFILE. The file is judged as FOLDER/#0, since procfs will show it as FOLDER/#INODE. */
static int open_nameless(struct attempt *attempt)
{
    struct call *call = attempt->call;
    const char *folder = attempt->entry.path;
    AUTO_ENTRY struct entry file = ENTRY_NONE;
    file.path = text_format("%s/#0", folder[1] ? folder : "");
    struct verdict verdict = judge_open(call->command, &file, ACCESS_WRITE);
    if (!verdict.allow) {
        report_event(call, &(struct event){OP_WRITE, verdict, folder, .facts.type = S_IFDIR});
        return -EACCES;
    }

    stats_enter(call->timing, STAGE_ACT);
    WITH_CALLERS_UMASK(call);
    const struct open_request *request = attempt->request;
    int error = keep(attempt, open_entry(&attempt->entry, request->flags, request->mode));
    if (error == 0 && verdict.rule->kind == RULE_SCRATCH)
        scratch_adopt(&call->session->files->scratch, attempt->fd);
    if (error == 0 && call->session->files->note_nameless)
        call->session->files->note_nameless(call, attempt->fd);
    return error;
}

/* The errors that come before any question of permission. */
static int check_type(const struct entry *entry, int flags)
{
    mode_t type = entry->status.st_mode;
    if (!entry->exists)
        return flags & O_CREAT ? 0 : -ENOENT;
    if ((flags & O_CREAT) && (flags & O_EXCL))
        return -EEXIST;
    if ((flags & O_DIRECTORY) && !S_ISDIR(type))
        return -ENOTDIR;
    if (S_ISDIR(type) && !(flags & ARCH_O_TMPFILE_BIT) &&
        (writes(flags) || (flags & (O_CREAT | O_TRUNC))))
        return -EISDIR;
    return S_ISLNK(type) ? -ELOOP : 0;
}

/* Judges and makes the open. One that writes, creates or truncates is a change: see change.h. */
static long open_resolved(struct attempt *attempt)
{
    struct entry *entry = &attempt->entry;
    int flags = attempt->request->flags;
    if (flags & ARCH_O_TMPFILE_BIT)
        return open_nameless(attempt);
    if (entry->exists && S_ISSOCK(entry->status.st_mode))
        return keep(attempt, open_entry(entry, flags & ~O_CREAT, 0)); /* always fails */
    const struct masked_file *masked = masked_find(attempt->call->session->masked_files, entry);
    if (masked && !writes(flags) && !(flags & O_TRUNC))
        return open_masked(attempt, masked);
    int error = reads(flags) ? authorize(attempt, ACCESS_READ) : 0;
    if (error < 0 || attempt->fd >= 0)
        return error;
    if (entry->exists && !S_ISREG(entry->status.st_mode) && !S_ISDIR(entry->status.st_mode))
        return open_special(attempt);
    if (entry->exists && !writes(flags) && !(flags & O_TRUNC))
        return open_file(attempt, flags & ~O_CREAT);

    /* As in the kernel, EMFILE comes before any change. The umask is in the same /proc file. */
    stats_enter(attempt->call->timing, STAGE_FETCH);
    if (!entry->exists)
        call_umask(attempt->call);
    if ((!entry->exists || (flags & O_TRUNC)) && call_is_out_of_fds(attempt->call))
        return -EMFILE;
    stats_enter(attempt->call->timing, STAGE_DECIDE);
    struct change change = {
        .op = OP_WRITE,
        .entry = entry,
        .mode = entry->exists ? 0 : S_IFREG | attempt->request->mode,
        .flags = flags,
        .is_open = true,
        .act = act,
        .context = attempt,
    };
    return change_apply(attempt->call, &change);
}

/*
 * Where Landlock judges reads, the supervisor takes over two kinds of open. One is an open that the
 * rules may refuse, so that it is reported. The other is of a file directly in a split folder,
 * which Landlock would wrongly refuse if the file is newer than the run. All others may continue:
 * if the caller changes the path meanwhile, Landlock still refuses, and only the report is lost.
 */
static bool needs_supervisor(const struct attempt *attempt)
{
    const struct policy *policy = session_policy(attempt->call->session);
    const struct entry *entry = &attempt->entry;
    if (S_ISDIR(entry->status.st_mode) || entry_is_anonymous(entry) || entry->is_unlinked)
        return false;
    if (verdict_is_device_path(policy, entry->path) ||
        !policy_check_path(policy, ACCESS_READ, entry->path).allow)
        return true;
    AUTO_FREE char *folder =
        must(strndup(entry->path, (size_t)(strrchr(entry->path, '/') - entry->path)));
    return S_ISREG(entry->status.st_mode) && *folder &&
           policy_read_coverage(policy, folder) != COVERS_ALL;
}

static long try_open(struct attempt *attempt)
{
    const struct path_arg *path = attempt->path;
    int flags = attempt->request->flags;
    bool is_exclusive = (flags & O_CREAT) && (flags & O_EXCL);
    struct lookup lookup = {
        .last = is_exclusive || (flags & O_NOFOLLOW) ? LAST_NOFOLLOW : LAST_FOLLOW,
        .creates = flags & O_CREAT,
        .resolve = attempt->request->resolve,
    };
    struct entry *entry = &attempt->entry;
    long result = resolve_entry(attempt->call, path, &lookup, entry);
    result = result < 0 ? result : check_type(entry, flags);
    if (result == -ENOENT && !(flags & OPEN_CREATING) && reads(flags))
        audited_reads_note_miss(attempt->call, entry->path ?: path->text);
    if (attempt->request->landlock_judges && (result < 0 || !needs_supervisor(attempt)))
        return CALL_CONTINUE;
    if (result < 0 || (result = procfs_check_open(attempt->call->session, entry)) < 0)
        return result;

    result = open_resolved(attempt);
    attempt->try_again = result == -EEXIST;
    if (result == -EWOULDBLOCK && !(flags & O_NONBLOCK) && S_ISREG(entry->status.st_mode)) {
        AUTO_FD int after_lease = open_blocking(attempt);
        attempt->try_again = after_lease >= 0;
        return after_lease < 0 ? after_lease : result;
    }
    return result;
}

static bool kernel_checks_text_first(void)
{
    struct utsname kernel;
    return uname(&kernel) < 0 || strtol(kernel.release, NULL, 10) < LINUX_WITH_FD_FIRST;
}

/*
 * The kernel allocates the descriptor before it resolves the path, so EMFILE wins over other
 * errors. The exception is a path that cannot be copied or is empty, on kernels before Linux 7.
 */
static long order_error(struct call *call, const struct path_arg *path, long error)
{
    bool comes_first = path->error < 0 && path->error != -EBADF && kernel_checks_text_first();
    if (comes_first || error == CALL_CONTINUE || error == CALL_INTERRUPTED)
        return error;
    return call_is_out_of_fds(call) ? -EMFILE : error;
}

long open_for_caller(struct call *call, const struct path_arg *path,
                     const struct open_request *request)
{
    long result = call_confirm(call);
    for (int i = 0; result != -ESRCH && i < MAX_ATTEMPTS; i++) {
        CLEANUP(attempt_release)
        struct attempt attempt = {
            call, path, request, lock_tree(call, LOCK_SHARED), ENTRY_NONE, -1,
        };
        result = try_open(&attempt);
        lock_release(&attempt.tree_lock);
        /* Our copy is closed before the answer, or running the file could give ETXTBSY. */
        if (result >= 0 && attempt.fd >= 0)
            return call_install_fd(call, attempt.fd, -1, request->flags & O_CLOEXEC);
        if (!attempt.try_again)
            break;
    }
    return result < 0 ? order_error(call, path, result) : result;
}
