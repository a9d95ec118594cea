/* Where the parent proxy is. The run may neither connect to it nor listen in its place. */
#pragma once

#include "policy/verdict/network.h"
#include "supervisor/net/dns/async_lookup.h"
#include "supervisor/relay/proxies.h"

struct proxy_cache *proxy_cache_new(void); /* for free() */

/*
 * Looks up each proxy that has this port, if its addresses are stale. Waits as async_lookup_wait
 * does.
 */
int proxy_locate_at_port(struct call *call, uint16_t port, bool may_restart);

/* Likewise for one proxy, whose addresses it gives. There are none if its name never resolved. */
int proxy_locate(struct call *call, const struct proxy *proxy, bool may_restart,
                 struct endpoints *found);

/* 1 if a proxy is expected at this TCP port of this machine, else 0. May wait for a lookup. */
int proxy_is_at_port(struct call *call, uint16_t port);

/* Whether this is the user's own filtering proxy: httpProxyPort or socksProxyPort. */
bool proxy_is_own(const struct session *session, const struct endpoint *to);

/* `host` is the name that led to `to`, or NULL. Uses only addresses that were looked up before. */
struct transport_facts proxy_facts(struct net *net, const struct endpoint *to, const char *host);
