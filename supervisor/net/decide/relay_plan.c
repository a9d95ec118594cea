#include "supervisor/net/decide/relay_plan.h"

#include "policy/builtin/rules.h"
#include "supervisor/ask/ask.h"
#include "supervisor/net/decide/route.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/state.h"
#include "supervisor/relay/relay.h"

#include <strings.h>

enum {
    PROXY_FRESH_MS = 60000,
};

struct place {
    struct hops hops;
    int64_t stale_ms;
};

struct detours {
    pthread_mutex_t lock;
    struct place http;
    struct place https;
    struct finder *finder;
};

/* Where HTTP/3 and DNS over QUIC are served, Cloudflare's other ports for HTTPS included. */
static const uint16_t quic_ports[] = {80, 443, 853, 2053, 2083, 2087, 2096, 4433, 8443};

struct detours *detours_new(void)
{
    struct detours *detours = NEW(struct detours);
    pthread_mutex_init(&detours->lock, NULL);
    detours->finder = finder_new();
    return detours;
}

void detours_free(struct detours *detours)
{
    finder_free(detours->finder);
    free(detours);
}

static struct place *place_of(struct net *net, const struct proxy *proxy)
{
    return proxy == &net->session->relay->proxies.http ? &net->detours->http : &net->detours->https;
}

static struct hops known_hops(struct net *net, const struct proxy *proxy)
{
    struct endpoint literal = {.port = proxy->port};
    if (ip_parse(proxy->host, &literal.address))
        return (struct hops){1, {literal}};
    LOCKED(&net->detours->lock);
    return place_of(net, proxy)->hops;
}

static bool needs_lookup(struct net *net, const struct proxy *proxy)
{
    if (!proxy->host[0] || ip_parse(proxy->host, &(struct in6_addr){0}))
        return false;
    LOCKED(&net->detours->lock);
    const struct place *place = place_of(net, proxy);
    return !place->hops.count || watch_now_ms() >= place->stale_ms;
}

/* Brings known_hops up to date. If the name no longer resolves, its last addresses stay. */
static int locate(struct call *call, const struct proxy *proxy, bool may_restart)
{
    struct net *net = call->session->net;
    if (!needs_lookup(net, proxy))
        return 0;
    struct findings found;
    int error =
        finder_find(net->detours->finder, call, FINDER_LIBC, proxy->host, may_restart, &found);
    if (error < 0)
        return error;

    LOCKED(&net->detours->lock);
    struct place *place = place_of(net, proxy);
    for (size_t i = 0; i < found.count; i++)
        place->hops.at[i] = (struct endpoint){found.addresses[i], proxy->port};
    place->hops.count = found.count ?: place->hops.count;
    place->stale_ms = watch_now_ms() + PROXY_FRESH_MS;
    return 0;
}

static int locate_at_port(struct call *call, uint16_t port, bool may_restart)
{
    const struct proxies *proxies = &call->session->relay->proxies;
    int error = proxies->http.port == port ? locate(call, &proxies->http, may_restart) : 0;
    return error == 0 && proxies->https.port == port ? locate(call, &proxies->https, may_restart)
                                                     : error;
}

static bool is_this_machine(struct net *net, const struct in6_addr *ip)
{
    return ip_is_wildcard(ip) || local_is_own_address(net->local, ip);
}

static bool leads_to(struct net *net, const struct proxy *proxy, const struct endpoint *to,
                     const char *host)
{
    if (!proxy->host[0] || to->port != proxy->port)
        return false;
    if (host && strcasecmp(host, proxy->host) == 0)
        return true;
    struct hops hops = known_hops(net, proxy);
    for (size_t i = 0; i < hops.count; i++)
        if (ip_equal(&hops.at[i].address, &to->address) ||
            (is_this_machine(net, &hops.at[i].address) && is_this_machine(net, &to->address)))
            return true;
    return false;
}

/* It would take the run anywhere, unless it is the filtering proxy that the settings hand out. */
const struct rule *proxy_refusal(struct net *net, const struct endpoint *to, const char *host)
{
    const struct policy_relay *settings = policy_relay(net->session->policy);
    const struct proxies *proxies = &net->session->relay->proxies;
    if (ip_is_loopback(&to->address) &&
        (to->port == settings->http_proxy_port || to->port == settings->socks_proxy_port))
        return NULL;
    bool is_proxy =
        leads_to(net, &proxies->http, to, host) || leads_to(net, &proxies->https, to, host);
    return is_proxy ? BUILTIN(PROXY_ITSELF) : NULL;
}

int proxy_is_at_port(struct call *call, uint16_t port)
{
    int error = locate_at_port(call, port, true);
    if (error < 0)
        return error;
    struct net *net = call->session->net;
    const struct proxies *proxies = &net->session->relay->proxies;
    struct endpoint here = {in6addr_loopback, port};
    return leads_to(net, &proxies->http, &here, NULL) ||
           leads_to(net, &proxies->https, &here, NULL);
}

bool proxy_resolves(struct net *net, const char *name)
{
    const struct proxies *proxies = &net->session->relay->proxies;
    return (proxies->fault || proxies_for_port(proxies, POLICY_ANY_PORT)) &&
           !proxies_except(proxies, name, NULL, POLICY_ANY_PORT);
}

static int refuse(struct route *route, const struct rule *rule, const char *detail)
{
    route->event.verdict = (struct verdict){false, rule};
    route->event.detail = detail;
    return -EACCES;
}

static bool is_quic_port(uint16_t port)
{
    for (size_t i = 0; i < COUNT_OF(quic_ports); i++)
        if (quic_ports[i] == port)
            return true;
    return false;
}

/*
 * Resolvers connect a UDP socket to each address to learn which has a route, and sort by that. So
 * the connect is made, but to no port, and it is the sends that fail.
 */
static int stop_datagrams(const struct sock *sock, enum address_use use, struct endpoint *to,
                          struct route *route)
{
    route->event.muted = true; /* clients try it as a matter of course, and fall back to TCP */
    if (use == USE_DATAGRAM_SEND)
        return refuse(route, BUILTIN(NO_QUIC), NULL);
    shutdown(sock->fd, SHUT_WR);
    route->event.verdict.rule = NULL;
    to->port = 0;
    return 0;
}

/* A name that has only a made-up address is looked up now, and each real one is judged. */
static int find_server(struct call *call, const struct endpoint *asked, struct route *route)
{
    struct net *net = call->session->net;
    struct findings found;
    int error =
        finder_find(net->detours->finder, call, FINDER_DNS, route->host, !route->was_asked, &found);
    if (error < 0)
        return error;

    struct hops *hops = &route->detour.hops;
    struct verdict refusal = {0};
    for (size_t i = 0; i < found.count; i++) {
        struct endpoint server = {found.addresses[i], asked->port};
        struct verdict verdict = policy_check_address(ask_lists(net->session), &server);
        if (verdict.allow || policy_is_unlisted(verdict))
            verdict = local_check_resolved(net->local, ask_lists(net->session), &server.address);
        if (verdict.allow && proxy_refusal(net, &server, NULL))
            verdict = (struct verdict){false, BUILTIN(PROXY_ITSELF)};
        if (verdict.allow)
            hops->at[hops->count++] = server;
        else
            refusal = verdict;
    }
    if (hops->count)
        return 0;
    return refusal.rule ? refuse(route, refusal.rule, "its name leads there") : -EHOSTUNREACH;
}

static int plan_stream(struct call *call, bool is_listed, const struct endpoint *to,
                       struct route *route)
{
    const struct relay *relay = call->session->relay;
    const struct proxy *proxy = proxies_for_port(&relay->proxies, to->port);
    struct detour *detour = &route->detour;
    bool wants_proxy = (proxy || relay->proxies.fault) && !is_listed &&
                       !proxies_except(&relay->proxies, route->host, &to->address, to->port);
    if (wants_proxy && relay->proxies.fault)
        return refuse(route, BUILTIN(PROXY_UNUSABLE), relay->proxies.fault);
    if (wants_proxy) {
        int error = locate(call, proxy, !route->was_asked);
        if (error < 0)
            return error;
        detour->is_proxied = true;
        detour->hops = known_hops(call->session->net, proxy);
        return detour->hops.count
                   ? 0
                   : refuse(route, BUILTIN(PROXY_UNUSABLE), "its name does not resolve");
    }
    if (route->is_made_up)
        return find_server(call, to, route);
    if (detour->checks_names || relay->reads_requests)
        detour->hops = (struct hops){1, {*to}};
    return 0;
}

int detour_plan(struct call *call, const struct sock *sock, enum address_use use, bool is_listed,
                struct endpoint *to, struct route *route)
{
    struct net *net = call->session->net;
    int error = use == USE_STREAM ? locate_at_port(call, to->port, !route->was_asked) : 0;
    if (error < 0)
        return error;
    if (use == USE_STREAM && proxy_refusal(net, to, route->host))
        return refuse(route, BUILTIN(PROXY_ITSELF), NULL);
    if (ip_is_loopback(&to->address) || IN6_IS_ADDR_LINKLOCAL(&to->address))
        return 0;

    struct detour *detour = &route->detour;
    detour->checks_names = !is_listed && policy_switches(net->session->policy)->require_host_match;
    if (use != USE_STREAM) {
        bool needs_look =
            detour->checks_names || (!is_listed && net->session->relay->reads_requests);
        if (route->is_made_up) {
            route->event.muted = use == USE_DATAGRAM_CONNECT || is_quic_port(to->port);
            return refuse(route, BUILTIN(ONLY_STREAMS), NULL);
        }
        return needs_look && is_quic_port(to->port) ? stop_datagrams(sock, use, to, route) : 0;
    }
    error = plan_stream(call, is_listed, to, route);
    if (error == 0 && detour->hops.count) {
        detour->asked = *to;
        *to = (struct endpoint){ip_loopback_like(&to->address)};
    }
    return error;
}
