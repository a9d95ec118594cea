#include "supervisor/core/live_policy.h"

#include "policy/rules/grants.h"
#include "supervisor/core/kept_files.h"

enum {
    MAX_STORED_RULES = 500000,
};

struct version {
    struct policy *policy; /* NULL for the first policy */
    struct policy *hosts;  /* NULL unless the domain lists have been replaced */
    uint64_t number;
    atomic_size_t holders; /* threads, and one more while it is the newest */
};

struct live_policy {
    _Atomic(struct version *) newest;
    pthread_mutex_t hold_lock; /* keeps `newest` alive until a thread has counted itself in */

    pthread_mutex_t change_lock; /* covers the fields below */
    struct policy_builder *first_settings, *settings, *lists;
    struct grants grants;
    struct kept_files kept;
    struct rule_store rules;
};

/* A process has one session. The key lets go of `held` when a thread ends. */
static _Thread_local struct version *held;
static pthread_key_t held_key;

static void let_go(void *argument)
{
    struct version *version = argument;
    if (!version || --version->holders)
        return;
    policy_free(version->policy);
    policy_free(version->hosts);
    free(version);
}

int live_policy_start(struct session *session, struct policy_builder *settings)
{
    int error = pthread_key_create(&held_key, let_go);
    if (error)
        return -error;
    struct version *first = NEW(struct version);
    first->holders = 1;
    session->live_policy = NEW(struct live_policy);
    *session->live_policy = (struct live_policy){first, PTHREAD_MUTEX_INITIALIZER,
                                                 PTHREAD_MUTEX_INITIALIZER, settings, settings};
    live_policy_refresh(session);
    return 0;
}

void live_policy_refresh(const struct session *session)
{
    struct live_policy *live = session->live_policy;
    if (!live || held == live->newest)
        return;
    let_go(held);
    LOCKED(&live->hold_lock);
    held = live->newest;
    held->holders++;
    if (pthread_setspecific(held_key, held))
        abort();
}

static const struct version *version_of(const struct session *session)
{
    static const struct version first;
    if (!session->live_policy)
        return &first;
    if (!held)
        live_policy_refresh(session);
    return held;
}

const struct policy *session_policy(const struct session *session)
{
    return version_of(session)->policy ?: session->policy;
}

const struct policy *session_host_policy(const struct session *session)
{
    return version_of(session)->hosts ?: session_policy(session);
}

uint64_t live_policy_number(const struct session *session)
{
    return version_of(session)->number;
}

bool session_is_lasting(const struct session *session)
{
    return session->live_policy && session->live_policy->first_settings;
}

static int fail(struct buffer *why, const struct policy_builder *builder)
{
    buffer_add(why, policy_builder_error(builder));
    return -EINVAL;
}

/* Compiles the next version. Hold the change lock. Either builder may be NULL. */
static int compile(struct session *session, struct policy_builder *settings,
                   struct policy_builder *lists, struct version **next, struct buffer *why)
{
    struct live_policy *live = session->live_policy;
    if (live->rules.rules.count > MAX_STORED_RULES) {
        buffer_format(why, "the run has had %d different rules, which is stile's limit",
                      MAX_STORED_RULES);
        return -ENOSPC;
    }
    struct policy *policy = NULL;
    if (settings) {
        settings->store = &live->rules;
        size_t count = settings->clauses.count;
        kept_files_lend(&live->kept, settings);
        int error = grants_compile(settings, &live->grants, &policy);
        settings->clauses.count = count;
        if (error < 0)
            return fail(why, settings);
    }
    *next = NEW(struct version);
    **next = (struct version){policy, .number = live->newest->number + 1, .holders = 1};
    if (lists) {
        lists->store = &live->rules;
        (*next)->hosts = policy_swap_domains(policy ?: session->policy, lists);
    }
    return 0;
}

static void put_in_force(struct session *session, struct version *next)
{
    struct live_policy *live = session->live_policy;
    pthread_mutex_lock(&live->hold_lock);
    struct version *last = atomic_exchange(&live->newest, next);
    pthread_mutex_unlock(&live->hold_lock);
    let_go(last);
    live_policy_refresh(session);
}

static bool is_for_mask(const struct policy_relay *relay, const struct rule *rule)
{
    for (size_t i = 0; i < relay->mask_count; i++) {
        const struct policy_mask *mask = &relay->masks[i];
        if (strcmp(rule->source, mask->source) == 0 &&
            strcmp(rule->text, mask->path ?: mask->variable) == 0)
            return rule->kind == RULE_SECRET || rule->kind == RULE_DENY_WRITE ||
                   rule->kind == RULE_DENY_VARIABLE;
    }
    return false;
}

int live_policy_renew(struct session *session, struct policy_builder *settings, struct buffer *why)
{
    struct live_policy *live = session->live_policy;
    LOCKED(&live->change_lock);
    const struct policy_builder *first = live->first_settings;
    for (size_t i = 0; i < first->clauses.count; i++)
        if (is_for_mask(&first->relay, &first->clauses.items[i].rule))
            *ARRAY_ADD(settings->clauses) = first->clauses.items[i];

    struct version *next = NULL;
    int error = -EINVAL;
    if (relay_settings_are_same(first, settings) &&
        first->switches.files_disabled == settings->switches.files_disabled)
        error = compile(session, settings, live->lists, &next, why);
    else
        buffer_add(why, "the settings of proxies, TLS, masks or filesystem.disabled have changed, "
                        "and only a new session can take those");
    struct policy_builder *unused = settings;
    if (error == 0) {
        unused = live->settings == first ? NULL : live->settings;
        live->settings = settings;
        put_in_force(session, next);
    }
    policy_builder_free(unused);
    return error;
}

int live_policy_set_domains(struct session *session, struct policy_builder *lists,
                            struct buffer *why)
{
    struct live_policy *live = session->live_policy;
    LOCKED(&live->change_lock);
    struct version *next = NULL;
    int error = compile(session, live->settings, lists, &next, why);
    policy_builder_free(error < 0 ? lists : live->lists);
    if (error == 0) {
        live->lists = lists;
        put_in_force(session, next);
    }
    return error;
}

int live_policy_keep_file(struct session *session, const char *path, struct policy_builder *rules,
                          struct buffer *why)
{
    struct live_policy *live = session->live_policy;
    LOCKED(&live->change_lock);
    kept_files_add(&live->kept, path, rules);
    struct version *next = NULL;
    int error = compile(session, live->settings, live->lists, &next, why);
    if (error == 0)
        put_in_force(session, next);
    return error;
}

void live_policy_release_file(struct session *session, const char *path)
{
    LOCKED(&session->live_policy->change_lock);
    kept_files_release(&session->live_policy->kept, path);
}

static int try_grant(struct session *session, const struct clause *grant, grant_check *check,
                     struct buffer *why)
{
    struct live_policy *live = session->live_policy;
    struct version *next = NULL;
    int error = compile(session, live->settings, live->lists, &next, why);
    if (error < 0)
        return error;
    bool is_host = grant->rule.kind == RULE_ALLOW_DOMAIN;
    const struct policy *before = is_host ? session_host_policy(session) : session_policy(session);
    const struct policy *after = is_host && next->hosts ? next->hosts : next->policy;
    error = grants_has_effect(live->settings, grant, before, after, why) ? check(&grant->rule, why)
                                                                         : -EINVAL;
    if (error < 0)
        let_go(next);
    else
        put_in_force(session, next);
    return error;
}

int live_policy_grant(struct session *session, const struct grant *grant, grant_check *check,
                      struct buffer *why)
{
    struct live_policy *live = session->live_policy;
    LOCKED(&live->change_lock);
    live_policy_refresh(session);
    if (live->grants.clauses.count == GRANTS_MAX) {
        buffer_format(why, "the session has %d grants, which is stile's limit", GRANTS_MAX);
        return -ENOSPC;
    }
    /* With "/" as its working directory, the builder assumes nothing about any folder. */
    struct policy_builder *scratch = policy_builder_new("/", NULL);
    struct clause clause;
    int error = grants_prepare(scratch, session_policy(session), grant, &clause);
    if (error < 0) {
        fail(why, scratch);
    } else {
        *ARRAY_ADD(live->grants.clauses) = clause;
        error = try_grant(session, &clause, check, why);
        live->grants.clauses.count--;
    }
    if (error == 0) {
        grants_append(&live->grants, &clause);
        buffer_add(why, clause.rule.text);
    }
    policy_builder_free(scratch);
    return error;
}
