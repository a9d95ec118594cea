/*
 * Writes compact JSON into a buffer, commas included. `key` is NULL for an item of a list and for
 * the outermost value, which may follow a newline. A key is written as it is, without escaping.
 */
#pragma once

#include "policy/base/buffer.h"

/* `bracket` is '{' or '[', and then the one that closes it. */
void json_open(struct buffer *out, const char *key, char bracket);
void json_close(struct buffer *out, char bracket);

/* A NULL string is written as null. */
void json_put_string(struct buffer *out, const char *key, const char *value);
void json_put_number(struct buffer *out, const char *key, int64_t value);
void json_put_flag(struct buffer *out, const char *key, bool value);

/* These write nothing for NULL, 0 and false. */
void json_put_string_if_set(struct buffer *out, const char *key, const char *value);
void json_put_number_if_set(struct buffer *out, const char *key, int64_t value);
void json_put_flag_if_set(struct buffer *out, const char *key, bool value);
