/* The ways in which a credential is written in URLs, forms, JSON and Basic authentication. */
#pragma once

#include "policy/base/buffer.h"

enum spelling {
    SPELLING_RAW,
    SPELLING_PATH,
    SPELLING_QUERY, /* also for forms */
    SPELLING_JSON,
    SPELLINGS_SENT,
    /* These are never sent, but are searched for in responses. */
    SPELLING_QUERY_WITH_SLASHES = SPELLINGS_SENT,
    SPELLING_QUERY_WITH_PLUS,
    SPELLING_JSON_WITH_SLASHES_ESCAPED,
    SPELLINGS,
};

void spelling_add(struct buffer *out, enum spelling spelling, const struct buffer *text);

/*
 * Adds a text of letters and digits, stretched to `length` bytes. Where percent escapes can make up
 * the difference, it decodes to the same text. Otherwise it is padded with underscores.
 */
void spelling_add_stretched(struct buffer *out, enum spelling spelling, const struct buffer *text,
                            size_t length);

void spelling_add_base64(struct buffer *out, const char *bytes, size_t length);
/* False if the digits are not base64. Padding is optional. */
bool spelling_read_base64(struct buffer *out, const char *digits, size_t length);
/* -1 for a byte that is in neither the standard alphabet nor that for URLs. */
int spelling_base64_value(char digit);
char spelling_base64_digit(unsigned value);

/* Frees a buffer that held a real value. */
void spelling_wipe(struct buffer *buffer);
#define AUTO_WIPED CLEANUP(spelling_wipe)
