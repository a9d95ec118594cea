/*
 * Where sessions are found: the folder `sessions` in stile's state folder. A session holds a lock
 * on NAME.lock for as long as it lives, and listens on NAME.stile-session.
 */
#pragma once

#include "policy/base/scope.h"

#include <stdbool.h>

#define SESSION_LOCK_SUFFIX ".lock"

enum {
    SESSION_MAX_NAME = 64,
};

/* Where the lock and the socket of one session are. */
struct place {
    const char *name;
    int folder;
    char *socket_name;
    char *lock_name;
};

#define AUTO_PLACE CLEANUP(place_free)
#define PLACE_NONE   \
    {                \
        .folder = -1 \
    }
void place_free(struct place *place);

/* Says why, and fails, if this cannot be a session's name. */
int session_check_name(const char *name);

/* The folder's path, to be freed. NULL if there is no state folder. */
char *session_folder_path(void);

/* A session's audit log, or a symlink to it, which outlasts the session. To be freed; or NULL. */
char *session_log_path(const char *name);

/* Says why if it fails, unless that is -ENOENT and the folder was not to be made. */
int place_open(const char *name, bool makes_folder, struct place *place);

/* The same in a given folder, which is never made. */
int place_open_in(const char *folder, const char *name, struct place *place);

/* Returns a socket, or -ECONNREFUSED if nothing listens. */
int place_connect(const struct place *place);

/* Returns a descriptor that holds the lock, or -EWOULDBLOCK while a session has it. */
int place_lock(const struct place *place);

/* Returns a listening socket. Hold the lock. */
int place_listen(const struct place *place);

/* Removes what a session that was killed has left, unless a session has the lock. */
void place_sweep(const struct place *place);
