/* The memory that procfs shows as this process's command line, which the run can read. */
#pragma once

#include <stddef.h>

struct arguments {
    char *start; /* of the first word after the program's name; each ends with a NUL */
    size_t size;
};

int arguments_find(struct arguments *arguments);
