/* The domain, address, port and socket lists. These are verdicts only: nothing is contacted. */
#include "policy/base/text.h"
#include "policy/net/domain.h"
#include "tests/unit/policy_fixture.h"

#include <arpa/inet.h>

#define NETWORK(keys) policy_of("{'network': {" keys "}}")

static struct in6_addr ip(const char *text)
{
    AUTO_FREE char *mapped = text_format(strchr(text, ':') ? "%s" : "::ffff:%s", text);
    struct in6_addr address;
    assert_int_equal(inet_pton(AF_INET6, mapped, &address), 1);
    return address;
}

static bool name(const struct policy *policy, const char *text, int port)
{
    return policy_check_name(policy, text, port).allow;
}

static struct verdict address(const struct policy *policy, const char *text, uint16_t port)
{
    return policy_check_address(policy, &(struct endpoint){ip(text), port});
}

static bool resolved(const struct policy *policy, const char *text)
{
    struct in6_addr own = ip("192.168.1.5");
    struct in6_addr given = ip(text);
    return policy_check_resolved(policy, &given, &own, 1).allow;
}

static void test_names_and_wildcards(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        NETWORK("'allowedDomains': ['One.test.', '*.two.test', 'dotless', 'tls.test:443'],"
                "'deniedDomains': ['bad.two.test', '*.two.test:22'],"
                "'deniedDomainReasons': {'BAD.two.test.': 'it is bad'}");
    assert_true(name(policy, "ONE.TEST", 80));
    assert_true(name(policy, "one.test.", POLICY_ANY_PORT));
    assert_false(name(policy, "a.one.test", 80));
    assert_true(name(policy, "a.b.two.test", 80));
    assert_false(name(policy, "two.test", 80));
    assert_false(name(policy, "xtwo.test", 80));
    assert_false(name(policy, ".two.test", 80));
    assert_false(name(policy, "a.two.test.evil.test", 80));
    assert_false(name(policy, "a.two.test", 22));
    assert_true(name(policy, "a.two.test", POLICY_ANY_PORT));
    assert_false(name(policy, "bad.two.test", POLICY_ANY_PORT));
    assert_true(name(policy, "dotless", 80));
    assert_true(name(policy, "tls.test", 443));
    assert_true(name(policy, "tls.test", POLICY_ANY_PORT));
    assert_false(name(policy, "tls.test", 80));
    assert_false(name(policy, "tls.test", 0));
    assert_false(name(policy, "", 80));
    assert_string_equal(policy_check_name(policy, "bad.two.test", 80).rule->advice, "it is bad");
    assert_string_equal(policy_check_name(policy, "x.test", 80).rule->flag, "--allow-domain");
}

static void test_a_star_leaves_out_reserved_addresses_and_denies(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        NETWORK("'allowedDomains': ['*'], 'deniedDomains': ['*:25', 'bad.test', '203.0.113.0/24']");
    assert_true(name(policy, "any.test", 80));
    assert_false(name(policy, "any.test", 25));
    assert_false(name(policy, "bad.test..", 80));
    assert_true(address(policy, "198.51.100.1", 80).allow);
    assert_true(address(policy, "198.51.100.1", 80).rule->is_glob);
    assert_false(address(policy, "198.51.100.1", 25).allow);
    assert_int_equal(address(policy, "64:ff9b::203.0.113.9", 80).rule->kind, RULE_DENY_DOMAIN);
    assert_false(resolved(policy, "203.0.113.9"));
    assert_false(address(policy, "127.0.0.1", 80).allow);
    assert_false(address(policy, "169.254.169.254", 80).allow);
}

static void test_addresses_blocks_and_local_ports(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        NETWORK("'allowedDomains': ['192.0.2.1', '10.1.2.3/15:22', '[2001:db8::1]:443', '::/8',"
                "'100.64.0.0/10', 'localhost:3000'], 'allowLocalPorts': [5432.0]");
    assert_true(address(policy, "192.0.2.1", 1).allow);
    assert_int_equal(address(policy, "192.0.2.2", 1).rule->kind, RULE_IMPLICIT);
    assert_true(address(policy, "10.0.0.1", 22).allow);
    assert_false(address(policy, "10.2.0.1", 22).allow);
    assert_false(address(policy, "10.0.0.1", 23).allow);
    assert_true(address(policy, "2001:db8::1", 443).allow);
    assert_false(address(policy, "2001:db8::1", 80).allow);
    assert_true(address(policy, "100.100.100.100", 80).allow);
    assert_false(address(policy, "100.100.100.200", 80).allow);
    assert_true(address(policy, "127.0.0.1", 3000).allow);
    assert_true(address(policy, "::1", 5432).allow);
    assert_false(address(policy, "::1", 22).allow);
    assert_false(resolved(policy, "127.0.0.1"));
}

static void test_where_names_may_lead(void **state)
{
    (void)state;
    static const char *const refused[] = {
        "127.0.0.2",       "::1",
        "0.0.0.0",         "::",
        "169.254.1.1",     "fe80::1",
        "224.0.0.1",       "ff02::1",
        "255.255.255.255", "168.63.129.16",
        "fd00:ec2::254",   "fd20:ce::254",
        "::127.0.0.1",     "64:ff9b::a9fe:a9fe",
        "2002:7f00:1::",   "2001::80ff:fffe",
        "192.168.1.5",     "64:ff9b::192.168.1.5",
        "10.9.0.1",        "::ffff:0:10.9.0.1",
    };
    static const char *const permitted[] = {
        "192.168.1.6",        "10.8.0.1", "fd12::1",     "2001:db8::1",
        "64:ff9b::192.0.2.1", "10.9.0.7", "169.254.0.9",
    };
    AUTO_POLICY struct policy *policy =
        NETWORK("'deniedResolvedAddresses': ['10.9.0.0/16'],"
                "'allowedDomains': ['10.9.0.7', '169.254.0.9', '10.0.0.0/8']");
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        if (resolved(policy, refused[i]))
            fail_msg("%s is permitted", refused[i]);
    }
    for (size_t i = 0; i < COUNT_OF(permitted); i++) {
        if (!resolved(policy, permitted[i]))
            fail_msg("%s is refused", permitted[i]);
    }
}

static void test_bad_entries_name_the_fix(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"https://u@a.test:8/x", "write \"a.test:8\""},
        {"a.test/x", "write \"a.test\""},
        {"a.test:80/x", "URL"},
        {".a.test", "*.name"},
        {"a.*.test", "wildcard"},
        {"*a.test", "wildcard"},
        {"a.test:0", "port"},
        {"a.test:65536", "port"},
        {"a.test:", "port"},
        {"a..test", "1 to 63"},
        {"a.test,b.test", "entry of its own"},
        {"bücher.test", "xn--"},
        {"127.1", "four decimal"},
        {"010.0.0.1", "four decimal"},
        {"0x7f000001", "four decimal"},
        {"10.0.0.0/33", "at most 32"},
        {"[::1", "IPv6"},
        {"[a.test]", "IPv6"},
        {"*.", "1 to 253"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer why = {0};
        struct domain domain;
        assert_int_equal(domain_parse(cases[i][0], &domain, &why), -EINVAL);
        assert_contains(why.data, cases[i][1]);
    }
}

static void test_unix_sockets(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        NETWORK("'allowUnixSockets': ['a.sock', '/no/folder', '/no/*.s', '@name', '@x-*']");
    assert_true(policy_check_socket(policy, CWD "/a.sock").allow);
    assert_true(policy_check_socket(policy, "/no/folder/deep/s").allow);
    assert_true(policy_check_socket(policy, "/no/b.s").allow);
    assert_false(policy_check_socket(policy, "/no/b.s/c").allow);
    assert_true(policy_check_socket(policy, "@name").allow);
    assert_true(policy_check_socket(policy, "@x-1/2").allow);
    assert_contains(policy_check_socket(policy, "@other").rule->advice, "allowUnixSockets");
    assert_denied(policy, WRITE, "a.sock");

    AUTO_POLICY struct policy *all = NETWORK("'allowAllUnixSockets': true");
    assert_true(policy_check_socket(all, "/no/other").allow);
    assert_true(policy_check_socket(all, "@other").allow);
}

static void test_powerful_sockets_are_warned_of(void **state)
{
    (void)state;
    static const char *const paths[] = {"/no/app.sock",    "/no/docker.sock", "/run/user/99999/bus",
                                        "/run/user/99999", "/run/dbus",       "/run/*"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
        assert_int_equal(policy_add_rule(builder, RULE_ALLOW_SOCKET, paths[i], "test"), 0);
        assert_int_equal(policy_builder_warning(builder, 0) != NULL, i > 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names_and_wildcards),
        cmocka_unit_test(test_a_star_leaves_out_reserved_addresses_and_denies),
        cmocka_unit_test(test_addresses_blocks_and_local_ports),
        cmocka_unit_test(test_where_names_may_lead),
        cmocka_unit_test(test_bad_entries_name_the_fix),
        cmocka_unit_test(test_unix_sockets),
        cmocka_unit_test(test_powerful_sockets_are_warned_of),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
