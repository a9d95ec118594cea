#include "tools/cli/shell.h"

#include "policy/base/scope.h"

char *shell_find(void)
{
    static char *const shells[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash",
                                   "/run/current-system/sw/bin/bash"};
    for (size_t i = 0; i < COUNT_OF(shells); i++) {
        if (access(shells[i], X_OK) == 0)
            return shells[i];
    }
    return "/bin/sh";
}
