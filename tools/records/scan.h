/*
 * Reads the JSON values of one terminated line in place, without allocating. A function that fails
 * leaves `at` on the offending byte, which is the terminator if the line ended too soon.
 */
#pragma once

#include <stdbool.h>

struct line_scan {
    char *at;
};

/* Skips white space, and gives the next byte without taking it. */
char line_peek(struct line_scan *scan);

/* Takes the next byte if it is this one. */
bool line_take(struct line_scan *scan, char byte);

/* Unescapes a string where it stands; \udcNN becomes the byte 0xNN. NULL if it is broken. */
const char *line_string(struct line_scan *scan);

/* Takes a number, true, false or null, and gives where it starts. NULL if there is none. */
const char *line_word(struct line_scan *scan);

/* Skips a value of any type and depth. */
bool line_skip(struct line_scan *scan);

/* Skips a value likewise but leaves its text as it is, and gives where it starts; or NULL. */
const char *line_raw(struct line_scan *scan);
