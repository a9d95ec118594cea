/* What hostile rules can cost, by counts: the matcher's size, and its bound on one step. */
#include "policy/base/text.h"
#include "policy/match/compiled.h"
#include "tests/unit/policy_fixture.h"

/* Adds rules that differ by a number between their two halves. */
static struct policy_builder *numbered(const char *before, const char *after, int count)
{
    struct policy_builder *builder = policy_builder_new(CWD, HOME);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *glob = text_format("%s%05d%s", before, i, after);
        assert_int_equal(policy_add_rule(builder, RULE_DENY_READ, glob, "test"), 0);
    }
    return builder;
}

static struct policy *numbered_policy(const char *before, const char *after, int count)
{
    AUTO_BUILDER struct policy_builder *builder = numbered(before, after, count);
    return compiled(builder);
}

static uint64_t effort_of(const char *before, const char *after, int count)
{
    AUTO_POLICY struct policy *policy = numbered_policy(before, after, count);
    return policy->effort;
}

static void test_rules_that_a_name_tells_apart_add_no_effort(void **state)
{
    (void)state;
    static const char *const halves[][2] = {
        {"**/*.e", ""}, {"**/n", "*"}, {"d", "/**/*a*b?c*"}, {"d", "/*/[ab]*"}};
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        uint64_t few = effort_of(halves[i][0], halves[i][1], 10);
        uint64_t many = effort_of(halves[i][0], halves[i][1], 1000);
        /* A pattern's own node counts as a lookup, and keys can collide. */
        assert_in_range(many, few, 2 * few + 16 * UINT64_C(1000));
    }
}

static void test_the_cap_on_globs_that_are_tried_in_turn(void **state)
{
    (void)state;
    uint64_t first = effort_of("**/*?", "*", 1);
    uint64_t each = effort_of("**/*?", "*", 2) - first;
    int fitting = 1 + (int)((EFFORT_LIMIT - first) / each);
    AUTO_POLICY struct policy *policy = numbered_policy("**/*?", "*", fitting);
    assert_denied(policy, READ, "a/x00007y");
    assert_allowed(policy, READ, "a/00007y");

    AUTO_BUILDER struct policy_builder *builder = numbered("**/*?", "*", fitting + 1);
    struct policy *refused = NULL;
    assert_int_equal(policy_compile(builder, &refused), -EINVAL);
    assert_null(refused);
    assert_contains(policy_builder_error(builder), "test: too many globs such as \"**/*?00000*\"");
}

/* Each has a place of its own, but one path can keep all of those places live. */
static void test_globs_that_gather_along_a_path_count_together(void **state)
{
    (void)state;
    static const char *const befores[] = {"**/d", "*d"};
    for (size_t i = 0; i < COUNT_OF(befores); i++) {
        AUTO_BUILDER struct policy_builder *builder =
            numbered(befores[i], "*/**/*aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa?b*", 500);
        struct policy *refused = NULL;
        assert_int_equal(policy_compile(builder, &refused), -EINVAL);
    }
    assert_true(effort_of("**/d", "/**/*a?b*", 100) > 50 * effort_of("d", "/**/*a?b*", 100));
}

/* A deterministic automaton would double with each "?" and each rule. */
static void test_the_size_is_linear_in_the_rules(void **state)
{
    (void)state;
    const int rules = 1000;
    const size_t components = 6;
    AUTO_POLICY struct policy *policy =
        numbered_policy("**/*a", "???????????[a-z]/**/a/*/*", rules);
    const struct automaton *paths = &policy->paths;
    assert_in_range(paths->nodes.count, rules, rules * components);
    assert_in_range(paths->edge_count, rules, 3 * paths->nodes.count);
    assert_in_range(paths->edge_mask, rules, 4 * paths->edge_count);
    assert_denied(policy, READ, "x/aa00999bcdefghijklm/y/a/b/c");
    assert_allowed(policy, READ, "x/aa00999bcdefghijkl/y/a/b/c");
}

static void test_a_neighbour_of_the_working_directory_is_walked_from_the_root(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy =
        policy_of("{'filesystem': {'allowWrite': ['.'], 'denyWrite': ['~/project2/a', 'b']}}");
    assert_allowed(policy, WRITE, CWD);
    assert_allowed(policy, WRITE, CWD "/a");
    assert_denied(policy, WRITE, CWD "/B");
    assert_denied(policy, WRITE, CWD "2/c");
    assert_string_equal(check(policy, ACCESS_WRITE, CWD "2/a").rule->text, "~/project2/a");
}

static void test_more_live_nodes_at_the_working_directory_than_a_cursor_holds(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy = numbered_policy("~/[p", "]*/**/key", 100);
    assert_true(policy->folders.longest < strlen(CWD));
    assert_denied(policy, READ, "a/key");
    assert_allowed(policy, READ, "a/lock");
}

static void test_rules_hold_in_more_folders_than_are_kept(void **state)
{
    (void)state;
    AUTO_POLICY struct policy *policy = numbered_policy("d", "/key", FOLDERS_MAX_COUNT + 1);
    assert_int_equal(policy->folders.walks.count, FOLDERS_MAX_COUNT);
    assert_denied(policy, READ, "d00001/key");
    assert_denied(policy, READ, "d32767/key");
    assert_allowed(policy, READ, "d32767/lock");
}

static void test_rules_hold_in_a_folder_too_long_to_be_kept(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer folder = {0};
    while (folder.length < FOLDERS_MAX_LENGTH)
        buffer_add(&folder, "a/");
    AUTO_POLICY struct policy *policy = numbered_policy(folder.data, "", 2);
    assert_in_range(policy->folders.longest, FOLDERS_MAX_LENGTH - 2, FOLDERS_MAX_LENGTH - 1);
    assert_allowed(policy, READ, folder.data);
    buffer_add(&folder, "00001");
    assert_denied(policy, READ, folder.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rules_that_a_name_tells_apart_add_no_effort),
        cmocka_unit_test(test_the_cap_on_globs_that_are_tried_in_turn),
        cmocka_unit_test(test_globs_that_gather_along_a_path_count_together),
        cmocka_unit_test(test_the_size_is_linear_in_the_rules),
        cmocka_unit_test(test_a_neighbour_of_the_working_directory_is_walked_from_the_root),
        cmocka_unit_test(test_rules_hold_in_more_folders_than_are_kept),
        cmocka_unit_test(test_rules_hold_in_a_folder_too_long_to_be_kept),
        cmocka_unit_test(test_more_live_nodes_at_the_working_directory_than_a_cursor_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
