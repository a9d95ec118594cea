#include "supervisor/relay/tls/identity.h"

#include "policy/base/text.h"

#include <arpa/inet.h>

static bool is_host_name(const char *name)
{
    return name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")] == '\0' &&
           name[0] != '.' && !strstr(name, "..") && !text_ends_with(name, ".");
}

int tls_identity_parse(const char *text, struct tls_identity *identity)
{
    struct tls_identity parsed = {0};
    if (!domain_normalize(text, parsed.name))
        return -EINVAL;

    struct in6_addr ip;
    if (inet_pton(AF_INET, parsed.name, parsed.address) == 1) {
        parsed.address_size = sizeof(struct in_addr);
    } else if (inet_pton(AF_INET6, parsed.name, &ip) == 1) {
        parsed.address_size = IN6_IS_ADDR_V4MAPPED(&ip) ? sizeof(struct in_addr) : sizeof(ip);
        memcpy(parsed.address, ip.s6_addr + sizeof(ip) - parsed.address_size, parsed.address_size);
    } else if (!is_host_name(parsed.name)) {
        return -EINVAL;
    }
    *identity = parsed;
    return 0;
}
