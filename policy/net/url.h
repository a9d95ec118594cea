/* Reads the target of an HTTP request into the form that rules match, and matches globs on it. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/span.h"

enum {
    URL_MAX_PATH = 16384, /* bytes, as the client spelled it */
};

/* The path of a target in origin or absolute form, as spelled and without the query. */
struct span url_raw_path(const char *target);

/*
 * Appends a target's path: decoded, case-folded and with each run of slashes as one. Returns false
 * if servers disagree on which path that spelling names, or if it is too long.
 */
bool url_read_path(const char *target, struct buffer *path);

/* Whether a target's query, decoded and case-folded, contains `text`. */
bool url_query_has(const char *target, const char *text);

/* Appends a rule's path in the same form, for url_glob_covers. Returns the fault, or NULL. */
const char *url_read_glob(const char *text, bool is_wide, struct buffer *glob);

/*
 * Whether a glob covers a path. It also covers what is below a match if it has no wildcard, if its
 * last segment is "**", or if it `is_wide`. In a wide glob, every wildcard matches slashes too,
 * and a match may be followed by a dot and anything. The time is at most proportional to the
 * product of the two lengths.
 */
bool url_glob_covers(const char *glob, bool is_wide, struct span path);
