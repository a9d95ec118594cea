/* SHA-256, for digests, and for names that a hostile run must not be able to collide with. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    SHA256_BLOCK_SIZE = 64,
    SHA256_HEX_SIZE = 65,
};

/* The digest of bytes that come in pieces. It can be copied. */
struct sha256 {
    uint32_t state[8];
    uint64_t length;
    unsigned char rest[SHA256_BLOCK_SIZE];
};

/*
 * Loads OpenSSL for this process and those forked from it. Call it before any run starts, as a run
 * might put a library where the loader looks. If OpenSSL is missing, hashing is only slower.
 */
void sha256_allow_library(void);

struct sha256 sha256_start(void);
void sha256_add(struct sha256 *hash, const void *bytes, size_t length);

/* The digest of the bytes so far. More can be added afterwards. */
void sha256_get(const struct sha256 *hash, char hex[static SHA256_HEX_SIZE]);

void sha256_hex(const void *bytes, size_t length, char hex[static SHA256_HEX_SIZE]);
