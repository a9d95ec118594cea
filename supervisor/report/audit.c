#include "supervisor/report/audit.h"

#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/logged.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/core/sink.h"
#include "supervisor/report/description.h"
#include "supervisor/report/event_json.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <sys/file.h>

enum {
    FORMAT = 1,
};

static const char record_start[] = "{\"time\":\"";
static const char record_end[] = "}\n";

static int append(struct audit *audit)
{
    int error = sink_write(audit->fd, &audit->record);
    if (error < 0)
        return error;
    audit->end += (off_t)audit->record.length;
    audit->hash_before = audit->hash;
    sha256_add(&audit->hash, audit->record.data, audit->record.length);
    return 0;
}

/* If the digest cannot be written, the log does not verify, so the run can go on. */
static int flush(struct audit *audit)
{
    redaction_apply(&audit->redaction, &audit->record);
    int error = append(audit);
    if (error < 0 || audit->digest_fd < 0)
        return error;
    audit->digest.bytes = (int64_t)audit->hash.length;
    sha256_get(&audit->hash, audit->digest.sha256);
    (void)digest_write(audit->digest_fd, &audit->digest);
    return 0;
}

/* Adds to the hash up to byte `end` of the file, or all of it if it is shorter. */
static int hash_up_to(struct audit *audit, int reader, int64_t end)
{
    char bytes[32 << 10];
    for (int64_t left; (left = end - (int64_t)audit->hash.length) > 0;) {
        ssize_t count =
            read(reader, bytes, (size_t)left < sizeof(bytes) ? (size_t)left : sizeof(bytes));
        if (count <= 0)
            return errno_of(count);
        sha256_add(&audit->hash, bytes, (size_t)count);
        audit->ends_mid_line = bytes[count - 1] != '\n';
    }
    return 0;
}

/* Hashes what the file holds, and compares it with `kept`, which may be NULL. */
static int hash_earlier_runs(struct audit *audit, int reader, const struct log_digest *kept)
{
    char found[SHA256_HEX_SIZE];
    int error = hash_up_to(audit, reader, kept ? kept->bytes : 0);
    sha256_get(&audit->hash, found);
    if (!kept)
        audit->earlier = "unknown";
    else if (strcmp(found, kept->sha256) != 0 || (kept->has_ended && audit->end != kept->bytes))
        audit->earlier = "changed";
    else
        audit->earlier = kept->has_ended ? "intact" : "killed";
    return error ?: hash_up_to(audit, reader, audit->end);
}

static int open_earlier_log(const char *path)
{
    char first[sizeof(record_start)] = "";
    AUTO_FD int reader = open(path, O_RDONLY | O_CLOEXEC);
    if (reader < 0 || pread(reader, first, sizeof(first) - 1, 0) < 0)
        return last_error();
    return strcmp(first, record_start) == 0 ? take_fd(&reader) : -EEXIST;
}

/*
 * Takes in an earlier log, and finishes a last line that was cut off. That is judged by the bytes
 * that were hashed: a `start` in the middle of a line would hide its `earlier` from --verify.
 */
static int resume(struct audit *audit, int reader, const struct log_digest *kept)
{
    int error = hash_earlier_runs(audit, reader, kept);
    if (error < 0 || !audit->ends_mid_line)
        return error;
    buffer_truncate(&audit->record, 0);
    buffer_add_char(&audit->record, '\n');
    return append(audit);
}

static void claim_digest(struct audit *audit, const char *path)
{
    const struct session *session = audit->session;
    audit->digest_fd = realpath(path, audit->digest.path)
                           ? digests_claim(session->state_folder, path, audit->digest.path)
                           : last_error();
    if (audit->digest_fd < 0 && !session->options->quiet && !session->options->result)
        complain("warning: cannot keep the log's digest in %s: %s; to verify the log later, set "
                 "XDG_STATE_HOME or take the digest from --result",
                 session->state_folder ?: "a state folder", strerror(-audit->digest_fd));
}

static int prepare(struct audit *audit, const char *path)
{
    if (fstat(audit->fd, &audit->file) < 0)
        return last_error();
    if (!S_ISREG(audit->file.st_mode))
        return 0;
    if (flock(audit->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return -EWOULDBLOCK;
    if ((audit->end = lseek(audit->fd, 0, SEEK_END)) < 0)
        return last_error();
    AUTO_FD int reader = audit->end ? open_earlier_log(path) : -1;
    if (audit->end && reader < 0)
        return reader;
    claim_digest(audit, path);
    struct log_digest kept;
    bool is_kept = audit->digest_fd >= 0 && digest_read(audit->digest_fd, &kept) == 0;
    audit->earlier = is_kept ? "removed" : NULL;
    int error = audit->end ? resume(audit, reader, is_kept ? &kept : NULL) : 0;
    if (error == 0 && (audit->file.st_mode & ALLPERMS) != (S_IRUSR | S_IWUSR))
        error = errno_of(fchmod(audit->fd, S_IRUSR | S_IWUSR));
    return error;
}

int audit_open(struct audit *audit, const struct session *session)
{
    const char *path = session->options->audit_path;
    sha256_allow_library();
    *audit = (struct audit){session, .hash = sha256_start(), .digest_fd = -1};
    memcpy(audit->digest.run, session->id, sizeof(audit->digest.run));
    audit->is_new_file = access(path, F_OK) < 0;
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

int audit_check_name(const struct audit *audit, const struct policy *policy)
{
    const char *path = audit->session->options->audit_path;
    struct stat name;
    if (!S_ISREG(audit->file.st_mode) || audit->end || sink_named_fd(path) >= 0 ||
        lstat(path, &name) < 0 || !S_ISLNK(name.st_mode))
        return 0;
    AUTO_FREE char *above = copy_string(path);
    AUTO_FREE char *folder = realpath(dirname(above), NULL);
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *link = path_absolute(folder ?: "/", slash ? slash + 1 : path);
    if (folder && !policy_check_path(policy, ACCESS_WRITE, link).allow)
        return 0;
    AUTO_FREE char *target = realpath(path, NULL);
    complain("--audit: %s is a symlink that a run could have made; remove it, or name %s if the "
             "log belongs there",
             path, target ?: "its target");
    if (target && audit->is_new_file)
        (void)unlink(target);
    return -ELOOP;
}

void audit_close(struct audit *audit)
{
    scope_close(&audit->fd);
    scope_close(&audit->digest_fd);
    buffer_free(&audit->record);
    redaction_free(&audit->redaction);
    buffer_free(&audit->policy);
}

/* `stile log --verify` looks for these members, and a start's `earlier`, at the head of a line. */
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
    json_put_string(&audit->record, "run", audit->digest.run);
    if (audit->has_started)
        json_put_number(&audit->record, "seq", ++audit->digest.seq);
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

static int finish_with_policy(struct audit *audit)
{
    buffer_add(&audit->record, ",\"policy\":");
    buffer_append(&audit->record, audit->policy.data, audit->policy.length);
    buffer_add(&audit->record, record_end);
    return flush(audit);
}

int audit_start(struct audit *audit, const struct command_options *command)
{
    const struct session *session = audit->session;
    audit->has_started = true;
    struct buffer *record = begin(audit, "start");
    json_put_number(record, "format", FORMAT);
    json_put_string_if_set(record, "earlier", audit->earlier);
    description_add(record, session, command);
    logged_policy_write(&audit->policy, session->policy, session->policy);
    return finish_with_policy(audit);
}

/* Writes a `rules` record if the calling thread judges by newer rules than the log holds. */
static int follow_policy(struct audit *audit)
{
    const struct session *session = audit->session;
    uint64_t number = live_policy_number(session);
    if (number <= audit->policy_number)
        return 0;
    audit->policy_number = number;
    AUTO_BUFFER struct buffer last = audit->policy;
    audit->policy = (struct buffer){0};
    logged_policy_write(&audit->policy, session_policy(session), session_host_policy(session));
    if (strcmp(buffer_text(&last), buffer_text(&audit->policy)) == 0)
        return 0;
    begin(audit, "rules");
    return finish_with_policy(audit);
}

/*
 * The keeper ends the log of a stuck supervisor, and learns from the kept digest how far that got.
 * It vouches for the log only if the file still matches.
 */
static int take_over(struct audit *audit)
{
    struct log_digest kept;
    bool is_kept = audit->digest_fd >= 0 && digest_read(audit->digest_fd, &kept) == 0 &&
                   strcmp(kept.run, audit->digest.run) == 0;
    AUTO_FD int reader = open_earlier_log(audit->digest.path);
    audit->hash = sha256_start();
    audit->end = lseek(audit->fd, 0, SEEK_END);
    int error = reader < 0 ? 0 : resume(audit, reader, is_kept ? &kept : NULL);
    if (reader < 0 || !is_kept || audit->end != kept.bytes || strcmp(audit->earlier, "killed") != 0)
        scope_close(&audit->digest_fd);
    audit->has_started = is_kept;
    audit->digest.seq = is_kept ? kept.seq : 0;
    return error;
}

int audit_exit(struct audit *audit, int status)
{
    live_policy_refresh(audit->session);
    int error = audit->has_started ? follow_policy(audit) : take_over(audit);
    if (error < 0)
        return error;
    json_put_number(begin(audit, "exit"), "status", status);
    buffer_add(&audit->record, record_end);
    audit->digest.has_ended = true;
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
    int error = follow_policy(audit);
    if (error < 0)
        return error;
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
