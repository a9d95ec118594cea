/* A version is what a protected path holds: a file's bytes, a symlink, or nothing. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/policy.h"

#include <sys/stat.h>

enum {
    VERSION_MAX_SIZE = 16 << 20,
};

/* The letters are part of the stored format. */
enum version_kind {
    VERSION_ABSENT = '-',
    VERSION_FILE = 'f',
    VERSION_PROGRAM = 'x',
    VERSION_SYMLINK = 'l',
};

struct version {
    enum version_kind kind;
    bool is_hook; /* git runs it. What was seen under a lesser guard is not known as a hook */
    struct buffer bytes;
};

#define AUTO_VERSION CLEANUP(version_free)

void version_free(struct version *version);
enum version_kind version_kind_of_file(mode_t mode);
bool version_equals(const struct version *one, const struct version *other);

/*
 * Fills in the kind and bytes of what is at `path` now. A folder counts as nothing. A file that the
 * run may not read is -EACCES, since its digest or a comparison would confirm a guess at it.
 */
int version_read(struct version *version, const struct policy *policy, const char *path);

/*
 * The same for a symlink that is to be made. Its bytes are its text, where it leads, and all that
 * the run could have written there. So a known link cannot bring in contents that are not known.
 * Contents that are open for writing are -ETXTBSY.
 * With a NULL policy, which stands for the user, all contents are included.
 */
int version_of_symlink(struct version *version, const struct policy *policy, const char *path,
                       const char *text);
