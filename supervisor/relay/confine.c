#include "supervisor/relay/confine.h"

#include "arch/abi.h"
#include "policy/base/scope.h"
#include "supervisor/core/landlock.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>

static int enter_empty_domain(const struct host *host)
{
    struct arch_landlock_ruleset handled = {
        .files = landlock_write_rights(host) | LANDLOCK_ACCESS_FS_EXECUTE |
                 LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR};
    AUTO_FD int ruleset = (int)syscall(__NR_landlock_create_ruleset, &handled, sizeof(handled), 0);
    return ruleset < 0 ? last_error() : landlock_enter(ruleset);
}

/* Descriptors 0 to 2 stay occupied, or a library's error message could end up in a connection. */
static int close_others(int link)
{
    AUTO_FD int nothing = open("/", O_PATH | O_CLOEXEC);
#ifdef __SANITIZE_ADDRESS__
    const int last = STDOUT_FILENO; /* the sanitizer's reports need standard error */
#else
    const int last = STDERR_FILENO;
#endif
    for (int fd = 0; fd <= last; fd++)
        if (dup2(nothing, fd) < 0)
            return last_error();
    scope_close(&nothing);
    if (link > STDERR_FILENO + 1 && close_range(STDERR_FILENO + 1, (unsigned)link - 1, 0) < 0)
        return last_error();
    return errno_of(close_range((unsigned)link + 1, ~0U, 0));
}

int confine_relay(const struct host *host, int link)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capset, &header, none) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return last_error();
    int error;
    if ((error = close_others(link)) < 0 || (error = enter_empty_domain(host)) < 0)
        return error;
    return errno_of(syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER, 0, &confine_filter));
}
