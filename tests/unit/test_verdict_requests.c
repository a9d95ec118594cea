/* The rules on requests. These are verdicts only: nothing is contacted. */
#include "policy/builtin/rules.h"
#include "policy/net/url.h"
#include "policy/presets/presets.h"
#include "policy/verdict/requests.h"
#include "tests/unit/policy_fixture.h"

#include <ctype.h>

#define NETWORK(keys) policy_of("{'network': {" keys "}}")

static struct verdict judge(const struct policy *policy, const char *method, const char *url)
{
    const char *path = strchr(url, '/');
    AUTO_FREE char *host = must(strndup(url, (size_t)(path - url)));
    return verdict_request(policy, &(struct request){{host, 443}, method, path});
}

#define assert_passes(policy, method, url) assert_true(judge(policy, method, url).allow)
#define assert_stops(policy, method, url, by)                           \
    do {                                                                \
        assert_false(judge(policy, method, url).allow);                 \
        assert_string_equal(judge(policy, method, url).rule->text, by); \
    } while (0)

static bool may_be_unseen(const struct policy *policy, const char *host)
{
    return verdict_unseen(policy, &(struct request_place){host, 443}).allow;
}

static void test_the_four_lists(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy = NETWORK(
        "'allowedDomains': ['a.test', 'free.test'], 'allowRead': ['a.test/r', 'port.test:80'],"
        "'allowWrite': ['a.test/w', 'open.test', 'gone.test'], 'denyWrite': ['a.test/w/kept', "
        "'*-up.test'],"
        "'denyRead': ['a.test/r/hidden', 'gone.test']");
    assert_passes(policy, "HEAD", "A.test./r/x");
    assert_passes(policy, "GET", "a.test/w/kept");
    assert_passes(policy, "DELETE", "a.test/w");
    assert_passes(policy, "POST", "free.test/../x");
    assert_stops(policy, "GET", "a.test/rx", "not in network.allowRead");
    assert_stops(policy, "get", "a.test/r", "not in network.allowWrite");
    assert_stops(policy, "PUT", "a.test/w/kept;v=1", "a.test/w/kept");
    assert_stops(policy, "GET", "a.test/r/hidden/x", "a.test/r/hidden");
    assert_stops(policy, "GET", "a.test/r/hidden.json", "a.test/r/hidden");
    assert_stops(policy, "PUT", "x-up.test/", "*-up.test");

    assert_true(policy_check_name(policy, "port.test", POLICY_ANY_PORT).allow);
    assert_false(policy_check_name(policy, "port.test", 443).allow);
    assert_false(policy_check_name(policy, "gone.test", 443).allow);
    assert_true(may_be_unseen(policy, "open.test") && may_be_unseen(policy, "free.test"));
    assert_false(may_be_unseen(policy, "a.test") || may_be_unseen(policy, "x-up.test"));
}

static void test_what_makes_a_get_a_write(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy = NETWORK("'allowRead': 'a.test'");
    for (int i = 0; i < 4; i++) {
        struct request request = {{"a.test", 443}, "GET", "/", i == 1, i == 2, i == 3};
        assert_int_equal(verdict_request(policy, &request).allow, i == 0);
    }
    assert_true(verdict_is_override_header("X_HTTP-Method: x", strlen("X_HTTP-Method")));
    assert_false(verdict_is_override_header("X-HTTP", strlen("X-HTTP")));
}

static void test_every_name_of_the_place_counts(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        NETWORK("'allowRead': '*', 'allowWrite': 'a.test', 'denyWrite': 'localhost'");
    struct request request = {{"a.test", 443, NULL, "192.0.2.1"}, "POST", "/"};
    assert_true(verdict_request(policy, &request).allow);
    request.place.server = "b.test";
    assert_false(verdict_request(policy, &request).allow);
    request.place = (struct request_place){"a.test", 443, NULL, "::1"};
    assert_false(verdict_request(policy, &request).allow);
}

static void test_globs(void **state)
{
    (void)state;
    static const struct {
        const char *glob, *path;
        bool as_allow, as_deny;
    } rows[] = {
        {"/a/*", "/a/b", true, true},        {"/a/*", "/a/b/c", false, true},
        {"/a/*/z", "/a/b/c/z", false, true}, {"/a/**/z", "/a/z", true, true},
        {"/a/**/z", "/a/b/c/z", true, true}, {"/a/**/z", "/a/bz", false, false},
        {"/*.js", "/a.js/b", false, true},   {"/*.js", "/a.json", false, false},
        {"/a?b", "/aéb", true, true},        {"/a?b", "/a/b", false, true},
        {"/a/**", "/a", true, true},         {"/*/**", "/a/b/c", true, true},
        {"/a/*", "/a/b/", false, true},      {"/a/*/", "/a/b/", true, true},
        {"/[b-d]", "/c", true, true},        {"/[!b-d]", "/c", false, false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct span path = {rows[i].path, strlen(rows[i].path)};
        if (url_glob_covers(rows[i].glob, false, path) != rows[i].as_allow ||
            url_glob_covers(rows[i].glob, true, path) != rows[i].as_deny)
            fail_msg("%s on %s", rows[i].glob, rows[i].path);
    }
}

/* A matcher that backtracks would not finish this. */
static void test_many_stars_on_the_longest_path(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer url = {0};
    AUTO_POLICY struct policy *policy = NETWORK("'denyRead': 'a.test/*a*a*a*a*a*a*a*a*a*a*a*a*b'");
    for (buffer_add(&url, "a.test/"); url.length < strlen("a.test") + URL_MAX_PATH;)
        buffer_add_char(&url, 'a');
    assert_passes(policy, "GET", url.data);
    buffer_add_char(&url, 'a');
    assert_stops(policy, "GET", url.data, "an ambiguous path");
}

static unsigned roll(uint32_t *seed, size_t sides)
{
    *seed = *seed * 1664525 + 1013904223;
    return (*seed >> 16) % sides;
}

/* Changes case, escapes bytes, doubles slashes and adds a query. `flaw` goes before one slash. */
static void respell(struct buffer *out, const char *path, const char *flaw, uint32_t *seed)
{
    buffer_add(out, "a.test/");
    for (const char *at = path + 1; *at; at++) {
        if (at == strrchr(path, '/'))
            buffer_add(out, flaw);
        unsigned char byte = (unsigned char)*at;
        if (isascii(byte) && roll(seed, 2))
            byte = (unsigned char)toupper(byte);
        unsigned form = roll(seed, 4);
        buffer_format(out, form == 0 ? "%%%02x" : form == 1 ? "%%%02X" : "%c", byte);
        buffer_add(out, byte == '/' && roll(seed, 2) ? "/" : "");
    }
    buffer_add(out, roll(seed, 2) ? "?x=/../pub/%zz" : "");
}

static void test_no_spelling_changes_a_verdict(void **state)
{
    (void)state;
    static const char *const paths[] = {"/pub/a",   "/pub/key/a",    "/pub/x/y.pem", "/pub/café/z",
                                        "/other/a", "/pub/key/open", "/public/a",    "/g/a.txt"};
    static const char *const flaws[] = {"/.",    "/..",    "/%2e%2E", "/x/.%2e", "\\", "%5c",
                                        ";x",    "%3b",    "%00",     "%0a",     "\t", "%zz",
                                        "%252f", "%c0%af", "#",       " "};
    AUTO_POLICY struct policy *policy =
        NETWORK("'allowRead': ['a.test/pub', 'a.test/g/*.txt'], 'denyRead': ['a.test/*.pem', "
                "'a.test/pub/CAFÉ',"
                "{'path': 'a.test/pub/key', 'unless': 'a.test/pub/key/open'}]");
    uint32_t seed = 1;
    for (size_t i = 0; i < 20000; i++) {
        size_t which = i % COUNT_OF(paths);
        AUTO_FREE char *plain = text_format("a.test%s", paths[which]);
        AUTO_BUFFER struct buffer same = {0};
        AUTO_BUFFER struct buffer flawed = {0};
        respell(&same, paths[which], "", &seed);
        respell(&flawed, paths[which], flaws[roll(&seed, COUNT_OF(flaws))], &seed);
        struct verdict expected = judge(policy, "GET", plain);
        assert_int_equal(expected.allow, which == 0 || which == 5 || which == 7);
        if (judge(policy, "GET", same.data).rule != expected.rule)
            fail_msg("%s is not judged as %s", same.data, plain);
        if (judge(policy, "GET", flawed.data).rule != BUILTIN(AMBIGUOUS_PATH))
            fail_msg("%s is not refused as ambiguous", flawed.data);
    }
    assert_stops(policy, "GET", "a.test//pub/a", "an ambiguous path");
    assert_stops(policy, "GET", "a.test/pub/..;", "an ambiguous path");
    assert_stops(policy, "GET", "a.test/pub/key%20", "an ambiguous path");
    assert_stops(policy, "GET", "a.test/pub/%20key/a", "an ambiguous path");
    assert_passes(policy, "GET", "a.test/pub/key%20ring");
}

static void test_download_only(void **state)
{
    (void)state;
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    add_settings(builder, "{'network': {'downloadOnly': true, 'allowWrite': 'a.test'}}");
    add_settings(builder, "{'network': {'downloadOnly': false}}");
    assert_int_equal(preset_add_download_posts(builder), 0);
    AUTO_POLICY struct policy *policy = compiled(builder);
    assert_passes(policy, "GET", "github.com/a/b.git/info/refs?service=git-upload-pack");
    assert_passes(policy, "POST", "github.com/a/b.git/git-upload-pack");
    assert_passes(policy, "POST", "gitlab.com/a/b/c.git/git-upload-pack");
    assert_passes(policy, "POST", "registry.npmjs.org/-/npm/v1/security/audits/quick");
    static const char *const posts[] = {"a.test/",
                                        "a.test/a/b/git-upload-pack",
                                        "github.com/a/b.git/git-receive-pack",
                                        "github.com/a/b/issues/git-upload-pack",
                                        "github.com/a%2fb/git-upload-pack",
                                        "github.com/a/b/git-upload-pack?_method=PUT",
                                        "github.com/../b/git-upload-pack",
                                        "gitlab.com/api/v4/a.git/git-upload-pack",
                                        "gitlab.com/a/b/-/create/c.git/git-upload-pack"};
    for (size_t i = 0; i < COUNT_OF(posts); i++)
        assert_stops(policy, "POST", posts[i], "--download-only");
    assert_stops(policy, "PUT", "github.com/a/b.git/git-upload-pack", "--download-only");
    assert_stops(policy, "GET", "a.test/r/info/refs?service=git-%72eceive-pack", "--download-only");
    assert_false(may_be_unseen(policy, "a.test"));
    assert_false(policy_check_name(policy, "github.com", 443).allow);
}

static void test_new_domain_lists_keep_the_rules(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *base = NETWORK("'allowRead': 'a.test', 'denyRead': 'b.test'");
    AUTO_BUILDER struct policy_builder *lists = policy_builder_new(CWD, HOME);
    add_settings(lists, "{'network': {'allowedDomains': 'b.test', 'allowWrite': 'a.test'}}");
    AUTO_POLICY struct policy *policy = policy_swap_domains(base, lists);
    assert_true(policy_check_name(policy, "a.test", 443).allow);
    assert_false(policy_check_name(policy, "b.test", 443).allow);
    assert_stops(policy, "POST", "a.test/", "not in network.allowWrite");
}

static void test_bad_entries(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"'allowRead': 'https://a.test/'", "leave out the scheme"},
        {"'denyRead': '~/.ssh'", "under \"filesystem\""},
        {"'denyRead': 'a.test/x?y=1'", "no query"},
        {"'denyRead': 'a.test/x/../y'", "ambiguous"},
        {"'denyRead': 'a.test/[x'", "has no"},
        {"'denyRead': '10.0.0.0/8'", "not a block"},
        {"'denyRead': 'a.test b.test'", "an entry of its own"},
        {"'allowRead': 'a*.test'", "a wildcard"},
        {"'allowRead': {'path': 'a.test', 'unless': ['a.test/x']}", "no exceptions"},
        {"'denyRead': {'path': 'a.test', 'when': 'x'}", "does not implement"},
        {"'denyRead': {'unless': []}", "needs a \"path\""},
        {"'downloadPosts': 'a.test'", "add the path"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
        AUTO_FREE char *text = text_format("{'network': {%s}}", rows[i][0]);
        assert_int_equal(try_settings(builder, text), -EINVAL);
        assert_contains(policy_builder_error(builder), rows[i][1]);
    }
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(CWD, HOME);
    for (int i = 0; i <= POLICY_MAX_REQUEST_RULES; i++)
        assert_int_equal(policy_add_rule(builder, RULE_DENY_URL_WRITE, "a.test", "test") == 0,
                         i < POLICY_MAX_REQUEST_RULES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_four_lists),
        cmocka_unit_test(test_what_makes_a_get_a_write),
        cmocka_unit_test(test_every_name_of_the_place_counts),
        cmocka_unit_test(test_globs),
        cmocka_unit_test(test_many_stars_on_the_longest_path),
        cmocka_unit_test(test_no_spelling_changes_a_verdict),
        cmocka_unit_test(test_download_only),
        cmocka_unit_test(test_new_domain_lists_keep_the_rules),
        cmocka_unit_test(test_bad_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
