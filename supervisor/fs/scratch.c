#include "supervisor/fs/scratch.h"

#include <fcntl.h>

static void remember_nameless(struct scratch_entries *scratch, struct identity file)
{
    scratch->recent[scratch->recent_count++ % SCRATCH_RECENT] = file;
}

static bool is_recent(const struct scratch_entries *scratch, const struct stat *status)
{
    for (size_t i = 0; i < SCRATCH_RECENT; i++)
        if (identity_is(scratch->recent[i], status))
            return true;
    return false;
}

enum scratch_owner scratch_owner_of(struct scratch_entries *scratch, const char *folder,
                                    const struct entry *entry)
{
    size_t length = verdict_scratch_entry(folder, entry->path);
    bool is_top = !entry->path[length];
    LOCKED(&scratch->lock);
    if (is_top && !entry->exists)
        return scratch->made.count < SCRATCH_MAX_ENTRIES ? SCRATCH_RUN : SCRATCH_FULL;
    if (entry->is_unlinked && is_recent(scratch, &entry->status))
        return SCRATCH_RUN;

    /* A process outside the run may have put something else under the name since. */
    const struct identity *made = map_find(&scratch->made, entry->path, length);
    AUTO_FREE char *top = must(strndup(entry->path, length));
    struct stat status = entry->status;
    bool is_own = made && (is_top || lstat(top, &status) == 0) && identity_is(*made, &status);
    return is_own ? SCRATCH_RUN : SCRATCH_HOST;
}

void scratch_update(struct scratch_entries *scratch, const char *folder, const struct entry *entry)
{
    size_t length = verdict_scratch_entry(folder, entry->path);
    if (entry->path[length] || entry->parent < 0)
        return;
    LOCKED(&scratch->lock);
    if (entry->exists)
        remember_nameless(scratch, identity_of(&entry->status));
    struct stat status;
    if (fstatat(entry->parent, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        map_remove(&scratch->made, entry->path, length);
        return;
    }
    struct identity *made = map_insert(&scratch->made, entry->path, length, sizeof(*made));
    *made = identity_of(&status);
}

void scratch_adopt(struct scratch_entries *scratch, int fd)
{
    struct stat status;
    LOCKED(&scratch->lock);
    if (fstat(fd, &status) == 0)
        remember_nameless(scratch, identity_of(&status));
}
