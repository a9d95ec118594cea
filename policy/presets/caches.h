/*
 * The folder of caches. GROUP/NAME is one project's cache for one group of presets, and a run may
 * change all of it. projects/NAME names that project, and no preset grants it.
 */
#pragma once

#include <time.h>

#define CACHES_PROJECTS "projects"

/* The folder's name, reduced to characters that any tool accepts, and a hash of its path. */
char *caches_name(const char *project);

/* Makes a folder and those above it. Fails if the last one is a symlink. */
int caches_make_folders(char *path);

/* Records whose caches have this name, and that they are in use now. A failure loses only that. */
void caches_note_use(const char *caches, const char *project);

/* The project of the caches with this name, to be freed, and their last use. NULL if unknown. */
char *caches_find_project(const char *caches, const char *name, time_t *used);
