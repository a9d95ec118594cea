#include "supervisor/net/sockets/port_owners.h"

#include "policy/base/scope.h"
#include "policy/net/address.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>

struct port_query {
    int protocol;
    const struct endpoint *endpoint;
    port_owners_visitor *visit;
    void *context;
};

static void visit_if_matching(const struct bound_socket *owner, void *context)
{
    const struct port_query *query = context;
    const struct in6_addr *bound = &owner->endpoint.address;
    const struct in6_addr *wanted = &query->endpoint->address;
    if (owner->endpoint.port != query->endpoint->port ||
        (query->protocol == IPPROTO_TCP && owner->state != TCP_LISTEN))
        return;

    bool is_dual = IN6_IS_ADDR_UNSPECIFIED(bound) && !owner->is_v6_only;
    bool takes_family = is_dual || ip_is_v4(bound) == ip_is_v4(wanted);
    if (takes_family &&
        (ip_equal(bound, wanted) || ip_is_wildcard(bound) || ip_is_wildcard(wanted)))
        query->visit(owner, query->context);
}

static struct bound_socket socket_from_diag(struct nlmsghdr *header)
{
    struct inet_diag_msg *message = NLMSG_DATA(header);
    struct bound_socket owner = {
        .endpoint = {ip_from_v4(message->id.idiag_src), ntohs(message->id.idiag_sport)},
        .state = message->idiag_state,
        .inode = message->idiag_inode,
        .cookie = message->id.idiag_cookie[0] | (uint64_t)message->id.idiag_cookie[1] << 32,
        .peer = {ip_from_v4(message->id.idiag_dst), ntohs(message->id.idiag_dport)},
    };
    if (message->idiag_family == AF_INET6) {
        memcpy(&owner.endpoint.address, message->id.idiag_src, sizeof(struct in6_addr));
        memcpy(&owner.peer.address, message->id.idiag_dst, sizeof(struct in6_addr));
    }

    int left = (int)(header->nlmsg_len - NLMSG_LENGTH(sizeof(*message)));
    for (struct rtattr *at = (void *)(message + 1); RTA_OK(at, left); at = RTA_NEXT(at, left))
        if (at->rta_type == INET_DIAG_SKV6ONLY)
            owner.is_v6_only = *(uint8_t *)RTA_DATA(at);
    return owner;
}

/* With NLM_F_DUMP the kernel sends a list and then NLMSG_DONE; without, one socket or an error. */
static int ask_diag(int diag, uint16_t flags, const struct inet_diag_req_v2 *body,
                    port_owners_visitor *visit, void *context)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | flags}, *body};
    if (send(diag, &request, sizeof(request), 0) < 0)
        return last_error();

    do {
        _Alignas(struct nlmsghdr) char reply[8192];
        ssize_t left = recv(diag, reply, sizeof(reply), MSG_DONTWAIT);
        if (left <= 0)
            return last_error();
        for (struct nlmsghdr *at = (void *)reply; NLMSG_OK(at, left); at = NLMSG_NEXT(at, left)) {
            if (at->nlmsg_type == NLMSG_DONE || at->nlmsg_type == NLMSG_ERROR)
                return *(int *)NLMSG_DATA(at);
            struct bound_socket owner = socket_from_diag(at);
            visit(&owner, context);
        }
    } while (flags & NLM_F_DUMP);
    return 0;
}

/* Reads a hexadecimal or decimal field that ends in one of `ends`, and steps past that end. */
static bool take_number(const char **at, int base, const char *ends, unsigned long long *number)
{
    char *end;
    *number = strtoull(*at, &end, base);
    if (end == *at || !*end || !strchr(ends, *end))
        return false;
    *at = end + 1;
    return true;
}

static const char *skip_fields(const char *at, int count)
{
    while (count--) {
        at += strspn(at, " ");
        at += strcspn(at, " ");
    }
    return at + strspn(at, " ");
}

static bool take_endpoint(const char **at, struct endpoint *endpoint)
{
    size_t digits = strspn(*at, "0123456789ABCDEF");
    if ((digits != 8 && digits != 32) || (*at)[digits] != ':')
        return false;

    /* The address is printed as 32-bit words in the machine's byte order. */
    struct in6_addr ip = {0};
    for (size_t i = 0; i < digits / 8; i++) {
        char word[9] = "";
        memcpy(word, *at + 8 * i, 8);
        ip.s6_addr32[i] = (uint32_t)strtoul(word, NULL, 16);
    }

    unsigned long long port;
    *at += digits + 1;
    if (!take_number(at, 16, " ", &port))
        return false;
    *endpoint = (struct endpoint){digits == 8 ? ip_from_v4(&ip) : ip, (uint16_t)port};
    return true;
}

bool port_owners_parse_line(const char *line, struct bound_socket *owner)
{
    const char *at = skip_fields(line, 1);
    struct endpoint own, peer;
    unsigned long long state, inode;
    if (!take_endpoint(&at, &own) || !take_endpoint(&at, &peer) ||
        !take_number(&at, 16, " ", &state))
        return false;
    at = skip_fields(at, 5);
    if (!take_number(&at, 10, " \n", &inode))
        return false;

    *owner = (struct bound_socket){
        .endpoint = own, .state = (uint8_t)state, .inode = inode, .peer = peer};
    return true;
}

static int read_table(int protocol, int domain, port_owners_visitor *visit, void *context)
{
    char line[512];
    snprintf(line, sizeof(line), "/proc/self/net/%s%s", protocol == IPPROTO_TCP ? "tcp" : "udp",
             domain == AF_INET6 ? "6" : "");
    FILE *table = fopen(line, "re");
    if (!table)
        return errno == ENOENT && domain == AF_INET6 ? 0 : last_error();

    struct bound_socket owner;
    while (fgets(line, sizeof(line), table))
        if (port_owners_parse_line(line, &owner))
            visit(&owner, context);
    int error = ferror(table) ? -EIO : 0;
    fclose(table);
    return error;
}

/*
 * The diag modules are optional. procfs has the same facts, but walks every connection. It also
 * ignores the states and ports in `wanted`, so `visit` must check those itself.
 */
static int list_sockets(int *diag, int domain, struct inet_diag_req_v2 wanted,
                        port_owners_visitor *visit, void *context)
{
    if (*diag < 0)
        *diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    wanted.sdiag_family = (uint8_t)domain;
    if (*diag >= 0 && ask_diag(*diag, NLM_F_DUMP, &wanted, visit, context) == 0)
        return 0;
    scope_close(diag);
    return read_table(wanted.sdiag_protocol, domain, visit, context);
}

int port_owners_list(int *diag, int protocol, const struct endpoint *endpoint,
                     port_owners_visitor *visit, void *context)
{
    struct port_query query = {protocol, endpoint, visit, context};
    struct inet_diag_req_v2 wanted = {
        .sdiag_protocol = (uint8_t)protocol,
        .idiag_states = protocol == IPPROTO_TCP ? 1U << TCP_LISTEN : ~0U,
        .id.idiag_sport = htons(endpoint->port),
    };
    int error = list_sockets(diag, AF_INET6, wanted, visit_if_matching, &query);
    if (error < 0 || !ip_is_v4(&endpoint->address))
        return error;
    return list_sockets(diag, AF_INET, wanted, visit_if_matching, &query);
}

static void visit_if_sender(const struct bound_socket *sender, void *context)
{
    const struct port_query *query = context;
    if (sender->peer.port == query->endpoint->port)
        query->visit(sender, query->context);
}

int port_owners_senders(int *diag, uint16_t port, port_owners_visitor *visit, void *context)
{
    struct port_query query = {IPPROTO_UDP, &(struct endpoint){.port = port}, visit, context};
    struct inet_diag_req_v2 wanted = {
        .sdiag_protocol = IPPROTO_UDP, .idiag_states = ~0U, .id.idiag_dport = htons(port)};
    return list_sockets(diag, AF_INET6, wanted, visit_if_sender, &query)
               ?: list_sockets(diag, AF_INET, wanted, visit_if_sender, &query);
}

void port_owners_receiver(int diag, const struct endpoint *from, const struct endpoint *to,
                          port_owners_visitor *visit, void *context)
{
    bool is_v4 = ip_is_v4(&to->address);
    /* In this request, unlike in any other, the source is the packet's and not the socket's. */
    struct inet_diag_req_v2 body = {
        .sdiag_family = is_v4 ? AF_INET : AF_INET6,
        .sdiag_protocol = IPPROTO_UDP,
        .id = {htons(from->port), htons(to->port), .idiag_if = LOOPBACK_INDEX,
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    size_t size = is_v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    memcpy(body.id.idiag_src, from->address.s6_addr + sizeof(struct in6_addr) - size, size);
    memcpy(body.id.idiag_dst, to->address.s6_addr + sizeof(struct in6_addr) - size, size);
    (void)ask_diag(diag, 0, &body, visit_if_matching,
                   &(struct port_query){IPPROTO_UDP, to, visit, context});
}

static void keep_if_wanted(const struct bound_socket *owner, void *context)
{
    struct bound_socket *wanted = context;
    if (owner->inode == wanted->inode)
        *wanted = *owner;
}

bool port_owners_find_tcp(int domain, ino_t inode, struct bound_socket *found)
{
    AUTO_FD int diag = -1;
    struct inet_diag_req_v2 wanted = {
        .sdiag_protocol = IPPROTO_TCP,
        .idiag_states = ((2U << TCP_CLOSING) - 1) & ~(1U << TCP_TIME_WAIT | 1U << TCP_CLOSE),
    };
    struct bound_socket match = {.inode = inode, .state = TCP_CLOSE};
    list_sockets(&diag, domain, wanted, keep_if_wanted, &match);
    if (match.state == TCP_CLOSE)
        return false;
    *found = match;
    return true;
}

int port_owners_tcp_state(int domain, ino_t inode)
{
    struct bound_socket found;
    return port_owners_find_tcp(domain, inode, &found) ? found.state : TCP_CLOSE;
}
