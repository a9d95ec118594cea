/*
 * What outlasts a run: the folder `checkouts-1` in stile's state folder, which no run can write.
 * The number is the version of its format. Each name ends in a SHA-256 digest.
 *
 *   known-*   Empty. Git may put that version at that path.
 *   wanted-*  The versions that git was last kept from checking out in a project.
 *   busy-*    Empty. A run that has not ended has been allowed to write that path.
 *   made-*    Empty. A run left that version at that path.
 *   seen-*    Empty. Its time is that of a project's index when its versions were last noted.
 *
 * A lookup is one system call and needs no lock, so an approval holds at once in every run.
 */
#pragma once

#include "policy/base/arena.h"
#include "supervisor/checkout/version.h"

#define STORE_NAME "checkouts-1"

enum {
    STORE_MAX_WANTED = 4096,
    STORE_MAX_WANTED_BYTES = 64 << 20,
};

/* Opens the store, and makes it if it is missing. `state_folder` may be NULL. */
int store_open(const char *state_folder);

bool store_knows(int store, const char *path, const struct version *version);
int store_admit(int store, const char *path, const struct version *version);

/* Whether a project's versions have been noted since its index was changed at this time. */
bool store_has_seen(int store, const char *project, struct timespec time);
void store_set_seen(int store, const char *project, struct timespec time);

/* Call these before a run writes a protected path, and once it has ended. */
void store_run_writes(int store, const char *path);
void store_run_wrote(int store, const struct policy *policy, const char *path);

/* Admits what is at a path now, unless a run put it there. */
void store_admit_present(int store, const struct policy *policy, const char *path, bool is_hook);

struct wanted_version {
    char *path;
    struct version version;
};

/* In the order in which git asked. A rebase can ask for several versions of one path. */
struct wanted {
    ARRAY(struct wanted_version) list;
    size_t bytes;
};

#define AUTO_WANTED CLEANUP(wanted_free)

void wanted_free(struct wanted *wanted);

/* Takes over the version's bytes. -EFBIG at either cap. */
int wanted_add(struct wanted *wanted, const char *path, struct version *version);

int store_write_wanted(int store, const char *project, const struct wanted *wanted);

/* Reads the file `name`. Damage is -EBADMSG. The caller frees the project's path. */
int store_read_wanted(int store, const char *name, char **project, struct wanted *wanted);
