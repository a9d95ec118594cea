/*
 * The order of the checks on a network call. A run, `explain` and `replay` all use these functions,
 * and differ only in where the facts come from. Nothing here makes a system call.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/net/address.h"

enum {
    DNS_PORT = 53,
};

enum port_owner {
    PORT_VACANT,
    PORT_OF_RUN,  /* and of nobody else */
    PORT_OF_HOST, /* or it cannot be told */
};

/* What is known about a connect or send. Costly facts are functions, called only when needed. */
struct network_facts {
    const struct policy *lists; /* has the domain lists that are in force */
    enum address_use use;
    bool is_synthetic; /* the address is one that the DNS stub invented, and stands for a name */
    void *source;      /* for the functions */
    const void *socket;
    bool has_own_ports; /* the run is isolated, so its own server comes before a granted one */
    uint16_t real_port; /* for port_owner: the one that the destination's port stands for */

    /* Appends each name that led to an address, and a NUL. */
    void (*names_of)(void *source, const struct in6_addr *ip, struct buffer *names);
    /* Appends this machine's addresses as struct in6_addr, or returns a negative errno. */
    int (*own_addresses)(void *source, struct buffer *addresses);
    /* The user's answer on `name`, or on `to` if that is NULL; else `unlisted`. May be NULL. */
    struct verdict (*answer)(void *source, const char *name, const struct endpoint *to,
                             struct verdict unlisted);
    /* Who would receive what is sent there. If NULL, no port counts as vacant or the run's. */
    enum port_owner (*port_owner)(const struct network_facts *facts, const struct endpoint *to);
};

struct net_destination {
    struct verdict verdict;
    char *host;         /* the name that it was judged by, to free; or NULL */
    bool is_listed;     /* the address itself is allowed or denied, whatever its names */
    bool is_vacant;     /* refused, but it is a port of this machine where nobody listens */
    bool checks_names;  /* the relay must check the names that the client sends */
    bool is_restricted; /* rules on requests bear on it: it gets only what the relay can judge */
};

/* Step one: may this be reached? Like the kernel, it turns a wildcard in `to` into loopback. */
struct net_destination verdict_destination(const struct network_facts *facts, struct endpoint *to);

/* Step two, for an unlisted destination in a run that asks: could the user's answer allow it? */
bool verdict_is_askable(const struct network_facts *facts, const struct endpoint *to);

struct transport_facts {
    bool is_proxy;          /* the destination is the parent proxy itself */
    bool has_proxy;         /* one is set for this port, and noProxy does not except the host */
    bool is_proxy_unusable; /* its variable cannot be read */
    bool require_host_match;
    bool relay_reads_requests;
    bool watches_own_proxy; /* it is httpProxyPort or socksProxyPort, and there is a log */
    const struct policy *request_rules; /* NULL if the policy has none */
};

enum transport {
    TRANSPORT_DIRECT, /* also after a refusal */
    TRANSPORT_RELAY,
    TRANSPORT_PROXY,  /* through the relay, and from there through the parent proxy */
    TRANSPORT_LOOKUP, /* through the relay, to the name's addresses that verdict_server allows */
};

/* Step three, for an allowed destination: how is it reached? This may still refuse it. */
enum transport verdict_transport(const struct network_facts *facts, struct transport_facts known,
                                 const struct endpoint *to, struct net_destination *destination);

bool verdict_is_quic_port(uint16_t port);

/* Step four, for a synthetic address: may its name lead to this real one? */
struct verdict verdict_server(const struct network_facts *facts, const struct endpoint *server,
                              bool is_proxy);

/* Whether an allowed name may lead to an address. */
struct verdict verdict_resolved(const struct network_facts *facts, const struct in6_addr *ip);

/*
 * A bind or listen. `serves` is false where no server can come of it: for a bind to port 0, by
 * which a client picks its source, or to an address that this machine does not have.
 */
struct verdict verdict_bind(const struct policy *policy, const struct endpoint *own, bool serves,
                            bool is_proxy_port);

/* Ends the name of each session's socket, so that a run can tell one in any folder. */
#define SESSION_SOCKET_SUFFIX ".stile-session"

/* A Unix socket that the run did not bind, by its resolved path or "@name". */
struct verdict verdict_unix_socket(const struct policy *policy, const char *path);

/* Whether a path is the socket of a name service. To a run, these seem not to exist. */
bool verdict_is_resolver_socket(const char *path);
