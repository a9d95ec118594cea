#include "policy/base/limit.h"

#include "policy/base/quantity.h"

#include <errno.h>

static const struct {
    int (*parse)(const char *text, int64_t *value);
    int64_t least;
    const char *form;
} forms[] = {
    [LIMIT_TIME] = {quantity_parse_duration, 1, "a time above zero, such as 30, 0.5 or 10m"},
    [LIMIT_CPU] = {quantity_parse_duration, 1, "a time above zero, such as 30, 0.5 or 10m"},
    [LIMIT_PROCESSES] = {quantity_parse_count, 1, "a whole number of processes, at least 1"},
    [LIMIT_FILE_SIZE] = {quantity_parse_size, 0, "a size such as 4096, 100M or 1.5G"},
    /* A smaller size most likely means that the unit was forgotten. */
    [LIMIT_MEMORY] = {quantity_parse_size, 1 << 20, "a size of at least 1M, such as 512M or 1.5G"},
    [LIMIT_DISK] = {quantity_parse_size, 4 << 10, "a size of at least 4K, such as 100M or 1.5G"},
};

int limit_parse(enum limit_kind kind, const char *text, struct limit *limit)
{
    int64_t value;
    int error = forms[kind].parse(text, &value);
    if (error < 0)
        return error;
    if (value < forms[kind].least)
        return -EINVAL;
    *limit = (struct limit){true, value};
    return 0;
}

const char *limit_form(enum limit_kind kind)
{
    return forms[kind].form;
}
