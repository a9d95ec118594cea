/* The input as /etc/hosts, /etc/resolv.conf and a line of /proc/net/tcp. */
#include "supervisor/net/dns/lookup.h"
#include "supervisor/net/sockets/names.h"
#include "supervisor/net/sockets/port_owners.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    AUTO_BUFFER struct buffer list = {0};
    names_in_hosts(text, &in6addr_loopback, &list);
    lookups_parse_suffixes(text, &list);
    if (list.length && list.data[list.length - 1])
        abort();
    holders_parse_line(text, &(struct holder){0});
    return 0;
}
