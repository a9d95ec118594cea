/* The supervisor's main thread: confines itself, starts the command, waits, and cleans up. */
#include "arch/abi.h"
#include "policy/base/text.h"
#include "supervisor/ask/ask.h"
#include "supervisor/backend/backend.h"
#include "supervisor/backend/leftovers.h"
#include "supervisor/backend/ptrace.h"
#include "supervisor/backend/waiters.h"
#include "supervisor/bounds/bounds.h"
#include "supervisor/bounds/kept.h"
#include "supervisor/filter/table.h"
#include "supervisor/fs/files.h"
#include "supervisor/guard/guard.h"
#include "supervisor/launch/domains.h"
#include "supervisor/launch/launch.h"
#include "supervisor/launch/privileges.h"
#include "supervisor/launch/tmpdir.h"
#include "supervisor/launch/watch.h"
#include "supervisor/net/net.h"
#include "supervisor/process/handlers.h"
#include "supervisor/process/tree.h"
#include "supervisor/relay/relay.h"
#include "supervisor/undo/undo.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

static int become_subreaper(struct run *run)
{
    /* Under Yama only an ancestor can read a process's memory, so orphans must come here. */
    run->supervisor = getpid();
    return errno_of(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0));
}

static int open_files(struct run *run)
{
    run->own_fds_fd = openat(run->proc_fd, "self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return run->own_fds_fd < 0 ? last_error() : files_new(run->options, &run->files);
}

static int prepare_environment(struct run *run)
{
    for (size_t i = 0; i < policy_rule_count(run->policy); i++) {
        const struct rule *rule = policy_rule(run->policy, i);
        if (rule->kind == RULE_DENY_VARIABLE && unsetenv(rule->text) < 0)
            return last_error();
    }
    return errno_of(setenv("TMPDIR", run->tmpdir, 1));
}

static int drop_privileges(struct run *run)
{
    (void)run;
    return privileges_drop();
}

static int enter_outer_domain(struct run *run)
{
    return domain_enter_outer(run);
}

/* Landlock needs no_new_privs first, and binds only this thread and those that it starts later. */
static const struct {
    const char *purpose;
    int (*take)(struct run *run);
} steps[] = {
    {"become a subreaper", become_subreaper},
    {"open the supervisor's own files", open_files},
    {"set the proxy variables", relay_enter_supervisor},
    {"prepare the environment", prepare_environment},
    {"drop privileges", drop_privileges},
    {"confine the supervisor with Landlock", enter_outer_domain},
};

/* Returns the command's Landlock ruleset. */
static int prepare(struct run *run)
{
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        int error = steps[i].take(run);
        if (error < 0) {
            text_complain("cannot %s: %s", steps[i].purpose, strerror(-error));
            return error;
        }
    }
    int ruleset = domain_build_inner(run);
    leftovers_close();
    if (ruleset < 0)
        text_complain("cannot build the read rules: %s", strerror(-ruleset));
    return ruleset;
}

static unsigned filter_modes(const struct run *run)
{
    const struct features *features = &run->features;
    bool watches_signals =
        features->landlock_abi < ARCH_LANDLOCK_SCOPES || run->options->audit_path;
    return (run->supervised_reads ? 0 : MODE_KERNEL_READS) |
           (watches_signals ? MODE_WATCH_SIGNALS : 0) |
           (run->options->limits[BOUND_PROCESSES].is_set ? MODE_COUNT_PROCESSES : 0) |
           (features->can_take_fds ? 0 : MODE_MAKE_SOCKETS) |
           (features->restart_before_receive ? 0 : MODE_RESTART_SIGCHLD);
}

/* Each waiting call holds a few descriptors here. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Waits for slow servers, until the user ends the wait or the keeper dies. */
static void await_uploads(const struct launch *launch)
{
    struct launch_message message = {0};
    bool may_notify = !launch->run->options->quiet && isatty(launch->messages->output);
    while (!launch_asks_to_end(message.signal) &&
           !net_drain(launch->run->net, launch->link, may_notify)) {
        if (recv(launch->link, &message, sizeof(message), 0) != sizeof(message)) {
            messages_restore(launch->messages);
            return;
        }
    }
}

/* Everything here comes after the command has started, because the command must not inherit it. */
static int serve(const struct launch *launch, const struct command *command)
{
    struct run *run = launch->run;
    raise_descriptor_limit();
    run->waiters = waiters_new();
    run->ipc = ipc_new();
    run->net = net_new(run);
    run->kept = kept_new(run->policy);
    launch_let_go_of_descriptors(run->options);
    messages_divert(launch->messages);
    int error = undo_watch(run) ?: bounds_start(run) ?: ask_start(run);
    if (error == 0 && !run->tracer)
        error = notify_serve(run, command->listener);
    if (error < 0)
        run_fail(run, "cannot start a thread: %s", strerror(-error));

    bool is_hurried = false;
    int status = watch_command(launch, command->pid, &is_hurried);
    run->ending = true;
    if (run->tracer)
        tracer_stop(run->tracer);
    tree_end(run->proc_fd, false);
    ask_end(run);
    dispatch_stop(run);
    bounds_settle(run);
    if (!is_hurried)
        await_uploads(launch);
    net_free(run->net);
    return status;
}

static int run_confined(const struct launch *launch)
{
    struct run *run = launch->run;
    AUTO_FD int ruleset = prepare(run);
    if (report_start(run) < 0 || ruleset < 0)
        return RUN_STATUS_FAILED;
    run->filter_modes = filter_modes(run);
    run->guard = guard_new(run);

    struct command command;
    int status = command_start(launch, ruleset, &command);
    scope_close(&ruleset);
    bool has_started = status == 0;
    if (has_started)
        status = serve(launch, &command);
    guard_free(run);
    if (has_started && run->stats &&
        stats_write(run->stats, run->tracer ? "ptrace" : "notify",
                    run->supervised_reads ? "supervisor" : "kernel") < 0)
        run->failed = true;
    if (run->options->status_is_commands)
        *run->options->status_is_commands = has_started && !run->failed;
    return run->failed ? RUN_STATUS_FAILED : status;
}

int supervise(const struct launch *launch)
{
    struct run *run = launch->run;
    int status = run_confined(launch);
    tmpdir_remove(run->tmpdir);
    undo_seal(run);
    return report_finish(run, bounds_finish(run, status));
}
