/* The supervisor's main thread: confines itself, starts the command, waits, and cleans up. */
#include "arch/abi.h"
#include "policy/base/complain.h"
#include "policy/net/url_rule.h"
#include "policy/presets/agents.h"
#include "supervisor/ask/ask.h"
#include "supervisor/backend/dispatch.h"
#include "supervisor/backend/ptrace/tracer.h"
#include "supervisor/checkout/checkout.h"
#include "supervisor/core/deferred_close.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/core/tree.h"
#include "supervisor/core/waiters.h"
#include "supervisor/fs/audited_reads.h"
#include "supervisor/fs/deny_delete.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/spares.h"
#include "supervisor/fs/throwaway.h"
#include "supervisor/fs/tmpdir.h"
#include "supervisor/guard/guard.h"
#include "supervisor/launch/domains.h"
#include "supervisor/launch/ending.h"
#include "supervisor/launch/launch.h"
#include "supervisor/launch/main_loop.h"
#include "supervisor/launch/privileges.h"
#include "supervisor/limits/limits.h"
#include "supervisor/net/calls/net.h"
#include "supervisor/net/dns/client.h"
#include "supervisor/process/environment.h"
#include "supervisor/process/handlers.h"
#include "supervisor/relay/relay.h"
#include "supervisor/report/refusals.h"
#include "supervisor/report/result.h"
#include "supervisor/undo/undo.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

static int become_subreaper(struct session *session)
{
    /* Under Yama only an ancestor can read a process's memory, so we must adopt orphans. */
    session->supervisor = getpid();
    return errno_of(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0));
}

/* Who sees each change to a file, in this order. The undo comes last, as not every run has one. */
static const struct change_observer observers[] = {
    {guard_check, guard_finish, guard_act, guard_is_routine_refusal},
    {undo_before, undo_after},
};

static int open_files(struct session *session)
{
    session->own_fds_fd =
        openat(session->host->proc_fd, "self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return session->own_fds_fd < 0 ? last_error() : files_new(&session->files);
}

/* Whether a step has failed. If so, says why. */
static bool fails(const char *purpose, int result)
{
    if (result < 0)
        complain("cannot %s: %s", purpose, strerror(-result));
    return result < 0;
}

static bool wants_reads_reported(const struct session *session)
{
    const struct session_options *options = session->options;
    const struct policy_switches *settings = policy_switches(session->policy);
    if (options->report_reads != REPORT_READS_AUTO)
        return options->report_reads == REPORT_READS_ON;
    return settings->has_report_reads ? settings->report_reads : options->audit_path != NULL;
}

/* Whether the run has an allowed host, or could be given one. Other runs look up no name. */
static bool may_reach_hosts(const struct session *session)
{
    for (size_t i = 0; i < policy_rule_count(session->policy); i++) {
        enum rule_kind kind = policy_rule(session->policy, i)->kind;
        if (kind == RULE_ALLOW_DOMAIN || kind == RULE_DOWNLOAD_POST || url_rule_allows(kind))
            return true;
    }
    return session->options->name || session->options->channel_count;
}

/* Confines the supervisor. Returns the command's Landlock ruleset, or -1. */
static int prepare(struct command *command)
{
    struct session *session = command->session;
    int undo_store = session->undo ? undo_folder_fd(session->undo) : -1;
    command_list_inherited(command);
    session->checkouts = checkouts_new(command);
    /* Landlock needs no_new_privs first. It binds only this thread and those started later. */
    if ((may_reach_hosts(session) && dns_client_load() < 0) || audited_reads_load(session) < 0 ||
        fails("become a subreaper", become_subreaper(session)) ||
        fails("open the supervisor's own files", open_files(session)) ||
        fails("set the proxy variables", relay_enter_supervisor(session)) ||
        fails("copy the public keys for --preset gpg",
              gpg_make_home(session->policy, session->tmpdir)) ||
        fails("prepare the environment", environment_prepare(session)) ||
        fails("drop privileges", privileges_drop()) ||
        fails("confine the supervisor with Landlock", domain_enter_outer(command, undo_store)))
        return -1;
    int ruleset = domain_build_inner(command);
    session->reports_reads = session->supervised_reads || wants_reads_reported(session);
    close_deferred();
    return fails("build the read rules", ruleset) ? -1 : ruleset;
}

static unsigned filter_modes(const struct command *command)
{
    const struct session *session = command->session;
    const struct host *host = session->host;
    bool watches_signals = host->landlock_abi < ARCH_LANDLOCK_SCOPES ||
                           session->options->audit_path || session->options->name;
    return (session->reports_reads ? 0 : MODE_KERNEL_READS) |
           (watches_signals ? MODE_WATCH_SIGNALS : 0) |
           (session->options->audit_path ? MODE_LOGGED : 0) |
           (limits_count_processes(command) ? MODE_COUNT_PROCESSES : 0) |
           (host->can_take_fds ? 0 : MODE_MAKE_SOCKETS) |
           (host->restart_before_receive ? 0 : MODE_RESTART_SIGCHLD);
}

/* Each call that waits holds a few descriptors in the supervisor. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Waits for slow servers to take sent data, until the user interrupts or the keeper dies. */
static void await_uploads(const struct launch *launch)
{
    struct launch_message message = {0};
    bool may_notify = !launch->session->options->quiet && isatty(launch->messages->output);
    while (!launch_asks_to_end(message.signal) &&
           !net_drain(launch->session->net, launch->link, limits_deadline(launch->command),
                      may_notify)) {
        if (recv(launch->link, &message, sizeof(message), 0) != sizeof(message)) {
            messages_restore(launch->messages);
            return;
        }
    }
}

/* Serves the command until it ends. It has already started, so it inherits nothing made here. */
static int serve(const struct launch *launch)
{
    struct session *session = launch->session;
    struct command *command = launch->command;
    struct server *server = NULL;
    session->starter = session->options->name ? command->pid : 0;
    raise_descriptor_limit();
    session->waiters = waiters_new();
    session->ipc = ipc_new();
    session->net = net_new(session);
    session->deny_delete = deny_delete_new(session->policy);
    launch_let_go_of_descriptors(command->options);
    messages_divert(launch->messages);
    int error = undo_watch(session) ?: limits_start(command) ?: ask_start(session);
    if (error == 0 && !command->tracer)
        error = notify_serve(command);
    if (error == 0 && session->starter)
        error = server_start(launch, &server);
    if (error < 0)
        session_fail(session, "cannot start a thread: %s", strerror(-error));

    checkouts_command_starts(session);
    bool is_hurried = false;
    int status = watch_command(launch, server, &is_hurried);
    if (server)
        server_close(server);
    session->ending = true;
    if (command->tracer)
        tracer_stop(command->tracer);
    tree_end(session->host->proc_fd, false);
    ask_end(session);
    dispatch_stop(session);
    if (server)
        server_finish(server);
    limits_settle(command);
    ipc_end(session);
    if (!is_hurried)
        await_uploads(launch);
    net_free(session->net);
    return status;
}

static int run_confined(const struct launch *launch)
{
    struct session *session = launch->session;
    struct command *command = launch->command;
    AUTO_FD int ruleset = prepare(command);
    if (report_start(session, command->options) < 0 || ruleset < 0)
        return RUN_STATUS_FAILED;
    if (session->options->name &&
        fails("keep the policy", live_policy_start(session, launch->builder)))
        return RUN_STATUS_FAILED;
    command->filter_modes = filter_modes(command);
    session->guard = guard_new(session);
    session->before_call = guard_call_begins;
    session->refusals = refusals_new();
    session->files->interceptor = &checkouts_interceptor;
    session->files->observers = observers;
    session->files->observer_count = COUNT_OF(observers) - !session->undo;

    limits_prepare(command);
    int status = command_start(launch, ruleset);
    scope_close(&ruleset);
    bool has_started = status == 0;
    if (has_started)
        status = serve(launch);
    checkouts_free(session);
    session->files->interceptor = NULL;
    guard_free(session);
    refusals_free(TAKE(session->refusals));
    if (has_started && session->stats &&
        stats_write(session->stats, command->tracer ? "ptrace" : "notify",
                    session->supervised_reads ? "supervisor" : "kernel") < 0)
        session->failed = true;
    if (command->options->status_is_commands)
        *command->options->status_is_commands = has_started && !session->failed;
    return session->failed ? RUN_STATUS_FAILED : status;
}

int supervise(const struct launch *launch)
{
    struct session *session = launch->session;
    struct command *command = launch->command;
    pid_t keeper = getppid();
    int status = run_confined(launch);
    spares_end(session);
    throwaway_remove(session->policy);
    scratch_end_isolated(session, status);
    tmpdir_remove(session->tmpdir);
    report_contents(session, denied_links_hide);
    undo_record_end_state(session);
    status = limits_finish(command, status);
    ending_note_usage(command, result_outcome(session->options->result));
    status = report_finish(session, status);
    if (getppid() != keeper)
        result_write_for_keeper(session->options->result, status);
    if (session->options->setup && getppid() != keeper)
        server_remove_files(session->options->setup);
    return status;
}
