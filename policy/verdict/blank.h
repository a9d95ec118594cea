/*
 * blankRead. To every other check a blank file is one that cannot be read or changed, so its
 * contents are as safe as those of a denied file. This last step turns a refused open into the open
 * of an empty file.
 */
#pragma once

#include "policy/verdict/files.h"

/*
 * Takes the verdict on an open that only reads a file of this type, by the program at `exe` (NULL
 * if unknown), and returns the final one.
 */
struct verdict verdict_blank(const struct policy *policy, struct verdict verdict,
                             const struct file_facts *file, const char *exe);

/* Whether a verdict comes from blankRead. If it allows, the caller must get an empty file. */
static inline bool verdict_is_blank(struct verdict verdict)
{
    return verdict.rule->kind == RULE_BLANK_READ;
}
