#include "supervisor/net/decide/proxy.h"

#include "policy/base/clock.h"
#include "policy/verdict/requests.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/shared.h"
#include "supervisor/relay/relay.h"

#include <strings.h>

enum {
    PROXY_FRESH_MS = 60000,
};

struct proxy_location {
    struct endpoints addresses;
    int64_t stale_ms;
};

struct proxy_cache {
    pthread_mutex_t lock;
    struct proxy_location http;
    struct proxy_location https;
};

struct proxy_cache *proxy_cache_new(void)
{
    struct proxy_cache *proxy_cache = NEW(struct proxy_cache);
    pthread_mutex_init(&proxy_cache->lock, NULL);
    return proxy_cache;
}

static struct proxy_location *location_of(struct net *net, const struct proxy *proxy)
{
    return proxy == &net->session->relay->proxies.http ? &net->proxy_cache->http
                                                       : &net->proxy_cache->https;
}

static struct endpoints known_addresses(struct net *net, const struct proxy *proxy)
{
    struct endpoint literal = {.port = proxy->port};
    if (ip_parse(proxy->host, &literal.address))
        return (struct endpoints){1, {literal}};
    LOCKED(&net->proxy_cache->lock);
    return location_of(net, proxy)->addresses;
}

static bool needs_lookup(struct net *net, const struct proxy *proxy)
{
    if (!proxy->host[0] || ip_parse(proxy->host, &(struct in6_addr){0}))
        return false;
    LOCKED(&net->proxy_cache->lock);
    const struct proxy_location *location = location_of(net, proxy);
    return !location->addresses.count || clock_ms() >= location->stale_ms;
}

/* If the name no longer resolves, its last addresses stay. */
static int refresh(struct call *call, const struct proxy *proxy, bool may_restart)
{
    struct net *net = call->session->net;
    if (!needs_lookup(net, proxy))
        return 0;
    struct endpoints found;
    int error = async_lookup_wait(net->async_lookups, call, LOOKUP_BY_LIBC, proxy->host,
                                  proxy->port, may_restart, &found);
    if (error < 0)
        return error;

    LOCKED(&net->proxy_cache->lock);
    struct proxy_location *location = location_of(net, proxy);
    if (found.count)
        location->addresses = found;
    location->stale_ms = clock_ms() + PROXY_FRESH_MS;
    return 0;
}

int proxy_locate(struct call *call, const struct proxy *proxy, bool may_restart,
                 struct endpoints *found)
{
    int error = refresh(call, proxy, may_restart);
    *found = known_addresses(call->session->net, proxy);
    return error;
}

int proxy_locate_at_port(struct call *call, uint16_t port, bool may_restart)
{
    const struct proxies *proxies = &call->session->relay->proxies;
    int error = proxies->http.port == port ? refresh(call, &proxies->http, may_restart) : 0;
    return error == 0 && proxies->https.port == port ? refresh(call, &proxies->https, may_restart)
                                                     : error;
}

static bool is_this_machine(struct local *local, const struct in6_addr *ip)
{
    return ip_is_wildcard(ip) || local_is_own_address(local, ip);
}

static bool leads_to(struct net *net, const struct proxy *proxy, const struct endpoint *to,
                     const char *host)
{
    if (!proxy->host[0] || to->port != proxy->port)
        return false;
    if (host && strcasecmp(host, proxy->host) == 0)
        return true;
    struct endpoints known = known_addresses(net, proxy);
    for (size_t i = 0; i < known.count; i++)
        if (ip_equal(&known.at[i].address, &to->address) ||
            (is_this_machine(net->local, &known.at[i].address) &&
             is_this_machine(net->local, &to->address)))
            return true;
    return false;
}

bool proxy_is_own(const struct session *session, const struct endpoint *to)
{
    const struct policy_relay *settings = policy_relay(session->policy);
    return ip_is_loopback(&to->address) && to->port &&
           (to->port == settings->http_proxy_port || to->port == settings->socks_proxy_port);
}

struct transport_facts proxy_facts(struct net *net, const struct endpoint *to, const char *host)
{
    bool has_rules = verdict_has_request_rules(net->session->policy);
    const struct proxies *proxies = &net->session->relay->proxies;
    /* A proxy would take the run anywhere. Only the user's own filtering proxy is meant for it. */
    bool is_filter = proxy_is_own(net->session, to);
    return (struct transport_facts){
        .is_proxy = !is_filter && (leads_to(net, &proxies->http, to, host) ||
                                   leads_to(net, &proxies->https, to, host)),
        .has_proxy = (proxies->fault || proxies_for_port(proxies, to->port)) &&
                     !proxies_except(proxies, host, &to->address, to->port),
        .is_proxy_unusable = proxies->fault != NULL,
        .require_host_match = policy_switches(session_policy(net->session))->require_host_match,
        .relay_reads_requests = net->session->relay->reads_requests,
        .watches_own_proxy = is_filter && net->session->options->audit_path,
        .request_rules = has_rules ? net->session->policy : NULL,
    };
}

int proxy_is_at_port(struct call *call, uint16_t port)
{
    int error = proxy_locate_at_port(call, port, true);
    if (error < 0)
        return error;
    struct net *net = call->session->net;
    const struct proxies *proxies = &net->session->relay->proxies;
    struct endpoint here = {in6addr_loopback, port};
    return leads_to(net, &proxies->http, &here, NULL) ||
           leads_to(net, &proxies->https, &here, NULL);
}
