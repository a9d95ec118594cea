#include "supervisor/report/report.h"

#include "supervisor/core/live_policy.h"
#include "supervisor/core/tree.h"
#include "supervisor/report/audit.h"
#include "supervisor/report/clues.h"
#include "supervisor/report/content.h"
#include "supervisor/report/lineage.h"
#include "supervisor/report/refusals.h"
#include "supervisor/report/result.h"
#include "supervisor/report/summary.h"
#include "supervisor/report/suspects.h"

/* Whose refusals are summed up together: a run, or one command of a named session. */
struct hearer {
    struct summary summary;
    struct buffer command; /* the command line, for ignoreViolations to match */
    struct buffer words;   /* the same, each ended by a NUL */
    bool has_failed;
    struct suspects suspects;
    struct advisor advisor; /* made at the first refusal */
    struct timespec started;
    struct refusals *refusals; /* for its result; NULL if it has none */
};

struct report {
    report_listener *_Atomic listener; /* or NULL. A session may get one midway */

    /* Held from report_intent to report_outcome, so the log has the changes in their order. */
    pthread_mutex_t log_lock;
    bool has_log;
    bool log_failed;
    char *log_path;
    struct audit audit;
    const struct event *intent;
    struct written written;
    struct lineage *lineage; /* has its own lock */

    pthread_mutex_t summary_lock;
    struct hearer run; /* in a named session: for the processes of no running command */
    struct map jobs;   /* from a leader's pid to a struct hearer */
};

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

static int write_event(struct session *session, const struct actor *actor,
                       const struct event *event, bool is_intent)
{
    struct report *report = session->report;
    if (report->log_failed)
        return -EACCES;
    return check_write(session, audit_event(&report->audit, actor, event, is_intent));
}

static int log_event(struct session *session, const struct actor *actor, const struct event *event,
                     bool is_intent)
{
    STATS_PART(PART_LOG);
    struct report *report = session->report;
    struct births births = lineage_take(report->lineage);
    for (size_t i = 0; i < births.list.count; i++) {
        struct birth birth = births.list.items[i];
        (void)write_event(session, &(struct actor){birth.pid},
                          &(struct event){OP_FORK, .process.parent = birth.parent}, false);
    }
    free(births.list.items);
    report->intent = is_intent ? event : NULL;
    if (!is_intent)
        written_note(&report->written, event);
    return write_event(session, actor, event, is_intent);
}

/* An event with no caller, such as a name lookup, goes to the running command if there is one. */
static struct hearer *hearer_of(struct report *report, pid_t caller, pid_t leader)
{
    if (!caller && report->jobs.count == 1) {
        MAP_FOREACH(job, &report->jobs)
            return job.value;
    }
    return map_find(&report->jobs, &leader, sizeof(leader)) ?: &report->run;
}

static struct advisor *advisor_of(const struct session *session, struct hearer *hearer)
{
    if (!hearer->advisor.cwd) {
        hearer->advisor = remedy_advisor(session);
        hearer->advisor.command = buffer_text(&hearer->command);
        if (!session->options->name)
            hearer->advisor.started = hearer->started;
    }
    return &hearer->advisor;
}

static void summarize(struct session *session, pid_t caller, const struct event *event)
{
    struct report *report = session->report;
    if (event->routine || (event->verdict.allow && !event->flagged))
        return;
    STATS_PART(PART_LOG);
    AUTO_FREE char *target = summary_target(event);
    pid_t leader = session->starter ? tree_leader_of(session, caller) : 0;
    LOCKED(&report->summary_lock);
    struct hearer *hearer = hearer_of(report, caller, leader);
    if (policy_is_muted(session_policy(session), buffer_text(&hearer->command), target))
        return;
    if (event->verdict.allow) {
        summary_add_flagged(&hearer->summary, event->to ?: event->path);
        return;
    }
    AUTO_REMEDY struct remedy remedy = {.has_siblings =
                                            event->path && !event->to &&
                                            summary_is_crowded(&hearer->summary, event->path)};
    remedy_find(session, advisor_of(session, hearer), event, target, &remedy);
    struct refusal refusal = refusal_of(event, target, remedy.text.data);
    refusal.is_probe = remedy_is_for_probe(event);
    refusals_add(session->refusals, session, event, refusal);
    refusals_add(hearer->refusals, session, event, refusal);
    if (!session->options->quiet)
        summary_add(&hearer->summary, event->verdict.rule, &refusal, &remedy);
}

/* A program that connects to a server often needs a login, which may be hidden. */
static void note_program(struct call *call)
{
    struct session *session = call->session;
    if (session->reports_reads || session->options->quiet)
        return;
    const char *exe = call_exe(call);
    LOCKED(&session->report->summary_lock);
    suspects_note_program(&session->report->run.suspects, exe);
}

static int record(struct session *session, pid_t caller, const struct actor *actor,
                  const struct event *event)
{
    if (event->verdict.rule) {
        summarize(session, caller, event);
        if (!event->verdict.allow && !event->routine && session->report->listener)
            session->report->listener(session, actor, event);
    }
    if (!session->report->has_log)
        return 0;
    LOCKED(&session->report->log_lock);
    return log_event(session, actor, event, false);
}

int report_event_by(struct session *session, const struct actor *actor, const struct event *event)
{
    return record(session, actor->pid, actor, event);
}

/* Finding out who called costs system calls, and only the log and a listener need it. */
struct actor report_actor(struct call *call)
{
    if (!call->session->report->has_log && !call->session->report->listener)
        return (struct actor){0};
    if (call->session->report->has_log)
        lineage_note(call->session->report->lineage, call->session, call_pid(call), false);
    return (struct actor){call_pid(call), call_exe(call)};
}

int report_exec(struct call *call, const struct event *event)
{
    struct session *session = call->session;
    struct actor actor = {call_pid(call), call_exe(call)};
    struct event noted = *event;
    noted.process.parent = call_parent(call);
    int error = call_confirm(call);
    if (error < 0)
        return error;
    LOCKED(&session->report->log_lock);
    noted.process.is_new = lineage_note(session->report->lineage, session, actor.pid, true);
    return log_event(session, &actor, &noted, false);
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

int report_event(struct call *call, const struct event *event)
{
    struct actor actor = report_actor(call);
    struct event noted = *event;
    noted.is_private = !event->verdict.allow && clues_show_private_entry(call);
    bool is_told = !event->verdict.allow && !event->routine;
    AUTO_FREE char *goal = is_told && event->op == OP_MKDIR    ? clues_find_goal(call, event->path)
                           : is_told && event->op == OP_DELETE ? clues_find_tree(call, event->path)
                                                               : NULL;
    noted.goal = goal;
    if (event->op == OP_CONNECT && event->port)
        note_program(call);
    return record(call->session, call->tid, &actor, &noted);
}

int report_intent(struct call *call, const struct event *event)
{
    struct report *report = call->session->report;
    summarize(call->session, call->tid, event);
    if (!report->has_log)
        return 0;
    struct actor actor = report_actor(call);
    MUTEX_LOCK(&report->log_lock);
    int error = log_event(call->session, &actor, event, true);
    if (error < 0)
        mutex_unlock(&report->log_lock);
    return error;
}

void report_outcome(struct call *call, int result)
{
    struct report *report = call->session->report;
    if (report->has_log) {
        STATS_PART(PART_LOG);
        if (result >= 0)
            written_note(&report->written, report->intent);
        check_write(call->session, audit_amend(&report->audit, result));
        mutex_unlock(&report->log_lock);
    }
}

int report_start(struct session *session, const struct command_options *command)
{
    struct report *report = session->report;
    if (!report->has_log)
        return 0;
    return check_write(session, audit_start(&report->audit, command));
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
        suspects_add(&hearer->suspects, session, advisor_of(session, hearer), &hearer->words,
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
    /* A keeper that reports for a stuck supervisor has seen neither the refusals nor the records.
     */
    struct outcome *outcome =
        session->supervisor == getpid() ? result_outcome(session->options->result) : NULL;
    if (outcome)
        outcome_set_refusals(outcome, report->run.refusals);
    if (report->has_log && !report->log_failed &&
        check_write(session, audit_exit(&report->audit, status)) < 0)
        return RUN_STATUS_FAILED;
    if (outcome)
        note_log(report, outcome);
    return status;
}
