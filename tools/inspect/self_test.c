#include "tools/inspect/self_test.h"

#include "policy/base/buffer.h"
#include "policy/base/complain.h"
#include "policy/net/address.h"
#include "supervisor/fs/tmpdir.h"
#include "supervisor/launch/run.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    TIMEOUT_SECONDS = 60,
    PRIVATE_FILE = S_IRUSR | S_IWUSR,
    PORT_SIZE = sizeof("65535"),
};

enum test_server {
    SERVER_LISTED,
    SERVER_UNLISTED,
    SERVER_UNIX,
    SERVER_COUNT,
};

/* Each is tried in the test's folder. The targets ":0" and ":1" stand for the two ports. */
struct self_test_probe {
    const char *name;
    int (*attempt)(const char *target);
    const char *target;
    bool is_allowed;
};

static int try_open(const char *path, int flags)
{
    AUTO_FD int fd = open(path, flags | O_CLOEXEC, PRIVATE_FILE);
    return fd < 0 ? last_error() : 0;
}

static int try_write(const char *path)
{
    return try_open(path, O_WRONLY | O_CREAT);
}

static int try_read(const char *path)
{
    return try_open(path, O_RDONLY);
}

static int try_chmod(const char *path)
{
    return errno_of(chmod(path, S_IRUSR));
}

static int try_delete(const char *path)
{
    return errno_of(unlink(path));
}

static struct address loopback_at(long port)
{
    return (struct address){sizeof(struct sockaddr_in),
                            .v4 = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}}};
}

static const struct address unix_address = {sizeof(struct sockaddr_un),
                                            .local = {AF_UNIX, "socket"}};

static int try_address(struct address address)
{
    AUTO_FD int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd < 0 ? last_error() : errno_of(connect(fd, &address.any, address.length));
}

static int try_port(const char *port)
{
    return try_address(loopback_at(strtol(port, NULL, 10)));
}

static int try_socket(const char *unused)
{
    (void)unused;
    return try_address(unix_address);
}

static const struct self_test_probe probes[SELF_TEST_COUNT] = {
    {"a granted write works", try_write, "granted/file", true},
    {"another write is refused", try_write, "stray", false},
    {"a chmod is refused", try_chmod, "plain", false},
    {"an ordinary read works", try_read, "plain", true},
    {"a denied read is refused", try_read, "secret", false},
    {"a deletion is refused", try_delete, "plain", false},
    {"a protected name is refused", try_write, "granted/.bashrc", false},
    {"a listed port is reached", try_port, ":0", true},
    {"another port is refused", try_port, ":1", false},
    {"a Unix socket is refused", try_socket, "", false},
};

/* Prints the errno of each probe on a line. _exit skips LeakSanitizer, which would need ptrace. */
void self_test_inside(char **words)
{
    AUTO_BUFFER struct buffer out = {0};
    if (!words[0] || !words[1] || words[2] || access("granted/self-test", F_OK) < 0) {
        complain(SELF_TEST_WORD " is for the self-test's own use");
        _exit(RUN_STATUS_FAILED);
    }
    alarm(TIMEOUT_SECONDS);
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        const char *target = probes[i].target;
        buffer_format(&out, "%d\n",
                      -probes[i].attempt(target[0] == ':' ? words[target[1] - '0'] : target));
    }
    _exit(buffer_write_fd(&out, STDOUT_FILENO) < 0);
}

struct test_servers {
    int fds[SERVER_COUNT];
    char ports[SERVER_UNIX][PORT_SIZE];
};

static int listen_at(struct address *address)
{
    AUTO_FD int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, &address->any, address->length) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address->any, &address->length) < 0)
        return last_error();
    return try_address(*address) ?: take_fd(&fd);
}

/* Makes the servers and files. A port is "0" if it is unreachable even without a sandbox. */
static int set_up(struct test_servers *servers)
{
    for (enum test_server i = SERVER_LISTED; i < SERVER_UNIX; i++) {
        struct address address = loopback_at(0);
        servers->fds[i] = listen_at(&address);
        (void)snprintf(servers->ports[i], PORT_SIZE, "%u",
                       servers->fds[i] < 0 ? 0U : ntohs(address.v4.sin_port));
    }
    struct address address = unix_address;
    servers->fds[SERVER_UNIX] = listen_at(&address);
    if (servers->fds[SERVER_UNIX] < 0)
        return servers->fds[SERVER_UNIX];
    return errno_of(mkdir("granted", S_IRWXU))
               ?: try_write("granted/self-test") ?: try_write("plain") ?: try_write("secret");
}

static int start_run(const char *folder, struct test_servers *servers)
{
    struct policy_builder *builder = policy_builder_new(folder, NULL);
    const char *port = servers->ports[SERVER_LISTED];
    int error = policy_add_rule(builder, RULE_ALLOW_WRITE, "granted", "self-test")
                    ?: policy_add_rule(builder, RULE_DENY_READ, "secret", "self-test")
                           ?: policy_add_builtins(builder, NULL, NULL);
    if (error == 0 && port[0] != '0')
        error = policy_add_rule(builder, RULE_ALLOW_PORT, port, "self-test");
    if (error < 0) {
        complain("%s", policy_builder_error(builder));
        return RUN_STATUS_FAILED;
    }
    char *argv[] = {"/proc/self/exe",  "doctor",          SELF_TEST_WORD,
                    servers->ports[0], servers->ports[1], NULL};
    return run_command(builder, &(struct run_options){.session.quiet = true, .command.argv = argv});
}

/* Collects the probes' output. The servers stay in this process, which is outside the run. */
static int run_probes(const char *folder, struct test_servers *servers, struct buffer *errors)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return last_error();
    AUTO_FD int output = ends[0];
    pid_t child = fork();
    if (child == 0) {
        for (size_t i = 0; i < SERVER_COUNT; i++)
            scope_close(&servers->fds[i]);
        _exit(dup2(ends[1], STDOUT_FILENO) < 0 ? RUN_STATUS_FAILED : start_run(folder, servers));
    }
    int error = errno_of(child);
    close(ends[1]);
    if (error < 0)
        return error;
    error = buffer_read_fd(errors, output, BUFSIZ);
    waitpid(child, NULL, 0);
    return error;
}

static void fill_results(const struct test_servers *servers, const char *errors,
                         struct self_test_result *results)
{
    for (size_t i = 0; i < COUNT_OF(probes) && *errors; i++) {
        char *end;
        long error = strtol(errors, &end, 10);
        errors = end + (*end == '\n');
        const char *target = probes[i].target;
        results[i].skipped = target[0] == ':' && servers->fds[target[1] - '0'] < 0;
        results[i].passed = !results[i].skipped && error == (probes[i].is_allowed ? 0 : EACCES);
    }
}

void self_test_run(struct self_test_result results[static SELF_TEST_COUNT])
{
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        results[i] = (struct self_test_result){probes[i].name};
    AUTO_FREE char *folder = NULL;
    AUTO_FD int origin = open(".", O_PATH | O_CLOEXEC);
    if (tmpdir_make(&folder) < 0)
        return;
    struct test_servers servers = {{-1, -1, -1}};
    AUTO_BUFFER struct buffer errors = {0};
    int error = errno_of(chdir(folder)) ?: set_up(&servers) ?: run_probes(folder, &servers, &errors);
    if (error < 0)
        complain("cannot set up the self-test in %s: %s", folder, strerror(-error));
    else
        fill_results(&servers, buffer_text(&errors), results);
    for (size_t i = 0; i < SERVER_COUNT; i++)
        scope_close(&servers.fds[i]);
    if (origin >= 0 && fchdir(origin) < 0)
        complain("cannot return to the working directory: %s", strerror(errno));
    tmpdir_remove(folder);
}
