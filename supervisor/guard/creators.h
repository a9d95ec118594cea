/* Remembers which program created each new folder. That program may put protected names in it. */
#pragma once

#include "supervisor/guard/context.h"

enum {
    /* Beyond this many existing folders, the oldest is treated as older than the run. */
    CREATORS_MAX_FOLDERS = 1 << 18,
};

struct made_folder {
    struct creator *creator; /* NULL if it is not known */
    bool is_tampered;        /* in $TMPDIR, another program has put a protected name in it */
    struct identity key;
    int64_t birth;
    uint64_t round;                      /* of the guard, when it was made */
    struct made_folder *earlier, *later; /* a list, in order of creation */
};

void creators_free(struct creators *creators);

/* Records that the caller made the folder that `status` describes. */
void creators_note(const struct guard_context *ctx, const char *path, const struct stat *status);
void creators_forget(struct creators *creators, const struct stat *status);
struct made_folder *creators_find(const struct guard_context *ctx, const char *path,
                                  const struct stat *status);

/* Whether CREATORS_MAX_FOLDERS has been passed. */
bool creators_have_forgotten(const struct creators *creators);

/* Whether the caller runs the program that made a folder, or one with the same contents. */
bool creators_made_by_caller(struct call *call, const struct made_folder *folder);

/* Whether the caller runs git, and not something that the run could have given that name. */
bool creators_caller_is_git(struct guard *guard, struct call *call);
