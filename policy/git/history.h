/* What a denyDelete rule on a git directory keeps: the history, but not git's working files. */
#pragma once

enum git_keeping {
    GIT_KEEP_NAME,      /* as anywhere under the rule: it may be edited, but not removed */
    GIT_KEEP_OBJECT,    /* it holds objects, so it may not be written or replaced either */
    GIT_KEEP_FOR_GIT,   /* a ref, a log or other state, which only git may remove */
    GIT_KEEP_TEMPORARY, /* a lock or an unfinished file, which anyone may remove */
};

/* `inside` is the part of a path that follows the git directory, and starts with a slash. */
enum git_keeping git_keeping_of(const char *inside);
