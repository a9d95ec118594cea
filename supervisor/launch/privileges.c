#include "supervisor/launch/privileges.h"

#include "policy/base/scope.h"

#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static const uint32_t kept = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH |
                             1U << CAP_FOWNER | 1U << CAP_FSETID;

/*
 * Not needed for safety. But without it, the kernel would treat each exec by root as an attempt to
 * gain capabilities.
 */
static void narrow_bounding_set(void)
{
    for (unsigned capability = 0;; capability++) {
        bool is_kept = capability < 32 && (kept >> capability & 1);
        if (!is_kept && prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return;
    }
}

int privileges_drop(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capget, &header, sets) < 0)
        return last_error();
    if (!sets[0].permitted && !sets[1].permitted)
        return 0;

    narrow_bounding_set();
    sets[0].effective &= kept;
    sets[0].permitted &= kept;
    sets[0].inheritable &= kept;
    sets[1] = (struct __user_cap_data_struct){0};
    return errno_of(syscall(SYS_capset, &header, sets));
}
