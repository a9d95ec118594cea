/*
 * As in FIPS 180-4. OpenSSL uses the processor's instructions and is many times faster, but it is
 * optional.
 */
#include "policy/base/sha256.h"

#include <dlfcn.h>
#include <endian.h>
#include <openssl/sha.h>
#include <string.h>

enum {
    BLOCK = SHA256_BLOCK_SIZE,
};

/* Unlike EVP, this function reads no configuration, and its state can be copied. */
typedef int library_update(SHA256_CTX *context, const void *bytes, size_t length);

static library_update *update;

static const uint32_t constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word >> bits | word << (32 - bits);
}

static void add_block(uint32_t state[static 8], const unsigned char *block)
{
    uint32_t w[64], v[8];
    memcpy(w, block, BLOCK);
    for (size_t i = 0; i < 16; i++)
        w[i] = be32toh(w[i]);
    for (size_t i = 16; i < 64; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) +
               w[i - 7] + (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    memcpy(v, state, sizeof(v));
    for (size_t i = 0; i < 64; i++) {
        uint32_t first = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) +
                         ((v[4] & v[5]) ^ (~v[4] & v[6])) + constants[i] + w[i];
        uint32_t second = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) +
                          ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
        memmove(v + 1, v, 7 * sizeof(*v));
        v[4] += first;
        v[0] = first + second;
    }
    for (size_t i = 0; i < 8; i++)
        state[i] += v[i];
}

void sha256_allow_library(void)
{
    const int flags = RTLD_NOW | RTLD_LOCAL;
    void *library = dlopen("libcrypto.so.3", flags) ?: dlopen("libcrypto.so.4", flags);
    if (library)
        update = (library_update *)dlsym(library, "SHA256_Update");
}

static void add_blocks(uint32_t state[static 8], const unsigned char *blocks, size_t length)
{
    if (update) {
        SHA256_CTX context = {0};
        memcpy(context.h, state, sizeof(context.h));
        update(&context, blocks, length);
        memcpy(state, context.h, sizeof(context.h));
        return;
    }
    for (size_t done = 0; done < length; done += BLOCK)
        add_block(state, blocks + done);
}

struct sha256 sha256_start(void)
{
    return (struct sha256){{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c,
                            0x1f83d9ab, 0x5be0cd19}};
}

void sha256_add(struct sha256 *hash, const void *bytes, size_t length)
{
    for (const unsigned char *at = bytes; length;) {
        size_t used = hash->length % BLOCK;
        size_t count = length < BLOCK - used ? length : BLOCK - used;
        if (count == BLOCK) {
            count = length - length % BLOCK;
            add_blocks(hash->state, at, count);
        } else {
            memcpy(hash->rest + used, at, count);
            if (used + count == BLOCK)
                add_blocks(hash->state, hash->rest, BLOCK);
        }
        hash->length += count;
        at += count;
        length -= count;
    }
}

void sha256_get(const struct sha256 *hash, char hex[static SHA256_HEX_SIZE])
{
    static const unsigned char padding[BLOCK] = {0x80};
    struct sha256 last = *hash;
    uint64_t bits = htobe64(hash->length * 8);
    sha256_add(&last, padding, BLOCK - (hash->length + sizeof(bits)) % BLOCK);
    sha256_add(&last, &bits, sizeof(bits));
    for (size_t i = 0; i < SHA256_HEX_SIZE - 1; i++)
        hex[i] = "0123456789abcdef"[last.state[i / 8] >> (28 - i % 8 * 4) & 0xf];
    hex[SHA256_HEX_SIZE - 1] = '\0';
}

void sha256_hex(const void *bytes, size_t length, char hex[static SHA256_HEX_SIZE])
{
    struct sha256 hash = sha256_start();
    sha256_add(&hash, bytes, length);
    sha256_get(&hash, hex);
}
