#include "supervisor/report/written.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static void note(struct written *written, struct event event)
{
    event.verdict.allow = true;
    written_note(written, &event);
}

static void add_line(const char *path, void *lines)
{
    buffer_format(lines, "%s\n", path);
}

static void an_exchange_moves_both_sides(void **state)
{
    (void)state;
    struct written written = {0};
    AUTO_BUFFER struct buffer lines = {0};
    note(&written, (struct event){OP_WRITE, .path = "/p/d/f"});
    note(&written, (struct event){OP_RENAME, .path = "/p/file", .to = "/p/d",
                                  .facts = {S_IFREG, .exchanges = true, .to_is_folder = true}});
    written_drain(&written, add_line, &lines);
    assert_string_equal(buffer_text(&lines), "/p/d\n/p/file/f\n");
    assert_int_equal(written.count, 0);
}

static void names_are_capped_however_deep_renames_nest_them(void **state)
{
    (void)state;
    struct written written = {0};
    AUTO_BUFFER struct buffer lines = {0};
    note(&written, (struct event){OP_WRITE, .path = "/a/f"});
    while (written.count < WRITTEN_MAX_NAMES) {
        note(&written, (struct event){OP_RENAME, .path = "/a", .to = "/b/a", .facts = {S_IFDIR}});
        note(&written, (struct event){OP_RENAME, .path = "/b", .to = "/a", .facts = {S_IFDIR}});
    }
    assert_false(written.has_overflowed);
    note(&written, (struct event){OP_WRITE, .path = "/more"});
    assert_true(written.has_overflowed);
    written_drain(&written, add_line, &lines);
    assert_int_equal(lines.length, 2 * WRITTEN_MAX_NAMES + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exchange_moves_both_sides),
        cmocka_unit_test(names_are_capped_however_deep_renames_nest_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
