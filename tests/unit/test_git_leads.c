/* The set of leads that many repositories share. */
#include "supervisor/guard/leads.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static void share_one(struct leads *all, struct lead_share *share, const char *path, unsigned mask,
                      unsigned kept)
{
    AUTO_LEADS struct leads found = {0};
    if (path)
        leads_add(&found, path, mask);
    leads_set_share(all, share, &found, kept);
}

static void a_lead_lasts_while_any_share_has_it(void **state)
{
    (void)state;
    AUTO_LEADS struct leads all = {0};
    struct lead_share one = {"/one"};
    struct lead_share two = {"/two"};
    share_one(&all, &one, "/a/Hooks", LEAD_HOOKS, 0);
    share_one(&all, &two, "/a/Hooks", LEAD_HOOKS | LEAD_CONFIG, 0);
    assert_int_equal(leads_along(&all, "/A/hooks/x").parent, LEAD_WAY | LEAD_HOOKS | LEAD_CONFIG);
    assert_int_equal(leads_along(&all, "/a/hooks/x/y").parent, 0);
    assert_int_equal(leads_exactly_at(&all, "/a/hooks"), 0);
    share_one(&all, &two, NULL, 0, 0);
    assert_int_equal(leads_exactly_at(&all, "/a/Hooks"), LEAD_WAY | LEAD_HOOKS);
    share_one(&all, &one, "/b", LEAD_UNKNOWN, ~0U);
    assert_int_equal(leads_along(&all, "/a").at, LEAD_WAY);
    share_one(&all, &one, NULL, 0, 0);
    assert_int_equal(leads_along(&all, "/a").at, 0);
    assert_null(all.top);
    free((void *)one.records.items);
    free((void *)two.records.items);
}

static void only_the_owners_near_a_path_are_found(void **state)
{
    (void)state;
    AUTO_LEADS struct leads all = {0};
    struct lead_share one = {"/p/one"};
    struct lead_share two = {"/p/one2"};
    share_one(&all, &one, "/p/one/hooks", LEAD_HOOKS, 0);
    share_one(&all, &two, "/p/one2/hooks", LEAD_HOOKS, 0);
    AUTO_MAP struct map owners = {0};
    leads_owners_below(&all, "/p/ONE", &owners);
    leads_owners_above(&all, "/p/one2/hooks/x", LEAD_CONFIG, &owners);
    assert_int_equal(owners.count, 1);
    assert_non_null(map_find(&owners, one.owner, strlen(one.owner)));
    leads_owners_above(&all, "/p/one2/hooks/x", LEAD_HOOKS, &owners);
    assert_int_equal(owners.count, 2);
    free((void *)one.records.items);
    free((void *)two.records.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lead_lasts_while_any_share_has_it),
        cmocka_unit_test(only_the_owners_near_a_path_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
