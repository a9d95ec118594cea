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

enum {
    KERNEL_STACK_SIZE = 16 << 10,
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

static struct memory_usage rough_usage(const struct session *session, pid_t pid,
                                       struct buffer *status)
{
    pid_t task = proc_read_live_task(session, pid, status);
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

int64_t memory_measure(const struct command *command, const struct process_list *processes,
                       int64_t exact_above)
{
    const struct session *session = command->session;
    CLEANUP(shared_memory_free) struct shared_memory shared = {command->limits->space};
    AUTO_BUFFER struct buffer status = {0};
    shared_memory_add_named(&shared, session);
    int64_t rough = 0;
    for (size_t i = 0; i < processes->members.count; i++) {
        struct memory_usage usage = rough_usage(session, processes->members.items[i], &status);
        rough += usage.mapped + usage.overhead;
        if (usage.task)
            shared_memory_add_open(&shared, session, usage.task);
    }
    if (rough + shared.bytes <= exact_above)
        return rough + shared.bytes;

    int64_t exact = shared.bytes;
    for (size_t i = 0; i < processes->members.count; i++)
        exact += exact_usage(session, processes->members.items[i], &shared);
    return exact;
}
