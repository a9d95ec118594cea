/* The limits that a run can be given, by a flag or in the settings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum limit_kind {
    LIMIT_TIME, /* microseconds */
    LIMIT_PROCESSES,
    LIMIT_MEMORY, /* bytes */
    LIMIT_FILE_SIZE,
    LIMIT_CPU, /* microseconds */
    LIMIT_DISK,
    LIMIT_COUNT,
};

struct limit {
    bool is_set;
    int64_t value;
};

/* Sets a limit from its text. -ERANGE if that is too large, -EINVAL if it is not of this form. */
int limit_parse(enum limit_kind kind, const char *text, struct limit *limit);

/* What a limit takes, in words for a message. */
const char *limit_form(enum limit_kind kind);
