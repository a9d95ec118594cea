/* Reads the input as each git control file. What passes as new must also pass as unchanged. */
#include "policy/git/control.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, data, size);
    for (enum git_file file = GIT_FILE_CONFIG; file <= GIT_FILE_APPLY; file++) {
        AUTO_BUFFER struct buffer offence = {0};
        bool as_new =
            git_review_passes(&(struct git_review){file, &(struct buffer){0}, &text}, &offence);
        bool as_unchanged = git_review_passes(&(struct git_review){file, &text, &text}, &offence);
        if (as_new && (!as_unchanged || offence.length))
            abort();
        struct git_review same = {file, &text, &text, .leads_to_hooks = true};
        if (!git_review_keeps_hooks(&same, &offence))
            abort();
    }
    free(git_pointer_text(&text, "gitdir: "));
    return 0;
}
