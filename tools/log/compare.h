/*
 * `stile log --compare`: takes out of a run what the runs of an older log did too.
 *
 * Each command, change and event has an exact and a loose spelling (see likeness.h). It is known if
 * the older log has its exact spelling. Otherwise it can be paired with one older item of the same
 * loose spelling that nothing matched exactly. So a name that was only renumbered is known, while
 * a further name of the same shape is new.
 */
#pragma once

#include "tools/log/activity.h"

/* A zeroed comparison knows nothing. */
struct comparison {
    bool is_strict;      /* match exact spellings only, and look into caches */
    bool lacks_commands; /* some older run has no `exec` records */
    struct map exact;    /* of struct known_item */
    struct map loose;    /* the number of exact spellings that are still unpaired */
    struct map actors;   /* a number for each loose spelling of a command or program */
};

void compare_free(struct comparison *comparison);

/* Both take a finished run. The second returns how many items are new. */
void compare_learn(struct comparison *comparison, struct activity *older);
size_t compare_subtract(struct comparison *comparison, struct activity *newer);
