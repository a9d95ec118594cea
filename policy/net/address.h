/* Socket addresses as programs pass them, and the endpoints that they mean. No system calls. */
#pragma once

#include "policy/policy.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>

struct address {
    socklen_t length; /* 0 if there is none */
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
        struct sockaddr_storage storage;
    };
};

/* The kernel reads the same bytes differently for each of these. */
enum address_use {
    USE_BIND,
    USE_STREAM,
    USE_DATAGRAM_CONNECT,
    USE_DATAGRAM_SEND,
};

enum {
    /* An abstract name with every byte escaped, or a path, and a NUL. */
    UNIX_NAME_SIZE = 4 * sizeof(((struct sockaddr_un *)0)->sun_path) + 1,
};

/*
 * What an address means to a socket of `domain`, AF_INET or AF_INET6. Returns 1 for an endpoint, 0
 * for "no address" (a disconnect, or a send to the peer), or the errno that the kernel gives.
 */
int address_parse(const struct address *address, int domain, enum address_use use,
                  struct endpoint *endpoint);

/* The socket address of an endpoint. For AF_INET, the endpoint must be an IPv4 one. */
struct address address_of(const struct endpoint *endpoint, int domain);

/* A Unix address as a path, or as "@name" with unprintable bytes as \xNN. Else -EINVAL. */
int address_unix_name(const struct address *address, char name[static UNIX_NAME_SIZE]);

struct in6_addr ip_from_v4(const void *four_bytes);
bool ip_parse(const char *text, struct in6_addr *ip);
const char *ip_format(const struct in6_addr *ip, char text[static INET6_ADDRSTRLEN]);
bool ip_is_v4(const struct in6_addr *ip);
int ip_domain(const struct in6_addr *ip); /* AF_INET or AF_INET6 */
bool ip_is_loopback(const struct in6_addr *ip);
bool ip_is_wildcard(const struct in6_addr *ip);
bool ip_equal(const struct in6_addr *one, const struct in6_addr *other);

/* 0.0.0.0 or ::, and 127.0.0.1 or ::1: whichever is of the same family. */
struct in6_addr ip_wildcard_like(const struct in6_addr *ip);
struct in6_addr ip_loopback_like(const struct in6_addr *ip);

bool endpoint_equal(const struct endpoint *one, const struct endpoint *other);
