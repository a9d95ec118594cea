/* What the file handlers share during a session. lock.h describes the locks. */
#pragma once

#include "supervisor/fs/denied_links.h"
#include "supervisor/fs/lock.h"
#include "supervisor/fs/scratch.h"
#include "supervisor/fs/terminals.h"

struct change;

struct files {
    const struct change_observer *observers; /* in the order in which they see a change */
    size_t observer_count;
    const struct change_interceptor *interceptor; /* or NULL */
    /* Optional: whether the user will be asked about a refusal, which is then not reported. */
    bool (*will_ask)(const struct change *);
    /* Optional: these are told of each change that was made, and of each file from O_TMPFILE. */
    void (*note_change)(const struct change *);
    void (*note_nameless)(const struct call *, int fd);
    struct spares *spares; /* or NULL: see spares.h */
    int root_fd;
    pthread_rwlock_t tree_lock;
    pthread_rwlock_t umask_lock;
    mode_t umask;              /* the supervisor's own, at present */
    atomic_bool leases_in_use; /* some process has asked for a lease, so an open could block */
    struct scratch_entries scratch;
    struct denied_links denied_links;
    struct terminals terminals;
    _Atomic uint64_t last_removal;
    struct file_lock file_locks[1 << FILE_LOCK_BITS];
};

int files_new(struct files **files);
