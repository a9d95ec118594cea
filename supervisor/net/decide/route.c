#include "supervisor/net/decide/route.h"

#include "policy/builtin/rules.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/hosts/hosts.h"
#include "supervisor/net/decide/proxy.h"
#include "supervisor/net/dns/names.h"
#include "supervisor/net/dns/redirect.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/own_ports.h"
#include "supervisor/net/sockets/shared.h"
#include "supervisor/relay/relay.h"

#include <linux/netlink.h>
#include <netinet/tcp.h>

void route_release(struct route *route)
{
    scope_close(&route->pin);
    free(route->destination.host);
    free(route->target);
}

int route_record(struct call *call, struct route *route, int error)
{
    if (route->is_unlogged || !route->destination.verdict.rule)
        return 0;
    route->event.op = OP_CONNECT;
    route->event.verdict = route->destination.verdict;
    route->event.host = route->destination.host;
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

static void list_names(void *net, const struct in6_addr *ip, struct buffer *names)
{
    names_of(((struct net *)net)->names, ip, names);
}

static int list_own_addresses(void *net, struct buffer *addresses)
{
    return local_addresses(((struct net *)net)->local, addresses);
}

static struct verdict find_answer(void *net, const char *name, const struct endpoint *to,
                                  struct verdict unlisted)
{
    struct question question = {name, to->port, name ? NULL : to};
    return hosts_find_answer(((struct net *)net)->session, &question, unlisted);
}

static enum port_owner find_port_owner(const struct network_facts *facts, const struct endpoint *to)
{
    struct local *local = ((struct net *)facts->source)->local;
    if (!facts->socket || !local_is_own_address(local, &to->address))
        return PORT_OF_HOST;
    struct endpoint real = {to->address, facts->real_port};
    enum port_owner owner = local_port_owner(local, facts->socket, facts->use, &real);
    /* To an isolated run, a port that is not its own looks closed. */
    return facts->has_own_ports && owner == PORT_OF_HOST ? PORT_VACANT : owner;
}

struct network_facts route_facts(struct net *net, const struct sock *sock, enum address_use use,
                                 const struct endpoint *to)
{
    bool has_own_ports = sock && own_ports_apply(net->session);
    return (struct network_facts){
        .lists = session_host_policy(net->session),
        .use = use,
        .is_synthetic = names_is_synthetic(net->names, &to->address),
        .source = net,
        .socket = sock,
        .has_own_ports = has_own_ports,
        .real_port =
            has_own_ports ? own_ports_real(net->own_ports, sock->kind, to->port) : to->port,
        .names_of = list_names,
        .own_addresses = list_own_addresses,
        .answer = find_answer,
        .port_owner = find_port_owner,
    };
}

static int refuse(struct route *route, const struct rule *rule, const char *detail)
{
    route->destination.verdict = (struct verdict){false, rule};
    route->event.detail = detail;
    return -EACCES;
}

/* Looks up the name behind a synthetic address, and keeps the real addresses that are allowed. */
static int find_servers(struct call *call, struct network_facts facts, uint16_t port,
                        struct route *route)
{
    struct net *net = call->session->net;
    struct endpoints found, *upstreams = &route->plan.upstreams;
    int error = async_lookup_wait(net->async_lookups, call, LOOKUP_BY_DNS, route->destination.host,
                                  port, !route->was_asked, &found);
    if (error < 0)
        return error;

    live_policy_refresh(net->session); /* the lists may have been replaced during the wait */
    facts.lists = session_host_policy(net->session);
    struct verdict verdict = {0};
    for (size_t i = 0; i < found.count; i++) {
        verdict =
            verdict_server(&facts, &found.at[i], proxy_facts(net, &found.at[i], NULL).is_proxy);
        if (verdict.allow)
            upstreams->at[upstreams->count++] = found.at[i];
    }
    if (upstreams->count)
        return 0;
    return found.count ? refuse(route, verdict.rule, "its name leads there") : -EHOSTUNREACH;
}

/* Finds the upstreams of an allowed stream, if it needs the relay. */
static int plan_stream(struct call *call, const struct network_facts *facts,
                       const struct endpoint *to, struct route *route)
{
    const struct proxies *proxies = &call->session->relay->proxies;
    struct net_destination *destination = &route->destination;
    struct relay_plan *plan = &route->plan;
    int error = proxy_locate_at_port(call, to->port, !route->was_asked);
    if (error < 0)
        return error;

    struct transport_facts known = proxy_facts(call->session->net, to, destination->host);
    enum transport transport = verdict_transport(facts, known, to, destination);
    if (destination->verdict.rule == BUILTIN(PROXY_UNUSABLE))
        route->event.detail = proxies->fault;
    if (transport == TRANSPORT_DIRECT && destination->is_restricted)
        route->event.detail = "requests to a link-local address cannot be judged";
    if (transport == TRANSPORT_DIRECT)
        return destination->verdict.allow ? 0 : -EACCES;

    *plan = (struct relay_plan){.asked = *to, .is_proxied = transport == TRANSPORT_PROXY};
    if (transport == TRANSPORT_LOOKUP)
        return find_servers(call, *facts, to->port, route);
    if (transport == TRANSPORT_RELAY) {
        plan->upstreams = (struct endpoints){1, {*to}};
        return 0;
    }
    error = proxy_locate(call, proxies_for_port(proxies, to->port), !route->was_asked,
                         &plan->upstreams);
    if (error < 0 || plan->upstreams.count)
        return error;
    return refuse(route, BUILTIN(PROXY_UNUSABLE), "its name does not resolve");
}

static int plan_datagram(struct net *net, const struct network_facts *facts, struct endpoint *to,
                         struct route *route)
{
    const struct sock *sock = facts->socket;
    struct net_destination *destination = &route->destination;
    verdict_transport(facts, proxy_facts(net, to, destination->host), to, destination);
    if (destination->verdict.allow)
        return 0;

    /* Clients try QUIC as a matter of course, and then fall back to TCP. */
    route->event.routine = facts->use == USE_DATAGRAM_CONNECT || verdict_is_quic_port(to->port);
    bool is_quic = destination->verdict.rule == BUILTIN(NO_QUIC);
    bool is_restricted = destination->is_restricted && !is_quic && !facts->is_synthetic;
    if (is_restricted)
        route->event.detail =
            "only HTTP requests can be judged, and this is UDP: use HTTP over TCP";
    if (facts->use == USE_DATAGRAM_SEND || !(is_quic || is_restricted))
        return -EACCES;
    /*
     * Resolvers connect a UDP socket to each address to learn which has a route, and sort by that.
     * So the connect is made, but to port 0, and it is the sends that fail.
     */
    shutdown(sock->fd, SHUT_WR);
    route->is_unlogged = is_quic || !to->port;
    to->port = 0;
    return 0;
}

/* Completes a route that the lists or the user allow. If it is relayed, `to` becomes port 0. */
static int go_ahead(struct call *call, const struct network_facts *facts, struct endpoint *to,
                    struct route *route)
{
    int error = facts->use == USE_STREAM ? plan_stream(call, facts, to, route)
                                         : plan_datagram(call->session->net, facts, to, route);
    if (error < 0 && error != CALL_REPEAT)
        route_record(call, route, error);
    if (route->plan.upstreams.count)
        *to = (struct endpoint){ip_loopback_like(&to->address)};
    return error;
}

/* Connects an isolated UDP socket to where a server of the run would later be, and no other is. */
static int aim_at_later_server(const struct network_facts *facts, struct endpoint *to)
{
    struct net *net = facts->source;
    int real = own_ports_foresee(net->own_ports, to->port);
    if (real < 0)
        return real;
    to->port = (uint16_t)real;
    if (local_port_owner(net->local, facts->socket, facts->use, to) == PORT_OF_HOST)
        to->port = 0;
    return 0;
}

/*
 * Nobody listens there, and the caller should learn that as it would outside. Nothing is sent to
 * the port, since a host process might take it meanwhile. A stream goes to port 0, which refuses it
 * just as well. A datagram goes to a sink, so that the kernel still checks the rest of the call.
 */
static int aim_at_nobody(const struct network_facts *facts, struct endpoint *to,
                         struct route *route)
{
    route->event.routine = true;
    route->is_unlogged = facts->use == USE_DATAGRAM_CONNECT;
    if (facts->use == USE_STREAM)
        to->port = 0;
    if (facts->use == USE_DATAGRAM_CONNECT && facts->has_own_ports && to->port)
        return aim_at_later_server(facts, to);
    return 0;
}

/*
 * A program repeats a connect to poll it, or after a signal. That is no reason to ask again. The
 * kernel answers from the socket's state, and if that has been closed meanwhile, port 0 refuses it.
 */
static int leave_to_socket(struct endpoint *to, struct route *route)
{
    *to = (struct endpoint){ip_loopback_like(&to->address)};
    route->plan = (struct relay_plan){.upstreams = {1, {*to}}, .asked = *to};
    route->is_unlogged = true;
    return 0;
}

static int ask_user(struct call *call, const struct endpoint *to, struct route *route)
{
    const char *host = route->destination.host;
    route->destination.is_listed = !host;
    route->was_asked = true;
    struct question question = {
        host ?: route->target, to->port, host ? NULL : to, {call_pid(call), call_exe(call)}};
    return (int)hosts_ask(call, &question, &route->destination.verdict);
}

/* Carries out the verdict on a TCP or UDP destination. It redirects the call by changing `to`. */
static int decide(struct call *call, struct sock *sock, enum address_use use, struct endpoint *to,
                  struct route *route)
{
    struct net *net = call->session->net;
    struct network_facts facts = route_facts(net, sock, use, to);
    struct net_destination found = STATS_POLICY(verdict_destination(&facts, to));
    if (found.verdict.rule == BUILTIN(OWN_RESOLVER))
        return caps_check_watch(call, redirect_to_stub(call, sock, to));

    char text[INET6_ADDRSTRLEN];
    route->destination = found;
    route->target = copy_string(ip_format(&to->address, text));
    route->event.address = facts.is_synthetic ? NULL : route->target;
    route->event.port = to->port;
    if (found.verdict.rule == BUILTIN(OWN_SERVER)) {
        to->port = facts.real_port;
        return 0;
    }
    if (found.verdict.allow)
        return go_ahead(call, &facts, to, route);
    if (found.is_vacant)
        return aim_at_nobody(&facts, to, route);

    if (use == USE_STREAM && hosts_can_ask(net->session, found.verdict)) {
        if (sock_tcp_state(sock) != TCP_CLOSE)
            return leave_to_socket(to, route);
        int error = verdict_is_askable(&facts, to) ? ask_user(call, to, route) : 0;
        facts.lists = session_host_policy(net->session); /* asking refreshes the policy */
        if (error < 0 || route->destination.verdict.allow)
            return error ?: go_ahead(call, &facts, to, route);
    }

    /* Resolvers connect a UDP socket to each address of a name, only to sort them. */
    route->event.routine = use == USE_DATAGRAM_CONNECT && (found.host || to->port == 0);
    if (policy_is_unlisted(route->destination.verdict) &&
        names_may_have_forgotten(net->names, &to->address))
        route->event.detail = "if an allowed name led there, look it up again: stile remembers "
                              "only 65,536 addresses, and 16 names for each";
    route_record(call, route, 0);
    return -EACCES;
}

/* Replies to a UDP socket are judged like any datagram, so it must be known as the run's. */
static int prepare_datagram(struct call *call, struct sock *sock, enum address_use use,
                            struct endpoint *to, struct route *route)
{
    struct local *local = call->session->net->local;
    struct verdict verdict = route->destination.verdict;
    int error = caps_check_watch(call, local_claim(local, sock));
    if (error < 0)
        return error;
    route->is_unlogged |= !local_note_destination(local, sock_inode(sock), to);
    if (route->destination.is_vacant && use == USE_DATAGRAM_SEND)
        return (int)caps_check_descriptors(call, local_aim_at_sink(local, to));
    /* The connect that plan_datagram sends to port 0 must find a route, too. */
    bool is_routed = verdict.allow
                         ? verdict.rule != BUILTIN(OWN_SERVER)
                         : verdict.rule == BUILTIN(NO_QUIC) || route->destination.is_restricted;
    return is_routed && !ip_is_loopback(&to->address) ? local_untie(sock) : 0;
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

    int error = 0;
    if (sock->kind == SOCK_KIND_UDP && own_ports_apply(call->session))
        error = caps_check_watch(call, own_ports_ensure(call->session->net->own_ports, sock));
    if (error == 0)
        error = decide(call, sock, use, &to, route);
    if (error == 0 && sock->kind == SOCK_KIND_UDP)
        error = prepare_datagram(call, sock, use, &to, route);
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

int route_find(struct call *call, struct sock *sock, enum address_use use,
               const struct address *asked, struct route *route)
{
    stats_enter(call->timing, STAGE_DECIDE);
    int error;
    if (sock->kind == SOCK_KIND_OTHER)
        error = sock_refuse_kind(call);
    else if (sock->kind == SOCK_KIND_NETLINK)
        error = route_netlink(call, asked, route);
    else
        error = (sock->domain == AF_UNIX ? unix_route : route_inet)(call, sock, use, asked, route);
    if (error == 0)
        stats_enter(call->timing, STAGE_ACT);
    return error;
}
