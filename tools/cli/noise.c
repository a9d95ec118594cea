#include "tools/cli/noise.h"

#include "policy/base/path.h"
#include "policy/base/scope.h"
#include "policy/base/text.h"
#include "policy/names/protected.h"

static const char *const folders[] = {
    "/.git/objects", "/.cache",      "/__pycache__", "/.pytest_cache",
    "/.mypy_cache",  "/.ruff_cache", "/.npm",        "/node_modules/.vite",
};

static size_t find_folder(const char *path, const char *project)
{
    const char *caches = getenv("XDG_CACHE_HOME");
    if (caches && caches[0] == '/' && path_is_within(path, caches) &&
        !path_is_within(project, caches))
        return strlen(caches);
    const char *start = project[1] && path_is_within(path, project) ? path + strlen(project) : path;
    for (const char *slash = start; *slash; slash = strchrnul(slash + 1, '/')) {
        for (size_t i = 0; i < COUNT_OF(folders); i++) {
            if (!text_starts_with(slash, folders[i]) || !strchr("/", slash[strlen(folders[i])]))
                continue;
            return (size_t)(slash - path) + strlen(folders[i]);
        }
    }
    return 0;
}

size_t noise_folder_length(const char *path, const char *project)
{
    size_t length = find_folder(path, project);
    return length && !protected_next(path, NULL, &(struct protected_match){0}) ? length : 0;
}
