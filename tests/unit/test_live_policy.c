#include "policy/net/address.h"
#include "policy/rules/grants.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/net/dns/names.h"
#include "tests/unit/policy_fixture.h"

#include <malloc.h>

enum {
    READERS = 3,
    ROUNDS = 2000,
};

/* A session is never freed, and a process has only one at a time. */
static struct session sessions[8];
static size_t session_count;

static struct policy_builder *settings_of(const char *text)
{
    struct policy_builder *builder = policy_builder_new(CWD, HOME);
    add_settings(builder, text);
    return builder;
}

static struct session *session_of(struct policy_builder *settings)
{
    struct session *session = &sessions[session_count++];
    session->policy = compiled(settings);
    assert_int_equal(live_policy_start(session, settings), 0);
    return session;
}

static int agree(const struct rule *rule, struct buffer *why)
{
    (void)rule, (void)why;
    return 0;
}

/* `reason` is part of the refusal's text, or NULL if the grant must be made. */
static void grant(struct session *session, enum rule_kind kind, const char *target,
                  const char *reason)
{
    AUTO_BUFFER struct buffer why = {0};
    int error = live_policy_grant(session, &(struct grant){kind, target, "test"}, agree, &why);
    if ((error < 0) != (reason != NULL))
        fail_msg("%s: %s", target, buffer_text(&why));
    assert_contains(buffer_text(&why), reason ?: target);
}

static void set_domains(struct session *session, const char *text)
{
    AUTO_BUFFER struct buffer why = {0};
    assert_int_equal(live_policy_set_domains(session, settings_of(text), &why), 0);
}

static bool may_reach(const struct session *session, const char *name)
{
    return policy_check_name(session_host_policy(session), name, 443).allow;
}

static void denies_win_over_grants(void **state)
{
    (void)state;
    struct session *session = session_of(settings_of(
        "{'filesystem': {'denyRead': ['~/private', '**/.env'], 'denyWrite': ['~/ro']},"
        "'network': {'deniedDomains': ['*.bad.test'], 'allowedDomains': ['a.test:1']}}"));
    grant(session, RULE_ALLOW_WRITE, HOME "/ro/a", "a deny wins: \"~/ro\"");
    grant(session, RULE_ALLOW_READ, HOME "/private", "a deny wins");
    grant(session, RULE_ALLOW_READ, CWD "/.env/a", "a deny wins: \"**/.env\"");
    grant(session, RULE_ALLOW_READ, HOME "/public", "already be read");
    grant(session, RULE_ALLOW_WRITE, HOME "/.bashrc", ".bashrc is a protected name");
    grant(session, RULE_ALLOW_WRITE, HOME "/other/.git/hooks", "git hooks");
    grant(session, RULE_ALLOW_WRITE, "/dev/sda", "devices");
    grant(session, RULE_ALLOW_WRITE, "relative", "absolute");
    grant(session, RULE_ALLOW_DOMAIN, "x.bad.test", "a deny wins");
    grant(session, RULE_ALLOW_DOMAIN, "*.x.bad.test", "a deny wins");
    grant(session, RULE_ALLOW_DOMAIN, "a.test:1", "already allowed");
    grant(session, RULE_ALLOW_DOMAIN, "http://a.test/", "not a host");
    assert_int_equal(live_policy_number(session), 0);

    grant(session, RULE_ALLOW_DOMAIN, "a.test", NULL);
    grant(session, RULE_ALLOW_DOMAIN, "*.good.test", NULL);
    grant(session, RULE_ALLOW_DOMAIN, "10.1.0.0/16", NULL);
    assert_true(may_reach(session, "a.test") && may_reach(session, "x.good.test"));
    grant(session, RULE_ALLOW_DOMAIN, "*", NULL);
    grant(session, RULE_ALLOW_DOMAIN, "localhost:3000", NULL);
    grant(session, RULE_ALLOW_READ, HOME "/private/a", NULL);
    grant(session, RULE_ALLOW_WRITE, HOME "/private", NULL);
    grant(session, RULE_ALLOW_WRITE, HOME "/[a]*", NULL);
    assert_allowed(session_policy(session), READ, "~/private/a");
    assert_allowed(session_policy(session), WRITE, "~/private/b");
    assert_denied(session_policy(session), READ, "~/private/b");
    assert_allowed(session_policy(session), WRITE, "~/[a]*");
    assert_denied(session_policy(session), WRITE, "~/a");
}

static void managed_settings_win_over_grants(void **state)
{
    (void)state;
    struct policy_builder *settings = policy_builder_new(CWD, HOME);
    settings->adds_managed = true;
    add_settings(settings, "{'filesystem': {'denyRead': ['~/firm']}}");
    settings->adds_managed = false;
    add_settings(settings, "{'filesystem': {'denyRead': ['~/mine', '~/firm/deep']}}");
    settings->domains_locked_by = "managed.json:1";
    struct session *session = session_of(settings);
    grant(session, RULE_ALLOW_DOMAIN, "a.test", "only managed settings may allow hosts");
    grant(session, RULE_ALLOW_READ, HOME "/firm/a", "a deny wins");
    grant(session, RULE_ALLOW_READ, HOME "/firm/deep/a", "a deny wins");
    grant(session, RULE_ALLOW_WRITE, HOME "/firm/a", NULL);
    assert_denied(session_policy(session), READ, "~/firm/a");
    grant(session, RULE_ALLOW_READ, HOME "/mine/a", NULL);
    settings->reads_locked_by = "managed.json:2";
    grant(session, RULE_ALLOW_READ, HOME "/mine/b", "only managed settings may allow reads");
}

static void grants_outlast_new_lists_and_settings_but_not_a_new_deny(void **state)
{
    (void)state;
    struct session *session = session_of(settings_of("{'filesystem': {'denyRead': ['~/p']}}"));
    grant(session, RULE_ALLOW_DOMAIN, "a.test", NULL);
    grant(session, RULE_ALLOW_READ, HOME "/p/a", NULL);
    grant(session, RULE_ALLOW_READ, HOME "/p/b", NULL);
    set_domains(session, "{'network': {'allowedDomains': ['b.test']}}");
    assert_true(may_reach(session, "a.test") && may_reach(session, "b.test"));
    set_domains(session, "{'network': {'deniedDomains': ['a.test']}}");
    assert_false(may_reach(session, "a.test") || may_reach(session, "b.test"));

    AUTO_BUFFER struct buffer why = {0};
    const char *tighter = "{'filesystem': {'denyRead': ['~/p', '~/p/b']}}";
    assert_int_equal(live_policy_renew(session, settings_of(tighter), &why), 0);
    assert_allowed(session_policy(session), READ, "~/p/a");
    assert_denied(session_policy(session), READ, "~/p/b");
    const char *with_tls = "{'network': {'tlsTerminate': {}}}";
    assert_int_equal(live_policy_renew(session, settings_of(with_tls), &why), -EINVAL);
    assert_contains(why.data, "only a new session");
    assert_denied(session_policy(session), READ, "~/p/b");
}

static void grants_stop_at_the_cap(void **state)
{
    (void)state;
    struct session *session = session_of(settings_of("{}"));
    for (int i = 0; i < GRANTS_MAX; i++) {
        AUTO_FREE char *path = text_format(HOME "/%d", i);
        grant(session, RULE_ALLOW_WRITE, path, NULL);
    }
    grant(session, RULE_ALLOW_DOMAIN, "a.test", "1000 grants");
    assert_allowed(session_policy(session), WRITE, "~/999");
}

static atomic_bool stops;
static atomic_int faults;

/* Each list allows exactly one of two names, so two verdicts under one policy differ. */
static void *judge_pairs(void *session)
{
    const struct rule *kept = NULL;
    while (!stops) {
        live_policy_refresh(session);
        struct verdict a = policy_check_name(session_host_policy(session), "a.test", 443);
        sched_yield();
        faults += a.allow == may_reach(session, "b.test");
        faults += kept && strcmp(kept->text, "a.test") != 0;
        kept = kept ?: a.allow ? a.rule : NULL;
    }
    return NULL;
}

static void a_thread_keeps_one_policy_and_old_ones_are_freed(void **state)
{
    (void)state;
    static const char *const lists[] = {"{'network': {'allowedDomains': ['a.test']}}",
                                        "{'network': {'allowedDomains': ['b.test']}}"};
    struct session *session = session_of(settings_of(lists[0]));
    pthread_t readers[READERS];
    for (size_t i = 0; i < READERS; i++)
        assert_int_equal(pthread_create(&readers[i], NULL, judge_pairs, session), 0);
    size_t before = mallinfo2().uordblks;
    for (size_t i = 0; i < ROUNDS; i++)
        set_domains(session, lists[i % 2]);
    stops = true;
    for (size_t i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
    assert_int_equal(faults, 0);
    assert_true(mallinfo2().uordblks < before + (256 << 10));
}

static void a_session_reuses_only_synthetic_addresses_that_are_idle(void **state)
{
    (void)state;
    struct names *names = names_new();
    names_make_lasting(names, NAMES_REUSE_AFTER_MS);
    struct in6_addr first, ip;
    for (int i = 0; i < NAMES_MAX_SYNTHETIC; i++) {
        AUTO_FREE char *name = text_format("%d.test", i);
        assert_int_equal(names_synthesize(names, name, i ? &ip : &first), 0);
    }
    assert_int_equal(names_synthesize(names, "new.test", &ip), -ENOSPC);
    names_make_lasting(names, 0);
    assert_int_equal(names_synthesize(names, "new.test", &ip), 0);
    assert_true(ip_equal(&ip, &first));
    AUTO_BUFFER struct buffer list = {0};
    names_of(names, &first, &list);
    assert_string_equal(list.data, "new.test");
    assert_int_equal(names_synthesize(names, "0.test", &ip), 0);
    assert_false(ip_equal(&ip, &first));
    names_free(names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(denies_win_over_grants),
        cmocka_unit_test(managed_settings_win_over_grants),
        cmocka_unit_test(grants_outlast_new_lists_and_settings_but_not_a_new_deny),
        cmocka_unit_test(grants_stop_at_the_cap),
        cmocka_unit_test(a_thread_keeps_one_policy_and_old_ones_are_freed),
        cmocka_unit_test(a_session_reuses_only_synthetic_addresses_that_are_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
