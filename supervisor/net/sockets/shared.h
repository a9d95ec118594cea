/* What the network handlers share. Each part has its own lock. */
#pragma once

#include "supervisor/net/sockets/watch.h"

struct net {
    struct session *session;
    struct watch_table unix_names; /* unix.c: the Unix sockets that the run bound */
    struct watch_table redirected; /* redirect.c: the sockets that were sent to the DNS stub */
    struct local *local;
    struct own_ports *own_ports;
    atomic_bool has_unix_aliases; /* unix.c: an abstract name has been replaced */
    struct peers *peers;
    struct names *names;
    struct stub *stub;
    struct async_lookups *async_lookups;
    struct proxy_cache *proxy_cache;
    struct relayed *relayed;
    struct socket_cache *socket_cache; /* NULL where pidfd_getfd works */
    struct kernel_send *kernel_send;   /* likewise */
};
