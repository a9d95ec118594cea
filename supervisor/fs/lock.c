#include "supervisor/fs/lock.h"

#include "supervisor/fs/change.h"
#include "supervisor/fs/files.h"

/* The tree lock, while this thread shares it, and the one file lock that it may hold besides. */
static _Thread_local pthread_rwlock_t *shared_tree;
static _Thread_local struct file_lock *held_file;
static _Thread_local enum lock_mode held_mode;

pthread_rwlock_t *lock_tree(struct call *call, enum lock_mode mode)
{
    struct files *files = call->session->files;
    if (files->interceptor)
        files->interceptor->before_lock(call->session);
    if (mode == LOCK_EXCLUSIVE)
        return RWLOCK_EXCLUSIVE(&files->tree_lock);
    return shared_tree = RWLOCK_SHARED(&files->tree_lock);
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

static void release_file(void)
{
    if (held_file)
        rwlock_unlock(&TAKE(held_file)->file_lock);
}

uint64_t lock_last_removal(const struct call *call)
{
    return call->session->files->last_removal;
}

bool lock_file(struct call *call, const struct stat *file, enum lock_mode mode, uint64_t seen)
{
    if (!shared_tree)
        return true;
    /* Multiplying by 2^64 over the golden ratio spreads numbers that are close or evenly spaced. */
    uint64_t hash = (file->st_ino + file->st_dev) * UINT64_C(0x9e3779b97f4a7c15);
    struct file_lock *wanted = &call->session->files->file_locks[hash >> (64 - FILE_LOCK_BITS)];
    /* If a second lookup let go of the lock, deletions could overtake it again and again. */
    if (wanted != held_file || mode != held_mode) {
        release_file();
        if (mode == LOCK_EXCLUSIVE)
            RWLOCK_EXCLUSIVE(&wanted->file_lock);
        else
            RWLOCK_SHARED(&wanted->file_lock);
        held_file = wanted;
        held_mode = mode;
    }
    return held_file->last_removal <= seen;
}

void lock_note_removal(struct call *call)
{
    held_file->last_removal = ++call->session->files->last_removal;
}

void lock_release(pthread_rwlock_t **lock)
{
    if (!*lock)
        return;
    if (*lock == shared_tree) {
        release_file();
        shared_tree = NULL;
    }
    rwlock_unlock(TAKE(*lock));
}
