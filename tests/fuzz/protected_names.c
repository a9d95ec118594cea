/* Reads the input as a path. Its folded spelling must hold every protected name that it does. */
#include "policy/names/protected.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static size_t count_names(const char *path)
{
    size_t count = 0;
    for (struct protected_match match = {0}; protected_next(path, "/", &match); count++)
        if (match.end > strlen(path) || !protected_is_lifted_by(match.name->pattern, path, &match))
            abort();
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer path = {0};
    AUTO_BUFFER struct buffer folded = {0};
    buffer_add_char(&path, '/');
    buffer_append(&path, data, size);
    protected_fold(&folded, path.data, strlen(path.data));
    /* Dropping a character can join the stray bytes around it into one more that folds. */
    if (count_names(path.data) > count_names(folded.data))
        abort();
    return 0;
}
