/*
 * Each of these sums can miss some time, so the greatest counts:
 *
 * - Each process's own clock, as last read. It misses what a process uses after that.
 * - The living processes, with what the kernel credits to each for the children it has waited for.
 *   It loses a child that nobody waits for. What it is known to have lost is added back.
 * - In a named session, what its commands had used when they ended.
 */
#include "supervisor/limits/cpu.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <time.h>

enum {
    MICROSECONDS = 1000000,
    ROUNDING_OF_CREDIT = 20000, /* procfs gives two figures, each in hundredths of a second */
    STAT_CHILDRENS_USER_TIME = 16,
    STAT_CHILDRENS_SYSTEM_TIME = 17,
};

struct cpu_meter {
    pthread_mutex_t lock;
    struct map readings; /* the last of each process, by pid; dropped once that is gone */
    int64_t total;       /* of all readings, the dropped ones too */
    int64_t of_commands;
    int64_t lost;
    int64_t best;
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

void cpu_meter_note_command(struct cpu_meter *meter, int64_t microseconds)
{
    LOCKED(&meter->lock);
    meter->of_commands += microseconds;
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

static int64_t best_sum(const struct cpu_meter *meter)
{
    return MAX(meter->best, MAX(meter->total, meter->of_commands));
}

int64_t cpu_meter_glance(struct cpu_meter *meter, const struct process_list *processes)
{
    for (size_t i = 0; i < processes->members.count; i++)
        take_reading(meter, processes->members.items[i]);
    LOCKED(&meter->lock);
    return best_sum(meter);
}

/* Returns whether there were any. */
static bool drop_ended(struct cpu_meter *meter)
{
    LOCKED(&meter->lock);
    size_t before = meter->readings.count;
    MAP_FOREACH(reading, &meter->readings) {
        pid_t pid;
        memcpy(&pid, reading.key, sizeof(pid));
        if (read_clock(pid) < 0)
            map_remove(&meter->readings, &pid, sizeof(pid));
    }
    return meter->readings.count < before;
}

int64_t cpu_meter_read(struct cpu_meter *meter, const struct session *session,
                       const struct process_list *processes)
{
    drop_ended(meter);
    size_t count = processes->members.count;
    int64_t known = cpu_meter_glance(meter, processes);

    /* All credits are read first. A process that is still there afterwards is in none of them. */
    int64_t credited = cpu_of_reaped_children();
    AUTO_FREE int64_t *credits = must(calloc(count + 1, sizeof(*credits)));
    for (size_t i = 0; i < count; i++)
        credits[i] = credit_for_children(session, processes->members.items[i]);
    for (size_t i = 0; i < count; i++) {
        int64_t own = take_reading(meter, processes->members.items[i]);
        credited += own < 0 ? 0 : own + credits[i];
    }

    /* One that has ended meanwhile is missing from this sum, but may be in the next. */
    if (!drop_ended(meter))
        meter->lost = MAX(meter->lost, known - credited - (int64_t)count * ROUNDING_OF_CREDIT);
    LOCKED(&meter->lock);
    meter->best = MAX(meter->best, credited + meter->lost);
    return best_sum(meter);
}
