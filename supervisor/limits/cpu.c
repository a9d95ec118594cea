/*
 * There are two sums, and the greater counts. One is of each process's own clock, as last read: it
 * misses the last moments of a process that a signal kills. The other adds what the kernel credits
 * to a parent that waits: it misses the children of one that ignores SIGCHLD.
 */
#include "supervisor/limits/cpu.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <time.h>

enum {
    MICROSECONDS = 1000000,
    STAT_CHILDRENS_USER_TIME = 16,
    STAT_CHILDRENS_SYSTEM_TIME = 17,
};

struct cpu_meter {
    pthread_mutex_t lock;
    struct map readings; /* the last of each process, by pid; dropped once that is gone */
    int64_t total;       /* of all readings, the dropped ones too */
};

struct cpu_meter *cpu_meter_new(void)
{
    struct cpu_meter *meter = NEW(struct cpu_meter);
    pthread_mutex_init(&meter->lock, NULL);
    return meter;
}

/* It covers threads that have ended, and works for a zombie. -1 if the process is gone. */
static int64_t read_clock(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return -1;
    return used.tv_sec * MICROSECONDS + used.tv_nsec / 1000;
}

static int64_t take_reading(struct cpu_meter *meter, pid_t pid)
{
    LOCKED(&meter->lock);
    int64_t now = read_clock(pid);
    if (now < 0)
        return now;
    int64_t *last = map_insert(&meter->readings, &pid, sizeof(pid), sizeof(*last));
    meter->total += now < *last ? now : now - *last; /* a lower one is of a new process */
    *last = now;
    return now;
}

void cpu_meter_note(struct cpu_meter *meter, pid_t pid)
{
    take_reading(meter, pid);
}

int64_t cpu_of_reaped_children(void)
{
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_CHILDREN, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * MICROSECONDS + usage.ru_utime.tv_usec +
           usage.ru_stime.tv_usec;
}

static int64_t credit_for_children(const struct session *session, pid_t pid)
{
    AUTO_BUFFER struct buffer stat = {0};
    if (proc_read(session, pid, "stat", &stat) < 0)
        return 0;
    int64_t ticks = strtoll(proc_stat_field(&stat, STAT_CHILDRENS_USER_TIME), NULL, 10) +
                    strtoll(proc_stat_field(&stat, STAT_CHILDRENS_SYSTEM_TIME), NULL, 10);
    return ticks * MICROSECONDS / sysconf(_SC_CLK_TCK);
}

int64_t cpu_meter_read(struct cpu_meter *meter, const struct session *session,
                       const struct process_list *processes)
{
    /* All credits are read first. A process that is still there afterwards is in none of them. */
    int64_t credited = cpu_of_reaped_children();
    size_t count = processes->members.count;
    AUTO_FREE int64_t *credits = must(calloc(count + 1, sizeof(*credits)));
    for (size_t i = 0; i < count; i++)
        credits[i] = credit_for_children(session, processes->members.items[i]);
    for (size_t i = 0; i < count; i++) {
        int64_t own = take_reading(meter, processes->members.items[i]);
        credited += own < 0 ? 0 : own + credits[i];
    }

    LOCKED(&meter->lock);
    MAP_FOREACH(reading, &meter->readings) {
        pid_t pid;
        memcpy(&pid, reading.key, sizeof(pid));
        if (read_clock(pid) < 0)
            map_remove(&meter->readings, &pid, sizeof(pid));
    }
    return MAX(meter->total, credited);
}
