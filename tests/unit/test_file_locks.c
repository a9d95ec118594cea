/* What a deletion under the shared tree lock may do to a call that runs beside it. */
#include "supervisor/fs/files.h"
#include "supervisor/fs/scan.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static const struct stat file = {.st_ino = 1};

static void *delete_file(void *call)
{
    TREE_LOCKED(call, LOCK_SHARED);
    (void)lock_file(call, &file, LOCK_EXCLUSIVE, 0);
    lock_note_removal(call);
    return NULL;
}

/* A lock that prefers writers refuses a new reader once a writer waits. */
static bool has_waiting_writer(struct files *files)
{
    for (size_t i = 0; i < COUNT_OF(files->file_locks); i++) {
        if (pthread_rwlock_tryrdlock(&files->file_locks[i].file_lock) != 0)
            return true;
        pthread_rwlock_unlock(&files->file_locks[i].file_lock);
    }
    return false;
}

static void a_second_lookup_is_not_overtaken_by_a_deletion(void **state)
{
    (void)state;
    struct session session = {0};
    struct call call = {&session};
    assert_int_equal(files_new(&session.files), 0);
    delete_file(&call);

    pthread_t deleter;
    pthread_rwlock_t *tree = lock_tree(&call, LOCK_SHARED);
    assert_false(lock_file(&call, &file, LOCK_SHARED, 0));
    uint64_t seen = lock_last_removal(&call);
    assert_int_equal(pthread_create(&deleter, NULL, delete_file, &call), 0);
    while (!has_waiting_writer(session.files))
        sched_yield();
    assert_true(lock_file(&call, &file, LOCK_SHARED, seen));
    lock_release(&tree);
    pthread_join(deleter, NULL);
    assert_int_equal(lock_last_removal(&call), seen + 1);
    close(session.files->root_fd);
    free(session.files);
}

/* Takes the place of libc's, to list a folder as a file system without types does. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
struct dirent *readdir(DIR *listing)
{
    struct dirent64 *item = readdir64(listing);
    if (item)
        item->d_type = DT_UNKNOWN;
    return (struct dirent *)item;
}

/* By then both names have been read from the kernel. */
static int delete_both(const struct scan_item *item, void *visits)
{
    ++*(int *)visits;
    assert_int_equal(item->type, DT_REG);
    return errno_of(unlinkat(item->parent, "a", 0)) ?: errno_of(unlinkat(item->parent, "b", 0));
}

static void a_scan_goes_on_past_a_file_that_has_gone(void **state)
{
    (void)state;
    char path[] = "/tmp/stile-scan-XXXXXX";
    assert_non_null(mkdtemp(path));
    AUTO_FD int folder = open(path, O_PATH | O_CLOEXEC);
    assert_int_equal(mknodat(folder, "a", S_IFREG, 0), 0);
    assert_int_equal(mknodat(folder, "b", S_IFREG, 0), 0);
    int visits = 0;
    int error = scan_tree(AT_FDCWD, path, delete_both, &visits);
    assert_int_equal(rmdir(path), 0);
    assert_int_equal(error, 0);
    assert_int_equal(visits, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_goes_on_past_a_file_that_has_gone),
        cmocka_unit_test(a_second_lookup_is_not_overtaken_by_a_deletion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
