/* The ways in which `stile log` shows a finished digest. */
#pragma once

#include "tools/log/activity.h"

/* These two print to standard output, and say why if they cannot. */
int view_text(const struct activity *activity, size_t run, bool shows_all);
int view_json(const struct activity *activity, size_t run);

/* Adds a run to the data of a page, which view_save_page then writes to a file, or "-". */
void view_add_to_page(struct buffer *data, const struct activity *activity);
int view_save_page(struct buffer *data, const char *path);

/* Fails, and says why, if a page must not be saved under this name. */
int view_check_page(const char *path, const char *log);
