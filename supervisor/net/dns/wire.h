/* The little of the DNS message format that the stub needs. No system calls. */
#pragma once

#include "policy/base/buffer.h"

#include <netinet/in.h>

enum {
    DNS_HEADER_SIZE = 12,
    DNS_MAX_NAME_SIZE = 255,                        /* on the wire */
    DNS_NAME_TEXT_SIZE = 4 * DNS_MAX_NAME_SIZE + 1, /* with every byte escaped */
    DNS_MAX_QUERY_SIZE = 4096,
    DNS_MAX_MESSAGE_SIZE = 65535,
    DNS_TYPE_SVCB = 64,
    DNS_TYPE_HTTPS = 65,
};

enum dns_code {
    DNS_NO_ERROR = 0,
    DNS_FORMAT_ERROR = 1,
    DNS_SERVER_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
};

struct dns_query {
    uint8_t head[DNS_HEADER_SIZE + DNS_MAX_NAME_SIZE + 4]; /* the header and question as sent */
    size_t head_size;
    char name[DNS_NAME_TEXT_SIZE]; /* in lower case, with no final dot; the root is "." */
    bool is_host_name;             /* only letters, digits, "-" and "_"; any other byte is \DDD */
    uint16_t type;
    size_t datagram_limit; /* the largest reply that the client takes over UDP */
};

/* Returns the code to answer with at once, DNS_NO_ERROR to go on, or -EINVAL for no answer. */
int dns_parse_query(const uint8_t *bytes, size_t size, struct dns_query *query);

/* Appends a reply with no records. */
void dns_add_empty_reply(struct buffer *out, const struct dns_query *query, enum dns_code code);

/* Appends a reply that gives an IPv4 address, not to be cached; empty if another type was asked. */
void dns_add_address_reply(struct buffer *out, const struct dns_query *query,
                           const struct in6_addr *ip);

/*
 * Appends a name server's reply as the reply to `query`, or a truncated one if it is over `limit`.
 * Returns -EBADMSG, with nothing appended, if it answers another question.
 */
int dns_add_reply(struct buffer *out, const struct dns_query *query, const uint8_t *reply,
                  size_t size, size_t limit);

/* Visits the addresses in the answer section, as far as that is well formed. */
typedef void dns_address_visitor(const struct in6_addr *ip, void *context);
void dns_each_address(const uint8_t *reply, size_t size, dns_address_visitor *visit, void *context);
