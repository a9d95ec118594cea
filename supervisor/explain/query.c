/* Answers `stile why`, `explain` and `policy` from the state of the live run. */
#include "supervisor/explain/query.h"

#include "supervisor/core/live_policy.h"
#include "supervisor/explain/answer.h"
#include "supervisor/explain/requests.h"
#include "supervisor/fs/lock.h"
#include "supervisor/guard/guard.h"
#include "supervisor/relay/relay.h"

static void answer_refusals(const struct session *session, struct query_answer *answer)
{
    struct refusal_list list = refusals_copy(session->refusals, &answer->arena);
    list.reports_reads = session->reports_reads;
    query_transfer_refusals(answer, &list, &(const char *){session->tmpdir});
}

static void add_clauses(struct policy *into, const struct policy *from, bool wants_domains)
{
    for (size_t i = 0; i < from->clause_count; i++) {
        enum rule_kind kind = from->clauses[i].rule.kind;
        if (wants_domains == (kind == RULE_ALLOW_DOMAIN || kind == RULE_DENY_DOMAIN))
            into->clauses[into->clause_count++] = from->clauses[i];
    }
}

/* The domain lists are taken apart from the rest, because a control channel can replace them. */
static void answer_rules(const struct session *session, struct query_answer *answer)
{
    const struct policy *policy = session_policy(session), *lists = session_host_policy(session);
    struct query_rules rules = {*policy, session->relay->proxies, session->tmpdir,
                                session->supervised_reads};
    AUTO_FREE struct clause *clauses =
        must(calloc(policy->clause_count + lists->clause_count, sizeof(*clauses)));
    rules.policy.clauses = clauses;
    rules.policy.clause_count = 0;
    add_clauses(&rules.policy, policy, false);
    add_clauses(&rules.policy, lists, true);
    query_transfer_rules(answer, &rules);
}

static int ask_about_host(struct session *session, const char *text,
                          struct explanation *explanation)
{
    AUTO_BUFFER struct buffer why = {0};
    struct domain host;
    if (domain_parse(text, &host, &why) < 0 || !explain_is_one_host(&host))
        return -EDOM;
    explain_host(session->net, &host, explanation);
    return 0;
}

static int ask_about_request(struct session *session, const char *text,
                             struct explanation *explanation)
{
    AUTO_BUFFER struct buffer why = {0};
    struct asked_request asked;
    if (explain_parse_request(text, &asked, &why) < 0)
        return -EDOM;
    explain_host(session->net, &asked.host, explanation);
    explain_request(session->policy, &asked, explanation);
    return 0;
}

/*
 * The rules and the tables of files are the live ones. The guard is made for this one question,
 * so that nothing of a change that never happens is left in the run's own.
 */
static int ask_about_path(const struct call *call, enum query_kind kind, const char *path,
                          struct explanation *explanation)
{
    static const enum access accesses[] = {
        [QUERY_READ] = ACCESS_READ, [QUERY_WRITE] = ACCESS_WRITE, [QUERY_DELETE] = ACCESS_DELETE};
    const struct session *live = call->session;
    struct session dry = {
        .host = live->host,
        .options = live->options,
        .policy = session_policy(live),
        .supervised_reads = live->supervised_reads,
        .is_dry_run = true,
        .tmpdir = live->tmpdir,
        .supervisor = live->supervisor,
        .own_fds_fd = live->own_fds_fd,
        .files = live->files,
        .masked_files = live->masked_files,
    };
    struct call dry_call = *call;
    dry_call.session = &dry;
    TREE_LOCKED(&dry_call, LOCK_SHARED);
    if (kind == QUERY_SOCKET)
        return explain_socket(&dry_call, path, explanation);
    dry.guard = guard_new(&dry);
    int error = explain_file(&dry_call, accesses[kind], path, explanation);
    guard_free(&dry);
    return error;
}

static int answer_question(struct call *call, enum query_kind kind, struct query_answer *answer)
{
    char text[PATH_MAX];
    AUTO_EXPLANATION struct explanation explanation = {0};
    int error = call_read_string(call, call->args[2], text, sizeof(text));
    if (error < 0)
        return error;
    error = kind == QUERY_HOST      ? ask_about_host(call->session, text, &explanation)
            : kind == QUERY_REQUEST ? ask_about_request(call->session, text, &explanation)
                                    : ask_about_path(call, kind, text, &explanation);
    if (error < 0)
        return error;
    explanation_advise(&explanation, call->session);
    query_transfer_explanation(answer, &explanation);
    return 0;
}

long query_serve(struct call *call)
{
    /* One at a time, so that many askers cannot multiply the memory that an answer takes. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    enum query_kind kind = call->args[1] & 0xff;
    if (call->args[1] >> 8 != QUERY_VERSION || kind > QUERY_REQUEST)
        return -EPROTO;
    LOCKED(&lock);
    if (call->session->ending)
        return -EACCES;
    AUTO_QUERY_ANSWER struct query_answer answer = {0};
    int error = 0;
    if (kind == QUERY_REFUSALS)
        answer_refusals(call->session, &answer);
    else if (kind == QUERY_RULES)
        answer_rules(call->session, &answer);
    else
        error = answer_question(call, kind, &answer);
    if (error < 0 || (error = call_confirm(call)) < 0)
        return error;
    size_t length = answer.bytes.length;
    if (length > QUERY_MAX_ANSWER)
        return -E2BIG;
    if (length <= call->args[4])
        error = call_write(call, call->args[3], answer.bytes.data, length);
    return error < 0 ? error : (long)length;
}
