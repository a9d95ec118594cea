#include "policy/presets/presets.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_preset_covers_its_own_hosts(void **state)
{
    (void)state;
    assert_true(preset_covers_host(preset_find("uv"), "PyPI.org."));
    assert_false(preset_covers_host(preset_find("uv"), "upload.pypi.org"));
    for (const struct preset *preset = presets; preset->name; preset++) {
        assert_int_equal(preset_covers_host(preset, "github.com"), preset == preset_find("github"));
        assert_false(preset_covers_host(preset, ""));
    }
    assert_null(preset_find("python"));
}

static void a_preset_covers_the_paths_that_its_cache_replaces(void **state)
{
    (void)state;
    const struct preset *cargo = preset_find("cargo");
    assert_true(preset_covers_path(cargo, "/home/a/.cargo/registry/index", "/home/a"));
    assert_true(preset_covers_path(cargo, "/.cargo/registry", "/"));
    assert_false(preset_covers_path(cargo, "/home/a/.cargo/registry2", "/home/a"));
    assert_false(preset_covers_path(cargo, "/home/a/.cargo/bin/x", "/home/a"));
    assert_false(preset_covers_path(cargo, "/home/a/.cargo/registry", NULL));
}

static void a_host_that_serves_others_too_suggests_no_preset(void **state)
{
    (void)state;
    assert_ptr_equal(preset_for_host("registry.npmjs.org", NULL), preset_find("npm"));
    assert_ptr_equal(preset_for_host("lfs.github.com", NULL), preset_find("github"));
    assert_null(preset_for_host("storage.googleapis.com", NULL));
    assert_ptr_equal(preset_for_path("/h/.cache/pnpm/a", "/h", NULL), preset_find("pnpm"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_preset_covers_its_own_hosts),
        cmocka_unit_test(a_host_that_serves_others_too_suggests_no_preset),
        cmocka_unit_test(a_preset_covers_the_paths_that_its_cache_replaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
