/*
 * Chooses the narrowest grant that lets a refused program go on. The summary, `stile why`,
 * `explain` and `suggest` all ask here, and only word the answer. It looks at the file tree.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/map.h"

#include <time.h>

enum {
    ADVISOR_MAX_FOLDERS = 4096, /* verdicts that are remembered; then it starts afresh */
};

enum advice_kind {
    ADVICE_NONE,
    ADVICE_PRESET,
    ADVICE_PROJECT,
    ADVICE_WRITE,
    ADVICE_READ,
    ADVICE_BLANK,
    ADVICE_SOCKET,
    ADVICE_HOST,
    ADVICE_PROTECTED,
    ADVICE_THROWAWAY,
    ADVICE_URL_READ,
    ADVICE_URL_WRITE,
    ADVICE_KINDS,
};

/* What is known of the run. The strings must outlive it. One thread uses it at a time. */
struct advisor {
    const char *cwd;
    const char *home;        /* or NULL */
    uint32_t presets;        /* those in force, which are not advised again */
    bool may_widen_project;  /* --project can be given, and would grant the repository */
    bool grants_hosts;       /* a host is named itself, and not by a preset */
    struct timespec started; /* or zero, if --throwaway cannot be given */
    struct map folders;      /* from a folder to safety_doubt's answer */
    const char *command;     /* the user's command line, or NULL if the user asks directly */
};

/* One refusal. */
struct need {
    enum advice_kind kind; /* the plain grant that would lift it */
    const char *subject;   /* a resolved path, "HOST[:PORT][/PATH]" or a protected name */
    bool is_new;           /* the call would have made the path */
    bool is_folder;        /* by mkdir */
    bool is_private;       /* in the way of mkstemp or mkdtemp */
    bool has_siblings;     /* other names in its folder were refused too */
    const char *goal;      /* the tree that the program is making or removing, or NULL */
};

/* A zeroed advice is empty. With ADVICE_NONE, `objection` says why there is no grant, if known. */
struct advice {
    enum advice_kind kind;
    struct buffer argument;  /* taken literally */
    const char *glob_ending; /* if set, `argument` followed by this is granted as a glob */
    bool is_glob_only;       /* and `argument` itself is not */
    struct buffer objection; /* why only a person should choose it */
    bool is_grave;           /* it opens credentials or a protected name: no run may ask for that */
};

#define AUTO_ADVICE CLEANUP(advice_free)

void advice_free(struct advice *advice);
void advisor_free(struct advisor *advisor);

/* Fills an empty advice. */
void advisor_choose(struct advisor *advisor, const struct need *need, struct advice *advice);

/*
 * Adds the glob of an advice that has a `glob_ending`, or else its argument with wildcards escaped.
 */
void advice_add_pattern(struct buffer *out, const struct advice *advice, bool with_ending);
