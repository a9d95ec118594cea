/* A saved run's command and exit status, for `stile history`. An undo does not depend on them. */
#pragma once

#include "policy/base/buffer.h"

struct about {
    struct buffer words; /* each followed by a NUL */
    int status;
    bool has_status;
    bool is_background; /* it holds what a session's processes changed between two commands */
};

/* Returns a descriptor for about_add_status. `argv` is NULL for changes in the background. */
int about_create(int folder, char **argv);
void about_add_status(int fd, int status);

/* Leaves out what is missing or damaged. The caller frees about->words. */
void about_read(struct about *about, int folder);
