/* `stile run`: from a command line to a run. */
#include "supervisor/launch/run.h"
#include "policy/base/complain.h"
#include "supervisor/core/host.h"
#include "supervisor/report/result.h"
#include "tools/ask/console.h"
#include "tools/cli/commands.h"
#include "tools/cli/folders.h"
#include "tools/cli/shell.h"
#include "tools/main/control_fd.h"
#include "tools/main/driver.h"
#include "tools/main/session_policy.h"
#include "tools/policy/options.h"
#include "tools/session/options.h"
#include "tools/undo/run_options.h"

struct run_request {
    struct run_options options;
    const char *line;     /* of -c */
    char *shell_words[4]; /* the command that runs that line */
    ARRAY(int) kept_fds;
    int control_fd; /* or -1 */
    bool asks;
    struct driver driver;
};

static void request_free(struct run_request *request)
{
    free(request->kept_fds.items);
    free(request->options.session.state_folder);
}

static int refuse_repeat(const struct option_spec *spec)
{
    complain("%s can be given only once", spec->name ?: "-c");
    return -EINVAL;
}

/* `detail` is the offset of a string in the request. */
static int set_text(void *target, const struct option_spec *spec, const char *value)
{
    const char **field = (const char **)((char *)target + spec->detail);
    if (*field)
        return refuse_repeat(spec);
    *field = value;
    return 0;
}

static int set_file(void *target, const struct option_spec *spec, const char *value)
{
    if (*value)
        return set_text(target, spec, value);
    complain("%s needs a file, not an empty word", spec->name);
    return -EINVAL;
}

static int add_kept_fd(void *target, const struct option_spec *spec, const char *value)
{
    int fd = options_parse_fd(spec, value);
    if (fd < 0)
        return fd;
    *ARRAY_ADD(((struct run_request *)target)->kept_fds) = fd;
    return 0;
}

static int set_control_fd(void *target, const struct option_spec *spec, const char *value)
{
    struct run_request *request = target;
    if (request->control_fd >= 0)
        return refuse_repeat(spec);
    request->control_fd = options_parse_fd(spec, value);
    return request->control_fd < 0 ? request->control_fd : 0;
}

static int set_backend(void *target, const struct option_spec *spec, const char *value)
{
    static const char *const names[] = {
        [RUN_BACKEND_AUTO] = "auto",
        [RUN_BACKEND_NOTIFY] = "notify",
        [RUN_BACKEND_PTRACE] = "ptrace",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(value, names[i]) == 0) {
            ((struct run_request *)target)->options.session.backend = (enum run_backend)i;
            return 0;
        }
    }
    complain("%s takes auto, notify or ptrace, not \"%s\"", spec->name, value);
    return -EINVAL;
}

static int set_kernel(void *target, const struct option_spec *spec, const char *value)
{
    int error =
        host_parse_release(value, &((struct run_request *)target)->options.session.assumed_kernel);
    if (error < 0)
        complain("%s takes a Linux release such as 6.1, not \"%s\"", spec->name, value);
    return error;
}

static int set_report_reads(void *target, const struct option_spec *spec, const char *value)
{
    (void)value;
    ((struct run_request *)target)->options.session.report_reads = spec->detail;
    return 0;
}

static const struct option_spec run_specs[] = {
    {'c', NULL, "STRING", "run a shell line, with bash or else sh", set_text,
     offsetof(struct run_request, line)},
    {0, "--session", "NAME", "run it in a sandbox that later commands share", set_text,
     offsetof(struct run_request, options.session.name)},
    {0, "--audit", "FILE", "log every change and refusal as JSON Lines", set_file,
     offsetof(struct run_request, options.session.audit_path)},
    {0, "--stats", "FILE", "write how long each stage of each kind of call took", set_file,
     offsetof(struct run_request, options.session.stats_path)},
    {0, "--ask", NULL, "ask on the terminal about a host that is not listed",
     OPTION_FLAG(struct run_request, asks)},
    {0, "--control-fd", "N", "exchange questions and domain lists over descriptor N",
     set_control_fd},
    {0, "--keep-fd", "N", "pass descriptor N on; others above 2 are closed", add_kept_fd},
    {'q', "--quiet", NULL, "print no summary of refusals",
     OPTION_FLAG(struct run_request, options.session.quiet)},
    {0, "--report-reads", NULL, "report reads that the kernel refuses, as --audit does",
     set_report_reads, REPORT_READS_ON},
    {0, "--no-report-reads", NULL, "do not, and keep the kernel's speed", set_report_reads,
     REPORT_READS_OFF},
    {0, "--backend", "NAME", "receive calls by notify or ptrace; the default is auto", set_backend},
    {0, "--assume-kernel", "VERSION", "use no feature newer than that Linux", set_kernel},
    {0},
};

/* The target is an array of LIMIT_COUNT limits. */
static int set_limit(void *target, const struct option_spec *spec, const char *value)
{
    struct limit *limit = (struct limit *)target + spec->detail;
    if (limit->is_set)
        return refuse_repeat(spec);
    int error = limit_parse(spec->detail, value, limit);
    if (error == -ERANGE)
        complain("%s %s is too large; leave the option out for no limit", spec->name, value);
    else if (error < 0)
        complain("%s takes %s, not \"%s\"", spec->name, limit_form(spec->detail), value);
    return error;
}

static const struct option_spec limit_specs[] = {
    {0, "--timeout", "SECONDS", "end every process after this time, with status 124", set_limit,
     LIMIT_TIME},
    {0, "--max-cpu", "SECONDS", "end the run once it has used this much CPU time", set_limit,
     LIMIT_CPU},
    {0, "--max-procs", "N", "allow at most N processes and threads at once", set_limit,
     LIMIT_PROCESSES},
    {0, "--max-memory", "SIZE", "end the run if it holds more than this, such as 2G", set_limit,
     LIMIT_MEMORY},
    {0, "--max-disk", "SIZE", "end the run if its files take up more than this", set_limit,
     LIMIT_DISK},
    {0, "--max-file-size", "SIZE", "let no file grow beyond this", set_limit, LIMIT_FILE_SIZE},
    {0},
};

static const char synopsis[] =
    "Usage: stile run [OPTIONS] [--] COMMAND [ARG...]\n"
    "       stile run [OPTIONS] -c STRING\n"
    "\n"
    "Runs a command, and all that it starts, under a policy. Without -s, the working\n"
    "directory is writable, credential stores are unreadable, and no host is reachable.\n"
    "Policy options can be repeated, and a PATH can be a glob.\n";

static const char examples[] =
    "Examples:\n"
    "  stile run -- make test\n"
    "  stile run --deny-read '**/.env' --allow-domain example.com -c 'make fetch && make'\n"
    "\n"
    "The exit status is the command's own, or 128+N if signal N ended it. It is 125 if\n"
    "stile failed, 126 if the command cannot be executed, and 127 if it was not found.\n"
    "It is 124 after --timeout, and 137 after --max-cpu, --max-memory or --max-disk.\n";

static int open_channels(struct run_request *request, const struct policy_options *policy)
{
    struct run_options *options = &request->options;
    if (request->control_fd >= 0 &&
        control_fd_add(request->control_fd, true, options, policy->builder) < 0)
        return -EINVAL;
    if (!request->asks || policy_builder_switches(policy->builder)->strict_allowlist)
        return 0;
    AUTO_FREE char *path = folders_user_settings();
    return console_start(options, path, policy_options_use_default(policy));
}

static int run_in_session(struct run_request *request, struct session_policy *policy)
{
    if (request->control_fd >= 0 && request->asks) {
        complain("in a session, give --control-fd and --ask to different commands");
        return RUN_STATUS_FAILED;
    }
    if (request->control_fd >= 0 &&
        control_fd_add(request->control_fd, true, &request->options, NULL) < 0)
        return RUN_STATUS_FAILED;
    if (request->options.session.report_reads == REPORT_READS_OFF) {
        complain(
            "--no-report-reads cannot be used with --session, whose supervisor judges every read");
        return RUN_STATUS_FAILED;
    }
    AUTO_FREE char *path = request->asks ? folders_user_settings() : NULL;
    if ((request->asks
             ? console_start(&request->options, path, policy_options_use_default(policy->options))
             : console_lend_terminal(&request->options)) < 0)
        return RUN_STATUS_FAILED;
    result_take_over(request->options.session.result);
    return session_policy_run(policy, &request->options);
}

static int start(struct run_request *request, struct session_policy *noted, char **words)
{
    struct policy_options *policy = noted->options;
    if (request->line && *words) {
        complain("-c takes one string, but \"%s\" follows it; quote the whole line", *words);
        return RUN_STATUS_FAILED;
    }
    if (!request->line && !*words) {
        complain("no command to run; see 'stile run --help'");
        return RUN_STATUS_FAILED;
    }
    request->options.command.kept_fds = request->kept_fds.items;
    request->options.command.kept_fd_count = request->kept_fds.count;
    if (undo_options_finish(&request->options) < 0 ||
        session_options_check(&request->options) < 0 ||
        driver_apply(&request->driver, &request->options) < 0)
        return RUN_STATUS_FAILED;

    if (request->line) {
        words = request->shell_words;
        words[0] = shell_find();
        words[1] = "-c";
        words[2] = (char *)request->line;
    }
    request->options.command.argv = words;
    if (request->options.session.name)
        return run_in_session(request, noted);
    if (policy_options_load(policy) < 0 || open_channels(request, policy) < 0)
        return RUN_STATUS_FAILED;
    result_take_over(request->options.session.result);
    preset_set_variables(&policy->variables);
    return run_command(policy->builder, &request->options);
}

int command_run(char **words)
{
    CLEANUP(request_free) struct run_request request = {.control_fd = -1};
    /* Never freed: after a fork, that would cost a fault for each page. */
    static struct policy_options policy;
    AUTO_SESSION_POLICY struct session_policy noted = {&policy};
    const struct option_group groups[] = {
        {"Run options", run_specs, &request},
        {"Bounds", limit_specs, request.options.command.limits},
        {"Options for programs", driver_option_specs, &request.driver},
        {"Options for programs that drive a session", session_option_specs, &request.options},
        {"Undo options", undo_option_specs, &request.options},
        {"Policy options", session_policy_specs(&noted), &noted},
        {0},
    };
    driver_keep_messages();
    int result = options_parse(&(struct usage){"run", synopsis, examples, groups}, &words);
    if (result == OPTIONS_HELP_SHOWN)
        return 0;
    bool is_ready = driver_open_result(&request.driver, &request.options) == 0 && result == 0;
    return driver_finish(&request.options,
                         is_ready ? start(&request, &noted, words) : RUN_STATUS_FAILED);
}
