/* A real run that tries what it may and may not do, on files and sockets made for the purpose. */
#pragma once

#include <stdbool.h>

enum {
    SELF_TEST_COUNT = 10,
};

/* The test run's command is `stile doctor` with this word. */
#define SELF_TEST_WORD "--inside-self-test"

struct self_test_result {
    const char *name;
    bool passed;
    bool skipped; /* this machine has no loopback network */
};

/* Fills every result. If the run cannot start, prints why and marks no result as passed. */
void self_test_run(struct self_test_result results[static SELF_TEST_COUNT]);

/* The command of that run, given the words after SELF_TEST_WORD. */
_Noreturn void self_test_inside(char **words);
