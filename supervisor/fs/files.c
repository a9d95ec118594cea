#include "supervisor/fs/files.h"

#include "policy/base/clock.h"
#include "supervisor/fs/change.h"
#include "supervisor/fs/lock.h"

#include <fcntl.h>

int files_new(struct files **files)
{
    int root_fd = open("/", O_PATH | O_CLOEXEC);
    if (root_fd < 0)
        return last_error();

    *files = NEW(struct files);
    **files = (struct files){
        .root_fd = root_fd,
        /* Otherwise a stream of opens could keep a rename waiting for ever. */
        .tree_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .umask_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .umask = umask(0),
        .scratch.lock = PTHREAD_MUTEX_INITIALIZER,
        .scratch.started = clock_ns(CLOCK_REALTIME_COARSE),
        .denied_links.lock = PTHREAD_MUTEX_INITIALIZER,
        .terminals.lock = PTHREAD_MUTEX_INITIALIZER,
    };
    umask((*files)->umask);
    return 0;
}

pthread_rwlock_t *lock_tree(struct call *call, enum lock_mode mode)
{
    struct files *files = call->session->files;
    if (files->interceptor)
        files->interceptor->before_lock(call->session);
    return mode == LOCK_EXCLUSIVE ? RWLOCK_EXCLUSIVE(&files->tree_lock)
                                  : RWLOCK_SHARED(&files->tree_lock);
}

pthread_rwlock_t *lock_umask(struct call *call)
{
    struct files *files = call->session->files;
    mode_t wanted = call_umask(call);
    RWLOCK_SHARED(&files->umask_lock);
    if (files->umask != wanted) {
        rwlock_unlock(&files->umask_lock);
        RWLOCK_EXCLUSIVE(&files->umask_lock);
        files->umask = wanted;
        umask(wanted);
    }
    return &files->umask_lock;
}

void lock_release(pthread_rwlock_t **lock)
{
    if (*lock)
        rwlock_unlock(TAKE(*lock));
}
