/* The start and the end of a run's report, and of each command's in a named session. */
#include "supervisor/report/content.h"
#include "supervisor/report/result.h"
#include "supervisor/report/state.h"

static void hearer_start(struct hearer *hearer, char *const *argv)
{
    clock_gettime(CLOCK_REALTIME_COARSE, &hearer->started); /* the clock of files' birth times */
    for (char *const *word = argv; *word; word++) {
        buffer_format(&hearer->command, word == argv ? "%s" : " %s", *word);
        buffer_append(&hearer->words, *word, strlen(*word) + 1);
    }
}

static void hearer_free(struct hearer *hearer)
{
    summary_free(&hearer->summary);
    buffer_free(&hearer->command);
    buffer_free(&hearer->words);
    advisor_free(&hearer->advisor);
    refusals_free(hearer->refusals);
}

int report_new(const struct session *session, char *const *argv, struct report **report)
{
    const struct session_options *options = session->options;
    AUTO_FREE struct report *made = NEW(struct report);
    made->has_log = options->audit_path != NULL;
    int error = made->has_log ? audit_open(&made->audit, session) : 0;
    if (error < 0)
        return error;
    if (S_ISREG(made->audit.file.st_mode))
        made->log_path = realpath(options->audit_path, NULL);
    made->lineage = lineage_new();
    pthread_mutex_init(&made->log_lock, NULL);
    pthread_mutex_init(&made->summary_lock, NULL);
    hearer_start(&made->run, argv);
    made->run.refusals = options->result ? refusals_new() : NULL;
    *report = TAKE(made);
    return 0;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    if (report->has_log)
        audit_close(&report->audit);
    hearer_free(&report->run);
    lineage_free(report->lineage);
    written_drain(&report->written, NULL, NULL);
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

int report_check_log(const struct report *report, const struct policy *policy)
{
    return report->has_log ? audit_check_name(&report->audit, policy) : 0;
}

void report_hide(struct report *report, const char *value, size_t length)
{
    if (report && report->has_log)
        redaction_add(&report->audit.redaction, value, length);
}

void report_contents(struct session *session, alias_test *is_alias)
{
    content_report(session, &session->report->written, is_alias);
}

int report_start(struct session *session, const struct command_options *command)
{
    struct report *report = session->report;
    if (!report->has_log)
        return 0;
    return report_check_write(session, audit_start(&report->audit, command));
}

void report_begin_job(struct session *session, pid_t leader, char *const *argv, bool has_result)
{
    struct report *report = session->report;
    LOCKED(&report->summary_lock);
    struct hearer *job = map_insert(&report->jobs, &leader, sizeof(leader), sizeof(*job));
    hearer_start(job, argv);
    job->refusals = has_result ? refusals_new() : NULL;
}

static void note_log(struct report *report, struct outcome *outcome)
{
    LOCKED(&report->log_lock);
    if (report->has_log && !report->log_failed) {
        sha256_get(&report->audit.hash, outcome->log_sha256);
        outcome->log_bytes = report->audit.hash.length;
    }
}

void report_job_outcome(struct session *session, pid_t leader, struct outcome *outcome)
{
    struct report *report = session->report;
    note_log(report, outcome);
    LOCKED(&report->summary_lock);
    struct hearer *job = map_find(&report->jobs, &leader, sizeof(leader));
    if (job && job->refusals)
        outcome_set_refusals(outcome, job->refusals);
}

static void add_summary(struct session *session, struct hearer *hearer, struct buffer *out)
{
    if (session->options->quiet)
        return;
    if (hearer->has_failed)
        suspects_add(&hearer->suspects, session, report_advisor_of(session, hearer), &hearer->words,
                     buffer_text(&hearer->command), &hearer->summary);
    const char *log =
        session->report->has_log ? "the audit log has them all" : "--audit FILE records them all";
    summary_text(&hearer->summary, hearer->has_failed,
                 session->options->name ? "'stile why' lists them" : log, log, out);
}

/* Moves to `out` what has not been said yet and belongs to no job. */
static void take_rest(struct session *session, struct buffer *out)
{
    struct report *report = session->report;
    AUTO_BUFFER struct buffer rest = {0};
    add_summary(session, &report->run, &rest);
    summary_free(&report->run.summary);
    report->run.summary = (struct summary){0};
    LOCKED(&session->caps_lock);
    buffer_add(out, buffer_text(&session->caps_met));
    buffer_free(&session->caps_met);
    if (rest.length && session->options->name)
        buffer_add(out, "stile: meanwhile, elsewhere in the session:\n");
    buffer_add(out, buffer_text(&rest));
}

void report_job_status(struct session *session, pid_t leader, int status)
{
    LOCKED(&session->report->summary_lock);
    struct hearer *job = map_find(&session->report->jobs, &leader, sizeof(leader));
    if (job)
        job->has_failed = status != 0;
}

void report_end_job(struct session *session, pid_t leader, struct buffer *out)
{
    struct report *report = session->report;
    LOCKED(&report->summary_lock);
    struct hearer *job = map_find(&report->jobs, &leader, sizeof(leader));
    if (!job)
        return;
    if (out) {
        add_summary(session, job, out);
        take_rest(session, out);
    }
    hearer_free(job);
    map_remove(&report->jobs, &leader, sizeof(leader));
}

int report_finish(struct session *session, int status)
{
    struct report *report = session->report;
    AUTO_BUFFER struct buffer text = {0};
    report->run.has_failed = status && status != RUN_STATUS_FAILED && !session->options->name;
    take_rest(session, &text);
    (void)buffer_write_fd(&text, STDERR_FILENO);
    /*
     * A keeper that reports for a stuck supervisor has seen neither the refusals nor the records.
     */
    struct outcome *outcome =
        session->supervisor == getpid() ? result_outcome(session->options->result) : NULL;
    if (outcome)
        outcome_set_refusals(outcome, report->run.refusals);
    if (report->has_log && !report->log_failed &&
        report_check_write(session, audit_exit(&report->audit, status)) < 0)
        return RUN_STATUS_FAILED;
    if (outcome)
        note_log(report, outcome);
    return status;
}
