/*
 * The command's Landlock domain. Landlock can only allow. So to deny a path, each folder on the way
 * to it is split: its other entries are allowed one by one. Where the supervisor judges reads,
 * these rules still decide what can be executed.
 */
#include "arch/abi.h"
#include "policy/base/buffer.h"
#include "policy/base/path.h"
#include "supervisor/core/deferred_close.h"
#include "supervisor/core/landlock.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/judge.h"
#include "supervisor/fs/spares.h"
#include "supervisor/launch/domains.h"
#include "supervisor/launch/starter.h"

#include <fcntl.h>

enum {
    MAX_SPLIT_ENTRIES = 4096, /* in all; beyond this the supervisor is quicker to start */
    LISTING_SIZE = 2048,
};

struct split {
    struct session *session;
    int ruleset;
    struct buffer path;
    size_t entries;
};

/* An open for neither reading nor writing needs no right, but would let a device take ioctls. */
static uint64_t ioctl_right(const struct session *session)
{
    return session->host->landlock_abi >= ARCH_LANDLOCK_IOCTL ? LANDLOCK_ACCESS_FS_IOCTL_DEV : 0;
}

static uint64_t read_rights(const struct session *session)
{
    return LANDLOCK_ACCESS_FS_READ_FILE | ioctl_right(session);
}

static int allow_reading(const struct split *split, int parent, const char *name)
{
    AUTO_DEFERRED_FD int fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? 0 : landlock_allow(split->ruleset, fd, read_rights(split->session));
}

static int allow_readable(struct split *split, int parent, const char *name);

/* -E2BIG if there are too many entries. NOLINTNEXTLINE(misc-no-recursion) */
static int allow_entry(struct split *split, int folder, const struct dirent64 *item)
{
    if (item->d_type == DT_LNK || !strcmp(item->d_name, ".") || !strcmp(item->d_name, ".."))
        return 0;
    if (++split->entries > MAX_SPLIT_ENTRIES)
        return -E2BIG;
    path_push(&split->path, item->d_name, strlen(item->d_name));
    int error = allow_readable(split, folder, item->d_name);
    path_pop(&split->path);
    return error;
}

/* Each level of fdopendir would grow the heap by 32 KiB. NOLINTNEXTLINE(misc-no-recursion) */
static int allow_entries(struct split *split, int folder)
{
    AUTO_FREE char *items = must(malloc(LISTING_SIZE));
    int error = 0;
    for (ssize_t size; error == 0 && (size = getdents64(folder, items, LISTING_SIZE)) > 0;) {
        for (const char *at = items; error == 0 && at < items + size;) {
            const struct dirent64 *item = (const void *)at;
            error = allow_entry(split, folder, item);
            at += item->d_reclen;
        }
    }
    return error;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int split_folder(struct split *split, int parent, const char *name)
{
    struct session *session = split->session;
    bool can_grow = policy_may_create_in(session->policy, split->path.data) &&
                    !spares_cover(session, split->path.data) &&
                    faccessat(parent, name, W_OK, AT_EACCESS) == 0;
    if (!can_grow) {
        AUTO_FD int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        int error = fd < 0 ? last_error() : allow_entries(split, fd);
        if (error == -ENOTDIR || error == -ELOOP) {
            bool is_readable =
                policy_check_path(session->policy, ACCESS_READ, split->path.data).allow;
            return is_readable ? allow_reading(split, parent, name) : 0;
        }
        if (error == -ENOENT || (error == -EACCES && faccessat(parent, name, X_OK, AT_EACCESS) < 0))
            return 0;
        if (error != -EACCES && error != -E2BIG)
            return error;
    }
    /* Its entries cannot all be named now, so only the supervisor can tell them apart. */
    session->supervised_reads = true;
    return allow_reading(split, parent, name);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int allow_readable(struct split *split, int parent, const char *name)
{
    const struct policy *policy = split->session->policy;
    const char *path = split->path.data;
    enum coverage coverage = policy_read_coverage(policy, path);
    if (coverage == COVERS_NOTHING ||
        (!strcmp(path, "/dev") && verdict_is_device_path(policy, path)))
        return 0;
    bool holds_devices = !strcmp(path, "/") && verdict_is_device_path(policy, "/dev");
    if (coverage == COVERS_ALL && !holds_devices)
        return allow_reading(split, parent, name);
    return split_folder(split, parent, name);
}

static int allow_from(struct split *split, const char *path)
{
    buffer_truncate(&split->path, 0);
    buffer_add(&split->path, path);
    return allow_readable(split, AT_FDCWD, path);
}

/* /dev is left out of the tree, and only what a rule names there is put back. */
static int allow_named_devices(struct split *split, const struct rule *rule)
{
    if ((rule->kind != RULE_ALLOW_WRITE && rule->kind != RULE_ALLOW_READ) ||
        !verdict_is_device_path(split->session->policy, rule->path))
        return 0;
    if (rule->is_glob || !strcmp(rule->path, "/dev")) {
        split->session->supervised_reads = true;
        return 0;
    }
    return allow_from(split, rule->path);
}

/* A rule on an inode would also allow a denied file under its other names. */
static bool denies_linked_file(const struct rule *rule)
{
    struct stat status;
    return (rule->kind == RULE_DENY_READ || rule->kind == RULE_SECRET) && !rule->is_missing &&
           lstat(rule->path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 1;
}

/*
 * An isolated run gets only what a rule names. That leaves out the shared temporary folders, where
 * Landlock could not tell its own programs from those of other runs.
 */
static int allow_granted(struct split *split, const struct rule *rule)
{
    bool is_grant = rule->kind == RULE_ALLOW_READ || rule->kind == RULE_ALLOW_WRITE ||
                    rule->kind == RULE_PRIVATE;
    return is_grant && !verdict_is_device_path(split->session->policy, rule->path)
               ? allow_from(split, rule->path)
               : 0;
}

static int allow_reads(const struct command *command, int ruleset)
{
    struct session *session = command->session;
    struct split split = {session, ruleset};
    bool is_isolated = policy_switches(session->policy)->isolate;
    int error = is_isolated ? 0 : allow_from(&split, "/") ?: allow_from(&split, "/dev/shm");
    for (size_t i = 0; error == 0 && i < policy_rule_count(session->policy); i++) {
        const struct rule *rule = policy_rule(session->policy, i);
        error = allow_named_devices(&split, rule) ?: is_isolated ? allow_granted(&split, rule) : 0;
        session->supervised_reads = session->supervised_reads || denies_linked_file(rule);
    }
    buffer_free(&split.path);

    const struct inherited *inherited = &command->inherited;
    for (size_t i = 0; error == 0 && i < inherited->count; i++)
        if (inherited->fds[i].can_read)
            error = landlock_allow(ruleset, inherited->fds[i].fd, read_rights(session));
    return error;
}

/* The supervisor cannot open /dev/tty for the caller, since it names the opener's terminal. */
static int allow_terminal(const struct session *session, int ruleset)
{
    static const char terminal[] = "/dev/tty";
    uint64_t rights = 0;
    if (policy_check_path(session->policy, ACCESS_WRITE, terminal).allow)
        rights = landlock_file_write_rights(session->host) | ioctl_right(session);
    return rights ? landlock_allow_path(ruleset, terminal, rights) : 0;
}

/*
 * A named session outlasts any list of files that is made now, and its rules can change. An open
 * that is left to the kernel could reach an audited file unseen.
 */
static bool needs_supervised_reads(const struct session *session)
{
    return session->masked_files || session->audited_reads || session->options->name ||
           policy_switches(session->policy)->isolate;
}

/* The undo tells old folders from new ones by their inodes, which spares use again. */
void domain_plan_spares(struct session *session)
{
    if (!needs_supervised_reads(session) && !session->undo)
        spares_plan(session);
}

static int build_ruleset(const struct command *command)
{
    struct session *session = command->session;
    session->supervised_reads =
        needs_supervised_reads(session) ||
        (!session->files->spares && policy_dynamic_read_rule(session->policy));
    AUTO_FD int ruleset = landlock_new_full_ruleset(session->host);
    int error = ruleset < 0 ? ruleset : allow_reads(command, ruleset);
    if (error == 0)
        error = allow_terminal(session, ruleset);
    if (error == 0 && session->options->name)
        error = landlock_allow_path(ruleset, STARTER_PROGRAM, read_rights(session));
    return error < 0 ? error : take_fd(&ruleset);
}

int domain_build_inner(const struct command *command)
{
    struct session *session = command->session;
    AUTO_FD int ruleset = build_ruleset(command);
    if (ruleset < 0 || !session->files->spares)
        return take_fd(&ruleset);
    if (!session->supervised_reads &&
        (session->is_dry_run || spares_make(session, ruleset, read_rights(session)) == 0))
        return take_fd(&ruleset);
    spares_drop(session);
    return build_ruleset(command);
}
