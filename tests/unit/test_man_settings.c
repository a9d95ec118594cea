/* stile-settings(5) lists exactly the keys that the parser knows, each under its object. */
#include "policy/base/map.h"
#include "policy/base/text.h"
#include "policy/settings/keys.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdint.h>

#include <cmocka.h>

static void read_page(struct map *listed)
{
    AUTO_BUFFER struct buffer page = {0};
    assert_int_equal(buffer_read_file(&page, AT_FDCWD, "docs/man/stile-settings.5.in", 1 << 20), 0);
    const char *section = NULL;
    const char *before = "";
    char *rest = page.data;
    for (const char *line; (line = strsep(&rest, "\n")); before = line) {
        if (text_starts_with(line, ".SS "))
            section = strcmp(line, ".SS The top level") ? line + strlen(".SS ") : "";
        if (text_starts_with(line, ".SH "))
            section = NULL;
        if (section && (!strcmp(before, ".TP") || !strcmp(before, ".TQ"))) {
            AUTO_FREE char *entry = text_format("%s/%s", section, line + strlen(".B "));
            map_insert(listed, entry, strlen(entry), 0);
        }
    }
}

static void the_page_lists_the_table(void **state)
{
    (void)state;
    AUTO_MAP struct map listed = {0};
    read_page(&listed);
    for (const struct key *key = keys_table; key->name; key++) {
        AUTO_FREE char *entry = text_format("%s/%s", keys_section_name(key->section), key->name);
        if (key->type != KEY_CLAUDE && !map_find(&listed, entry, strlen(entry)))
            fail_msg("docs/man/stile-settings.5.in lacks \"%s\"", entry);
        map_remove(&listed, entry, strlen(entry));
    }
    MAP_FOREACH(extra, &listed)
        fail_msg("the page has \"%s\", and the parser does not", (const char *)extra.key);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_page_lists_the_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
