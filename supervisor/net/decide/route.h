/* Gathers the facts for the verdict on a connect or send, and gives the address to use for it. */
#pragma once

#include "policy/verdict/network.h"
#include "supervisor/net/dns/async_lookup.h"
#include "supervisor/net/sockets/sock.h"
#include "supervisor/report/report.h"

/* How a connection goes through the relay. */
struct relay_plan {
    struct endpoints upstreams; /* the server's or the proxy's, to try in turn; none for no relay */
    struct endpoint asked;
    bool is_proxied;
};

struct route {
    struct net_destination destination;
    struct address address; /* for the supervisor's call; never the caller's memory */
    bool was_asked;         /* so the call must not restart, which could ask the user again */
    int pin;                /* the socket file that a Unix `address` names through /proc/self/fd */
    struct relay_plan plan; /* if it has upstreams, relayed_connect makes the connection */

    struct event event; /* the rest of what route_record logs */
    char *target;       /* the address or path that `event` points to */
    bool is_unlogged;
};

#define ROUTE_NONE ((struct route){.pin = -1})
#define AUTO_ROUTE CLEANUP(route_release)

void route_release(struct route *route);

/* Judges `asked`, once the call is confirmed. A refusal is recorded here. */
int route_find(struct call *call, struct sock *sock, enum address_use use,
               const struct address *asked, struct route *route);

/* unix.c: route_find and bind for a Unix socket. */
int unix_route(struct call *call, struct sock *sock, enum address_use use,
               const struct address *asked, struct route *route);
int unix_bind(struct call *call, struct sock *sock, const struct address *address);

/* unix.c: the process for which the supervisor listens on a socket, or at `route`'s end; or 0. */
void unix_note_listener(struct net *net, struct sock *sock, pid_t pid);
pid_t unix_find_listener(struct net *net, const struct sock *sock, const struct route *route);

/*
 * unix.c: if a socket was bound to `address` in place of an abstract name that was taken, changes
 * it to that name. With `inode` not 0, the address of that socket is meant.
 */
bool unix_restore_name(struct net *net, enum sock_kind kind, ino_t inode, struct address *address);

/*
 * Whether only --preset ssh-agent allows the route, which is then for a stream through its filter.
 */
bool unix_needs_agent_filter(const struct route *route);

/* The facts of a live run. `explain` uses them too, with no `sock` and so no port owners. */
struct network_facts route_facts(struct net *net, const struct sock *sock, enum address_use use,
                                 const struct endpoint *to);

/* Records a route that was taken, with the call's negative errno or 0. */
int route_record(struct call *call, struct route *route, int error);

/* Records the outcome of a connect, unless it was a repeated one. Returns the call's answer. */
long route_record_connect(struct call *call, struct route *route, long result);
