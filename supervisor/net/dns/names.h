/* Which names lead to an address: those that the DNS stub answered, and those in /etc/hosts. */
#pragma once

#include "policy/base/buffer.h"

#include <netinet/in.h>

enum {
    NAMES_PER_ADDRESS = 16,      /* the latest are kept */
    NAMES_MAX_ADDRESSES = 65536, /* at least this many of the last used are kept */
    NAMES_MAX_SYNTHETIC = 65535,
    NAMES_REUSE_AFTER_MS = 3600 * 1000,
};

struct names *names_new(void);
void names_free(struct names *names);

/*
 * For a session: /etc/hosts is read again when it changes. And once all synthetic addresses are
 * taken, one that has not been used for `reuse_after_ms` goes to a new name.
 */
void names_make_lasting(struct names *names, int64_t reuse_after_ms);

void names_remember(struct names *names, const char *name, const struct in6_addr *ip);

/*
 * Gives a name a synthetic address in 240.0.0.0/16, which no host has, for the rest of the run. A
 * lookup can then be answered at once, though the verdict or real address comes with the connect.
 */
int names_synthesize(struct names *names, const char *name, struct in6_addr *ip);
bool names_is_synthetic(struct names *names, const struct in6_addr *ip);

/* Appends each name and a NUL to `list`, the latest first and those of /etc/hosts last. */
void names_of(struct names *names, const struct in6_addr *ip, struct buffer *list);

/* Visits each name in /etc/hosts, or in the text of such a file. `name` ends in no NUL. */
typedef void names_visitor(const struct in6_addr *ip, const char *name, size_t length,
                           void *context);
void names_read_hosts(names_visitor *visit, void *context);
void names_parse_hosts(const char *text, names_visitor *visit, void *context);

/* Whether a name that led to the address may have been dropped at one of the caps. */
bool names_may_have_forgotten(struct names *names, const struct in6_addr *ip);
