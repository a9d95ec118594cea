/* The three forms in which `stile log` shows a run's activity: text, JSON and an HTML page. */
#pragma once

#include "tools/log/activity.h"

/* These print to standard output, and say why if they cannot. `run` counts from 1. */
int view_text(const struct activity *activity, size_t run, bool shows_all);
int view_json(const struct activity *activity, size_t run);

/* Adds a run to the page in `data`. view_save_page ends it, and writes it to a file or "-". */
void view_add_to_page(struct buffer *data, const struct activity *activity);
int view_save_page(struct buffer *data, const char *path);

/* Fails, and says why, if a page must not be saved under this name. */
int view_check_page(const char *path, const char *log);
