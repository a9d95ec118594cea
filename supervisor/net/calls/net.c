#include "supervisor/net/calls/net.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/net/decide/proxy.h"
#include "supervisor/net/dns/names.h"
#include "supervisor/net/dns/stub.h"
#include "supervisor/net/no_getfd/kernel_send.h"
#include "supervisor/net/no_getfd/socket_cache.h"
#include "supervisor/net/relayed/relayed.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/own_ports.h"
#include "supervisor/net/sockets/peers.h"
#include "supervisor/net/sockets/shared.h"

struct net *net_new(struct session *session)
{
    struct net *net = NEW(struct net);
    net->session = session;
    net->unix_names = WATCH_EMPTY;
    net->redirected = WATCH_EMPTY;
    net->local = local_new();
    net->own_ports = own_ports_new(net->local);
    net->peers = peers_new();
    net->names = names_new();
    if (session_is_lasting(session))
        names_make_lasting(net->names, NAMES_REUSE_AFTER_MS);
    net->stub = stub_new(net);
    net->async_lookups = async_lookups_new();
    net->proxy_cache = proxy_cache_new();
    net->relayed = relayed_new(session);
    if (!session->host->can_take_fds) {
        net->socket_cache = socket_cache_new(session);
        net->kernel_send = kernel_send_new();
        socket_cache_adopt_inherited(net);
    }
    return net;
}

int net_adopt_inherited(struct net *net, int fd)
{
    struct stat status;
    if (!net->kernel_send || fstat(fd, &status) < 0 || !S_ISSOCK(status.st_mode))
        return 0;
    struct sock sock = {.fd = fd, .inode = status.st_ino};
    return sock_describe(&sock, NULL) < 0 ? 0 : kernel_send_admit(net->kernel_send, NULL, &sock);
}

bool net_drain(struct net *net, int wake, int64_t deadline, bool may_notify)
{
    return relayed_drain(net->relayed, wake, deadline, may_notify);
}

void net_free(struct net *net)
{
    if (!net)
        return;
    relayed_free(net->relayed);
    stub_free(net->stub);
    free(net->proxy_cache);
    async_lookups_free(net->async_lookups);
    socket_cache_free(net->socket_cache);
    kernel_send_free(net->kernel_send);
    names_free(net->names);
    peers_free(net->peers);
    own_ports_free(net->own_ports);
    local_free(net->local);
    watch_clear(&net->redirected);
    watch_clear(&net->unix_names);
    free(net);
}
