#include "policy/verdict/packages.h"

#include "policy/base/scope.h"

#include <fnmatch.h>

/* Each is matched against the last two components of a path. */
static const char *const package_folders[] = {
    "*/node_modules", "*/site-packages",                    /* of other projects */
    "pnpm/store",     "*/.pnpm-store",     "v[0-9]*/files", /* pnpm */
    ".cache/uv",      "*/archive-v[0-9]*",                  /* uv */
    "install/cache",  "berry/index",                        /* Bun, Yarn */
    "*conda*/pkgs",   "*mamba*/pkgs",      "miniforge*/pkgs",
};

bool verdict_is_package_folder(const char *path)
{
    const char *last = strrchr(path, '/');
    const char *before = last ? memrchr(path, '/', (size_t)(last - path)) : NULL;
    for (size_t i = 0; i < COUNT_OF(package_folders); i++) {
        if (fnmatch(package_folders[i], before ? before + 1 : path, FNM_PATHNAME) == 0)
            return true;
    }
    return false;
}

bool verdict_hides_packages(const struct policy *policy, const struct rule *rule, const char *path)
{
    if (rule->kind != RULE_DENY_READ)
        return false;
    AUTO_FREE char *folder = copy_string(path);
    for (char *slash; (slash = strrchr(folder, '/')) && slash > folder;) {
        *slash = '\0';
        if (verdict_is_package_folder(folder))
            return policy_check_path(policy, ACCESS_READ, folder).rule == rule;
    }
    return false;
}
