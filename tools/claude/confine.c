#include "tools/claude/confine.h"

#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/core/status.h"
#include "supervisor/launch/run.h"
#include "tools/claude/handover.h"
#include "tools/claude/places.h"
#include "tools/claude/prefix.h"
#include "tools/cli/folders.h"
#include "tools/cli/user_file.h"
#include "tools/session/client.h"
#include "tools/session/registry.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

enum {
    CWD_FD = 9, /* the highest that zsh and sh can redirect */
};

struct confinement_plan {
    const struct bash_call *call;
    bool has_log;
    struct session_plan session;
    struct run_options options; /* what a session and a run of its own have in common */
};

static int add_path(struct policy_builder *builder, enum rule_kind kind, const char *path)
{
    return path && path[0] == '/' ? policy_add_literal(builder, kind, path, "shell prefix") : 0;
}

/* Protects Claude Code's shell files and stile itself, which unconfined commands also run. */
static int add_rules(struct policy_builder *builder, const struct claude_places *places,
                     struct preset_variables *variables)
{
    static const char *const sourced[] = {"shell-snapshots", "session-env", "rm-guard"};
    AUTO_FREE char *config = folders_config();
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *caches = policy_builder_switches(builder)->presets ? places_cache() : NULL;
    int error = preset_add_chosen(builder, caches, variables);
    preset_replace_hidden_logins(builder, variables);
    error = error ?: policy_add_builtins(builder, config, places->state_folder);
    error = error ?: add_path(builder, RULE_DENY_WRITE, self);
    error = error ?: add_path(builder, RULE_DENY_WRITE, getenv(PREFIX_VARIABLE));
    for (size_t i = 0; !error && places->user_folder && i < COUNT_OF(sourced); i++) {
        AUTO_FREE char *path = text_format("%s/%s", places->user_folder, sourced[i]);
        error =
            add_path(builder, RULE_DENY_WRITE, path) ?: add_path(builder, RULE_ALLOW_READ, path);
    }
    return error;
}

/* Any other line is a hook or an MCP server. */
static bool is_tool_call(const struct bash_call *call)
{
    return call->command || call->cwd_file;
}

/*
 * The Claude Code whose session this call joins, or 0 for none. The process must be an ancestor, so
 * that no variable can name another's session. Inside another sandbox, no session could outlive
 * the call. Hooks and MCP servers get none, so that commands cannot signal or inspect them.
 */
static pid_t find_owner(const struct bash_call *call)
{
    if (!is_tool_call(call) || !handover_session_id() || getenv("SANDBOX_RUNTIME") ||
        getenv("STILE_RUN"))
        return 0;
    long named = strtol(getenv("CLAUDE_PID") ?: "0", NULL, 10);
    AUTO_FD int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct process_status status = {.parent = getppid()};
    while (status.parent > 0 && status.parent != named) {
        if (status_read(proc, status.parent, &status) < 0)
            return 0;
    }
    return status.parent;
}

static int run_alone(struct confinement_plan *plan)
{
    struct policy_builder *builder = plan->session.builder;
    AUTO_FREE char *name = text_format("claude-run-%lld-%d", (long long)time(NULL), getpid());
    AUTO_FREE char *log = plan->has_log ? session_log_path(name) : NULL;
    int folder = log ? user_file_open_parent(log) : -1; /* makes it; the run reports a failure */
    scope_close(&folder);
    if (add_path(builder, RULE_ALLOW_WRITE, plan->call->cwd_file) < 0) {
        complain("%s", policy_builder_error(builder));
        return RUN_STATUS_FAILED;
    }
    struct run_options options = plan->options;
    options.session.audit_path = log;
    preset_set_variables(plan->session.variables);
    return run_command(builder, &options);
}

/* The line, with its last directory sent to CWD_FD. The command itself does not get that. */
static char *redirect_pwd(const struct bash_call *call)
{
    static const char joint[] = " && ";
    AUTO_FREE char *head = must(strndup(call->text, (size_t)(call->pwd - call->text)));
    if (!call->command || !text_ends_with(head, joint))
        return text_format("%spwd -P >&%d", head, CWD_FD);
    head[strlen(head) - strlen(joint)] = '\0';
    return text_format("%s %d>&- && pwd -P >&%d", head, CWD_FD, CWD_FD);
}

/* Returns a second descriptor for the file, since the client gives up those that it sends. */
static int open_cwd_fd(void)
{
    AUTO_FD int made = errno_of(memfd_create("cwd", MFD_CLOEXEC));
    AUTO_FD int own = made < 0 ? made : errno_of(fcntl(made, F_DUPFD_CLOEXEC, CWD_FD + 1));
    scope_close(&made);
    return own < 0 || dup2(own, CWD_FD) >= 0 ? take_fd(&own) : last_error();
}

/* If this fails, Claude Code stays in the directory that it was in. */
static void write_cwd_file(int from, const char *path)
{
    char text[PATH_MAX + 1];
    ssize_t length = pread(from, text, sizeof(text), 0);
    AUTO_FD int fd =
        length > 0 ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR) : -1;
    if (fd >= 0)
        (void)!write(fd, text, (size_t)length);
}

/* A live session can neither move nor begin a log, so either takes a new name. */
static char *name_session(const struct confinement_plan *plan, const char *root)
{
    AUTO_FREE char *subject = text_format("%s\n%d%s", handover_session_id(), plan->has_log, root);
    return text_format("claude-%d-%08" PRIx32, plan->session.owner, (uint32_t)text_hash(subject));
}

/*
 * Each call has a new file for its last directory, but a session's rules are the same for all. So
 * the line writes to a descriptor, and the file is made from that afterwards.
 */
static int run_in_session(struct confinement_plan *plan, const char *root)
{
    const struct bash_call *call = plan->call;
    AUTO_FREE char *name = name_session(plan, root);
    AUTO_FREE char *log = plan->has_log ? session_log_path(name) : NULL;
    AUTO_FREE char *line = call->cwd_file ? redirect_pwd(call) : copy_string(call->text);
    char *shell = plan->options.command.argv[0];
    char *argv[] = {shell, "-c", line, NULL};
    char *shown[] = {(char *)path_last_name(shell), "-c", (char *)call->command, NULL};
    struct run_options options = {
        plan->options.session,
        {.argv = argv,
         .shown_argv = call->command ? shown : NULL,
         .kept_fds = (const int[]){CWD_FD},
         .kept_fd_count = call->cwd_file ? 1 : 0},
    };
    options.session.name = name;
    options.session.audit_path = log;
    AUTO_FD int fd = call->cwd_file ? open_cwd_fd() : -1;
    if (call->cwd_file && fd < 0) {
        complain("cannot make a file for the last directory: %s", strerror(-fd));
        return RUN_STATUS_FAILED;
    }
    int status = session_run(&plan->session, &options);
    if (call->cwd_file)
        write_cwd_file(fd, call->cwd_file);
    return status;
}

static int run(struct confinement_plan *plan, const struct claude_places *places)
{
    if ((plan->has_log || plan->options.session.undoable) && places_need_state(places) < 0)
        return RUN_STATUS_FAILED;
    if (!plan->session.owner)
        return run_alone(plan);
    int status = run_in_session(plan, places->root);
    if (!plan->session.has_failed_to_join)
        return status;
    complain("this command gets a sandbox of its own instead");
    return run_alone(plan);
}

static void free_variables(struct preset_variables *variables)
{
    free(variables->list.items);
}

int confine_line(const struct bash_call *call, char *shell, const struct claude_places *places,
                 struct policy_builder *builder)
{
    CLEANUP(free_variables) struct preset_variables variables = {0};
    if (add_rules(builder, places, &variables) < 0) {
        complain("%s", policy_builder_error(builder));
        return RUN_STATUS_FAILED;
    }
    const char *warning;
    for (size_t i = 0; (warning = policy_builder_warning(builder, i)); i++)
        complain("warning: %s", warning);

    char *argv[] = {shell, "-c", (char *)call->text, NULL};
    const struct claude_modes *modes = claude_modes(builder);
    struct confinement_plan plan = {
        .call = call,
        .has_log = modes->audit,
        .session = {.owner = find_owner(call), .builder = builder, .variables = &variables},
        .options.command.argv = argv,
        /* An undoable MCP server would hold the project's history for as long as it runs. */
        .options.session = {.undoable = modes->undoable && is_tool_call(call),
                            .state_folder = (char *)places->state_folder,
                            .advises_keys = true},
    };
    const char *outer = getenv("SANDBOX_RUNTIME") ? modes->own_sandbox_by : NULL;
    int status = run(&plan, places);
    if (status == RUN_STATUS_FAILED && outer)
        complain("%s: sandbox.enabled puts stile inside Claude Code's own sandbox; if it "
                 "cannot start there, %s" PREFIX_OWN_SANDBOX_FIX,
                 outer, geteuid() == 0 ? "run 'stile setup claude' again, " : "");
    return status;
}
