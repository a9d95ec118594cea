/*
 * The files that the run created under a denyDelete rule. They are tracked because editors save by
 * renaming such a file. What is tracked is the name: saving over an older name does not make it
 * new.
 */
#pragma once

#include "supervisor/fs/change.h"

enum {
    DENY_DELETE_MAX_NEW_FILES = 1 << 16, /* beyond this, a new file cannot be renamed */
};

/* NULL if the policy has no denyDelete rule. */
struct deny_delete *deny_delete_new(const struct policy *policy);

/* Whether the entry's name was free until the run put a file there. */
bool deny_delete_is_new(struct deny_delete *deny_delete, const struct entry *entry);

/*
 * A repack deletes the objects that it has packed, or replaces a pack with its equal. That is
 * refused, since only git knows that nothing is lost. But git is told that it worked, and finishes.
 */
bool deny_delete_is_repack(const struct change *refused);
int deny_delete_skip(struct change *refused);

/* Call it after each change that succeeds. */
void deny_delete_note(struct session *session, const struct change *change);
