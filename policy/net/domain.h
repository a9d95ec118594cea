/* Parses and matches one entry of a domain or address list. */
#pragma once

#include "policy/base/buffer.h"

#include <netinet/in.h>

enum {
    DOMAIN_MAX_NAME = 253,
    DOMAIN_IPV4_PREFIX = 96, /* the bits before an IPv4 address in its mapped form */
};

enum domain_form {
    DOMAIN_NAME,
    DOMAIN_SUBDOMAINS, /* "*.name" */
    DOMAIN_EVERYTHING, /* "*" */
    DOMAIN_BLOCK,      /* also a single address */
};

struct block {
    struct in6_addr address;
    unsigned prefix;
};

struct domain {
    enum domain_form form;
    uint16_t port; /* 0 for any */
    struct block block;
    char name[DOMAIN_MAX_NAME + 1]; /* in lower case, with no trailing dot */
};

/* On -EINVAL, the cause and the fix have been added to `why`. */
int domain_parse(const char *text, struct domain *domain, struct buffer *why);

/* Whether a text is one name, with no wildcard or port. */
bool domain_is_name(const char *text);

/* Whether a text is a lower-case name with a "*" that domain_parse refuses, like "example.*". */
bool domain_is_pattern(const char *text);

/* A decimal port from 1 to 65535, or -EINVAL. */
int domain_parse_port(const char *text);

/* Puts a name in lower case and drops one trailing dot. False if it is empty or too long. */
bool domain_normalize(const char *name, char out[static DOMAIN_MAX_NAME + 1]);

/* The block of `prefix` bits that holds an address. */
struct block domain_block_of(const struct in6_addr *address, unsigned prefix);

bool domain_block_holds(const struct block *block, const struct in6_addr *address);

/* Whether an entry covers one name or address, ports aside. */
bool domain_covers(const struct domain *entry, const struct domain *host);
