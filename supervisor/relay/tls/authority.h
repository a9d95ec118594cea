/* The CA that the run trusts, and the certificates that it issues for servers. */
#pragma once

#include "policy/net/domain.h"
#include "supervisor/relay/tls/openssl.h"

enum {
    AUTHORITY_MAX_LEAVES = 256, /* kept for reuse */
    AUTHORITY_MAX_FILE_SIZE = 1 << 20,
};

/* What a certificate vouches for: a host name or an address. */
struct tls_identity {
    char name[DOMAIN_MAX_NAME + 1]; /* normalized; for an address, its text */
    unsigned char address[sizeof(struct in6_addr)];
    size_t address_size; /* 0 for a name */
};

/* -EINVAL for any other text, including all that a verifier could read as a wildcard. */
int tls_identity_parse(const char *text, struct tls_identity *identity);

struct authority;

/* Reads a CA, or with NULL paths makes one that exists only in memory. Says why if it cannot. */
int authority_new(const char *certificate_path, const char *key_path, struct authority **authority);
void authority_free(struct authority *authority);

const X509 *authority_certificate(const struct authority *authority);

/* A certificate for a server, which the caller frees; or NULL. Safe from any thread. */
X509 *authority_issue(struct authority *authority, const struct tls_identity *identity);

/* Makes `ssl` present such a certificate. */
int authority_present(struct authority *authority, const struct tls_identity *identity, SSL *ssl);
