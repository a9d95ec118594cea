#include "tools/box/job.h"

#include "policy/base/arena.h"
#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "supervisor/core/options.h"
#include "supervisor/core/tree.h"
#include "tools/box/frame.h"
#include "tools/cli/commands.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    /* The keeper's descriptors 1, 2 and 3. The last is closed before the command starts. */
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_RESULT,
    STREAM_COUNT,
    /* How long a supervisor whose keeper was killed may take to end the run and tidy up. */
    TIDYING_MILLISECONDS = 10000,
};

struct stream {
    enum frame_kind kind;
    int64_t room; /* output beyond it is read and dropped */
    int reader, writer;
};

struct job {
    struct stream streams[STREAM_COUNT];
    int children;     /* a signalfd for SIGCHLD */
    pid_t keeper;     /* 0 once it has been reaped */
    int64_t deadline; /* for the supervisor of a killed keeper, else 0 */
    bool was_killed;
    int error; /* of the link to the driver */
};

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE};
static int null_fd = -1;

/* From here on a read finds the end and a write fails, also one that this signal interrupted. */
static void hang_up(int number)
{
    int saved = errno;
    (void)number;
    (void)dup2(null_fd, STDIN_FILENO);
    (void)dup2(null_fd, STDOUT_FILENO);
    errno = saved;
}

static void set_ending_signals(void (*handler)(int))
{
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        (void)signal(ending_signals[i], handler);
}

static sigset_t block_only(int number)
{
    sigset_t set;
    sigemptyset(&set);
    if (number)
        sigaddset(&set, number);
    (void)sigprocmask(SIG_SETMASK, &set, NULL);
    return set;
}

int box_prepare_jobs(void)
{
    null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (null_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return last_error();
    (void)signal(SIGCHLD, SIG_DFL);
    set_ending_signals(hang_up);
    block_only(SIGCHLD);
    return 0;
}

static void job_free(struct job *job)
{
    scope_close(&job->children);
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        scope_close(&job->streams[i].reader);
        scope_close(&job->streams[i].writer);
    }
}

/* The result has a socket, because no process can open one of those again through /proc. */
static int open_streams(struct job *job)
{
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        int ends[2];
        if ((i == STREAM_RESULT ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) < 0)
            return last_error();
        job->streams[i].reader = ends[0];
        job->streams[i].writer = ends[1];
        if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
            return last_error();
    }
    return 0;
}

/* There is no exec, so the words, which may hold secrets, are in no process's command line. */
static int become_keeper(const struct job *job, int folder, int input, char *const *words)
{
    set_ending_signals(SIG_DFL);
    block_only(0);
    bool failed = setsid() < 0 || fchdir(folder) < 0 || dup2(input, STDIN_FILENO) < 0;
    for (int i = 0; i < STREAM_COUNT; i++)
        failed = failed || dup2(job->streams[i].writer, i + 1) < 0;
    if (failed || close_range(STREAM_COUNT + 1, ~0U, 0) < 0) {
        complain("cannot start the job: %s", strerror(errno));
        return RUN_STATUS_FAILED;
    }
    ARRAY(char *) all = {0};
    *ARRAY_ADD(all) = "--result=/dev/fd/3";
    do
        *ARRAY_ADD(all) = *words;
    while (*words++);
    int status = command_run(all.items);
    free(all.items);
    return status;
}

static int start_keeper(struct job *job, int folder, int input, char *const *words)
{
    sigset_t signals = block_only(SIGCHLD);
    pid_t box = getpid();
    job->children = signalfd(-1, &signals, SFD_NONBLOCK);
    if (job->children < 0 || open_streams(job) < 0 || (job->keeper = fork()) < 0)
        return last_error();
    if (job->keeper == 0) {
        bool is_orphan = prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != box;
        _exit(is_orphan ? RUN_STATUS_FAILED : become_keeper(job, folder, input, words));
    }
    for (size_t i = 0; i < STREAM_COUNT; i++)
        scope_close(&job->streams[i].writer);
    return 0;
}

/* Returns whether there may be more to read at once. */
static bool pass_on(struct job *job, struct stream *stream)
{
    char chunk[FRAME_CHUNK_BYTES];
    int count = errno_of(read(stream->reader, chunk, sizeof(chunk)));
    if (count <= 0 && count != -EAGAIN)
        scope_close(&stream->reader);
    int64_t kept = count < stream->room ? count : stream->room;
    if (kept > 0 && job->error == 0) {
        stream->room -= kept;
        job->error = frame_send(stream->kind, chunk, (size_t)kept);
    }
    return count > 0;
}

static void hear_driver(struct job *job)
{
    AUTO_BUFFER struct buffer payload = {0};
    int kind = frame_receive(&payload);
    if (kind == FRAME_KILL)
        job->was_killed |= job->keeper > 0;
    else
        job->error = kind < 0 ? kind : -EPROTO;
}

/* A keeper that exits has ended its run. If it is killed, the supervisor becomes our child. */
static bool is_over(struct job *job)
{
    struct signalfd_siginfo unused;
    while (read(job->children, &unused, sizeof(unused)) > 0)
        continue;
    int status;
    pid_t child;
    while ((child = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        if (child != job->keeper)
            continue;
        job->keeper = 0;
        if (WIFSIGNALED(status))
            job->deadline = clock_ms() + TIDYING_MILLISECONDS;
    }
    if (child < 0 || (!job->keeper && !job->deadline))
        return true;
    if (job->keeper || clock_ms() < job->deadline)
        return false;
    AUTO_FD int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    tree_end(proc, false);
    return true;
}

static void attend(struct job *job)
{
    while (!is_over(job)) {
        if (job->keeper && (job->was_killed || job->error))
            (void)kill(job->keeper, SIGKILL);
        struct pollfd events[STREAM_COUNT + 2] = {
            [STREAM_COUNT] = {job->error ? -1 : STDIN_FILENO, POLLIN},
            {job->children, POLLIN},
        };
        for (size_t i = 0; i < STREAM_COUNT; i++)
            events[i] = (struct pollfd){job->streams[i].reader, POLLIN};
        (void)poll(events, COUNT_OF(events), clock_timeout(job->deadline ?: INT64_MAX));
        if (events[STREAM_COUNT].revents)
            hear_driver(job);
        for (size_t i = 0; i < STREAM_COUNT; i++) {
            if (events[i].revents)
                pass_on(job, &job->streams[i]);
        }
    }
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        while (job->error == 0 && pass_on(job, &job->streams[i]))
            continue;
    }
}

/* Sealed, so that a job cannot use its input as storage that no limit counts. */
static int receive_input(void)
{
    AUTO_FD int fd = errno_of(memfd_create("input", MFD_ALLOW_SEALING));
    int error = frame_receive_data(fd);
    if (error < 0)
        return error;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0 ||
        lseek(fd, 0, SEEK_SET) < 0)
        return last_error();
    return take_fd(&fd);
}

int box_run(int folder, char *const *words, int64_t limit)
{
    AUTO_FD int input = receive_input();
    CLEANUP(job_free)
    struct job job = {
        .streams = {{FRAME_STDOUT, limit, -1, -1},
                    {FRAME_STDERR, limit, -1, -1},
                    {FRAME_DATA, INT64_MAX, -1, -1}},
        .children = -1,
    };
    int error = input < 0 ? input : start_keeper(&job, folder, input, words);
    if (error < 0)
        return error;
    attend(&job);
    return job.error ?: job.was_killed;
}
