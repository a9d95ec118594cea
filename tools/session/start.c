#include "tools/session/start.h"

#include "arch/abi.h"
#include "policy/base/complain.h"
#include "policy/base/quantity.h"
#include "policy/base/text.h"
#include "policy/rules/renewal.h"
#include "supervisor/core/arguments.h"
#include "supervisor/launch/run.h"
#include "tools/cli/folders.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define IDLE_VARIABLE "STILE_SESSION_IDLE"

enum {
    IDLE_SECONDS = 4 * 60 * 60,
};

struct startup {
    const struct place *place;
    const struct session_plan *plan;
    struct start_options *chosen;
    int lock;
    struct session_setup setup;
};

static int read_idle_time(int *seconds)
{
    const char *text = getenv(IDLE_VARIABLE);
    int64_t value = IDLE_SECONDS;
    if (text && *text && (quantity_parse_count(text, &value) < 0 || value < 1 || value > INT_MAX)) {
        complain(IDLE_VARIABLE " takes a whole number of seconds, at least 1, not \"%s\"", text);
        return -EINVAL;
    }
    *seconds = (int)value;
    return 0;
}

/* The session must not hold a client's pipes open, nor any other of its descriptors. */
static void close_others(const struct startup *startup)
{
    const struct session_setup *setup = &startup->setup;
    AUTO_DIR DIR *listing = opendir("/proc/self/fd");
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        int fd = (int)strtol(item->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != dirfd(listing) && fd != startup->lock &&
            fd != setup->listener && fd != setup->messages && fd != setup->folder)
            close(fd);
    }
}

/* Each command brings its own limits, and the first one's must not bind others. */
static void raise_soft_limits(void)
{
    for (int kind = 0; kind < RLIMIT_NLIMITS; kind++) {
        struct rlimit limit;
        if (kind != RLIMIT_STACK && kind != RLIMIT_CORE && getrlimit(kind, &limit) == 0)
            setrlimit(kind, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
}

static char **copy_words(char *const *first, char *const *more)
{
    ARRAY(char *) list = {0};
    for (; *first; first++)
        *ARRAY_ADD(list) = copy_string(*first);
    for (; more && *more; more++)
        *ARRAY_ADD(list) = copy_string(*more);
    *ARRAY_ADD(list) = NULL;
    return list.items;
}

/* With the first command's line left there, `pkill -f` for that command would hit the session. */
static void show_name(const char *name)
{
    struct arguments own;
    if (arguments_find(&own) < 0 || own.size == 0)
        return;
    memset(own.start, 0, own.size);
    (void)snprintf(own.start, own.size, "session %s", name);
}

/* Leaves the way to the audit log under the session's name, or removes that of an earlier one. */
static void link_log(const char *name, const char *audit_path)
{
    AUTO_FREE char *link = session_log_path(name);
    struct stat status;
    if (lstat(link, &status) == 0 && S_ISLNK(status.st_mode))
        unlink(link);
    if (*audit_path && strcmp(audit_path, link) != 0 &&
        ((unlink(link) < 0 && errno != ENOENT) || symlink(audit_path, link) < 0))
        complain("warning: cannot link %s to the audit log: %s", link, strerror(errno));
}

static int open_channels(struct startup *startup)
{
    struct session_setup *setup = &startup->setup;
    pid_t owner = startup->chosen->terms.owner;
    int ends[2];
    AUTO_FD int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nothing < 0 || dup2(nothing, STDOUT_FILENO) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return last_error();
    setup->starter = ends[0];
    AUTO_FD int input = ends[1];
    /*
     * Listening again makes this process the peer that clients see, in place of the first client.
     */
    if (dup2(input, STDIN_FILENO) < 0 || listen(setup->listener, SOMAXCONN) < 0)
        return last_error();
    setup->owner = owner ? errno_of(syscall(__NR_pidfd_open, owner, 0)) : -1;
    return owner && setup->owner < 0 ? setup->owner : 0;
}

static int run_starter(struct startup *startup)
{
    const struct terms *terms = &startup->chosen->terms;
    struct session_setup *setup = &startup->setup;
    char *project = (char *)policy_builder_cwd(startup->plan->builder);
    char **words =
        copy_words((char *[]){project, (char *)policy_builder_start(startup->plan->builder),
                              startup->chosen->audit_path, startup->chosen->stats_path, NULL},
                   startup->chosen->policy_words);
    char *name = copy_string(startup->place->name);
    struct run_options options = {
        .session = {.name = name,
                    .setup = setup,
                    .audit_path = *words[TERMS_AUDIT_PATH] ? words[TERMS_AUDIT_PATH] : NULL,
                    .stats_path = *words[TERMS_STATS_PATH] ? words[TERMS_STATS_PATH] : NULL,
                    .state_folder = folders_state(),
                    .advises_keys = terms->advises_keys,
                    .backend = terms->backend,
                    .assumed_kernel = terms->assumed_kernel},
        .command.argv = (char *[]){"stile", "session", name, NULL},
    };
    memcpy(options.command.limits, terms->limits, sizeof(terms->limits));
    setup->terms_words = words;
    show_name(name);
    link_log(name, words[TERMS_AUDIT_PATH]);
    if (startup->plan->variables)
        preset_set_variables(startup->plan->variables);
    if (chdir(project) == 0)
        return run_command(startup->plan->builder, &options);
    complain("cannot enter %s: %s", project, strerror(errno));
    return RUN_STATUS_FAILED;
}

/* Forks again, so that the session is no descendant of the client for anyone to kill with it. */
static int detach(struct startup *startup, int output)
{
    pid_t keeper = dup2(output, STDERR_FILENO) < 0 || setsid() < 0 ? -1 : fork();
    if (keeper > 0)
        return 0;
    int error = errno_of(keeper);
    close_others(startup);
    raise_soft_limits();
    if (error < 0 || (error = open_channels(startup)) < 0)
        complain("cannot start the session: %s", strerror(-error));
    int status = error < 0 ? RUN_STATUS_FAILED : run_starter(startup);
    server_remove_files(&startup->setup);
    close(startup->lock);
    return status;
}

/* Returns a socket that is connected to the new session. */
static int fork_session(struct startup *startup)
{
    int ends[2];
    AUTO_FD int listener = startup->setup.listener = place_listen(startup->place);
    AUTO_FD int socket = listener < 0 ? listener : place_connect(startup->place);
    if (socket < 0)
        return socket;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return last_error();
    startup->setup.messages = ends[0];
    AUTO_FD int output = ends[1];
    pid_t child = errno_of(fork());
    if (child == 0)
        _exit(detach(startup, output));
    if (child < 0)
        return child;
    (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return take_fd(&socket);
}

int session_start(const struct place *place, int *lock, const struct session_plan *plan,
                  struct start_options *chosen, struct connection *connection)
{
    chosen->terms.started = time(NULL);
    struct startup startup = {place, plan, chosen, *lock,
                              .setup = {.messages = -1,
                                        .folder = place->folder,
                                        .socket_name = place->socket_name,
                                        .lock_name = place->lock_name,
                                        .terms = &chosen->terms,
                                        .terms_size = sizeof(chosen->terms)}};
    if (read_idle_time(&startup.setup.idle_seconds) < 0)
        return -EINVAL;
    int socket = fork_session(&startup);
    AUTO_FD int messages = startup.setup.messages;
    scope_close(lock);
    if (socket < 0) {
        complain("cannot start the session %s: %s", place->name, strerror(-socket));
        return -EINVAL;
    }
    int error = connection_greet(place, socket, connection);
    if (error == -ECONNREFUSED) {
        connection_print_messages(messages, true);
        complain("the session %s did not start", place->name);
    }
    return error;
}
