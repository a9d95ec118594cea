#include "supervisor/net/dns/stub.h"
#include "supervisor/net/no_getfd/kernel_send.h"
#include "supervisor/net/no_getfd/socket_cache.h"
#include "supervisor/net/relayed/relayed.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/names.h"
#include "supervisor/net/sockets/state.h"

struct net *net_new(struct session *session)
{
    struct net *net = NEW(struct net);
    net->session = session;
    net->unix_names = WATCH_EMPTY;
    net->redirected = WATCH_EMPTY;
    net->local = local_new();
    net->names = names_new();
    net->stub = stub_new(net);
    net->detours = detours_new();
    net->relayed = relayed_new(session);
    if (!session->host->can_take_fds) {
        net->copies = copies_new(session);
        net->unheld = unheld_new();
        copies_adopt_inherited(net);
    }
    return net;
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
    detours_free(net->detours);
    copies_free(net->copies);
    unheld_free(net->unheld);
    names_free(net->names);
    local_free(net->local);
    watch_clear(&net->redirected);
    watch_clear(&net->unix_names);
    free(net);
}
