#include "supervisor/report/audit.h"

#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/text.h"
#include "supervisor/core/sink.h"
#include "supervisor/report/event_json.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>

enum {
    FORMAT = 1,
};

static const char record_start[] = "{\"time\":\"";
static const char record_end[] = "}\n";

static int flush(struct audit *audit)
{
    int error = sink_write(audit->fd, &audit->record);
    if (error < 0)
        return error;
    audit->end += (off_t)audit->record.length;
    if (audit->is_hashed) {
        audit->hash_before = audit->hash;
        sha256_add(&audit->hash, audit->record.data, audit->record.length);
    }
    return 0;
}

static int hash_earlier_runs(struct audit *audit, int reader)
{
    char bytes[16 << 10];
    ssize_t count = 0;
    while (audit->is_hashed && (count = read(reader, bytes, sizeof(bytes))) > 0)
        sha256_add(&audit->hash, bytes, (size_t)count);
    return errno_of(count);
}

/* Moves to the end of an earlier log, and finishes a last line that was cut off. */
static int resume(struct audit *audit, const char *path)
{
    char first[sizeof(record_start)] = "";
    char last = '\n';
    AUTO_FD int reader = open(path, O_RDONLY | O_CLOEXEC);
    if (reader < 0 || pread(reader, first, sizeof(first) - 1, 0) < 0 ||
        pread(reader, &last, 1, audit->end - 1) < 0)
        return last_error();
    if (strcmp(first, record_start) != 0)
        return -EEXIST;
    int error = hash_earlier_runs(audit, reader);
    if (error < 0 || last == '\n')
        return error;
    buffer_add_char(&audit->record, '\n');
    return flush(audit);
}

static int prepare(struct audit *audit, const char *path)
{
    if (fstat(audit->fd, &audit->file) < 0)
        return last_error();
    if (!S_ISREG(audit->file.st_mode))
        return 0;
    if (flock(audit->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return -EWOULDBLOCK;
    audit->end = lseek(audit->fd, 0, SEEK_END);
    int error = audit->end > 0 ? resume(audit, path) : errno_of(audit->end);
    if (error == 0 && (audit->file.st_mode & ALLPERMS) != (S_IRUSR | S_IWUSR))
        error = errno_of(fchmod(audit->fd, S_IRUSR | S_IWUSR));
    return error;
}

int audit_open(struct audit *audit, const char *path, bool is_hashed)
{
    *audit = (struct audit){.is_hashed = is_hashed, .hash = sha256_start()};
    audit->fd = sink_open(path, S_IRUSR | S_IWUSR);
    int error = audit->fd < 0 ? audit->fd : prepare(audit, path);
    if (error == -EEXIST)
        complain("%s is not an audit log, so it was left alone; name another file", path);
    else if (error == -EWOULDBLOCK)
        complain("another run is writing the audit log %s; name another file", path);
    else if (error < 0)
        complain("cannot open the audit log %s: %s", path, strerror(-error));
    if (error < 0)
        audit_close(audit);
    return error;
}

void audit_close(struct audit *audit)
{
    scope_close(&audit->fd);
    buffer_free(&audit->record);
}

static struct buffer *begin(struct audit *audit, const char *op)
{
    int64_t microseconds = clock_ns(CLOCK_REALTIME) / 1000;
    struct tm utc;
    gmtime_r(&(time_t){microseconds / 1000000}, &utc);
    AUTO_FREE char *time = text_format("%04d-%02d-%02dT%02d:%02d:%02d.%06dZ", utc.tm_year + 1900,
                                       utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min,
                                       utc.tm_sec, (int)(microseconds % 1000000));
    buffer_truncate(&audit->record, 0);
    json_open(&audit->record, NULL, '{');
    json_put_string(&audit->record, "time", time);
    json_put_string(&audit->record, "op", op);
    return &audit->record;
}

bool audit_uses_default_profile(const struct policy *policy)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        const struct rule *rule = policy_rule(policy, i);
        if (rule->kind == RULE_SCRATCH && strcmp(rule->source, "default profile") == 0)
            return true;
    }
    return false;
}

int audit_start(struct audit *audit, const struct session *session, char *const *argv)
{
    const struct policy *policy = session->policy;
    struct buffer *record = begin(audit, "start");
    json_put_number(record, "format", FORMAT);
    json_open(record, "argv", '[');
    for (char *const *word = argv; *word; word++)
        json_put_string(record, NULL, *word);
    json_close(record, ']');
    json_put_string_if_set(record, "cwd", policy_cwd(policy));
    json_put_string_if_set(record, "home", policy_home(policy));
    json_put_string_if_set(record, "tmpdir", session->tmpdir);
    json_put_string(record, "reads",
                    session->supervised_reads ? "supervisor"
                    : session->reports_reads  ? "reported"
                                              : "kernel");
    json_put_flag_if_set(record, "profile", audit_uses_default_profile(policy));
    buffer_add(record, record_end);
    return flush(audit);
}

int audit_exit(struct audit *audit, int status)
{
    json_put_number(begin(audit, "exit"), "status", status);
    buffer_add(&audit->record, record_end);
    return flush(audit);
}

/* A record in a pipe cannot be amended, so it is held back. This checks that the pipe has room. */
static int defer(struct audit *audit)
{
    struct pollfd log = {.fd = audit->fd, .events = POLLOUT};
    if (TEMP_FAILURE_RETRY(poll(&log, 1, -1)) < 0)
        return last_error();
    audit->deferred = log.revents == POLLOUT;
    return audit->deferred ? 0 : -EPIPE;
}

int audit_event(struct audit *audit, const struct actor *actor, const struct event *event,
                bool is_intent)
{
    struct buffer *record = begin(audit, event_op_name(event->op));
    event_add_record(record, actor, event);
    buffer_add(record, record_end);
    return is_intent && !S_ISREG(audit->file.st_mode) ? defer(audit) : flush(audit);
}

int audit_amend(struct audit *audit, int result)
{
    struct buffer *record = &audit->record;
    if (result >= 0 && !audit->deferred)
        return 0;
    if (!audit->deferred) {
        audit->end -= (off_t)record->length;
        audit->hash = audit->hash_before;
        if (lseek(audit->fd, audit->end, SEEK_SET) < 0)
            return last_error();
    }
    audit->deferred = false;
    buffer_truncate(record, record->length - strlen(record_end));
    event_add_error(record, result);
    buffer_add(record, record_end);
    return flush(audit);
}
