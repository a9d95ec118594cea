/* The CA that the run trusts, and the certificates that it issues for servers. */
#pragma once

#include "supervisor/relay/tls/identity.h"
#include "supervisor/relay/tls/openssl.h"

enum {
    AUTHORITY_MAX_LEAVES = 256, /* kept for reuse */
    AUTHORITY_MAX_FILE_SIZE = 1 << 20,
};

struct authority;

/* Reads a CA, or with NULL paths makes one that exists only in memory. Says why if it cannot. */
int authority_new(const char *certificate_path, const char *key_path, struct authority **authority);
void authority_free(struct authority *authority);

const X509 *authority_certificate(const struct authority *authority);

/* A certificate for a server, which the caller frees; or NULL. Safe from any thread. */
X509 *authority_issue(struct authority *authority, const struct tls_identity *identity);

/* Makes `ssl` present such a certificate. */
int authority_present(struct authority *authority, const struct tls_identity *identity, SSL *ssl);
