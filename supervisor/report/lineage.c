#include "supervisor/report/lineage.h"

#include "policy/base/clock.h"
#include "policy/base/map.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

enum {
    TRUST_MILLISECONDS = 20, /* the kernel cannot go through all its pids in this time */
    SPARE_ENTRIES = 4096,    /* the table holds at most this many, plus twice the living */
    STAT_SIZE = 1024,
    STAT_PARENT = 4, /* fields of /proc/PID/stat, as proc(5) numbers them */
    STAT_STARTED = 22,
};

struct known_process {
    uint64_t started; /* tells it from a later process with the same pid */
    int64_t checked_ms;
};

struct lineage {
    pthread_mutex_t lock;
    struct map known; /* from a pid to a struct known_process */
    size_t living;    /* when the dead were last dropped */
    struct births births;
};

struct lineage *lineage_new(void)
{
    struct lineage *lineage = NEW(struct lineage);
    pthread_mutex_init(&lineage->lock, NULL);
    return lineage;
}

void lineage_free(struct lineage *lineage)
{
    if (!lineage)
        return;
    map_clear(&lineage->known);
    free(lineage->births.list.items);
    free(lineage);
}

static bool read_origin(int proc_fd, pid_t pid, pid_t *parent, uint64_t *started)
{
    char text[STAT_SIZE];
    (void)snprintf(text, sizeof(text), "%d/stat", pid);
    AUTO_FD int fd = openat(proc_fd, text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
    if (length <= 0)
        return false;
    text[length] = '\0';
    const char *at = strrchr(text, ')'); /* ends field 2, a name that can hold anything */
    for (int field = 3; field <= STAT_STARTED && at && (at = strchr(at + 1, ' ')); field++)
        if (field == STAT_PARENT)
            *parent = (pid_t)strtol(at, NULL, 10);
    *started = at ? strtoull(at, NULL, 10) : 0;
    return at != NULL;
}

/* Returns the parent of a process that was not known, or else 0. */
static pid_t learn(struct lineage *lineage, int proc_fd, pid_t pid)
{
    int64_t now = clock_ms();
    struct known_process *known = map_find(&lineage->known, &pid, sizeof(pid));
    pid_t parent = 0;
    uint64_t started = 0;
    if ((known && now - known->checked_ms < TRUST_MILLISECONDS) ||
        !read_origin(proc_fd, pid, &parent, &started))
        return 0;
    bool is_new = !known || known->started != started;
    known = map_insert(&lineage->known, &pid, sizeof(pid), sizeof(*known));
    *known = (struct known_process){started, now};
    return is_new ? parent : 0;
}

static void drop_the_dead(struct lineage *lineage)
{
    MAP_FOREACH(process, &lineage->known) {
        pid_t pid;
        memcpy(&pid, process.key, sizeof(pid));
        if (kill(pid, 0) < 0 && errno == ESRCH)
            map_remove(&lineage->known, &pid, sizeof(pid));
    }
    lineage->living = lineage->known.count;
}

bool lineage_note(struct lineage *lineage, const struct session *session, pid_t pid, bool has_exec)
{
    LOCKED(&lineage->lock);
    if (lineage->known.count >= 2 * lineage->living + SPARE_ENTRIES)
        drop_the_dead(lineage);
    struct births found = {0};
    for (pid_t parent;
         pid != session->supervisor && (parent = learn(lineage, session->host->proc_fd, pid));
         pid = parent)
        *ARRAY_ADD(found.list) = (struct birth){pid, parent};
    for (size_t i = found.list.count; i > (has_exec ? 1 : 0); i--)
        *ARRAY_ADD(lineage->births.list) = found.list.items[i - 1];
    free(found.list.items);
    return found.list.count > 0;
}

struct births lineage_take(struct lineage *lineage)
{
    LOCKED(&lineage->lock);
    struct births births = lineage->births;
    lineage->births = (struct births){0};
    return births;
}
