/*
 * The name server that the run really talks to. It has a loopback port for each server that the run
 * believes it is asking, so the port alone says whom a reply should seem to come from.
 */
#pragma once

#include "supervisor/net/sockets/sock.h"

enum {
    STUB_MAX_PORTS = 64,         /* one for each name server and protocol */
    STUB_MAX_CONNECTIONS = 1024, /* one more ends the oldest */
};

struct stub *stub_new(struct net *net);
void stub_free(struct stub *stub);

/*
 * The endpoint that stands for a server. The first call starts the stub. At the cap, new servers
 * share one port rather than fail, since Go sorts addresses by connecting to their port 53.
 */
int stub_endpoint_for(struct stub *stub, enum sock_kind kind, const struct in6_addr *server,
                      struct endpoint *endpoint);

/* If `endpoint` is one of the stub's, replaces it with the server that it stands for. */
bool stub_server_behind(struct stub *stub, enum sock_kind kind, struct endpoint *endpoint);
