#include "supervisor/core/landlock.h"

#include "arch/abi.h"
#include "supervisor/core/deferred_close.h"

#include <fcntl.h>

uint64_t landlock_file_write_rights(const struct host *host)
{
    bool has_truncate = host->landlock_abi >= ARCH_LANDLOCK_TRUNCATE;
    return LANDLOCK_ACCESS_FS_WRITE_FILE | (has_truncate ? LANDLOCK_ACCESS_FS_TRUNCATE : 0);
}

uint64_t landlock_write_rights(const struct host *host)
{
    return landlock_file_write_rights(host) | LANDLOCK_ACCESS_FS_REMOVE_DIR |
           LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_CHAR |
           LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
           LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
           LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER;
}

/*
 * A write to an unbound UDP socket is not trapped. The kernel binds it to a free port, which
 * Landlock calls port 0, before it fails with EDESTADDRREQ. Programs should still see that error.
 */
static int allow_automatic_udp_port(int ruleset)
{
    struct arch_landlock_port rule = {LANDLOCK_ACCESS_NET_BIND_UDP, 0};
    return errno_of(syscall(__NR_landlock_add_rule, ruleset, ARCH_LANDLOCK_RULE_PORT, &rule, 0));
}

int landlock_new_full_ruleset(const struct host *host)
{
    int abi = host->landlock_abi;
    struct arch_landlock_ruleset handled = {landlock_write_rights(host) |
                                            LANDLOCK_ACCESS_FS_READ_FILE};
    if (abi >= ARCH_LANDLOCK_TCP)
        handled.network |= LANDLOCK_ACCESS_NET_BIND_TCP | LANDLOCK_ACCESS_NET_CONNECT_TCP;
    if (abi >= ARCH_LANDLOCK_IOCTL)
        handled.files |= LANDLOCK_ACCESS_FS_IOCTL_DEV;
    if (abi >= ARCH_LANDLOCK_SCOPES)
        handled.scopes |= LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | LANDLOCK_SCOPE_SIGNAL;
    if (abi >= ARCH_LANDLOCK_UNIX_PATHS)
        handled.files |= LANDLOCK_ACCESS_FS_RESOLVE_UNIX;
    if (abi >= ARCH_LANDLOCK_UDP)
        handled.network |= LANDLOCK_ACCESS_NET_BIND_UDP | LANDLOCK_ACCESS_NET_CONNECT_SEND_UDP;

    AUTO_FD int ruleset = (int)syscall(__NR_landlock_create_ruleset, &handled, sizeof(handled), 0);
    if (ruleset < 0)
        return last_error();
    int error = abi >= ARCH_LANDLOCK_UDP ? allow_automatic_udp_port(ruleset) : 0;
    return error < 0 ? error : take_fd(&ruleset);
}

int landlock_allow(int ruleset, int fd, uint64_t rights)
{
    struct landlock_path_beneath_attr rule = {rights, fd};
    int error =
        errno_of(syscall(__NR_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
    return error == -EBADFD ? 0 : error; /* a pipe or the like, which Landlock never refuses */
}

/* A path that is missing needs no rule. */
int landlock_allow_path(int ruleset, const char *path, uint64_t rights)
{
    AUTO_DEFERRED_FD int fd = open(path, O_PATH | O_CLOEXEC);
    return fd < 0 ? 0 : landlock_allow(ruleset, fd, rights);
}

int landlock_enter(int ruleset)
{
    return errno_of(syscall(__NR_landlock_restrict_self, ruleset, 0));
}
