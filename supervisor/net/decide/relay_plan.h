/* Whether an allowed connection goes through the relay, and by which way from there. */
#pragma once

#include "supervisor/net/calls/net.h"
#include "supervisor/net/dns/finder.h"
#include "supervisor/net/sockets/sock.h"

/* The endpoints to try in turn: the server's, or a proxy's. */
struct hops {
    size_t count;
    struct endpoint at[FINDER_MAX_ADDRESSES];
};

struct detour {
    struct hops hops; /* none if the relay is not needed */
    struct endpoint asked;
    bool checks_names;
    bool is_proxied;
};

/* Where the company's proxies are. */
struct detours;
struct route;

struct detours *detours_new(void);
void detours_free(struct detours *detours);

/*
 * Completes a route whose verdict allows `to`, by its address if `is_listed`. With a detour, `to`
 * becomes a place where nobody is. A refusal changes the verdict, and is the caller's to record.
 * It may wait for a lookup, and so return CALL_REPEAT.
 */
int detour_plan(struct call *call, const struct sock *sock, enum address_use use, bool is_listed,
                struct endpoint *to, struct route *route);

/* 1 if a TCP port of this machine is where the parent proxy is expected, else 0. May wait too. */
int proxy_is_at_port(struct call *call, uint16_t port);

/*
 * The rule that refuses a TCP endpoint for being the parent proxy, or NULL. `host` is the name that
 * led there, or NULL. It looks nothing up, and goes by the addresses that are known already.
 */
const struct rule *proxy_refusal(struct net *net, const struct endpoint *to, const char *host);

/* Whether a proxy carries a name, which then need not resolve here. */
bool proxy_resolves(struct net *net, const char *name);
