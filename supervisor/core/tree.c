#include "supervisor/core/tree.h"

#include "arch/abi.h"
#include "policy/base/clock.h"
#include "supervisor/core/status.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/wait.h>

enum {
    MAX_ANCESTOR_STEPS = 1 << 16,
    MAX_PASSES = 4,
    END_PAUSE_MICROSECONDS = 500,
    QUIET_SCANS = 3, /* a process that forks and exits during a scan can be missed by that one */
};

typedef bool descendant_visitor(const struct process_status *status, void *context);

bool tree_is_own(const struct session *session, const struct process_status *status)
{
    pid_t starter = session->starter;
    return starter && (status->pid == starter || status->parent == starter);
}

pid_t tree_leader_of(const struct session *session, pid_t pid)
{
    struct process_status status = {.parent = pid};
    for (int step = 0; step < MAX_ANCESTOR_STEPS && status.parent > 1; step++) {
        if (status_read(session->host->proc_fd, status.parent, &status) < 0)
            return 0;
        if (status.parent == session->starter)
            return status.pid;
    }
    return 0;
}

int tree_contains(const struct session *session, pid_t pid)
{
    pid_t at = pid;
    for (int step = 0; step < MAX_ANCESTOR_STEPS; step++) {
        struct process_status status;
        int error = status_read(session->host->proc_fd, at, &status);
        if (error < 0 && at == pid)
            return error == -ESRCH ? error : 0;
        if (error < 0 && error != -ESRCH)
            return 0;
        if (error == 0 && at == pid && tree_is_own(session, &status))
            return 0;
        if (error == 0 && status.parent == session->supervisor)
            return 1;
        if (error == 0 && status.parent <= 1)
            return 0;
        /* If an ancestor has just ended, its children have a new parent: start again. */
        at = error < 0 ? pid : status.parent;
    }
    return 0;
}

int tree_may_control(const struct session *session, pid_t pid)
{
    if (session->starter) {
        struct process_status status;
        int error = status_read(session->host->proc_fd, pid, &status);
        if (error < 0 || strcmp(status.name, TREE_STARTER_NAME) == 0)
            return error == -ESRCH ? error : 0;
    }
    return tree_contains(session, pid);
}

/* One pass over /proc, which adds to `known` their children. True if a visitor stopped it. */
static bool find_children(int proc_fd, struct map *known, descendant_visitor *visit, void *context)
{
    int fd = openat(proc_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_DIR DIR *proc = fd < 0 ? NULL : must(fdopendir(fd));
    for (struct dirent *item; proc && (item = readdir(proc));) {
        struct process_status status;
        pid_t pid = (pid_t)strtol(item->d_name, NULL, 10);
        if (pid <= 0 || map_find(known, &pid, sizeof(pid)) ||
            status_read(proc_fd, pid, &status) < 0 ||
            !map_find(known, &status.parent, sizeof(status.parent)))
            continue;
        map_insert(known, &pid, sizeof(pid), 0);
        if (visit(&status, context))
            return true;
    }
    return false;
}

/* Process ids wrap, so a child may be listed before its parent and be found by a later pass. */
static bool any_descendant(int proc_fd, pid_t root, int passes, descendant_visitor *visit,
                           void *context)
{
    AUTO_MAP struct map known = {0};
    map_insert(&known, &root, sizeof(root), 0);
    for (size_t before = 0; before < known.count && passes-- > 0;) {
        before = known.count;
        if (find_children(proc_fd, &known, visit, context))
            return true;
    }
    return false;
}

struct pid_visitor {
    const struct session *session;
    bool (*visit)(pid_t pid, void *context);
    void *context;
};

static bool visit_pid(const struct process_status *status, void *context)
{
    const struct pid_visitor *visitor = context;
    return !tree_is_own(visitor->session, status) && visitor->visit(status->pid, visitor->context);
}

bool tree_any(const struct session *session, bool (*visit)(pid_t pid, void *context), void *context)
{
    return any_descendant(session->host->proc_fd, session->supervisor, MAX_PASSES, visit_pid,
                          &(struct pid_visitor){session, visit, context});
}

/* Pins the process and then reads its parent again, in case its id has passed to another. */
static bool send_signal(int proc_fd, const struct process_status *status, int signal)
{
    AUTO_FD int process = (int)syscall(__NR_pidfd_open, status->pid, 0);
    struct process_status again;
    return process >= 0 && status_read(proc_fd, status->pid, &again) == 0 &&
           (again.parent == status->parent || again.parent == getpid()) &&
           syscall(__NR_pidfd_send_signal, process, signal, NULL, 0) == 0;
}

static bool list_if_alive(const struct process_status *status, void *living)
{
    if (status->state != 'Z' || status->threads > 1)
        *(struct process_status *)map_insert(living, &status->pid, sizeof(status->pid),
                                             sizeof(*status)) = *status;
    return false;
}

/* All are listed first, so that a process which a signal handler starts is left to do its work. */
static void signal_below(const struct session *session, pid_t root, int signal, struct map *names)
{
    int proc_fd = session->host->proc_fd;
    AUTO_MAP struct map living = {0};
    any_descendant(proc_fd, root, MAX_PASSES, list_if_alive, &living);
    MAP_FOREACH(process, &living) {
        struct process_status *status = process.value;
        if (tree_is_own(session, status))
            continue;
        ++*(size_t *)map_insert(names, status->name, strlen(status->name), sizeof(size_t));
        /* If the signal has already ended its parent, it is now the root's child. */
        if (!send_signal(proc_fd, status, signal)) {
            status->parent = root;
            send_signal(proc_fd, status, signal);
        }
        if (status->state == 'T' || status->state == 't') /* or it could not act on the signal */
            send_signal(proc_fd, status, SIGCONT);
    }
}

void tree_signal(const struct session *session, int signal, struct map *names)
{
    signal_below(session, session->supervisor, signal, names);
}

void tree_signal_job(const struct session *session, pid_t leader, int signal)
{
    AUTO_MAP struct map names = {0};
    struct process_status own;
    if (status_read(session->host->proc_fd, leader, &own) == 0 && own.parent == session->starter)
        signal_below(session, leader, signal, &names);
}

struct job_pass {
    int proc_fd;
    pid_t leader;
    struct map *seen;
};

static bool kill_at_sight(const struct process_status *status, void *context)
{
    const struct job_pass *pass = context;
    struct process_status adopted = *status;
    adopted.parent = pass->leader;
    if ((status->state != 'Z' || status->threads > 1) &&
        !send_signal(pass->proc_fd, status, SIGKILL))
        send_signal(pass->proc_fd, &adopted, SIGKILL);
    map_insert(pass->seen, &status->pid, sizeof(status->pid), 0);
    return false;
}

/*
 * The leader is stopped meanwhile: once it exits, its descendants can no longer be told apart. It
 * reaps none then, so a process that keeps forking and exiting shows by the zombies that it leaves.
 */
void tree_end_job(const struct session *session, pid_t leader)
{
    int proc_fd = session->host->proc_fd;
    struct process_status own;
    if (status_read(proc_fd, leader, &own) < 0 || own.parent != session->starter)
        return;
    send_signal(proc_fd, &own, SIGSTOP);
    AUTO_MAP struct map seen = {0};
    for (int quiet = 0; quiet < QUIET_SCANS;) {
        size_t before = seen.count;
        any_descendant(proc_fd, leader, MAX_PASSES, kill_at_sight,
                       &(struct job_pass){proc_fd, leader, &seen});
        quiet = seen.count > before ? 0 : quiet + 1;
    }
    send_signal(proc_fd, &own, SIGCONT);
}

struct kill_pass {
    int proc_fd;
    unsigned unconfined_filters; /* a process with no more than this is not the run's */
    bool kills_all;
    size_t killed;
};

static bool kill_if_confined(const struct process_status *status, void *context)
{
    struct kill_pass *pass = context;
    if (!pass->kills_all && status->filters <= pass->unconfined_filters)
        return false;
    send_signal(pass->proc_fd, status, SIGKILL);
    pass->killed++;
    return false;
}

/* Whether any child is left. */
static bool reap(void)
{
    pid_t pid;
    while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
        continue;
    return pid == 0;
}

void tree_end(int proc_fd, bool has_other_children)
{
    tree_end_within(proc_fd, has_other_children, INT_MAX);
}

void tree_end_within(int proc_fd, bool has_other_children, int milliseconds)
{
    int64_t give_up = clock_ms() + milliseconds;
    struct process_status own = {0};
    if (has_other_children)
        (void)status_read(proc_fd, getpid(), &own);

    for (int quiet = 0; reap() && !(has_other_children && quiet == QUIET_SCANS);) {
        struct kill_pass pass = {proc_fd, own.filters, !has_other_children, 0};
        any_descendant(proc_fd, getpid(), 1, kill_if_confined, &pass);
        quiet = pass.killed ? 0 : quiet + 1;
        if (clock_ms() > give_up)
            return;
        usleep(END_PAUSE_MICROSECONDS);
    }
}
