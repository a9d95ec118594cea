#include "policy/net/address.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    V4_OFFSET = 12,
    SHORTEST_V6 = offsetof(struct sockaddr_in6, sin6_scope_id),
};

static int parse_v4(const struct address *address, enum address_use use, struct endpoint *endpoint)
{
    if (address->length < sizeof(address->v4))
        return -EINVAL;

    /* For old programs, IPv4 takes AF_UNSPEC as AF_INET in a send and in a wildcard bind. */
    bool is_lenient = use == USE_DATAGRAM_SEND || (use == USE_BIND && !address->v4.sin_addr.s_addr);
    if (address->any.sa_family != AF_INET && !(address->any.sa_family == AF_UNSPEC && is_lenient))
        return -EAFNOSUPPORT;

    *endpoint = (struct endpoint){ip_from_v4(&address->v4.sin_addr), ntohs(address->v4.sin_port)};
    return 1;
}

static int parse_v6(const struct address *address, enum address_use use, struct endpoint *endpoint)
{
    int family = address->any.sa_family;
    if (family == AF_INET && (use == USE_DATAGRAM_CONNECT || use == USE_DATAGRAM_SEND))
        return parse_v4(address, use, endpoint);
    if (use == USE_DATAGRAM_SEND && family != AF_INET6)
        return family == AF_UNSPEC ? 0 : -EINVAL;
    if (address->length < SHORTEST_V6)
        return -EINVAL;
    if (family != AF_INET6)
        return -EAFNOSUPPORT;

    *endpoint = (struct endpoint){address->v6.sin6_addr, ntohs(address->v6.sin6_port)};
    return 1;
}

int address_parse(const struct address *address, int domain, enum address_use use,
                  struct endpoint *endpoint)
{
    if (address->length < sizeof(sa_family_t))
        return -EINVAL;
    if (address->any.sa_family == AF_UNSPEC && (use == USE_STREAM || use == USE_DATAGRAM_CONNECT))
        return 0;

    struct endpoint parsed;
    int found = (domain == AF_INET ? parse_v4 : parse_v6)(address, use, &parsed);
    if (found <= 0)
        return found;
    if (use == USE_DATAGRAM_SEND && parsed.port == 0)
        return -EINVAL;
    *endpoint = parsed;
    return 1;
}

struct address address_of(const struct endpoint *endpoint, int domain)
{
    struct address address;
    memset(&address, 0, sizeof(address));
    if (domain == AF_INET) {
        address.length = sizeof(address.v4);
        address.v4.sin_family = AF_INET;
        address.v4.sin_port = htons(endpoint->port);
        memcpy(&address.v4.sin_addr, &endpoint->address.s6_addr[V4_OFFSET], 4);
    } else {
        address.length = sizeof(address.v6);
        address.v6.sin6_family = AF_INET6;
        address.v6.sin6_port = htons(endpoint->port);
        address.v6.sin6_addr = endpoint->address;
    }
    return address;
}

int address_unix_name(const struct address *address, char name[static UNIX_NAME_SIZE])
{
    const size_t start = offsetof(struct sockaddr_un, sun_path);
    if (address->length <= start || address->length > sizeof(address->local) ||
        address->any.sa_family != AF_UNIX)
        return -EINVAL;

    const char *bytes = address->local.sun_path;
    size_t count = address->length - start;
    if (bytes[0]) {
        memcpy(name, bytes, count);
        name[count] = '\0';
        return 0;
    }

    *name++ = '@';
    for (size_t i = 1; i < count; i++) {
        if (bytes[i] >= ' ' && bytes[i] <= '~' && bytes[i] != '\\')
            *name++ = bytes[i];
        else
            name += snprintf(name, sizeof("\\xNN"), "\\x%02x", (unsigned char)bytes[i]);
    }
    *name = '\0';
    return 0;
}

struct in6_addr ip_from_v4(const void *four_bytes)
{
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&ip.s6_addr[V4_OFFSET], four_bytes, 4);
    return ip;
}

bool ip_parse(const char *text, struct in6_addr *ip)
{
    struct in_addr v4;
    if (inet_pton(AF_INET, text, &v4) != 1)
        return inet_pton(AF_INET6, text, ip) == 1;
    *ip = ip_from_v4(&v4);
    return true;
}

const char *ip_format(const struct in6_addr *ip, char text[static INET6_ADDRSTRLEN])
{
    if (ip_is_v4(ip))
        return inet_ntop(AF_INET, &ip->s6_addr[V4_OFFSET], text, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, ip, text, INET6_ADDRSTRLEN);
}

bool ip_is_v4(const struct in6_addr *ip)
{
    return IN6_IS_ADDR_V4MAPPED(ip);
}

int ip_domain(const struct in6_addr *ip)
{
    return ip_is_v4(ip) ? AF_INET : AF_INET6;
}

bool ip_is_loopback(const struct in6_addr *ip)
{
    return ip_is_v4(ip) ? ip->s6_addr[V4_OFFSET] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(ip);
}

bool ip_is_wildcard(const struct in6_addr *ip)
{
    return ip_is_v4(ip) ? ip->s6_addr32[3] == 0 : IN6_IS_ADDR_UNSPECIFIED(ip);
}

bool ip_equal(const struct in6_addr *one, const struct in6_addr *other)
{
    return memcmp(one, other, sizeof(*one)) == 0;
}

struct in6_addr ip_wildcard_like(const struct in6_addr *ip)
{
    return ip_is_v4(ip) ? ip_from_v4(&(uint32_t){0}) : in6addr_any;
}

struct in6_addr ip_loopback_like(const struct in6_addr *ip)
{
    return ip_is_v4(ip) ? ip_from_v4((const uint8_t[]){127, 0, 0, 1}) : in6addr_loopback;
}

bool endpoint_equal(const struct endpoint *one, const struct endpoint *other)
{
    return one->port == other->port && ip_equal(&one->address, &other->address);
}
