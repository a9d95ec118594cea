/* The folders that the run made, and the program that made each. */
#pragma once

#include "supervisor/guard/inquiry.h"

enum {
    /* That exist at once. Each one more makes the earliest count as older than the run. */
    MAKERS_MAX_FOLDERS = 1 << 18,
};

struct made_folder {
    struct program *maker; /* NULL if it is not known */
    bool is_tampered;      /* in $TMPDIR, another program has put a protected name in it */
    struct file_key key;
    struct made_folder *earlier, *later; /* a ring, in the order of their making */
};

void makers_free(struct makers *makers);

/* Records that the caller made the folder that `status` describes. */
void makers_note(struct makers *makers, struct call *call, const struct stat *status);
void makers_forget(struct makers *makers, const struct stat *status);
struct made_folder *makers_find(const struct makers *makers, const struct stat *status);

/* Whether MAKERS_MAX_FOLDERS has been passed. */
bool makers_have_forgotten(const struct makers *makers);

/* Whether the caller runs the program that made a folder, or one with the same contents. */
bool makers_made_by_caller(struct call *call, const struct made_folder *folder);

/* Whether the caller runs git, and not something that the run could have given that name. */
bool makers_caller_is_git(struct guard *guard, struct call *call);
