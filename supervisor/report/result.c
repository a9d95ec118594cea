#include "supervisor/report/result.h"

#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/text.h"
#include "supervisor/core/sink.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>

enum {
    FORMAT = 1,
};

static const char file_start[] = "{\"format\":1,\"reason\":";
static const int stop_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

struct result {
    char *name; /* as it was given */
    char *path; /* or NULL */
    int fd;
    struct stat file;
    int64_t opened_ns;
    volatile pid_t writer;
    volatile bool is_written;
    int stop_signal;         /* that a program sent to stile, or 0 */
    int key_signal;          /* that the terminal sent, or 0 */
    struct outcome *outcome; /* `own`, or in the supervisor `shared` */
    struct outcome *shared;  /* or NULL */
    struct outcome own;
    struct buffer early[COUNT_OF(stop_signals)]; /* ready for a signal handler to write */
};

/* For the signal handler and the listener of messages, which get no argument. */
static struct result *current;

static void put_seconds(struct buffer *out, const char *key, int64_t microseconds)
{
    buffer_format(out, ",\"%s\":%" PRId64 ".%06" PRId64, key, microseconds / 1000000,
                  microseconds % 1000000);
}

static const char *reason_of(const struct outcome *outcome, int status, int stop_signal)
{
    if (outcome->limit[0] && status != RUN_STATUS_FAILED)
        return outcome->limit;
    if (!outcome->has_ended || outcome->has_failed || outcome->is_orphaned || stop_signal ||
        status != outcome->status)
        return "error";
    return outcome->signal ? "signal" : "exit";
}

static void put_message(struct buffer *out, const struct outcome *outcome, int stop_signal)
{
    AUTO_FREE char *stopped =
        stop_signal ? text_format("stile was told to stop by SIG%s", sigabbrev_np(stop_signal))
                    : NULL;
    const char *said = outcome->message[0] ? outcome->message : "the run was cut short";
    json_put_string(out, "message",
                    outcome->is_orphaned ? "the process that started stile has ended"
                                         : stopped ?: said);
}

static void format(struct buffer *out, const struct outcome *outcome, int status, int stop_signal,
                   int64_t microseconds)
{
    const char *reason = reason_of(outcome, status, stop_signal);
    json_open(out, NULL, '{');
    json_put_number(out, "format", FORMAT);
    json_put_string(out, "reason", reason);
    json_put_number(out, "status", status);
    if (strcmp(reason, "signal") == 0)
        json_put_number(out, "signal", outcome->signal);
    if (strcmp(reason, "error") == 0)
        put_message(out, outcome, stop_signal);
    put_seconds(out, "wall_seconds", microseconds);
    put_seconds(out, "cpu_seconds", outcome->cpu_microseconds);
    json_put_number(out, "peak_memory_bytes", outcome->peak_memory);
    json_put_number(out, "refusals", (int64_t)outcome->refusals);
    buffer_format(out, ",\"refused\":[%s]", outcome->refused);
    if (outcome->log_sha256[0]) {
        json_put_string(out, "log_sha256", outcome->log_sha256);
        json_put_number(out, "log_bytes", (int64_t)outcome->log_bytes);
    }
    buffer_add(out, "}\n");
}

/* The handler is reset as it is entered, so the signal then takes its default action. */
static void write_early(int number)
{
    for (size_t i = 0; current && i < COUNT_OF(stop_signals); i++) {
        if (stop_signals[i] == number && current->writer == getpid() && !current->is_written)
            (void)sink_write(current->fd, &current->early[i]); // NOLINT(bugprone-signal-handler)
    }
    (void)raise(number);
}

/* A signal that is ignored stays so. exec resets the others, so the command sees no change. */
static void catch_early_signals(struct result *result)
{
    struct sigaction action = {.sa_handler = write_early, .sa_flags = (int)SA_RESETHAND};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        int number = stop_signals[i];
        struct sigaction before;
        format(&result->early[i], &result->own, RUN_STATUS_SIGNALLED + number, number, 0);
        if (sigaction(number, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(number, &action, NULL);
    }
}

static void keep_message(const char *text)
{
    if (!text_starts_with(text, "warning: "))
        outcome_add_message(current->outcome, text);
}

/* O_EXCL follows no link: an earlier run may have left one, to have a file made elsewhere. */
static int open_named(const char *path)
{
    int flags = O_WRONLY | O_NOCTTY | O_CLOEXEC;
    int fd = errno_of(open(path, flags | O_CREAT | O_EXCL, DEFFILEMODE));
    return fd == -EEXIST ? errno_of(open(path, flags)) : fd;
}

static char *absolute(const char *path)
{
    AUTO_FREE char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    return here ? text_format("%s/%s", here, path) : copy_string(path);
}

static int open_file(struct result *result)
{
    const char *name = result->name;
    int inherited = sink_named_fd(name);
    result->fd = inherited >= 0 ? sink_duplicate(inherited) : open_named(name);
    if (result->fd < 0 || fstat(result->fd, &result->file) < 0)
        return result->fd < 0 ? result->fd : last_error();
    if (S_ISREG(result->file.st_mode) || S_ISFIFO(result->file.st_mode))
        result->path = inherited >= 0 ? realpath(name, NULL) : absolute(name);
    if (inherited >= 0 || !S_ISREG(result->file.st_mode))
        return 0;
    if (flock(result->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return -EWOULDBLOCK;
    return sink_check_contents(name, file_start) ?: errno_of(ftruncate(result->fd, 0));
}

int result_open(const char *path, struct result **result)
{
    struct result *made = NEW(struct result);
    made->name = copy_string(path);
    made->opened_ns = clock_ns(CLOCK_MONOTONIC);
    made->writer = getpid();
    made->outcome = &made->own;
    int error = open_file(made);
    if (error == -EEXIST)
        complain("%s holds something other than a result, so it was left alone; name another file",
                 path);
    else if (error == -EWOULDBLOCK)
        complain("another run is to write its result to %s; name another file", path);
    else if (error < 0)
        complain("--result: cannot open %s: %s", path, strerror(-error));
    if (error < 0) {
        result_free(made);
        return error;
    }
    *result = current = made;
    complain_set_listener(keep_message);
    catch_early_signals(made);
    return 0;
}

void result_free(struct result *result)
{
    if (!result)
        return;
    complain_set_listener(NULL);
    current = NULL;
    if (result->shared)
        munmap(result->shared, sizeof(*result->shared));
    for (size_t i = 0; i < COUNT_OF(result->early); i++)
        buffer_free(&result->early[i]);
    scope_close(&result->fd);
    free(result->name);
    free(result->path);
    free(result);
}

void result_take_over(struct result *result)
{
    if (result)
        result->writer = getpid();
}

const struct stat *result_file(const struct result *result)
{
    return result ? &result->file : NULL;
}

const char *result_path(const struct result *result)
{
    return result ? result->path : NULL;
}

int result_before_fork(struct result *result)
{
    if (!result)
        return 0;
    void *shared = mmap(NULL, sizeof(struct outcome), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return last_error();
    result->shared = shared;
    return 0;
}

void result_after_fork(struct result *result, bool is_supervisor)
{
    if (result && is_supervisor)
        result->outcome = result->shared;
    else if (result)
        (void)madvise(result->shared, sizeof(*result->shared), MADV_DONTFORK);
}

struct outcome *result_outcome(struct result *result)
{
    return result ? result->outcome : NULL;
}

void result_note_failure(struct result *result)
{
    if (result)
        result->outcome->has_failed = true;
}

void result_adopt(struct result *result, const struct outcome *outcome)
{
    if (!result)
        return;
    AUTO_FREE char *said = copy_string(result->own.message);
    memcpy(&result->own, outcome, sizeof(*outcome));
    outcome_add_message(&result->own, said);
}

void result_add_printed(struct result *result, const char *lines)
{
    static const char prefix[] = "stile: ";
    AUTO_FREE char *copy = copy_string(lines);
    for (char *rest = copy, *line; result && (line = strsep(&rest, "\n"));)
        keep_message(text_starts_with(line, prefix) ? line + strlen(prefix) : line);
}

void result_collect(struct result *result)
{
    if (result)
        result_adopt(result, result->shared);
}

void result_hear_signal(struct result *result, int signal, bool is_from_terminal)
{
    for (size_t i = 0; result && i < COUNT_OF(stop_signals); i++) {
        if (stop_signals[i] == signal)
            *(is_from_terminal ? &result->key_signal : &result->stop_signal) = signal;
    }
}

/* Whoever reads the result goes by its path, and would be deceived by another file there. */
static bool is_in_place(const struct result *result)
{
    struct stat now;
    return !result->path || sink_named_fd(result->name) >= 0 ||
           (stat(result->path, &now) == 0 && identity_is(identity_of(&result->file), &now));
}

int result_write(struct result *result, int status)
{
    if (!result || result->is_written)
        return status;
    result->is_written = true;
    if (!is_in_place(result)) {
        complain("--result: %s was moved or replaced during the run; do not trust what is there",
                 result->name);
        status = RUN_STATUS_FAILED;
    }
    /* An interactive program takes ^C in its stride, and that is no request to stile. */
    bool key_ended_it = result->key_signal && status == RUN_STATUS_SIGNALLED + result->key_signal;
    AUTO_BUFFER struct buffer text = {0};
    format(&text, result->outcome, status, key_ended_it ? result->key_signal : result->stop_signal,
           (clock_ns(CLOCK_MONOTONIC) - result->opened_ns) / 1000);
    int error = sink_write(result->fd, &text);
    if (error == 0)
        return status;
    complain("--result: cannot write %s: %s", result->name, strerror(-error));
    return RUN_STATUS_FAILED;
}

void result_write_for_keeper(struct result *result, int status)
{
    if (!result)
        return;
    result->stop_signal = SIGKILL; /* the keeper holds every signal that can be held */
    (void)result_write(result, status);
}
