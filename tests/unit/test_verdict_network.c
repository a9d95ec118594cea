/* The order of the checks on a network call, with facts that the test supplies. */
#include "policy/builtin/rules.h"
#include "policy/verdict/network.h"

#include <setjmp.h>

#include <cmocka.h>

struct world {
    const char *name; /* that led to every address, or NULL */
    enum port_owner owner;
};

static void list_names(void *source, const struct in6_addr *ip, struct buffer *names)
{
    (void)ip;
    const struct world *world = source;
    if (world->name)
        buffer_append(names, world->name, strlen(world->name) + 1);
}

static struct endpoint endpoint(const char *address, uint16_t port)
{
    struct endpoint made = {.port = port};
    assert_true(ip_parse(address, &made.address));
    return made;
}

static int list_own_addresses(void *source, struct buffer *addresses)
{
    (void)source;
    struct endpoint own = endpoint("192.0.2.99", 0);
    buffer_append(addresses, &own.address, sizeof(own.address));
    return 0;
}

static enum port_owner find_owner(const struct network_facts *facts, const struct endpoint *to)
{
    (void)to;
    return ((const struct world *)facts->source)->owner;
}

static int compile_policy(void **state)
{
    struct policy_builder *builder = policy_builder_new("/", NULL);
    struct policy *policy = NULL;
    assert_int_equal(policy_add_rule(builder, RULE_ALLOW_DOMAIN, "good.test", "test"), 0);
    assert_int_equal(policy_add_rule(builder, RULE_ALLOW_DOMAIN, "192.0.2.1", "test"), 0);
    assert_int_equal(policy_add_rule(builder, RULE_DENY_DOMAIN, "192.0.2.2", "test"), 0);
    assert_int_equal(policy_compile(builder, &policy), 0);
    policy_builder_free(builder);
    *state = policy;
    return 0;
}

static int free_policy(void **state)
{
    policy_free(*state);
    return 0;
}

static void a_destination_is_judged_by_address_then_name_then_port_owner(void **state)
{
    static const struct {
        const char *address;
        struct world world;
        const char *rule;
        uint16_t port;
        bool allow;
    } cases[] = {
        {"192.0.2.1", {"bad.test", PORT_OF_HOST}, "192.0.2.1", 443, true},
        {"192.0.2.2", {"good.test", PORT_OF_HOST}, "192.0.2.2", 443, false},
        {"192.0.2.3", {"good.test", PORT_OF_HOST}, "good.test", 443, true},
        {"192.0.2.3", {NULL, PORT_OF_HOST}, "not in allowedDomains", 443, false},
        {"192.0.2.99", {"good.test", PORT_OF_HOST}, "an address of this host", 443, false},
        {"0.0.0.0", {"good.test", PORT_OF_HOST}, "a loopback address", 443, false},
        {"127.0.0.1", {NULL, PORT_OF_RUN}, "a server of the run", 443, true},
        {"127.0.0.1", {NULL, PORT_VACANT}, "not in allowedDomains", 443, false},
        {"192.0.2.1", {NULL, PORT_OF_HOST}, "name lookups go to stile's own resolver", 53, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct world world = cases[i].world;
        struct network_facts facts = {*state,
                                      USE_STREAM,
                                      .source = &world,
                                      .names_of = list_names,
                                      .own_addresses = list_own_addresses,
                                      .port_owner = find_owner};
        struct endpoint to = endpoint(cases[i].address, cases[i].port);
        struct net_destination found = verdict_destination(&facts, &to);
        assert_int_equal(found.verdict.allow, cases[i].allow);
        assert_string_equal(found.verdict.rule->text, cases[i].rule);
        assert_int_equal(found.is_vacant, world.owner == PORT_VACANT);
        free(found.host);
    }
}

static void an_allowed_destination_gets_a_transport_or_is_still_refused(void **state)
{
    (void)state;
    const struct transport_facts checks = {.require_host_match = true};
    const struct {
        const struct rule *refusal;
        struct transport_facts known;
        enum address_use use;
        enum transport transport;
        bool is_listed, is_synthetic;
    } cases[] = {
        {NULL, checks, USE_STREAM, TRANSPORT_RELAY},
        {NULL, checks, USE_STREAM, TRANSPORT_DIRECT, .is_listed = true},
        {NULL, checks, USE_STREAM, TRANSPORT_LOOKUP, .is_synthetic = true},
        {NULL, {.has_proxy = true}, USE_STREAM, TRANSPORT_PROXY},
        {NULL, checks, USE_DATAGRAM_SEND, .is_listed = true},
        {BUILTIN(NO_QUIC), checks, USE_DATAGRAM_SEND},
        {BUILTIN(ONLY_STREAMS), checks, USE_DATAGRAM_SEND, .is_synthetic = true},
        {BUILTIN(PROXY_ITSELF), {.is_proxy = true}, USE_STREAM, .is_listed = true},
        {BUILTIN(PROXY_UNUSABLE), {.has_proxy = true, .is_proxy_unusable = true}, USE_STREAM},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct network_facts facts = {NULL, cases[i].use, cases[i].is_synthetic};
        struct net_destination found = {{true}, .is_listed = cases[i].is_listed};
        struct endpoint to = endpoint("192.0.2.1", 443);
        assert_int_equal(verdict_transport(&facts, cases[i].known, &to, &found),
                         cases[i].transport);
        assert_ptr_equal(found.verdict.rule, cases[i].refusal);
        assert_int_equal(found.verdict.allow, !cases[i].refusal);
    }
}

static void a_server_stays_on_loopback_and_off_the_ports_that_stile_uses(void **state)
{
    struct endpoint inside = endpoint("::", 8080), outside = endpoint("192.0.2.99", 8080);
    struct endpoint name_server = endpoint("127.0.0.1", DNS_PORT);
    assert_true(verdict_bind(*state, &inside, true, false).allow);
    assert_true(verdict_bind(*state, &outside, false, false).allow);
    assert_false(verdict_bind(*state, &outside, true, false).allow);
    assert_false(verdict_bind(*state, &inside, true, true).allow);
    assert_false(verdict_bind(*state, &name_server, true, false).allow);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_destination_is_judged_by_address_then_name_then_port_owner),
        cmocka_unit_test(an_allowed_destination_gets_a_transport_or_is_still_refused),
        cmocka_unit_test(a_server_stays_on_loopback_and_off_the_ports_that_stile_uses),
    };
    return cmocka_run_group_tests(tests, compile_policy, free_policy);
}
