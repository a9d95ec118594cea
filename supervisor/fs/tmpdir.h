/* The run's private $TMPDIR. */
#pragma once

/* Makes it and gives its resolved path, which the caller frees. Says why if it cannot. */
int tmpdir_make(char **path);

/* Removes it and its contents, at any depth and whatever the modes, once no process uses it. */
void tmpdir_remove(const char *path);
