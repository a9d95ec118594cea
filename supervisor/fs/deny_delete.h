/*
 * What denyDelete means for a rename onto a name that it keeps. Replacing a file is an edit, and is
 * how editors save; replacing anything else removes it.
 */
#pragma once

#include "supervisor/fs/change.h"

enum {
    DENY_DELETE_MAX_NEW_FILES = 1 << 16, /* beyond this, a new file cannot be renamed */
};

/* NULL if the policy keeps nothing from deletion. */
struct deny_delete *deny_delete_new(const struct policy *policy);

/* Whether a rename that denyDelete refuses only moves a file of the run's own between kept names.
 */
bool deny_delete_is_save(struct session *session, const struct change *change);

/* The rule that keeps what a rename would replace, or NULL. */
const struct rule *deny_delete_forbids_replacing(const struct session *session,
                                                 const struct change *change);

/* Call it after each change that succeeds. */
void deny_delete_note(struct session *session, const struct change *change);
