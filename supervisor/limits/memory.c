/*
 * The limit on memory. The kernel's own limits are for one process and count address space, so the
 * supervisor measures. A rough sum, which counts a page once for each process that has it, is
 * cheap; only when that is over the limit are the page tables walked for each process's share.
 */
#include "arch/abi.h"
#include "supervisor/core/status.h"
#include "supervisor/limits/internal.h"
#include "supervisor/limits/process_list.h"
#include "supervisor/limits/shared_memory.h"

#include <linux/kcmp.h>
#include <sched.h>
#include <signal.h>

enum {
    KERNEL_STACK_SIZE = 16 << 10,
    /* The pause is the time in which the room that is left could be filled at this rate. */
    FAST_BYTES_PER_MICROSECOND = 8 << 10,
    SHORTEST_PAUSE = 10000,
    LONGEST_PAUSE = 250000,
    PAUSE_PER_EFFORT = 9, /* so that measuring takes a tenth of a core, up to the longest pause */
    STAT_EXIT_SIGNAL = 38,
};

struct memory_usage {
    pid_t task; /* a thread that still has the process's memory */
    int64_t mapped;
    int64_t overhead;
};

static int64_t number_in(const struct buffer *text, const char *name)
{
    return strtoll(status_field(buffer_text(text), name) ?: "", NULL, 10);
}

static int64_t bytes_in(const struct buffer *text, const char *name)
{
    return number_in(text, name) * 1024;
}

/* Reads the status of a process or, if its first thread has exited, of another. 0 if none has. */
static pid_t read_live_task(const struct session *session, pid_t pid, struct buffer *status)
{
    if (proc_read(session, pid, "status", status) < 0)
        return 0;
    if (bytes_in(status, "VmSize"))
        return pid;
    AUTO_DIR DIR *tasks = proc_list(session, "%d/task", pid);
    for (const struct dirent *item; tasks && (item = readdir(tasks));) {
        pid_t task = (pid_t)strtol(item->d_name, NULL, 10);
        if (task > 0 && proc_read(session, task, "status", status) == 0 &&
            bytes_in(status, "VmSize"))
            return task;
    }
    return 0;
}

static struct memory_usage rough_usage(const struct session *session, pid_t pid,
                                       struct buffer *status)
{
    pid_t task = read_live_task(session, pid, status);
    if (!task)
        return (struct memory_usage){0};
    return (struct memory_usage){
        task,
        bytes_in(status, "RssAnon") + bytes_in(status, "RssShmem") + bytes_in(status, "VmSwap"),
        bytes_in(status, "VmPTE") + number_in(status, "Threads") * KERNEL_STACK_SIZE,
    };
}

static bool waits_in_vfork(const struct session *session, pid_t pid)
{
    AUTO_BUFFER struct buffer call = {0};
    AUTO_DIR DIR *tasks = proc_list(session, "%d/task", pid);
    for (const struct dirent *item; tasks && (item = readdir(tasks));) {
        pid_t task = (pid_t)strtol(item->d_name, NULL, 10);
        if (task <= 0 || proc_read(session, task, "syscall", &call) < 0)
            continue;
        char *arguments;
        long number = strtol(buffer_text(&call), &arguments, 10);
        if ((number >= 0 && number == __NR_vfork) ||
            (number == __NR_clone && (strtoull(arguments, NULL, 16) & CLONE_VFORK)))
            return true;
    }
    return false;
}

/*
 * Whether a process shares its parent's memory, and so shows all of that as its own. The child of a
 * vfork does, and so does LeakSanitizer's helper, which has no exit signal. Where kcmp is refused,
 * they are recognized by those two signs. `pid` must be a live thread, because kcmp reports that
 * any two exited ones share their memory.
 */
static bool borrows_memory(const struct session *session, pid_t pid, const struct buffer *status)
{
    pid_t parent = (pid_t)number_in(status, "PPid");
    if (parent == session->supervisor)
        return false;
    long order = syscall(__NR_kcmp, pid, parent, KCMP_VM, 0, 0);
    if (order >= 0)
        return order == 0;
    AUTO_BUFFER struct buffer text = {0};
    if (proc_read(session, parent, "status", &text) < 0 ||
        bytes_in(&text, "VmSize") != bytes_in(status, "VmSize"))
        return false;
    return waits_in_vfork(session, parent) || (proc_read(session, pid, "stat", &text) == 0 &&
                                               *proc_stat_field(&text, STAT_EXIT_SIGNAL) == '0');
}

static int64_t exact_usage(const struct session *session, pid_t pid,
                           const struct shared_memory *shared)
{
    AUTO_BUFFER struct buffer text = {0};
    struct memory_usage usage = rough_usage(session, pid, &text);
    if (!usage.task || borrows_memory(session, usage.task, &text))
        return 0;
    /* A process that hides its page tables is charged in full. */
    int error = proc_read(session, usage.task, "smaps_rollup", &text);
    if (error < 0)
        return error == -ESRCH ? 0 : usage.mapped + usage.overhead;
    int64_t in_files = bytes_in(&text, "Pss_Shmem");
    if (in_files)
        in_files -= shared_memory_mapped_by(shared, session, usage.task);
    return bytes_in(&text, "Pss_Anon") + bytes_in(&text, "SwapPss") +
           (in_files > 0 ? in_files : 0) + usage.overhead;
}

/*
 * The bytes in use. While those are within `limit`, the result may be a higher estimate that is
 * too.
 */
static int64_t measure(const struct session *session, struct process_list *processes, int64_t limit)
{
    int error = process_list_update(processes, session);
    if (error < 0)
        return error;
    CLEANUP(shared_memory_free) struct shared_memory shared = {0};
    AUTO_BUFFER struct buffer status = {0};
    shared_memory_add_named(&shared, session);
    int64_t rough = 0;
    for (size_t i = 0; i < processes->members.count; i++) {
        struct memory_usage usage = rough_usage(session, processes->members.items[i], &status);
        rough += usage.mapped + usage.overhead;
        if (usage.task)
            shared_memory_add_open(&shared, session, usage.task);
    }
    if (rough + shared.bytes <= limit)
        return rough + shared.bytes;

    int64_t exact = shared.bytes;
    for (size_t i = 0; i < processes->members.count; i++)
        exact += exact_usage(session, processes->members.items[i], &shared);
    return exact;
}

static void pause_for(int64_t room, int64_t effort)
{
    int64_t pause = room / FAST_BYTES_PER_MICROSECOND;
    if (pause < effort * PAUSE_PER_EFFORT)
        pause = effort * PAUSE_PER_EFFORT;
    if (pause < SHORTEST_PAUSE)
        pause = SHORTEST_PAUSE;
    usleep(pause < LONGEST_PAUSE ? (useconds_t)pause : LONGEST_PAUSE);
}

void *memory_watch(void *argument)
{
    struct command *command = argument;
    struct session *session = command->session;
    int64_t limit = limits_get(command, LIMIT_MEMORY)->value;
    struct process_list processes = {0};
    int64_t used = 0;
    while (!session->ending && used >= 0 && used <= limit) {
        int64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        used = measure(session, &processes, limit);
        /*
         * A process's share of a page changes as others come and go, so one pass can count it
         * twice.
         */
        if (used > limit)
            used = measure(session, &processes, limit);
        if (used >= 0 && used <= limit)
            pause_for(limit - used, (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / 1000);
    }
    map_clear(&processes.known);
    free(processes.members.items);
    if (session->ending)
        return NULL;
    if (used < 0) {
        session_fail(session, "cannot measure the run's memory: %s", strerror((int)-used));
        return NULL;
    }
    command->limits->memory_used = used;
    atomic_compare_exchange_strong(&command->limits->status, &(int){0}, LIMITS_STATUS_MEMORY);
    kill(getpid(), SIGCHLD);
    return NULL;
}
