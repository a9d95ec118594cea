/* SHA-256, for names that a hostile run must not be able to collide with. */
#pragma once

#include <stddef.h>

enum {
    SHA256_HEX_SIZE = 65,
};

void sha256_hex(const void *bytes, size_t length, char hex[static SHA256_HEX_SIZE]);
