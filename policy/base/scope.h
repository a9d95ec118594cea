/* Scope-owned resources, allocation that cannot fail, and the errno convention. */
#pragma once

#include "policy/base/locks.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

#define AUTO_FD CLEANUP(scope_close)
#define AUTO_FREE CLEANUP(scope_free)
#define AUTO_DIR CLEANUP(scope_closedir)
/* Holds a mutex until the end of the enclosing block. */
#define LOCKED(mutex) \
    CLEANUP(scope_unlock) __attribute__((unused)) pthread_mutex_t *held_mutex = MUTEX_LOCK(mutex)

static inline void scope_close(int *fd)
{
    if (*fd >= 0) {
        int saved = errno;
        close(*fd);
        errno = saved;
    }
    *fd = -1;
}

static inline void scope_free(void *pointer)
{
    free(*(void **)pointer);
}

static inline void scope_closedir(DIR **dir)
{
    if (*dir)
        closedir(*dir);
}

static inline void scope_unlock(pthread_mutex_t **mutex)
{
    mutex_unlock(*mutex);
}

/* Moves a descriptor out of the variable that owns it. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* Moves a pointer out of the variable that owns it. */
#define TAKE(pointer)                          \
    ({                                         \
        __typeof__(pointer) taken = (pointer); \
        (pointer) = NULL;                      \
        taken;                                 \
    })

/* The negative errno of the call that just failed. Never zero. */
static inline int last_error(void)
{
    int error = -errno;
    return error < 0 ? error : -EIO;
}

/* Turns libc's "-1 and errno" into "result or negative errno". */
static inline int errno_of(long result)
{
    return result < 0 ? last_error() : (int)result;
}

/* Out of memory aborts: the run then ends, which fails closed. */
__attribute__((returns_nonnull)) static inline void *must(void *allocation)
{
    if (!allocation)
        abort();
    return allocation;
}

#define NEW(type) ((type *)must(calloc(1, sizeof(type))))

static inline char *copy_string(const char *text)
{
    return must(strdup(text));
}
