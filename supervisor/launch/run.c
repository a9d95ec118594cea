#include "supervisor/launch/run.h"

#include "policy/base/buffer.h"
#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/presets/agents.h"
#include "policy/rules/renewal.h"
#include "supervisor/core/host.h"
#include "supervisor/credentials/load.h"
#include "supervisor/credentials/masks.h"
#include "supervisor/fs/masked.h"
#include "supervisor/fs/throwaway.h"
#include "supervisor/fs/tmpdir.h"
#include "supervisor/launch/launch.h"
#include "supervisor/limits/limits.h"
#include "supervisor/report/report.h"
#include "supervisor/report/result.h"
#include "supervisor/report/result_path.h"
#include "supervisor/undo/undo.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/random.h>

static int choose_descriptors(const struct command_options *options)
{
    int error = errno_of(close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC));
    for (size_t i = 0; error == 0 && i < options->kept_fd_count; i++) {
        if (fcntl(options->kept_fds[i], F_SETFD, 0) < 0) {
            complain("--keep-fd %d: that descriptor is not open", options->kept_fds[i]);
            return -EBADF;
        }
    }
    if (error < 0 || (error = launch_reserve_standard_descriptors()) < 0)
        complain("cannot close inherited descriptors: %s", strerror(-error));
    return error;
}

static int check_identity(void)
{
    if (getuid() == geteuid() && getgid() == getegid() && !getauxval(AT_SECURE))
        return 0;
    complain("will not run set-user-ID, set-group-ID or with file capabilities; it needs none");
    return -EPERM;
}

/* A /proc of another pid namespace would describe other processes under our callers' ids. */
static int open_procfs(struct host *host)
{
    char self[NAME_MAX] = "";
    host->proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (readlinkat(host->proc_fd, "self", self, sizeof(self) - 1) > 0 &&
        strtol(self, NULL, 10) == getpid())
        return 0;
    complain("/proc is not mounted for this process, and the supervisor needs it");
    return -ENOENT;
}

static int compile(struct policy_builder *builder, struct command *command, struct policy **policy)
{
    struct session *session = command->session;
    const char *log = report_log_path(session->report);
    int error = policy_add_literal(builder, RULE_PRIVATE, session->tmpdir, "built-in");
    if (error == 0 && log)
        error = policy_add_literal(builder, RULE_DENY_WRITE, log, "--audit");
    if (error == 0 && stats_path(session->stats))
        error = policy_add_literal(builder, RULE_DENY_WRITE, stats_path(session->stats), "--stats");
    if (error == 0)
        error = result_path_protect(result_path(session->options->result), builder);
    if (error < 0 || (error = policy_compile(builder, policy)) < 0) {
        complain("%s", policy_builder_error(builder));
        return error;
    }
    AUTO_BUFFER struct buffer why = {0};
    if (result_path_check(result_path(session->options->result), *policy, &why) < 0) {
        complain("--result: %s", why.data);
        policy_free(TAKE(*policy));
        return -EINVAL;
    }
    return report_check_log(session->report, *policy)
               ?: masks_load(session, command->options->argv, builder, policy);
}

static int open_stats(struct session *session)
{
    const char *log = report_log_path(session->report);
    int error =
        session->options->stats_path ? stats_new(session->options->stats_path, &session->stats) : 0;
    if (error < 0 || !log || strcmp(log, stats_path(session->stats) ?: "") != 0)
        return error;
    complain("--stats and --audit name the same file; give each its own");
    return -EINVAL;
}

static int run_with_report(struct policy_builder *builder, struct command *command,
                           struct policy **policy)
{
    struct session *session = command->session;
    AUTO_FREE char *tmpdir = NULL;
    if (tmpdir_make(&tmpdir) < 0)
        return RUN_STATUS_FAILED;
    session->tmpdir = tmpdir;

    if (compile(builder, command, policy) < 0 || throwaway_check(*policy) < 0) {
        tmpdir_remove(tmpdir);
        return RUN_STATUS_FAILED;
    }
    session->policy = *policy;
    gpg_start_agent(*policy);
    return keeper_run(command, builder);
}

static int begin_undo(struct command *command, struct policy_builder *builder)
{
    struct session *session = command->session;
    return session->options->name ? undo_begin_session(command, builder)
                                  : undo_begin(command, builder);
}

/* It only tells runs apart, and is no secret. */
static void choose_id(struct session *session)
{
    uint64_t bits = (uint64_t)clock_ns(CLOCK_REALTIME);
    ssize_t count = getrandom(&bits, sizeof(bits), GRND_NONBLOCK);
    (void)count;
    (void)snprintf(session->id, sizeof(session->id), "%016" PRIx64, bits);
}

/* In a named session, the timeout is for each command and not for the session: see job.c. */
static struct command_options add_limits_of_settings(const struct policy_builder *builder,
                                                     const struct run_options *options)
{
    struct command_options chosen = options->command;
    for (enum limit_kind kind = 0; kind < LIMIT_COUNT; kind++)
        if (!chosen.limits[kind].is_set && !(kind == LIMIT_TIME && options->session.name))
            chosen.limits[kind] = policy_builder_limit(builder, kind);
    return chosen;
}

int run_command(struct policy_builder *builder, const struct run_options *options)
{
    struct host host = {0};
    struct session session = {&host, &options->session, .caps_lock = PTHREAD_MUTEX_INITIALIZER};
    struct command_options chosen = add_limits_of_settings(builder, options);
    struct command command = {&session, &chosen};
    choose_id(&session);
    session.state_folder = policy_builder_state_folder(builder);
    if (choose_descriptors(command.options) < 0 || check_identity() < 0 ||
        host_probe(options->session.assumed_kernel, &host) < 0 || open_procfs(&host) < 0 ||
        report_new(&session, options->command.argv, &session.report) < 0)
        return RUN_STATUS_FAILED;
    bool is_ready = open_stats(&session) >= 0 && begin_undo(&command, builder) == 0;
    /* Never freed: after a fork, that would cost a fault for each page. */
    static struct policy *policy;
    int status = undo_end(&session, is_ready ? run_with_report(builder, &command, &policy)
                                             : RUN_STATUS_FAILED);
    stats_free(session.stats);
    limits_free(&command);
    masks_free(session.masks);
    masked_free(session.masked_files);
    report_free(session.report);
    return status;
}
