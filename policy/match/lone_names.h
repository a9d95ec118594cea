/*
 * A lone name is an entry that a write grant lets the run make or remove, in a folder that Landlock
 * cannot allow as a whole, such as ~/.npm beside ~/.ssh. No read deny lies at or below it.
 */
#pragma once

#include "policy/policy.h"

enum {
    LONE_NAMES_MOST = 64,
};

struct lone_name {
    const char *grant; /* a rule's path, of which the name's path is the start */
    size_t length;
    bool is_missing;  /* it was no folder when the rule was added */
    bool may_be_file; /* no rule says that there is anything below it */
};

/*
 * Lists the lone names; one may come several times. Returns 0 if there are too many, or if Landlock
 * could not judge reads even with an inode for each.
 */
size_t policy_lone_names(const struct policy *policy,
                         struct lone_name names[static LONE_NAMES_MOST]);
