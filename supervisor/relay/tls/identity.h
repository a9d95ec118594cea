/* What a certificate vouches for: a host name or an address. */
#pragma once

#include "policy/net/domain.h"

struct tls_identity {
    char name[DOMAIN_MAX_NAME + 1]; /* normalized; for an address, its text */
    unsigned char address[sizeof(struct in6_addr)];
    size_t address_size; /* 0 for a name */
};

/* -EINVAL for any other text, including all that a verifier could read as a wildcard. */
int tls_identity_parse(const char *text, struct tls_identity *identity);
