/* The undo store's files. Each sample dates from when its format was new, and is never remade. */
#include "policy/base/clock.h"
#include "policy/base/text.h"
#include "supervisor/undo/restore.h"
#include "tests/unit/policy_fixture.h"

#include <fcntl.h>

#define SAMPLES "tests/samples/undo-format-"

static void shell(const char *folder, const char *line)
{
    AUTO_FREE char *script =
        text_format("set -e; samples=$PWD/" SAMPLES "; cd '%s'; %s", folder, line);
    assert_int_equal(system(script), 0); // NOLINT(cert-env33-c): the lines are this file's own
}

/* The run was `mv d e; echo x >>g; chmod 755 g; rm h; rmdir empty; mkdir n; mv l n`. */
static void undo_sample(int format)
{
    AUTO_FREE char *top = text_format("%s/undo.XXXXXX", getenv("TMPDIR") ?: "/tmp");
    assert_non_null(mkdtemp(top));
    AUTO_FREE char *copy = text_format("cp -R \"$samples\"%d store", format);
    shell(top, copy);
    shell(top, "chmod -R u+w store; mkdir -p dev/shm/sample;"
               "cd dev/shm/sample; mkdir e n; echo one >e/f; printf 'two\\nx\\n' >g; ln -s g n/l");
    AUTO_FD int root = open(top, O_PATH | O_CLOEXEC);
    AUTO_FD int store = openat(root, "store", O_PATH | O_CLOEXEC);
    AUTO_PAST_RUN struct past_run run = PAST_RUN_NONE;
    assert_int_equal(past_run_open(&run, store, root), 0);
    assert_string_equal(run.journal.cwd, "/dev/shm/sample");
    assert_int_equal(past_run_undo(&run, true), 0);
    shell(top, "cd dev/shm/sample; test \"$(echo $(ls -A) $(cat d/f l h))\" = "
               "'d empty g h l one two three';"
               "test \"$(echo $(stat -c '%a %Y' g empty))\" = '640 1000000000 750 1000000000'");
    shell(top, "rm -r \"$PWD\"");
}

static void test_a_store_of_each_format_is_undone(void **state)
{
    (void)state;
    undo_sample(1);
    undo_sample(2);
}

/* A large file is known by its times, so a later edit must not be able to get the same ones. */
static void test_an_end_state_outlasts_the_tick_of_a_large_file(void **state)
{
    (void)state;
    AUTO_FREE char *top = text_format("%s/undo.XXXXXX", getenv("TMPDIR") ?: "/tmp");
    assert_non_null(mkdtemp(top));
    shell(top, "mkdir store");
    AUTO_FD int root = open(top, O_PATH | O_CLOEXEC);
    AUTO_FD int store = openat(root, "store", O_PATH | O_CLOEXEC);
    AUTO_PAST_RUN struct past_run run = PAST_RUN_NONE;
    struct undo_node *folder = NULL;
    struct stat status;
    assert_int_equal(journal_create(&run.journal, store, "/", "truncate"), 0);
    assert_int_equal(fstat(root, &status) ?: journal_add_node(&run.journal, &status, "", &folder),
                     0);
    assert_int_equal(journal_add_slot(&run.journal, folder, "large", NULL, SLOT_TOUCHED), 0);
    AUTO_FD int file = openat(root, "large", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    for (int i = 1; i <= 10; i++) {
        assert_int_equal(ftruncate(file, END_STATE_MAX_DIGESTED + i) ?: fstat(file, &status), 0);
        assert_int_equal(inventory_take(&run.inventory, &run.journal, &run.end_state, root), 0);
        assert_int_equal(end_state_write(&run.inventory), 0);
        assert_true((uint64_t)clock_ns(CLOCK_REALTIME_COARSE) > time_as_number(status.st_ctim));
        inventory_free(&run.inventory);
    }
    shell(top, "rm -r \"$PWD\"");
}

/* Stands in for `mv a x; mv x A` on a file system that ignores case. */
static void test_a_file_that_two_slots_lead_to_is_not_lost(void **state)
{
    (void)state;
    AUTO_FREE char *top = text_format("%s/undo.XXXXXX", getenv("TMPDIR") ?: "/tmp");
    assert_non_null(mkdtemp(top));
    shell(top, "mkdir store; echo kept >a");
    AUTO_FD int root = open(top, O_PATH | O_CLOEXEC);
    AUTO_FD int store = openat(root, "store", O_PATH | O_CLOEXEC);
    AUTO_PAST_RUN struct past_run run = PAST_RUN_NONE;
    struct journal *journal = &run.journal;
    struct undo_node *folder = NULL;
    struct undo_node *file = NULL;
    struct stat status;
    assert_int_equal(journal_create(journal, store, "/", "mv"), 0);
    assert_int_equal(fstat(root, &status) ?: journal_add_node(journal, &status, "", &folder), 0);
    assert_int_equal(fstatat(root, "a", &status, 0), 0);
    assert_int_equal(journal_add_node(journal, &status, "", &file), 0);
    assert_int_equal(journal_add_slot(journal, folder, "a", file, SLOT_TOUCHED), 0);
    assert_int_equal(journal_add_slot(journal, folder, "A", NULL, SLOT_TOUCHED), 0);
    journal_find_slot(journal, folder, "A")->name = "a";

    assert_int_equal(inventory_take(&run.inventory, journal, &run.end_state, root), 0);
    assert_int_equal(restore_tree(&run.inventory), 0);
    shell(top, "test \"$(echo $(ls -A) $(cat a))\" = 'a store kept'; rm -r \"$PWD\"");
}

static int parse(const struct buffer *file)
{
    AUTO_JOURNAL struct journal journal = JOURNAL_NONE;
    return journal_parse(&journal, file) ?: (int)journal.nodes.count;
}

static void test_a_journal_may_be_cut_anywhere_but_not_altered(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer file = {0};
    assert_int_equal(buffer_read_file(&file, AT_FDCWD, SAMPLES "1/journal", 1 << 20), 0);
    for (size_t i = 0; i < file.length; i++) {
        file.data[i] ^= 1;
        assert_true(parse(&file) < 0);
        file.data[i] ^= 1;
    }
    for (int nodes = parse(&file); nodes > 0;) {
        buffer_truncate(&file, file.length - 1);
        int left = parse(&file);
        assert_true(left == nodes || left == nodes - 1);
        nodes = left;
    }
    assert_int_equal(parse(&file), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_store_of_each_format_is_undone),
        cmocka_unit_test(test_an_end_state_outlasts_the_tick_of_a_large_file),
        cmocka_unit_test(test_a_file_that_two_slots_lead_to_is_not_lost),
        cmocka_unit_test(test_a_journal_may_be_cut_anywhere_but_not_altered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
