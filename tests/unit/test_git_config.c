/* Holds the config reader to `git config --list` on random files. STILE_TEST_SEED picks others. */
#include "policy/base/buffer.h"
#include "policy/base/quote.h"
#include "policy/git/config.h"

#include <fcntl.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cmocka.h>

enum {
    FILE_COUNT = 1500,
};

#define PICK(seed, list) (list)[(size_t)rand_r(seed) % COUNT_OF(list)]

static void add_random_file(struct buffer *text, unsigned *seed)
{
    static const char *const headers[] = {
        "[core]", "[A.b]", "[a \"B c\"]", "[a\t\"\\\"\\x]\"]", "[ \"s\"]", "[a.b \"\"]", "[-]",
    };
    static const char *const names[] = {"k", "Key-2", " k ", "\tk\t"};
    static const char *const words[] = {
        "v",      " ",    "\t", "\"a ;# b\"", "\\n",      "\\t", "\\b", "\\\\", "\\\"", "\\\n",
        "\\\r\n", "\"\"", "=",  "[x]",        "\xc3\xa9", "\r",  "\f",  "\v",   "#c\\", ";c\"",
    };
    static const char *const ends[] = {"\n", "\n", "\r\n", "\n\n", "\n# c\n", "\n ;c\\\n"};
    static const char noise[] = "[]\"\\\n\r\t =#;.-_a1\f\xef\xff";
    if (rand_r(seed) % 10 == 0)
        buffer_add(text, "\xef\xbb\xbf");
    for (int lines = 1 + rand_r(seed) % 5; lines > 0; lines--) {
        if (rand_r(seed) % 2)
            buffer_add(text, PICK(seed, headers));
        buffer_add(text, PICK(seed, names));
        int count = rand_r(seed) % 6;
        if (count)
            buffer_add_char(text, '=');
        while (--count > 0)
            buffer_add(text, PICK(seed, words));
        buffer_add(text, PICK(seed, ends));
    }
    if (text->length == 0)
        return;
    if (rand_r(seed) % 2)
        text->data[(size_t)rand_r(seed) % text->length] = PICK(seed, noise);
    if (rand_r(seed) % 4 == 0)
        buffer_truncate(text, (size_t)rand_r(seed) % text->length);
}

static int list_setting(const char *key, const char *value, void *listing)
{
    buffer_format(listing, "%s%s%s", key, value ? "\n" : "", value ? value : "");
    buffer_add_char(listing, '\0');
    return 0;
}

/* Returns whether git could read the text. */
static bool list_with_git(const struct buffer *text, struct buffer *listing)
{
    AUTO_FD int input = memfd_create("config", MFD_CLOEXEC);
    AUTO_FD int output = memfd_create("listing", MFD_CLOEXEC);
    assert_int_equal(buffer_write_fd(text, input), 0);
    assert_int_equal(lseek(input, 0, SEEK_SET), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    char *argv[] = {"git", "config", "--file=-", "--no-includes", "--null", "--list", NULL};
    pid_t pid;
    int status;
    assert_int_equal(posix_spawnp(&pid, "git", &actions, NULL, argv, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(lseek(output, 0, SEEK_SET), 0);
    assert_int_equal(buffer_read_fd(listing, output, SIZE_MAX / 2), 0);
    return status == 0;
}

/* Versions of git differ on whether a blank inside a value becomes a space. */
static bool are_alike(const struct buffer *ours, const struct buffer *gits)
{
    if (ours->length != gits->length)
        return false;
    for (size_t i = 0; i < ours->length; i++)
        if (ours->data[i] != gits->data[i] &&
            !(gits->data[i] == ' ' && (ours->data[i] == '\t' || ours->data[i] == '\r')))
            return false;
    return true;
}

static void random_files_read_as_git_reads_them(void **state)
{
    (void)state;
    const char *chosen = getenv("STILE_TEST_SEED");
    unsigned seed = chosen ? (unsigned)strtoul(chosen, NULL, 10) : 1;
    int valid = 0;
    for (int i = 0; i < FILE_COUNT; i++) {
        AUTO_BUFFER struct buffer text = {0};
        AUTO_BUFFER struct buffer ours = {0};
        AUTO_BUFFER struct buffer gits = {0};
        add_random_file(&text, &seed);
        bool is_valid = git_config_read(text.data, text.length, list_setting, &ours) == 0;
        if (is_valid != list_with_git(&text, &gits) || !are_alike(&ours, &gits)) {
            AUTO_BUFFER struct buffer shown = {0};
            quote_printable(&shown, text.data);
            fail_msg("file %d is read differently: %s", i, buffer_text(&shown));
        }
        valid += is_valid;
    }
    assert_in_range(valid, FILE_COUNT / 4, FILE_COUNT * 9 / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_files_read_as_git_reads_them)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
