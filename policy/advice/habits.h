/*
 * What programs habitually do: how they name temporary files, and what they try without needing it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Whether a new name will differ in the next run. `is_private`: it was made as mkstemp makes one.
 */
bool habits_name_is_random(const char *name, bool is_private);

/* Whether a name comes with others in its folder, as a lock or a file to rename into place does. */
bool habits_name_has_siblings(const char *name);

/* The length of the name that a temporary one was derived from: "a.txt" of "a.txt.lock". Or 0. */
size_t habits_stem_length(const char *name);

/* Whether programs carry on unharmed when they cannot change this path, or reach this host. */
bool habits_path_is_optional(const char *path);
bool habits_host_is_optional(const char *host);
