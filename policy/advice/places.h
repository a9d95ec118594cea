/* Places that undo the sandbox: through them, a run can have something started outside it. */
#pragma once

#include "policy/policy.h"

struct place {
    const char *path; /* as places_expand takes it; a folder ends in "/" */
    const char *danger;
};

/* Files and folders, and sockets. Each table ends with a row that has no path. */
extern const struct place places_that_run[], places_that_serve[];

extern const char places_on_path[], places_is_stile[]; /* two more dangers */

/*
 * Expands a leading "~", "$CONFIG", "$STATE", "$CACHE" or "$RUNTIME". A variable alone stands for
 * its value, up to any comma. Returns NULL if this user has no such place. `home` may be NULL.
 */
char *places_expand(const char *path, const char *home);

/* Whether a resolved path is, lies in or holds a place, as that is written or resolved. */
bool places_overlap(const char *path, const char *place, const char *home);

/* Why a RULE_ALLOW_WRITE or RULE_ALLOW_SOCKET for a resolved path undoes the sandbox, or NULL. */
const char *places_danger(enum rule_kind kind, const char *path, const char *home);
