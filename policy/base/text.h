/* Strings. */
#pragma once

#include "policy/base/buffer.h"

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* A formatted string that the caller frees. */
PRINTF_LIKE(1, 2) char *text_format(const char *format, ...);

/* FNV-1a. Stored file names depend on it. It does not resist chosen collisions. */
uint64_t text_hash(const char *text);

enum {
    TEXT_SIZE_ROOM = 32,
};

/* Spells a size, such as "1.5 GiB". */
const char *text_size(int64_t bytes, char text[static TEXT_SIZE_ROOM]);
