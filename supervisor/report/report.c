#include "supervisor/report/report.h"

#include "supervisor/report/audit.h"
#include "supervisor/report/refusals.h"
#include "supervisor/report/summary.h"

struct report {
    report_listener *listener; /* or NULL */

    /* Held from report_intent to report_outcome, so the log has the changes in their order. */
    pthread_mutex_t log_lock;
    bool has_log;
    bool log_failed;
    char *log_path;
    struct audit audit;

    pthread_mutex_t summary_lock;
    struct summary summary;
    struct buffer command; /* the command line, for ignoreViolations to match */
};

int report_new(const struct session_options *options, char *const *argv, struct report **report)
{
    AUTO_FREE struct report *made = NEW(struct report);
    made->has_log = options->audit_path != NULL;
    int error = made->has_log ? audit_open(&made->audit, options->audit_path) : 0;
    if (error < 0)
        return error;
    if (S_ISREG(made->audit.file.st_mode))
        made->log_path = realpath(options->audit_path, NULL);
    pthread_mutex_init(&made->log_lock, NULL);
    pthread_mutex_init(&made->summary_lock, NULL);
    for (char *const *word = argv; *word; word++)
        buffer_format(&made->command, word == argv ? "%s" : " %s", *word);
    *report = TAKE(made);
    return 0;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    if (report->has_log)
        audit_close(&report->audit);
    summary_free(&report->summary);
    buffer_free(&report->command);
    free(report->log_path);
    free(report);
}

void report_set_listener(struct report *report, report_listener *listener)
{
    report->listener = listener;
}

const char *report_log_path(const struct report *report)
{
    return report->log_path;
}

bool report_is_log(const struct report *report, const struct stat *file)
{
    return report->log_path && identity_is(identity_of(&report->audit.file), file);
}

/* After one failure the log may end mid-line, so nothing more is written or allowed. */
static int check_write(struct session *session, int error)
{
    if (error < 0 && !session->report->log_failed) {
        session->report->log_failed = true;
        session_fail(session, "cannot write the audit log %s: %s", session->options->audit_path,
                     strerror(-error));
    }
    return error < 0 ? -EACCES : 0;
}

static int log_event(struct session *session, const struct actor *actor, const struct event *event,
                     bool is_intent)
{
    struct report *report = session->report;
    if (report->log_failed)
        return -EACCES;
    return check_write(session, audit_event(&report->audit, actor, event, is_intent));
}

static void summarize(struct session *session, const struct event *event)
{
    struct report *report = session->report;
    if (event->routine || (event->verdict.allow && !event->flagged))
        return;
    AUTO_FREE char *target = summary_target(event);
    if (policy_is_muted(session->policy, buffer_text(&report->command), target))
        return;
    refusals_add(session, event);
    if (session->options->quiet)
        return;
    LOCKED(&report->summary_lock);
    summary_add(&report->summary, session, event, target);
}

int report_event_by(struct session *session, const struct actor *actor, const struct event *event)
{
    summarize(session, event);
    if (!event->verdict.allow && !event->routine && session->report->listener)
        session->report->listener(session, actor, event);
    if (!session->report->has_log)
        return 0;
    LOCKED(&session->report->log_lock);
    return log_event(session, actor, event, false);
}

/* Finding out who called costs system calls, and only the log and a listener need it. */
struct actor report_actor(struct call *call)
{
    if (!call->session->report->has_log && !call->session->report->listener)
        return (struct actor){0};
    return (struct actor){call_pid(call), call_exe(call)};
}

int report_event(struct call *call, const struct event *event)
{
    struct actor actor = report_actor(call);
    return report_event_by(call->session, &actor, event);
}

int report_intent(struct call *call, const struct event *event)
{
    struct report *report = call->session->report;
    summarize(call->session, event);
    if (!report->has_log)
        return 0;
    struct actor actor = report_actor(call);
    pthread_mutex_lock(&report->log_lock);
    int error = log_event(call->session, &actor, event, true);
    if (error < 0)
        pthread_mutex_unlock(&report->log_lock);
    return error;
}

void report_outcome(struct call *call, int result)
{
    struct report *report = call->session->report;
    if (report->has_log) {
        check_write(call->session, audit_amend(&report->audit, result));
        pthread_mutex_unlock(&report->log_lock);
    }
}

int report_start(struct session *session, char *const *argv)
{
    struct report *report = session->report;
    if (!report->has_log)
        return 0;
    return check_write(session, audit_start(&report->audit, session, argv));
}

int report_finish(struct session *session, int status)
{
    struct report *report = session->report;
    (void)buffer_write_fd(&session->caps_met, STDERR_FILENO);
    summary_print(&report->summary, report->has_log);
    if (report->has_log && !report->log_failed &&
        check_write(session, audit_exit(&report->audit, status)) < 0)
        return RUN_STATUS_FAILED;
    return status;
}
