#include "supervisor/net/sockets/port_owners.h"

#include "policy/base/scope.h"
#include "policy/net/address.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>

struct question {
    int protocol;
    const struct endpoint *endpoint;
    holder_visitor *visit;
    void *context;
};

static void offer(const struct holder *holder, void *context)
{
    const struct question *question = context;
    const struct in6_addr *bound = &holder->endpoint.address;
    const struct in6_addr *wanted = &question->endpoint->address;
    if (holder->endpoint.port != question->endpoint->port ||
        (question->protocol == IPPROTO_TCP && holder->state != TCP_LISTEN))
        return;

    bool is_dual = IN6_IS_ADDR_UNSPECIFIED(bound) && !holder->is_v6_only;
    bool takes_family = is_dual || ip_is_v4(bound) == ip_is_v4(wanted);
    if (takes_family &&
        (ip_equal(bound, wanted) || ip_is_wildcard(bound) || ip_is_wildcard(wanted)))
        question->visit(holder, question->context);
}

static struct holder holder_from_diag(struct nlmsghdr *header)
{
    struct inet_diag_msg *message = NLMSG_DATA(header);
    struct holder holder = {
        .endpoint = {ip_from_v4(message->id.idiag_src), ntohs(message->id.idiag_sport)},
        .state = message->idiag_state,
        .inode = message->idiag_inode,
        .cookie = message->id.idiag_cookie[0] | (uint64_t)message->id.idiag_cookie[1] << 32,
    };
    if (message->idiag_family == AF_INET6)
        memcpy(&holder.endpoint.address, message->id.idiag_src, sizeof(struct in6_addr));

    int left = (int)(header->nlmsg_len - NLMSG_LENGTH(sizeof(*message)));
    for (struct rtattr *at = (void *)(message + 1); RTA_OK(at, left); at = RTA_NEXT(at, left))
        if (at->rta_type == INET_DIAG_SKV6ONLY)
            holder.is_v6_only = *(uint8_t *)RTA_DATA(at);
    return holder;
}

/* With NLM_F_DUMP the answer is a list and its end; without, it is one socket or an error. */
static int ask_diag(int diag, uint16_t flags, const struct inet_diag_req_v2 *body,
                    struct question *question)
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
            struct holder holder = holder_from_diag(at);
            offer(&holder, question);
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

bool holders_parse_line(const char *line, struct holder *holder)
{
    const char *at = skip_fields(line, 1);
    size_t digits = strspn(at, "0123456789ABCDEF");
    if ((digits != 8 && digits != 32) || at[digits] != ':')
        return false;

    /* The address is printed as 32-bit words in the machine's byte order. */
    struct in6_addr ip = {0};
    for (size_t i = 0; i < digits / 8; i++) {
        char word[9] = "";
        memcpy(word, at + 8 * i, 8);
        ip.s6_addr32[i] = (uint32_t)strtoul(word, NULL, 16);
    }

    unsigned long long port, state, inode;
    at += digits + 1;
    if (!take_number(&at, 16, " ", &port))
        return false;
    at = skip_fields(at, 1);
    if (!take_number(&at, 16, " ", &state))
        return false;
    at = skip_fields(at, 5);
    if (!take_number(&at, 10, " \n", &inode))
        return false;

    *holder = (struct holder){.endpoint = {digits == 8 ? ip_from_v4(&ip) : ip, (uint16_t)port},
                              .state = (uint8_t)state,
                              .inode = inode};
    return true;
}

static int read_table(int protocol, int domain, holder_visitor *visit, void *context)
{
    char line[512];
    snprintf(line, sizeof(line), "/proc/self/net/%s%s", protocol == IPPROTO_TCP ? "tcp" : "udp",
             domain == AF_INET6 ? "6" : "");
    FILE *table = fopen(line, "re");
    if (!table)
        return errno == ENOENT && domain == AF_INET6 ? 0 : last_error();

    struct holder holder;
    while (fgets(line, sizeof(line), table))
        if (holders_parse_line(line, &holder))
            visit(&holder, context);
    int error = ferror(table) ? -EIO : 0;
    fclose(table);
    return error;
}

/* The diag modules are optional. procfs has the same facts, but walks every connection. */
static int ask(int *diag, int domain, struct question *question)
{
    if (*diag < 0)
        *diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct inet_diag_req_v2 body = {
        .sdiag_family = (uint8_t)domain,
        .sdiag_protocol = (uint8_t)question->protocol,
        .idiag_states = question->protocol == IPPROTO_TCP ? 1U << TCP_LISTEN : ~0U,
        .id.idiag_sport = htons(question->endpoint->port),
    };
    if (*diag >= 0 && ask_diag(*diag, NLM_F_DUMP, &body, question) == 0)
        return 0;
    scope_close(diag);
    return read_table(question->protocol, domain, offer, question);
}

int holders_of(int *diag, int protocol, const struct endpoint *endpoint, holder_visitor *visit,
               void *context)
{
    struct question question = {protocol, endpoint, visit, context};
    int error = ask(diag, AF_INET6, &question);
    if (error < 0 || !ip_is_v4(&endpoint->address))
        return error;
    return ask(diag, AF_INET, &question);
}

void holders_receiver(int diag, const struct endpoint *from, const struct endpoint *to,
                      holder_visitor *visit, void *context)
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
    (void)ask_diag(diag, 0, &body, &(struct question){IPPROTO_UDP, to, visit, context});
}

static void note_state(const struct holder *holder, void *context)
{
    struct holder *wanted = context;
    if (holder->inode == wanted->inode)
        wanted->state = holder->state;
}

int holders_tcp_state(int domain, ino_t inode)
{
    struct holder wanted = {.inode = inode, .state = TCP_CLOSE};
    read_table(IPPROTO_TCP, domain, note_state, &wanted);
    return wanted.state;
}
