/*
 * The supervisor's own Landlock domain. A rule is tied to an inode, so where a grant is missing or
 * could be replaced, the rule goes on the nearest folder above it.
 */
#include "arch/abi.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/checkout/checkout.h"
#include "supervisor/core/deferred_close.h"
#include "supervisor/core/landlock.h"
#include "supervisor/fs/spares.h"
#include "supervisor/launch/domains.h"

#include <fcntl.h>

static bool can_write_folder(const char *path)
{
    return faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) == 0;
}

/* Whether a grant's own entry may be removed or replaced, which takes rights on its parent. */
static bool may_be_replaced(const struct session *session, const struct rule *rule)
{
    return rule->kind == RULE_ALLOW_WRITE && !rule->is_glob &&
           !path_is_within(policy_cwd(session->policy), rule->path);
}

static int allow_nearest_folder(const struct session *session, int ruleset, const char *missing)
{
    AUTO_BUFFER struct buffer path = {0};
    buffer_add(&path, missing);
    do
        path_pop(&path);
    while (path.length > 1 && access(path.data, F_OK) < 0);
    if (!can_write_folder(path.data))
        return 0;
    int error = landlock_allow_path(ruleset, path.data, landlock_write_rights(session->host));
    return error == -EINVAL ? 0 : error; /* a file stands where a folder would have to be */
}

static int allow_grant(const struct session *session, int ruleset, const struct rule *rule)
{
    struct stat status;
    AUTO_DEFERRED_FD int fd = open(rule->path, O_PATH | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0) {
        bool is_device = rule->kind != RULE_ALLOW_WRITE || path_is_within(rule->path, "/dev");
        return is_device && !path_is_within(rule->path, "/dev/shm")
                   ? 0
                   : allow_nearest_folder(session, ruleset, rule->path);
    }
    bool is_folder = S_ISDIR(status.st_mode);
    int error = landlock_allow(ruleset, fd,
                               is_folder ? landlock_write_rights(session->host)
                                         : landlock_file_write_rights(session->host));
    if (error == 0 && !S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode) &&
        may_be_replaced(session, rule))
        return allow_nearest_folder(session, ruleset, rule->path);
    return error;
}

static int allow_built_ins(const struct command *command, int undo_store, int ruleset)
{
    const struct session *session = command->session;
    uint64_t rights = landlock_file_write_rights(session->host);
    AUTO_FREE char *above_tmpdir = text_format("%s/..", session->tmpdir);
    int error = landlock_allow(ruleset, session->host->proc_fd, rights);
    if (error == 0)
        error = landlock_allow_path(ruleset, "/dev/pts", rights);
    if (error == 0)
        error = landlock_allow_path(ruleset, above_tmpdir, LANDLOCK_ACCESS_FS_REMOVE_DIR);
    if (error == 0 && undo_store >= 0)
        error = landlock_allow(ruleset, undo_store, landlock_write_rights(session->host));
    int versions = session->checkouts ? checkouts_store(session->checkouts) : -1;
    if (error == 0 && versions >= 0)
        error = landlock_allow(ruleset, versions, landlock_write_rights(session->host));
    if (error == 0 && spares_store(session) >= 0)
        error =
            landlock_allow(ruleset, spares_store(session), landlock_write_rights(session->host));

    const struct inherited *inherited = &command->inherited;
    for (size_t i = 0; error == 0 && i < inherited->count; i++)
        if (inherited->fds[i].can_write)
            error = landlock_allow(ruleset, inherited->fds[i].fd, rights);
    return error;
}

/*
 * This domain cannot be widened, but a named session is given more as it goes on: grants, and the
 * files that later commands have as their output.
 */
#define ROOM(session)                                                                        \
    {                                                                                        \
        policy_home((session)->policy), (session)->options->state_folder, "/tmp", "/var/tmp" \
    }

bool domain_has_room(const void *session, const char *path)
{
    const char *folders[] = ROOM((const struct session *)session);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (folders[i] && path_is_within(path, folders[i]))
            return true;
    return false;
}

static int leave_room(const struct session *session, int ruleset)
{
    const char *folders[] = ROOM(session);
    int error = 0;
    for (size_t i = 0; error == 0 && i < COUNT_OF(folders); i++)
        if (folders[i])
            error = landlock_allow_path(ruleset, folders[i], landlock_write_rights(session->host));
    return error;
}

int domain_enter_outer(const struct command *command, int undo_store)
{
    const struct session *session = command->session;
    domain_plan_spares(command->session);
    struct arch_landlock_ruleset handled = {.files = landlock_write_rights(session->host)};
    AUTO_FD int ruleset = (int)syscall(__NR_landlock_create_ruleset, &handled, sizeof(handled), 0);
    int error = ruleset < 0 ? last_error() : allow_built_ins(command, undo_store, ruleset);
    if (error == 0 && session->options->name)
        error = leave_room(session, ruleset);
    for (size_t i = 0; error == 0 && i < policy_rule_count(session->policy); i++) {
        const struct rule *rule = policy_rule(session->policy, i);
        if (rule->kind == RULE_ALLOW_WRITE || rule->kind == RULE_SCRATCH ||
            rule->kind == RULE_PRIVATE)
            error = allow_grant(session, ruleset, rule);
    }
    return error < 0 ? error : landlock_enter(ruleset);
}
