/*
 * Runs a fuzz target once on each of its seeds, as cmocka cases, so that no libFuzzer is needed.
 * The program NAME.seeds reads tests/fuzz/seeds/NAME/, and must be started in the checkout.
 */
#include <err.h>
#include <glob.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void run_seed(void **path)
{
    struct stat status;
    FILE *file = fopen(*path, "rb");
    if (!file || fstat(fileno(file), &status) < 0)
        err(1, "%s", (const char *)*path);
    /* The block has no spare byte, so that ASan sees any read beyond the input. */
    size_t size = (size_t)status.st_size;
    uint8_t *data = malloc(size);
    assert_int_equal(fread(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(LLVMFuzzerTestOneInput(data, size), 0);
    free(data);
}

int main(int argc, char **argv)
{
    (void)argc;
    const char *name = basename(argv[0]);
    char pattern[PATH_MAX];
    (void)snprintf(pattern, sizeof(pattern), "tests/fuzz/seeds/%.*s/*", (int)strcspn(name, "."),
                   name);
    glob_t seeds;
    if (glob(pattern, 0, NULL, &seeds) != 0)
        errx(1, "a fuzz target needs at least one seed, and nothing matches %s", pattern);

    int failures = 0;
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        char *path = seeds.gl_pathv[i];
        const struct CMUnitTest tests[] = {
            {.name = path, .test_func = run_seed, .initial_state = path}};
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    globfree(&seeds);
    return failures != 0;
}
