#include "supervisor/report/report.h"

#include "supervisor/core/live_policy.h"
#include "supervisor/core/tree.h"
#include "supervisor/report/clues.h"
#include "supervisor/report/state.h"

bool report_is_log(const struct report *report, const struct stat *file)
{
    return report->log_path && identity_is(identity_of(&report->audit.file), file);
}

/* A failed write may have left the log in the middle of a line. */
int report_check_write(struct session *session, int error)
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
    return report_check_write(session, audit_event(&report->audit, actor, event, is_intent));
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

struct advisor *report_advisor_of(const struct session *session, struct hearer *hearer)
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
    remedy_find(session, report_advisor_of(session, hearer), event, target, &remedy);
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
        report_check_write(call->session, audit_amend(&report->audit, result));
        mutex_unlock(&report->log_lock);
    }
}
