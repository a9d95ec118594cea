/* The set of targets that many repositories share. */
#include "supervisor/guard/targets.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static void share_one(struct targets *all, struct target_share *share, const char *path,
                      unsigned kinds, unsigned kept)
{
    AUTO_TARGETS struct targets found = {0};
    if (path)
        targets_add(&found, path, kinds);
    targets_set_share(all, share, &found, kept);
}

static void a_target_lasts_while_any_share_has_it(void **state)
{
    (void)state;
    AUTO_TARGETS struct targets all = {0};
    struct target_share one = {"/one"};
    struct target_share two = {"/two"};
    share_one(&all, &one, "/a/Hooks", TARGET_HOOKS, 0);
    share_one(&all, &two, "/a/Hooks", TARGET_HOOKS | TARGET_CONFIG, 0);
    assert_int_equal(targets_along(&all, "/A/hooks/x").parent,
                     TARGET_WAY | TARGET_HOOKS | TARGET_CONFIG);
    assert_int_equal(targets_along(&all, "/a/hooks/x/y").parent, 0);
    assert_int_equal(targets_exactly_at(&all, "/a/hooks"), 0);
    share_one(&all, &two, NULL, 0, 0);
    assert_int_equal(targets_exactly_at(&all, "/a/Hooks"), TARGET_WAY | TARGET_HOOKS);
    share_one(&all, &one, "/b", TARGET_UNKNOWN, ~0U);
    assert_int_equal(targets_along(&all, "/a").at, TARGET_WAY);
    share_one(&all, &one, NULL, 0, 0);
    assert_int_equal(targets_along(&all, "/a").at, 0);
    assert_null(all.top);
    free((void *)one.records.items);
    free((void *)two.records.items);
}

static void only_the_owners_near_a_path_are_found(void **state)
{
    (void)state;
    AUTO_TARGETS struct targets all = {0};
    struct target_share one = {"/p/one"};
    struct target_share two = {"/p/one2"};
    share_one(&all, &one, "/p/one/hooks", TARGET_HOOKS, 0);
    share_one(&all, &two, "/p/one2/hooks", TARGET_HOOKS, 0);
    AUTO_MAP struct map owners = {0};
    targets_owners_below(&all, "/p/ONE", &owners);
    targets_owners_above(&all, "/p/one2/hooks/x", TARGET_CONFIG, &owners);
    assert_int_equal(owners.count, 1);
    assert_non_null(map_find(&owners, one.owner, strlen(one.owner)));
    targets_owners_above(&all, "/p/one2/hooks/x", TARGET_HOOKS, &owners);
    assert_int_equal(owners.count, 2);
    free((void *)one.records.items);
    free((void *)two.records.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_target_lasts_while_any_share_has_it),
        cmocka_unit_test(only_the_owners_near_a_path_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
