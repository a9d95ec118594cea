/* The project of --project: the top of the repository that a folder lies in. */
#pragma once

#include <stdbool.h>

/*
 * The top for a resolved folder, to be freed. It is the folder itself if there is no repository, or
 * if the top is unsafe to grant. With `warns`, it then says why.
 */
char *project_find(const char *folder, bool warns);
