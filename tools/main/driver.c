#include "tools/main/driver.h"

#include "arch/abi.h"
#include "policy/base/complain.h"
#include "policy/base/quantity.h"
#include "supervisor/core/sink.h"
#include "supervisor/launch/launch.h"
#include "supervisor/report/result.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#define PARENT_VARIABLE "STILE_PARENT_PID"

static int refuse_repeat(const struct option_spec *spec)
{
    complain("%s can be given only once", spec->name);
    return -EINVAL;
}

static int set_result(void *target, const struct option_spec *spec, const char *value)
{
    struct driver *driver = target;
    if (driver->result_path)
        return refuse_repeat(spec);
    if (!*value) {
        complain("%s needs a file, not an empty word", spec->name);
        return -EINVAL;
    }
    driver->result_path = value;
    return 0;
}

static int set_kill_after(void *target, const struct option_spec *spec, const char *value)
{
    struct driver *driver = target;
    if (driver->kill_after)
        return refuse_repeat(spec);
    if (quantity_parse_duration(value, &driver->kill_after) == 0 && driver->kill_after > 0)
        return 0;
    complain("%s takes a time above zero, such as 5, 0.5 or 1m, not \"%s\"", spec->name, value);
    return -EINVAL;
}

const struct option_spec driver_option_specs[] = {
    {0, "--result", "FILE", "write how the run ended, and what it used, as JSON", set_result},
    {0, "--kill-after", "SECONDS", "let SIGTERM come first, and SIGKILL this much later",
     set_kill_after},
    {0, "--die-with-parent", NULL, "end the run when the process that started stile ends",
     OPTION_FLAG(struct driver, dies_with_parent)},
    {0},
};

static char *parse_error; /* or NULL */

static void keep_parse_error(const char *message)
{
    free(parse_error);
    parse_error = copy_string(message);
}

void driver_keep_messages(void)
{
    complain_set_listener(keep_parse_error);
}

int driver_open_result(struct driver *driver, struct run_options *options)
{
    complain_set_listener(NULL);
    AUTO_FREE char *message = TAKE(parse_error);
    struct result **result = &options->session.result;
    if (!driver->result_path)
        return 0;
    (void)launch_reserve_standard_descriptors(); /* the run fails later if this does */
    int error = result_open(driver->result_path, result);
    if (*result && message)
        outcome_add_message(result_outcome(*result), message);
    return error;
}

/*
 * An orphan has a new parent, which the kernel does not tell from the first. But a process starts
 * in its parent's session and can leave it only to lead its own, so a parent elsewhere adopted it.
 */
static bool is_adopted(pid_t parent)
{
    pid_t session = getsid(0);
    pid_t parents = getsid(parent);
    return session != getpid() && parents >= 0 && parents != session;
}

static int read_named_parent(int64_t *parent)
{
    const char *text = getenv(PARENT_VARIABLE);
    if (text && (quantity_parse_count(text, parent) < 0 || *parent < 1)) {
        complain(PARENT_VARIABLE " takes a process id, not \"%s\"", text);
        return -EINVAL;
    }
    return errno_of(unsetenv(PARENT_VARIABLE));
}

/* A pidfd stands for the whole process, whereas PR_SET_PDEATHSIG follows one of its threads. */
static int watch_parent(struct run_options *options)
{
    int64_t named = 0;
    if (read_named_parent(&named) < 0)
        return -EINVAL;
    pid_t parent = getppid();
    if (parent == 0) /* it is outside this pid namespace, where no pidfd can be had */
        return errno_of(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0));
    AUTO_FD int process = errno_of(syscall(__NR_pidfd_open, parent, 0));
    if ((named ? named != parent : is_adopted(parent)) || getppid() != parent) {
        complain("the process that started stile has ended, so nothing was run "
                 "(--die-with-parent)");
        return -ESRCH;
    }
    int fd = process < 0 ? process : errno_of(fcntl(process, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (fd < 0) {
        complain("--die-with-parent: cannot watch process %d: %s", parent, strerror(-fd));
        return fd;
    }
    options->command.parent = fd;
    return 0;
}

static int check_descriptor(const char *option, const char *path, const struct run_options *options)
{
    int fd = path ? sink_named_fd(path) : -1;
    for (size_t i = 0; fd > STDERR_FILENO && i < options->command.kept_fd_count; i++) {
        if (options->command.kept_fds[i] == fd) {
            complain("%s %s: with --keep-fd %d the run could write there too; use a descriptor of "
                     "its own",
                     option, path, fd);
            return -EINVAL;
        }
    }
    return 0;
}

static int check_record(const char *option, const char *path, const struct run_options *options)
{
    const struct stat *result = result_file(options->session.result);
    struct stat file;
    if (path && options->session.name && sink_named_fd(path) >= 0) {
        complain("%s %s: a session outlasts this command and its descriptors; name a file or a "
                 "FIFO",
                 option, path);
        return -EINVAL;
    }
    if (path && result && S_ISREG(result->st_mode) && stat(path, &file) == 0 &&
        identity_is(identity_of(result), &file)) {
        complain("--result and %s name the same file; give each its own", option);
        return -EINVAL;
    }
    return check_descriptor(option, path, options);
}

static bool is_stdout(const char *path)
{
    return path && sink_named_fd(path) == STDOUT_FILENO;
}

/*
 * Where standard output carries the result, or is a socket that carries the log or stats, the
 * command's own output joins its standard error.
 */
static int withhold_stdout(struct driver *driver, struct session_options *options)
{
    const char **paths[] = {&options->audit_path, &options->stats_path};
    struct stat output;
    bool is_socket = fstat(STDOUT_FILENO, &output) == 0 && S_ISSOCK(output.st_mode);
    bool has_records = is_stdout(*paths[0]) || is_stdout(*paths[1]);
    if (!is_stdout(driver->result_path) && !(is_socket && has_records))
        return 0;
    int moved = has_records ? sink_duplicate(STDOUT_FILENO) : 0;
    int error = moved < 0 ? moved : errno_of(dup2(STDERR_FILENO, STDOUT_FILENO));
    if (error < 0) {
        complain("cannot keep standard output from the command: %s", strerror(-error));
        return error;
    }
    (void)snprintf(driver->stdout_path, sizeof(driver->stdout_path), "/dev/fd/%d", moved);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (is_stdout(*paths[i]))
            *paths[i] = driver->stdout_path;
    }
    return 0;
}

/* A descriptor that is not open now could later be one of stile's own. */
static int check_is_open(const char *option, const char *path)
{
    int fd = path ? sink_named_fd(path) : -1;
    if (fd < 0 || fcntl(fd, F_GETFD) == 0)
        return 0;
    complain("%s %s: that descriptor is not open", option, path);
    return -EBADF;
}

static bool is_named_result(int fd, const struct driver *driver, const struct run_options *options)
{
    const struct stat *result = result_file(options->session.result);
    struct stat file;
    return result && sink_named_fd(driver->result_path) < 0 && S_ISREG(result->st_mode) &&
           fstat(fd, &file) == 0 && identity_is(identity_of(result), &file);
}

/* The result's descriptor, or the parent's, could have the number of one that was not open. */
static int check_inherited(const struct driver *driver, const struct run_options *options)
{
    for (size_t i = 0; i <= STDERR_FILENO + options->command.kept_fd_count; i++) {
        int fd = i <= STDERR_FILENO ? (int)i : options->command.kept_fds[i - STDERR_FILENO - 1];
        if (i > STDERR_FILENO && fcntl(fd, F_GETFD) != 0) {
            complain("--keep-fd %d: that descriptor is not open", fd);
            return -EBADF;
        }
        if (is_named_result(fd, driver, options)) {
            complain("--result: the command would have %s open as descriptor %d; name another file",
                     driver->result_path, fd);
            return -EINVAL;
        }
    }
    return 0;
}

int driver_apply(struct driver *driver, struct run_options *options)
{
    struct session_options *session = &options->session;
    options->command.kill_after = driver->kill_after;
    options->command.is_measured = session->result != NULL;
    return check_inherited(driver, options) ?: check_descriptor("--result", driver->result_path, options) ?:
           check_is_open("--audit", session->audit_path) ?:
           check_is_open("--stats", session->stats_path) ?:
           check_record("--audit", session->audit_path, options) ?:
           check_record("--stats", session->stats_path, options) ?:
           withhold_stdout(driver, session) ?:
           driver->dies_with_parent ? watch_parent(options) : 0;
}

int driver_finish(struct run_options *options, int status)
{
    status = result_write(options->session.result, status);
    result_free(TAKE(options->session.result));
    return status;
}
