/*
 * Starts the command. Under the notify backend the child shares the supervisor's memory and
 * descriptors until it execs, so the listener that it makes is the supervisor's without being sent.
 * It must make no trapped call but that exec: see first_exec.h.
 */
#include "arch/abi.h"
#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "supervisor/backend/ptrace/tracer.h"
#include "supervisor/core/host.h"
#include "supervisor/core/landlock.h"
#include "supervisor/filter/programs.h"
#include "supervisor/launch/first_exec.h"
#include "supervisor/launch/launch.h"
#include "supervisor/launch/starter.h"
#include "supervisor/limits/limits.h"
#include "supervisor/process/environment.h"
#include "supervisor/report/result.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum {
    CHILD_STACK_SIZE = 128 << 10,
    LISTENER_TAKEN = -1,
};

enum step {
    STEP_FD_CHANNEL,
    STEP_BOUNDS,
    STEP_LANDLOCK,
    STEP_FILTER,
    STEP_PROBE,
    STEP_EXEC,
};

struct child {
    const struct launch *launch;
    int ruleset;
    int listener;
    enum step step;
    int error;
    bool must_probe;
    const char *unseen_call;
    char **environment;
    struct first_exec *first_exec; /* NULL in a traced child */
};

static int install_filter(const struct command *command)
{
    const struct filter_program *program = &filter_programs[command->filter_modes];
    struct sock_fprog filter = {program->length, (struct sock_filter *)program->code};
    if (command->tracer)
        return errno_of(syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter));
    /* Once a call is received, only a fatal signal ends it, so that no call is done twice. */
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    if (command->session->host->restart_before_receive)
        flags |= SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV;
    return errno_of(syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter));
}

static int become_command(struct child *child)
{
    const struct launch *launch = child->launch;
    /*
     * This matters only if keeper and supervisor are killed together; else the other ends the run.
     */
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    sigaction(SIGCHLD, &launch->child_action, NULL);

    child->step = STEP_BOUNDS;
    int error = limits_confine(launch->command);
    if (error < 0)
        return error;

    child->step = STEP_LANDLOCK;
    error = landlock_enter(child->ruleset);
    if (error < 0)
        return error;

    child->step = STEP_FILTER;
    child->listener = install_filter(launch->command);
    if (child->listener < 0)
        return child->listener;
    first_exec_announce(child->first_exec, child->listener);

    child->step = STEP_PROBE;
    if (child->must_probe &&
        (child->unseen_call = tracer_find_unseen_call(launch->command->filter_modes)))
        return -EBUSY;

    child->step = STEP_EXEC;
    char **argv = launch->command->options->argv;
    environ = child->environment; /* execvp searches the PATH in it */
    sigprocmask(SIG_SETMASK, &launch->signal_mask, NULL);
    if (launch->session->options->name)
        execv(STARTER_PROGRAM, (char *[]){"stile", "session", STARTER_OPTION, NULL});
    else
        execvp(argv[0], argv);
    return last_error();
}

static int child_main(void *argument)
{
    struct child *child = argument;
    child->error = become_command(child);
    return RUN_STATUS_FAILED;
}

/* execvp also gives EACCES for a folder on PATH that cannot be searched. */
static bool is_on_path(const char *name)
{
    const char *folders = getenv("PATH");
    if (strchr(name, '/') || !folders)
        return true;
    for (const char *at = folders;; at++) {
        int length = (int)strcspn(at, ":");
        AUTO_FREE char *path = text_format("%.*s/%s", length ? length : 1, length ? at : ".", name);
        if (access(path, F_OK) == 0)
            return true;
        at += length;
        if (!*at)
            return false;
    }
}

int launch_explain_exec(const char *name, int error)
{
    if (error == -ENOENT || (error == -EACCES && !is_on_path(name))) {
        complain("%s: %s", name, strchr(name, '/') ? strerror(-error) : "command not found");
        return RUN_STATUS_NOT_FOUND;
    }
    complain("cannot run %s: %s", name, strerror(-error));
    return RUN_STATUS_NOT_EXECUTABLE;
}

static int explain_failure(const struct child *child)
{
    const char *name = child->launch->command->options->argv[0];
    const char *reason = strerror(-child->error);
    result_note_failure(child->launch->session->options->result);
    if (child->step == STEP_FD_CHANNEL) {
        complain("cannot reserve descriptor %d, which the ptrace backend needs where "
                 "pidfd_getfd is refused: %s",
                 FILTER_CHANNEL_FD, reason);
    } else if (child->step == STEP_BOUNDS) {
        complain("cannot apply --max-file-size, or enter the cgroup in $STILE_CGROUP: %s", reason);
    } else if (child->step == STEP_LANDLOCK) {
        complain("cannot enter the command's Landlock domain: %s", reason);
    } else if (child->step == STEP_FILTER && child->error == -EBUSY) {
        complain("another seccomp listener already watches this process; "
                 "--backend ptrace works without one");
    } else if (child->step == STEP_FILTER) {
        complain("cannot install the seccomp filter: %s", reason);
    } else if (child->step == STEP_PROBE) {
        complain("this host's own seccomp filter takes %s before stile could judge it",
                 child->unseen_call);
    } else {
        return launch_explain_exec(name, child->error);
    }
    return RUN_STATUS_FAILED;
}

/* execvp copies the argument list onto the stack to run a script that has no "#!" line. */
static size_t stack_size(char *const *argv)
{
    size_t size = CHILD_STACK_SIZE;
    for (; *argv; argv++)
        size += 2 * sizeof(*argv);
    return size;
}

static int start_with_listener(const struct launch *launch, int ruleset)
{
    char **own_environment = environ;
    AUTO_FREE char **environment = environment_make(launch->session, environ, 0);
    struct first_exec first;
    struct child child = {launch, ruleset, -1, .environment = environment, .first_exec = &first};
    size_t size = stack_size(launch->command->options->argv);
    char *stack = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int flags = CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_CHILD_CLEARTID | SIGCHLD;
    pid_t pid = first_exec_begin(&first, launch->command);
    if (pid == 0)
        pid = stack == MAP_FAILED ? -ENOMEM
                                  : errno_of(clone(child_main, stack + size, flags, &child, NULL,
                                                   NULL, &first.is_pending));
    first_exec_end(&first);
    environ = own_environment;
    if (pid < 0) {
        complain("cannot start the command: %s", strerror(-pid));
        return RUN_STATUS_FAILED;
    }
#ifdef __SANITIZE_ADDRESS__
    /* The child's frames never returned, so their red zones would poison the next mapping here. */
    __asan_unpoison_memory_region(stack, size);
#endif
    munmap(stack, size);
    if (child.error < 0) {
        waitpid(pid, NULL, 0);
        bool can_fall_back = child.step == STEP_FILTER && child.error == -EBUSY &&
                             launch->session->options->backend == RUN_BACKEND_AUTO;
        return can_fall_back ? LISTENER_TAKEN : explain_failure(&child);
    }
    launch->command->pid = pid;
    launch->command->listener = child.listener;
    return 0;
}

/* The supervisor must be free to serve a traced child, which therefore explains its own failure. */
static int traced_child_main(struct child *child, int go_ahead)
{
    char word;
    if (read(go_ahead, &word, sizeof(word)) != sizeof(word))
        return RUN_STATUS_FAILED;
    child->must_probe =
        child->launch->session->options->backend == RUN_BACKEND_AUTO || host_listener_is_taken();
    child->environment = environment_make(child->launch->session, environ, 0);
    child->step = STEP_FD_CHANNEL;
    child->error = tracer_prepare_child(child->launch->command->tracer);
    if (child->error == 0)
        child->error = become_command(child);
    return explain_failure(child);
}

static int start_traced(const struct launch *launch, int ruleset)
{
    struct command *command = launch->command;
    /* No signal cuts a ptrace stop short. */
    command->filter_modes = (command->filter_modes | MODE_TRACED) & ~(unsigned)MODE_RESTART_SIGCHLD;
    int go_ahead[2];
    int error = tracer_new(command, &command->tracer);
    if (error < 0 || (error = errno_of(pipe2(go_ahead, O_CLOEXEC))) < 0) {
        complain("cannot set up the ptrace backend: %s", strerror(-error));
        return RUN_STATUS_FAILED;
    }
    pid_t pid = errno_of(fork());
    if (pid == 0) {
        close(go_ahead[1]);
        _exit(traced_child_main(&(struct child){launch, ruleset, -1}, go_ahead[0]));
    }
    command->pid = pid;
    error = pid < 0 ? pid : tracer_attach(command->tracer);
    if (error == 0)
        error = errno_of(write(go_ahead[1], "", 1));
    close(go_ahead[0]);
    close(go_ahead[1]);
    if (error >= 0)
        return 0;

    if (pid < 0) {
        complain("cannot start the command: %s", strerror(-error));
    } else {
        waitpid(pid, NULL, 0);
        complain("the ptrace backend cannot trace the command (%s): a debugger follows "
                 "stile's children, or this host forbids ptrace",
                 strerror(-error));
    }
    return RUN_STATUS_FAILED;
}

int command_start(const struct launch *launch, int ruleset)
{
    enum run_backend backend = launch->session->options->backend;
    bool can_listen = launch->session->host->killable_wait;
    if (backend == RUN_BACKEND_NOTIFY && !can_listen) {
        complain("this kernel's seccomp listener lacks WAIT_KILLABLE_RECV, so a signal could make "
                 "a call happen twice; --backend ptrace works without it");
        return RUN_STATUS_FAILED;
    }
    int status = LISTENER_TAKEN;
    if (backend != RUN_BACKEND_PTRACE && can_listen)
        status = start_with_listener(launch, ruleset);
    return status == LISTENER_TAKEN ? start_traced(launch, ruleset) : status;
}
