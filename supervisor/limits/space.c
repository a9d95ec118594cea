/*
 * A file that may still grow is watched, through an O_PATH descriptor that follows it wherever it
 * moves. The watch ends when no process has the file open or mapped; its charge stays until it is
 * deleted. The descriptor keeps a deleted file's blocks in use for two sweeps longer.
 */
#include "supervisor/limits/space.h"

#include "supervisor/limits/open_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/param.h>
#include <sys/vfs.h>

enum {
    /* A sweep can miss a descriptor that is being handed over or moved. */
    MISSES_TO_END_WATCH = 2,
    KEPT_WATCHES = 128,      /* while there are no more, even closed files stay watched */
    WATCHES_PER_SWEEP = 128, /* a run that opens files faster waits for a sweep */
};

struct charge {
    int64_t before; /* the bytes that the file had when the run first changed it */
    int64_t least;
    int64_t bytes;
    bool is_in_memory;
};

struct watch {
    int fd; /* -1 if the file was deleted while not watched */
    unsigned misses;
    bool is_log;
};

struct space {
    struct session *session;
    bool is_for_memory;
    pthread_mutex_t lock; /* no other is taken while it is held */
    struct map charges;   /* by identity */
    struct map watches;   /* likewise; each has a charge */
    size_t new_watches;
    int64_t bytes;
    int64_t bytes_in_memory;
    int64_t admitted; /* the most that fallocate has added since the last sweep */
    int error;
    struct process_list processes;
};

struct space *space_new(struct session *session, bool is_for_memory)
{
    struct space *space = NEW(struct space);
    *space = (struct space){session, is_for_memory, PTHREAD_MUTEX_INITIALIZER};
    return space;
}

static struct charge *find_charge(const struct space *space, struct identity file)
{
    return map_find(&space->charges, &file, sizeof(file));
}

static void set_bytes(struct space *space, struct charge *charge, int64_t bytes)
{
    space->bytes += bytes - charge->bytes;
    if (charge->is_in_memory)
        space->bytes_in_memory += bytes - charge->bytes;
    charge->bytes = bytes;
}

static void update(struct space *space, struct charge *charge, const struct stat *status)
{
    set_bytes(space, charge, MAX(status->st_blocks * S_BLKSIZE - charge->before, charge->least));
}

static struct watch *start_watch(struct space *space, struct identity file)
{
    struct watch *watch = map_find(&space->watches, &file, sizeof(file));
    if (!watch) {
        watch = map_insert(&space->watches, &file, sizeof(file), sizeof(*watch));
        watch->fd = -1;
        space->new_watches++;
    }
    watch->misses = 0;
    return watch;
}

static void end_watch(struct space *space, struct identity file, struct watch *watch)
{
    scope_close(&watch->fd);
    map_remove(&space->watches, &file, sizeof(file));
}

/* The open makes a file that is only read, or has come back from a socket, watched again. */
static void note_open_file(int folder, const char *name, const struct stat *status, void *context)
{
    struct space *space = context;
    struct identity file = identity_of(status);
    if (!find_charge(space, file))
        return;
    struct watch *watch = start_watch(space, file);
    struct stat again;
    if (watch->fd < 0 && (watch->fd = openat(folder, name, O_PATH | O_CLOEXEC)) >= 0 &&
        (fstat(watch->fd, &again) < 0 || !identity_is(file, &again)))
        scope_close(&watch->fd);
}

static void review(struct space *space, struct identity file, struct watch *watch,
                   struct mapped_files *mapped)
{
    struct charge *charge = find_charge(space, file);
    struct stat status;
    bool is_known = watch->fd >= 0 && fstat(watch->fd, &status) == 0;
    if (is_known)
        update(space, charge, &status);
    bool is_deleted = !is_known || status.st_nlink == 0;
    if (watch->is_log || (!is_deleted && space->watches.count <= KEPT_WATCHES))
        return;
    if (watch->misses && mapped_files_has(mapped, file.inode))
        watch->misses = 0;
    if (watch->misses && is_deleted)
        set_bytes(space, charge, 0);
    if (watch->misses < MISSES_TO_END_WATCH)
        return;
    end_watch(space, file, watch);
    if (is_deleted || space->charges.count > SPACE_MAX_FILES)
        map_remove(&space->charges, &file, sizeof(file));
}

static void sweep(struct space *space)
{
    if (!space->charges.count)
        return;
    space->error = space->error ?: process_list_update(&space->processes, space->session);
    MAP_FOREACH(pair, &space->watches) {
        struct watch *watch = pair.value;
        watch->misses += watch->misses < MISSES_TO_END_WATCH;
    }
    open_files_visit(space->session, &space->processes, note_open_file, space);
    CLEANUP(mapped_files_free) struct mapped_files mapped = {space->session, &space->processes};
    MAP_FOREACH(pair, &space->watches) {
        struct identity file;
        memcpy(&file, pair.key, sizeof(file));
        review(space, file, pair.value, &mapped);
    }
    space->new_watches = 0;
    space->admitted = 0;
}

/* procfs and the like have files that can be written, and no space. */
static struct charge *start_charge(struct space *space, int fd, struct identity file)
{
    struct statfs filesystem;
    if (fstatfs(fd, &filesystem) < 0)
        return NULL;
    bool is_in_memory = filesystem.f_type == TMPFS_MAGIC;
    if (filesystem.f_type == PROC_SUPER_MAGIC || (space->is_for_memory && !is_in_memory))
        return NULL;
    struct charge *charge = map_insert(&space->charges, &file, sizeof(file), sizeof(*charge));
    charge->is_in_memory = is_in_memory;
    return charge;
}

/*
 * Charges for a file, and watches it. It takes `fd`, which is O_PATH or a negative errno. `before`
 * is the file's status before this change, or NULL if it is new.
 */
static struct watch *note(struct space *space, int fd, const struct stat *before)
{
    AUTO_FD int owned = fd;
    struct stat status;
    if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM)
        space->error = fd;
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    struct identity file = identity_of(&status);
    bool is_new = !before || !identity_is(file, before);
    struct charge *charge = find_charge(space, file);
    /* A new file may have the number of a deleted one. */
    if (is_new || !charge) {
        if (!(charge = charge ?: start_charge(space, fd, file)))
            return NULL;
        charge->before = is_new ? 0 : before->st_blocks * S_BLKSIZE;
        charge->least = is_new ? SPACE_LEAST_CHARGE : 0;
    }
    update(space, charge, &status);
    struct watch *watch = start_watch(space, file);
    if (watch->fd < 0)
        watch->fd = take_fd(&owned);
    return watch;
}

static void note_entry(struct space *space, const struct entry *entry, const struct stat *before)
{
    int fd = entry->parent < 0
                 ? fd_pin(entry->object)
                 : errno_of(openat(entry->parent, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    note(space, fd, before);
}

/* A folder grows with its names, and hard links need nothing else. */
static void note_folder(struct space *space, int folder)
{
    struct stat status;
    if (folder < 0 || fstat(folder, &status) < 0)
        return;
    struct charge *charge = find_charge(space, identity_of(&status));
    if (charge)
        update(space, charge, &status);
    else
        note(space, fd_pin(folder), &status);
}

/* The next sweep finds out whether the file is still open. */
static void note_lost_name(struct space *space, const struct entry *entry)
{
    const struct stat *status = &entry->status;
    if (entry->exists && (S_ISDIR(status->st_mode) || status->st_nlink == 1) &&
        find_charge(space, identity_of(status)))
        start_watch(space, identity_of(status));
}

void space_note_change(struct space *space, const struct change *change)
{
    const struct entry *entry = change->entry;
    const struct entry *to = change->to;
    LOCKED(&space->lock);
    if (change->op == OP_DELETE) {
        note_lost_name(space, entry);
    } else if (to) {
        if (!change->event.facts.exchanges && !change->event.facts.is_same)
            note_lost_name(space, to);
        note_folder(space, to->parent);
    } else {
        if (change->publication)
            note_lost_name(space, entry);
        note_entry(space, entry, entry->exists ? &entry->status : NULL);
        if (!entry->exists)
            note_folder(space, entry->parent);
    }
    if (space->new_watches >= WATCHES_PER_SWEEP)
        sweep(space);
}

void space_note_nameless(struct space *space, int fd)
{
    LOCKED(&space->lock);
    note(space, fd_pin(fd), NULL);
    if (space->new_watches >= WATCHES_PER_SWEEP)
        sweep(space);
}

void space_note_inherited(struct space *space, int fd)
{
    struct stat status;
    LOCKED(&space->lock);
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
        (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
        note(space, fd_pin(fd), &status);
}

void space_note_log(struct space *space, const char *path)
{
    struct stat status;
    LOCKED(&space->lock);
    if (stat(path, &status) < 0)
        return;
    struct watch *watch = note(space, errno_of(open(path, O_PATH | O_CLOEXEC)), &status);
    if (watch)
        watch->is_log = true;
}

bool space_admit(struct space *space, const struct stat *file, int64_t length, int64_t limit)
{
    LOCKED(&space->lock);
    if (!S_ISREG(file->st_mode) || !find_charge(space, identity_of(file)))
        return true;
    if (length > limit - space->bytes - space->admitted) {
        sweep(space);
        /* All the blocks that the file has may lie in the range, so only `length` is sure. */
        const struct charge *charge = find_charge(space, identity_of(file));
        if (charge && length - charge->before > limit - (space->bytes - charge->bytes))
            return false;
    }
    space->admitted += length;
    return true;
}

int64_t space_measure(struct space *space)
{
    LOCKED(&space->lock);
    sweep(space);
    return space->error ?: space->bytes;
}

int64_t space_in_memory(struct space *space)
{
    LOCKED(&space->lock);
    return space->bytes_in_memory;
}

bool space_is_in_memory(struct space *space, struct identity file)
{
    LOCKED(&space->lock);
    const struct charge *charge = find_charge(space, file);
    return charge && charge->is_in_memory;
}
