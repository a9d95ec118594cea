#include "bench/replay/trace.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "policy/match/compiled.h"
#include "policy/net/address.h"
#include "policy/net/domain.h"
#include "policy/rules/logged.h"
#include "tools/records/input.h"
#include "tools/replay/judge.h"
#include "tools/replay/logged_policy.h"

enum {
    MAX_SHOWN = 5,
};

struct loading {
    const struct trace_source *source;
    trace_list *traces;
    struct trace trace; /* the one being read */
    struct arena arena;
    const char *cwd, *home;
    struct effect *effect;
    bool rules_allow; /* every question of the present record */
};

static void trace_free(struct trace *trace)
{
    policy_free(trace->policy);
    arena_free(&trace->arena);
    free(trace->rules.items);
    free(trace->host_rules.items);
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++)
        free(trace->questions[topic].items);
}

void trace_list_free(trace_list *traces)
{
    for (size_t i = 0; i < traces->count; i++)
        trace_free(&traces->items[i]);
    free(traces->items);
}

static void list_domain(struct trace *trace, bool allow, const struct domain *domain)
{
    if (domain->form == DOMAIN_BLOCK)
        return;
    AUTO_FREE char *pattern =
        domain->form == DOMAIN_EVERYTHING
            ? copy_string("*")
            : text_format("%s%s", domain->form == DOMAIN_SUBDOMAINS ? "*." : "", domain->name);
    *ARRAY_ADD(trace->host_rules) =
        (struct host_rule){allow, arena_string(&trace->arena, pattern), domain->port};
}

static void list_host_rule(struct trace *trace, const struct rule *rule)
{
    AUTO_BUFFER struct buffer why = {0};
    struct domain domain;
    if (domain_parse(rule->text, &domain, &why) == 0)
        list_domain(trace, rule->kind == RULE_ALLOW_DOMAIN, &domain);
    else /* a deny such as "example.*" */
        *ARRAY_ADD(trace->host_rules) = (struct host_rule){false, rule->text};
}

void trace_set_policy(struct trace *trace, struct policy *policy)
{
    trace->policy = policy;
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        const struct rule *rule = &clause->rule;
        if (rule->kind == RULE_ALLOW_DOMAIN || rule->kind == RULE_DENY_DOMAIN)
            list_host_rule(trace, rule);
        else if (rule->path)
            *ARRAY_ADD(trace->rules) =
                (struct plain_rule){rule->kind,       rule->path,       clause->pattern,
                                    clause->exact,    rule->is_device,  clause->keeps_hidden,
                                    clause->anchored, clause->is_store, rule->is_throwaway};
    }
    for (size_t i = 0; i < policy->hosts.urls.count; i++) {
        const struct url_rule *url = &policy->hosts.urls.items[i];
        if (url_rule_allows(url->rule->kind) || host_index_refuses_host(url))
            list_domain(trace, url_rule_allows(url->rule->kind), &url->entry->domain);
    }
    if (policy->switches.isolate)
        *ARRAY_ADD(trace->rules) = (struct plain_rule){RULE_IMPLICIT, "/"};
}

static void add_question(struct loading *loading, enum topic topic, struct question question)
{
    question.text = arena_string(&loading->trace.arena, question.text);
    *ARRAY_ADD(loading->trace.questions[topic]) = question;
    loading->rules_allow &= question.allow;
}

static void ask_path(struct loading *loading, enum access access, const char *path)
{
    if (path && record_path_is_resolved(path))
        add_question(loading, TOPIC_PATHS,
                     (struct question){
                         path, access,
                         .allow = policy_check_path(loading->trace.policy, access, path).allow});
}

static void ask_host(struct loading *loading, const char *host, int port)
{
    char name[DOMAIN_MAX_NAME + 1];
    struct in6_addr address;
    if (host && !ip_parse(host, &address) && domain_normalize(host, name))
        add_question(
            loading, TOPIC_HOSTS,
            (struct question){name, .port = port,
                              .allow = policy_check_name(loading->trace.policy, name, port).allow});
}

static void ask(struct loading *loading, const struct record *record)
{
    switch (record->op) {
    case RECORD_RESOLVE:
        ask_host(loading, record->host, POLICY_ANY_PORT);
        break;
    case RECORD_CONNECT:
        ask_host(loading, record->port ? record->host : NULL, record->port);
        break;
    case RECORD_READ:
        ask_path(loading, S_ISDIR(record_type(record)) ? ACCESS_LIST : ACCESS_READ, record->path);
        break;
    case RECORD_MKDIR:
        ask_path(loading, ACCESS_MKDIR, record->path);
        break;
    case RECORD_SYMLINK:
        ask_path(loading, ACCESS_SYMLINK, record->path);
        break;
    case RECORD_DELETE:
    case RECORD_RENAME:
        ask_path(loading, ACCESS_DELETE, record->path);
        ask_path(loading, ACCESS_WRITE, record->to);
        break;
    default:
        if (record_is_change(record))
            ask_path(loading, ACCESS_WRITE, record->path);
        if (record->op == RECORD_LINK)
            ask_path(loading, ACCESS_WRITE, record->to);
    }
}

static size_t count_questions(const struct trace *trace)
{
    return trace->questions[TOPIC_PATHS].count + trace->questions[TOPIC_HOSTS].count;
}

/* Takes a record's questions, and holds its verdict to all the checks that a run makes. */
static void take_call(struct loading *loading, const struct record *record, size_t line)
{
    struct trace *trace = &loading->trace;
    size_t before = count_questions(trace);
    loading->rules_allow = true;
    ask(loading, record);
    if (!trace->has_logged_rules)
        return;
    struct replayed now = {record->allow};
    if (strcmp(record->source, LOGGED_POLICY_OMITS) != 0)
        now = replay_judge(trace->policy, loading->effect, record);
    if (now.allow != record->allow) {
        if (trace->check.differ++ < MAX_SHOWN)
            complain("%s:%zu: the log has \"%s\" for this %s, against its own rule \"%s\"",
                     loading->source->log, line, record->verdict, record->op_name, now.rule);
    } else if (count_questions(trace) > before && loading->rules_allow == record->allow) {
        trace->check.by_rules++;
    } else {
        trace->check.otherwise++;
    }
}

static int compile_settings(const struct trace_source *source, const struct record *start,
                            struct policy **policy)
{
    struct policy_builder *builder = policy_builder_new(start->cwd, start->home);
    int error = policy_add_builtins(builder, NULL, NULL);
    if (!error && start->tmpdir)
        error = policy_add_literal(builder, RULE_PRIVATE, start->tmpdir, "built-in");
    for (size_t i = 0; !error && i < source->settings.count; i++) {
        /* The builder would look for it in the logged run's folder. */
        AUTO_FREE char *path = realpath(source->settings.items[i], NULL);
        error = policy_add_settings_file(builder, path ?: source->settings.items[i]);
    }
    if (!error && !source->settings.count) {
        complain("%s is from a release that did not log its rules; using the default profile",
                 source->log);
        error = policy_add_default_profile(builder);
    }
    error = error ?: policy_compile(builder, policy);
    if (error < 0)
        complain("%s", policy_builder_error(builder));
    policy_builder_free(builder);
    return error;
}

static int compile_logged(const struct loading *loading, const struct record *record, size_t line,
                          struct policy **policy)
{
    AUTO_BUFFER struct buffer why = {0};
    struct logged_policy logged = {record->policy, loading->cwd, loading->home};
    int error = logged_policy_compile(&logged, policy, &why);
    if (error < 0)
        complain("%s:%zu: cannot use the rules: %s", loading->source->log, line, why.data);
    return error;
}

/* A trace in which nothing was asked is dropped, unless it has a fault to show. */
static int end_trace(struct loading *loading)
{
    bool is_wanted = count_questions(&loading->trace) || loading->trace.check.differ;
    bool fits = loading->traces->count < MAX_TRACES;
    if (is_wanted && fits)
        *ARRAY_ADD(*loading->traces) = loading->trace;
    else
        trace_free(&loading->trace);
    loading->trace = (struct trace){0};
    if (!is_wanted || fits)
        return 0;
    complain("the logs hold more than %d sets of rules; replay fewer runs at once", MAX_TRACES);
    return -E2BIG;
}

static int begin_trace(struct loading *loading, const struct record *record, size_t line)
{
    struct trace *trace = &loading->trace;
    struct policy *policy = NULL;
    bool is_logged = record->policy && !loading->source->settings.count;
    int error = end_trace(loading)
                    ?: is_logged ? compile_logged(loading, record, line, &policy)
                                 : compile_settings(loading->source, record, &policy);
    if (error != 0)
        return error;
    AUTO_FREE char *name = text_format("%s:%zu", loading->source->log, line);
    trace->name = arena_string(&trace->arena, name);
    trace->has_logged_rules = is_logged;
    trace_set_policy(trace, policy);
    return 0;
}

static int take_record(const struct record *record, size_t line, void *context)
{
    struct loading *loading = context;
    if (record->op == RECORD_START) {
        loading->cwd = arena_string(&loading->arena, record->cwd);
        loading->home = record->home && record->home[0] == '/'
                            ? arena_string(&loading->arena, record->home)
                            : NULL;
        effect_free(loading->effect);
        loading->effect = effect_new();
    }
    if (record->op == RECORD_START || (record->policy && loading->trace.has_logged_rules))
        return begin_trace(loading, record, line);
    if (record->verdict)
        take_call(loading, record, line);
    effect_apply(loading->effect, record);
    return 0;
}

int trace_load(trace_list *traces, const struct trace_source *source)
{
    struct loading loading = {source, traces};
    size_t before = traces->count;
    int error = input_read(source->log, take_record, &loading);
    error = error < 0 ? error : end_trace(&loading);
    trace_free(&loading.trace);
    effect_free(loading.effect);
    arena_free(&loading.arena);
    if (error < 0 || traces->count > before)
        return error;
    complain("%s holds no call on a file or a host", source->log);
    return -ENODATA;
}
