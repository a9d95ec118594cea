/* The input as /etc/hosts, /etc/resolv.conf and a line of /proc/net/tcp. */
#include "supervisor/net/dns/lookup.h"
#include "supervisor/net/dns/names.h"
#include "supervisor/net/sockets/port_owners.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void add_name(const struct in6_addr *ip, const char *name, size_t length, void *list)
{
    (void)ip;
    buffer_append(list, name, length);
    buffer_add_char(list, '\0');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    AUTO_BUFFER struct buffer list = {0};
    names_parse_hosts(text, add_name, &list);
    lookups_parse_suffixes(text, &list);
    if (list.length && list.data[list.length - 1])
        abort();
    port_owners_parse_line(text, &(struct bound_socket){0});
    return 0;
}
