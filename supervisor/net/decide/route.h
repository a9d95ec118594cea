/* The verdict on where a connect or a send is aimed, and the address to use in its place. */
#pragma once

#include "supervisor/net/decide/relay_plan.h"
#include "supervisor/net/sockets/sock.h"
#include "supervisor/report/report.h"

struct route {
    struct address address; /* for the supervisor's call; never the caller's memory */
    bool is_discarded;      /* a datagram for a port that nobody holds: `address` is a sink */
    bool was_asked;         /* a restart of the call could put the question to the user again */
    bool is_made_up;        /* the address asked for only stands for `host` */
    int pin;                /* what a Unix `address` leads to through /proc/self/fd */
    struct detour detour;   /* if it has hops, relayed_connect makes the connection */

    struct event event; /* for route_record, if it has a rule; its strings are below */
    char *host;
    char *target;
};

#define ROUTE_NONE ((struct route){.pin = -1})
#define AUTO_ROUTE CLEANUP(route_release)

void route_release(struct route *route);

/* Judges `asked`, once the call is confirmed. A refusal is recorded here. */
int route_find(struct call *call, struct sock *sock, enum address_use use,
               const struct address *asked, struct route *route);

/*
 * The verdict of the lists on an endpoint, whoever holds its port. `host` gets the name that it
 * went by, to free, or NULL; `is_listed` whether the address was listed or denied for itself.
 */
struct verdict route_judge_endpoint(struct net *net, const struct endpoint *to, char **host,
                                    bool *is_listed);

/* Records a route that was taken, with the call's negative errno or 0. */
int route_record(struct call *call, struct route *route, int error);

/* Records the outcome of a connect, unless it was a repeated one. Returns the call's answer. */
long route_record_connect(struct call *call, struct route *route, long result);
