/*
 * execve and execveat, which are trapped only to be recorded. The kernel makes the call, and reads
 * its arguments again, so the record has what the caller showed. A call that cannot succeed fails
 * here and is not recorded. If it continued, another thread could turn it into one that does.
 */
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/handlers.h"
#include "supervisor/fs/resolve.h"
#include "supervisor/report/report.h"

enum {
    MAX_ARGUMENT_BYTES = 128 << 10, /* the longest single argument that the kernel takes */
    MAX_ARGUMENTS = 4096,
    AT_ONLY_CHECKS = 0x10000, /* AT_EXECVE_CHECK */
};

struct words {
    char *list[MAX_ARGUMENTS + 1];
    char bytes[MAX_ARGUMENT_BYTES];
};

/* Returns whether the list is whole. No word is cut in two, lest part of a secret be left. */
static bool fetch_words(struct call *call, uint64_t address, struct words *words)
{
    size_t used = 0;
    for (size_t count = 0;; count++) {
        uint64_t word = 0;
        words->list[count] = NULL;
        if (address && call_read(call, address + count * sizeof(word), &word, sizeof(word)) < 0)
            return false;
        if (!word || count == MAX_ARGUMENTS)
            return !word;
        int length = call_read_string(call, word, words->bytes + used, MAX_ARGUMENT_BYTES - used);
        if (length < 0)
            return false;
        words->list[count] = words->bytes + used;
        used += (size_t)length + 1;
    }
}

static char *fetch_cwd(struct call *call)
{
    char *path = NULL;
    AUTO_FD int cwd = call_pin_fd(call, AT_FDCWD);
    if (cwd >= 0)
        (void)fd_last_path(call->session, cwd, &path, &(bool){false});
    return path;
}

/* `program` is NULL if it could not be learned. */
static long record(struct call *call, const char *program, uint64_t argv)
{
    AUTO_FREE struct words *words = must(malloc(sizeof(*words)));
    AUTO_FREE char *cwd = fetch_cwd(call);
    struct event event = {OP_EXEC, .path = program, .process = {.argv = words->list, .cwd = cwd}};
    event.process.is_argv_cut = !fetch_words(call, argv, words);
    return report_exec(call, &event) ?: CALL_CONTINUE;
}

/* The error that the kernel is sure to give for this file, or 0. */
static int check_program(struct call *call, struct entry *entry)
{
    char link[FD_PATH_SIZE];
    if (!entry->exists)
        return -ENOENT;
    if (!S_ISREG(entry->status.st_mode))
        return S_ISLNK(entry->status.st_mode) ? -ELOOP : -EACCES;
    if (entry_pin(entry) >= 0 &&
        faccessat(AT_FDCWD, fd_path(entry->object, link), X_OK, AT_EACCESS) < 0 && errno == EACCES)
        return -EACCES;
    if (call->session->supervised_reads || entry_is_anonymous(entry) || entry->is_unlinked)
        return 0;
    /* Landlock would refuse a program that may not be read, and tell nobody. */
    struct verdict verdict =
        policy_check_path(session_policy(call->session), ACCESS_READ, entry->path);
    if (!verdict.allow)
        report_event(call, &(struct event){OP_READ, verdict, entry->path, .facts.type = S_IFREG});
    return verdict.allow ? 0 : -EACCES;
}

/* Returns 0 if the kernel must decide. `entry` then has no path if the program was not found. */
static int find_program(struct call *call, const struct path_arg *path, int flags,
                        struct entry *entry)
{
    if (path->error < 0) /* EACCES: the caller runs a program that its user may not read */
        return path->error == -EFAULT || path->error == -ENOENT ? path->error : 0;
    AUTO_BUFFER struct buffer hidden = {0};
    struct lookup lookup = {flags & AT_SYMLINK_NOFOLLOW ? LAST_NOFOLLOW : LAST_FOLLOW,
                            .hidden = &hidden};
    TREE_LOCKED(call, LOCK_SHARED);
    int error = resolve_entry(call, path, &lookup, entry);
    if (error == 0)
        return check_program(call, entry);
    bool is_miss = error == -ENOENT || error == -ENOTDIR || error == -EACCES || error == -ELOOP;
    return is_miss && !hidden.length ? error : 0;
}

static long exec_at(struct call *call, int dirfd, const uint64_t *args, int flags)
{
    AUTO_PATH_ARG struct path_arg path;
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    path_arg_fetch(call, &path, dirfd, args[0], flags & AT_EMPTY_PATH);
    int error = call_confirm(call) ?: find_program(call, &path, flags, &entry);
    if (error < 0)
        return error;
    return record(call, entry.path ?: path.error == 0 ? path.text : NULL, args[1]);
}

long fs_execve(struct call *call)
{
    return exec_at(call, AT_FDCWD, call->args, 0);
}

long fs_execveat(struct call *call)
{
    int flags = (int)call->args[4];
    if (flags & AT_ONLY_CHECKS)
        return CALL_CONTINUE;
    if (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
        return -EINVAL;
    return exec_at(call, (int)call->args[0], call->args + 1, flags);
}
