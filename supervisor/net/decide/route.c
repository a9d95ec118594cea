#include "supervisor/net/decide/route.h"

#include "policy/base/buffer.h"
#include "policy/builtin/rules.h"
#include "supervisor/ask/ask.h"
#include "supervisor/net/decide/unix.h"
#include "supervisor/net/dns/redirect.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/names.h"
#include "supervisor/net/sockets/state.h"

#include <linux/netlink.h>
#include <netinet/tcp.h>

void route_release(struct route *route)
{
    scope_close(&route->pin);
    free(route->host);
    free(route->target);
}

int route_record(struct call *call, struct route *route, int error)
{
    if (!route->event.verdict.rule)
        return 0;
    route->event.op = OP_CONNECT;
    route->event.host = route->host;
    route->event.error = route->event.verdict.allow ? error : 0;
    return report_event(call, &route->event);
}

long route_record_connect(struct call *call, struct route *route, long result)
{
    if (result == -EALREADY || result == -EISCONN)
        return result;
    bool is_under_way = result >= 0 || result == -EINPROGRESS || result == CALL_INTERRUPTED;
    int error = route_record(call, route, is_under_way ? 0 : (int)result);
    return error < 0 ? error : result;
}

/*
 * An address that is listed or denied for itself needs no name. Otherwise one allowed name that led
 * to it is enough. "*" stands for names, so it yields to whatever is known against them.
 */
struct verdict route_judge_endpoint(struct net *net, const struct endpoint *to, char **host,
                                    bool *is_listed)
{
    struct verdict verdict = ask_check_address(net->session, to);
    bool is_star = verdict.allow && verdict.rule->text[0] == '*';
    bool is_settled = !is_star && (verdict.allow || verdict.rule->kind != RULE_IMPLICIT);
    *is_listed = is_settled;

    AUTO_BUFFER struct buffer names = {0};
    if (!ip_is_loopback(&to->address) || !is_settled)
        names_of(net->names, &to->address, &names);

    const char *chosen = NULL;
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        const char *name = names.data + at;
        struct verdict named = ask_check_name(net->session, name, to->port);
        if (!named.allow && (chosen || ip_is_loopback(&to->address)))
            continue;
        chosen = name;
        if (!is_settled)
            verdict = named;
        if (named.allow)
            break;
    }
    *host = chosen ? copy_string(chosen) : NULL;
    if (is_settled || !verdict.allow)
        return verdict;

    struct verdict resolved =
        local_check_resolved(net->local, ask_lists(net->session), &to->address);
    return resolved.allow ? verdict : resolved;
}

/* A made-up address is its name and nothing more. detour_plan judges where that name leads. */
static struct verdict judge_made_up(struct net *net, const struct endpoint *to, struct route *route)
{
    AUTO_BUFFER struct buffer name = {0};
    names_of(net->names, &to->address, &name);
    route->host = buffer_take(&name);
    route->event.address = NULL;
    return ask_check_name(net->session, route->host, to->port);
}

/* No answer opens an address that names may not lead to, but for one port of loopback. */
static int ask_user(struct call *call, const struct endpoint *to, struct route *route,
                    bool *is_listed)
{
    struct net *net = call->session->net;
    if (!route->is_made_up && !ip_is_loopback(&to->address) &&
        !local_check_resolved(net->local, ask_lists(net->session), &to->address).allow)
        return 0;
    *is_listed = !route->host;
    route->was_asked = true;
    struct question question = {route->host ?: route->target,
                                to->port,
                                route->host ? NULL : to,
                                {call_pid(call), call_exe(call)}};
    return (int)ask_about(call->session, call, &question, &route->event.verdict);
}

static int go_ahead(struct call *call, struct sock *sock, enum address_use use, bool is_listed,
                    struct endpoint *to, struct route *route)
{
    int error = detour_plan(call, sock, use, is_listed, to, route);
    if (error < 0 && error != CALL_REPEAT)
        route_record(call, route, error);
    return error;
}

/*
 * Nobody is there, and the caller should learn that as it would outside. Nothing is sent to the
 * port, as a host process might take it meanwhile: port 0 refuses a connection just as well.
 * A datagram goes to a sink, so that the kernel still checks the rest of the call.
 */
static void aim_at_nobody(enum address_use use, struct endpoint *to, struct route *route)
{
    route->event.muted = true;
    if (use == USE_STREAM)
        to->port = 0;
    else if (use == USE_DATAGRAM_SEND)
        route->is_discarded = true;
    else
        route->event.verdict.rule = NULL;
}

/*
 * A connect that is repeated, to poll or after a signal, is no new use of the host. The socket
 * answers for itself, or waits; if it has been closed meanwhile, port 0 refuses it.
 */
static int leave_to_socket(struct endpoint *to, struct route *route)
{
    *to = (struct endpoint){ip_loopback_like(&to->address)};
    route->detour = (struct detour){.hops = {1, {*to}}, .asked = *to};
    route->event.verdict.rule = NULL;
    return 0;
}

/* Decides on a TCP or UDP destination. To send the call somewhere else, change `to`. */
static int decide(struct call *call, struct sock *sock, enum address_use use, struct endpoint *to,
                  struct route *route)
{
    struct net *net = call->session->net;
    if (to->port == DNS_PORT)
        return caps_check_watch(call, redirect_to_stub(call, sock, to));

    char text[INET6_ADDRSTRLEN];
    route->event.address = route->target = copy_string(ip_format(&to->address, text));
    route->event.port = to->port;
    bool is_listed = false;
    route->is_made_up = names_is_made_up(net->names, &to->address);
    route->event.verdict = route->is_made_up
                               ? judge_made_up(net, to, route)
                               : route_judge_endpoint(net, to, &route->host, &is_listed);
    if (route->event.verdict.allow)
        return go_ahead(call, sock, use, is_listed, to, route);

    enum port_owner owner = PORT_OF_HOST;
    if (local_is_own_address(net->local, &to->address))
        owner = local_port_owner(net->local, sock, use, to);
    if (owner == PORT_OF_RUN) {
        route->event.verdict = (struct verdict){true, BUILTIN(OWN_SERVER)};
        return 0;
    }
    if (owner == PORT_VACANT) {
        aim_at_nobody(use, to, route);
        return 0;
    }

    if (use == USE_STREAM && ask_is_open(net->session, route->event.verdict)) {
        if (sock_tcp_state(sock) != TCP_CLOSE)
            return leave_to_socket(to, route);
        int error = ask_user(call, to, route, &is_listed);
        if (error < 0 || route->event.verdict.allow)
            return error ?: go_ahead(call, sock, use, is_listed, to, route);
    }

    /* Resolvers connect a UDP socket to each address of a name, only to sort them. */
    route->event.muted = use == USE_DATAGRAM_CONNECT && (route->host || to->port == 0);
    if (policy_is_unlisted(route->event.verdict) &&
        names_may_have_forgotten(net->names, &to->address))
        route->event.detail = "if an allowed name led there, look it up again: stile remembers "
                              "only 65,536 addresses, and 16 names for each";
    route_record(call, route, 0);
    return -EACCES;
}

/* Replies to a UDP socket are judged like any datagram, so it must be known as the run's. */
static int prepare_datagram(struct call *call, struct sock *sock, struct endpoint *to,
                            struct route *route)
{
    struct net *net = call->session->net;
    bool leaves_machine = route->event.verdict.allow &&
                          route->event.verdict.rule != BUILTIN(OWN_SERVER) &&
                          !ip_is_loopback(&to->address);
    int error = caps_check_watch(call, local_claim(net->local, sock));
    if (error < 0)
        return error;
    if (!local_note_destination(net->local, sock_inode(sock), to))
        route->event.verdict.rule = NULL;
    if (route->is_discarded)
        return (int)caps_check_descriptors(call, local_aim_at_sink(net->local, to));
    return leaves_machine ? local_widen(sock) : 0;
}

static int route_inet(struct call *call, struct sock *sock, enum address_use use,
                      const struct address *asked, struct route *route)
{
    struct endpoint to;
    int found = address_parse(asked, sock->domain, use, &to);
    if (found <= 0) {
        if (use != USE_DATAGRAM_SEND)
            route->address = (struct address){sizeof(struct sockaddr), .any.sa_family = AF_UNSPEC};
        return found;
    }
    if (ip_is_wildcard(&to.address))
        to.address = ip_loopback_like(&to.address);

    int error = decide(call, sock, use, &to, route);
    if (error == 0 && sock->kind == SOCK_KIND_UDP)
        error = prepare_datagram(call, sock, &to, route);
    if (error < 0)
        return error;

    route->address = address_of(&to, sock->domain);
    if (IN6_IS_ADDR_LINKLOCAL(&to.address) && asked->length >= sizeof(asked->v6))
        route->address.v6.sin6_scope_id = asked->v6.sin6_scope_id;
    return 0;
}

static int route_netlink(struct call *call, const struct address *asked, struct route *route)
{
    struct sockaddr_nl to;
    memcpy(&to, &asked->storage, sizeof(to));
    if (to.nl_family == AF_NETLINK && (to.nl_pid || to.nl_groups))
        return sock_refuse(call, "netlink", "messages may only go to the kernel");
    route->address = *asked;
    return 0;
}

static int route_by_kind(struct call *call, struct sock *sock, enum address_use use,
                         const struct address *asked, struct route *route)
{
    switch (sock->kind) {
    case SOCK_KIND_TCP:
    case SOCK_KIND_UDP:
        return route_inet(call, sock, use, asked, route);
    case SOCK_KIND_UNIX_STREAM:
    case SOCK_KIND_UNIX_PACKET:
    case SOCK_KIND_UNIX_DATAGRAM:
        return unix_route(call, sock, use, asked, route);
    case SOCK_KIND_NETLINK:
        return route_netlink(call, asked, route);
    default:
        return sock_refuse(call, "socket", "only TCP, UDP and Unix addresses can be judged");
    }
}

int route_find(struct call *call, struct sock *sock, enum address_use use,
               const struct address *asked, struct route *route)
{
    stats_enter(call->timing, STAGE_DECIDE);
    int error = route_by_kind(call, sock, use, asked, route);
    if (error == 0)
        stats_enter(call->timing, STAGE_ACT);
    return error;
}
