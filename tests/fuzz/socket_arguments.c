/* The input as a socket address and as control messages. */
#include "supervisor/net/calls/control.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The address that is used must mean what the address that was judged meant. */
static void check_round_trip(const struct address *address, int domain, enum address_use use)
{
    struct endpoint first, second;
    if (address_parse(address, domain, use, &first) <= 0)
        return;
    struct address rebuilt = address_of(&first, domain);
    if (address_parse(&rebuilt, domain, use, &second) != 1 || !endpoint_equal(&first, &second))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= sizeof(struct sockaddr_storage)) {
        struct address address = {.length = (socklen_t)size};
        memcpy(&address.storage, data, size);
        for (enum address_use use = USE_BIND; use <= USE_DATAGRAM_SEND; use++) {
            check_round_trip(&address, AF_INET, use);
            check_round_trip(&address, AF_INET6, use);
        }
        char name[UNIX_NAME_SIZE];
        address_unix_name(&address, name);
    }

    AUTO_FREE char *control = memcpy(must(malloc(size + !size)), data, size);
    struct cmsghdr *header;
    for (size_t offset = 0; control_next(control, size, &offset, &header) > 0;)
        memset(header, 0, header->cmsg_len);
    return 0;
}
