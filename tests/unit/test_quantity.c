#include "policy/base/quantity.h"
#include "policy/base/scope.h"
#include "policy/base/text.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct sample {
    const char *text;
    int64_t value; /* or a negative errno */
};

static void check(int (*parse)(const char *, int64_t *), const struct sample *sample)
{
    for (; sample->text; sample++) {
        int64_t value = 0;
        int error = parse(sample->text, &value);
        if ((error < 0 ? error : value) != sample->value)
            fail_msg("\"%s\" gave %d and %lld", sample->text, error, (long long)value);
    }
}

static void sizes(void **state)
{
    (void)state;
    static const struct sample samples[] = {
        {"0", 0},
        {"4096", 4096},
        {"10B", 10},
        {"64 kB", 64 << 10},
        {"512M", 512 << 20},
        {"512Mi", 512 << 20},
        {"2G", 2LL << 30},
        {"2GiB", 2LL << 30},
        {"1.5g", 3LL << 29},
        {".5T", 1LL << 39},
        {"010k", 10 << 10},
        {"", -EINVAL},
        {"M", -EINVAL},
        {".", -EINVAL},
        {"-1", -EINVAL},
        {"1.5", -EINVAL},
        {"1,5G", -EINVAL},
        {"1e3", -EINVAL},
        {"0x10", -EINVAL},
        {"2GG", -EINVAL},
        {"2 ", -EINVAL},
        {"9999999T", -ERANGE},
        {"999999999999999999999999999999999999999999999", -ERANGE},
        {0},
    };
    check(quantity_parse_size, samples);
}

static void durations_and_counts(void **state)
{
    (void)state;
    static const struct sample durations[] = {
        {"30", 30000000},
        {"0.5", 500000},
        {".25s", 250000},
        {"20ms", 20000},
        {"1.5m", 90000000},
        {"2h", 7200000000},
        {"0.0000001", 1},
        {"inf", -EINVAL},
        {"nan", -EINVAL},
        {"5x", -EINVAL},
        {"99999999999999999", -ERANGE},
        {0},
    };
    static const struct sample counts[] = {{"12", 12}, {"1.0", -EINVAL}, {"1k", -EINVAL}, {0}};
    check(quantity_parse_duration, durations);
    check(quantity_parse_count, counts);
}

static void sizes_as_text(void **state)
{
    (void)state;
    char text[TEXT_SIZE_ROOM];
    assert_string_equal(text_size(1023, text), "1023 bytes");
    assert_string_equal(text_size(3LL << 29, text), "1.5 GiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes),
        cmocka_unit_test(durations_and_counts),
        cmocka_unit_test(sizes_as_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
