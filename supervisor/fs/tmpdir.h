/* The run's private $TMPDIR. */
#pragma once

/* Makes it, and gives its resolved path to free. Says why if it cannot. */
int tmpdir_make(char **path);

/* Removes it with all that is in it, at any depth and whatever the modes. The tree has ended. */
void tmpdir_remove(const char *path);
