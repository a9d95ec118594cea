/* Telling git from other programs by the name of its executable. */
#pragma once

#include <stdbool.h>

/* `exe` is a path, or NULL if unknown. A run can fake the name, so no safety may depend on it. */
bool git_program_is_git(const char *exe);
