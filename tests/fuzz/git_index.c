/* Reads the input as what follows the signature of a git index. A refusal must say why. */
#include "policy/git/index.h"
#include "policy/git/index_summary.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_in_root(const char *name)
{
    return name[0] == 'h';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer index = {0};
    AUTO_BUFFER struct buffer offence = {0};
    buffer_add(&index, "DIRC");
    buffer_append(&index, data, size);
    if (git_index_passes(&index, is_in_root, &offence) != !offence.length)
        abort();
    /* A summary is added whole or not at all. */
    AUTO_BUFFER struct buffer summary = {0};
    if (git_index_summarize((struct span){index.data, index.length}, &summary) !=
        (summary.length > 0))
        abort();
    return 0;
}
