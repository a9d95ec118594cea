#include "supervisor/fs/files.h"

#include "policy/base/clock.h"

#include <fcntl.h>

/* Otherwise a stream of opens could keep a rename or a deletion waiting for ever. */
#define WRITER_FIRST PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP

int files_new(struct files **files)
{
    int root_fd = open("/", O_PATH | O_CLOEXEC);
    if (root_fd < 0)
        return last_error();

    *files = NEW(struct files);
    **files = (struct files){
        .root_fd = root_fd,
        .tree_lock = WRITER_FIRST,
        .umask_lock = WRITER_FIRST,
        .umask = umask(0),
        .scratch.lock = PTHREAD_MUTEX_INITIALIZER,
        .scratch.started = clock_ns(CLOCK_REALTIME_COARSE),
        .denied_links.lock = PTHREAD_MUTEX_INITIALIZER,
        .terminals.lock = PTHREAD_MUTEX_INITIALIZER,
    };
    umask((*files)->umask);
    for (size_t i = 0; i < COUNT_OF((*files)->file_locks); i++)
        (*files)->file_locks[i].file_lock = (pthread_rwlock_t)WRITER_FIRST;
    return 0;
}
