#include "supervisor/net/dns/redirect.h"

#include "policy/base/clock.h"
#include "supervisor/net/dns/stub.h"
#include "supervisor/net/sockets/shared.h"

enum {
    SWEEP_INTERVAL_MS = 100,
};

struct redirection {
    enum sock_kind kind;
    uint16_t port;
    struct endpoint server;
    pid_t pid;
    char exe[];
};

static bool has_same_port(const void *record, const void *key)
{
    const struct redirection *one = record, *other = key;
    return one->kind == other->kind && one->port == other->port;
}

int redirect_to_stub(struct call *call, struct sock *sock, struct endpoint *to)
{
    struct net *net = call->session->net;
    struct endpoint stub;
    int error = stub_endpoint_for(net->stub, sock->kind, &to->address, &stub);
    if (error < 0)
        return error;
    int port = sock_ensure_port(sock);
    if (port < 0)
        return port;

    const char *exe = call_exe(call);
    struct redirection fresh = {sock->kind, (uint16_t)port, *to, call_pid(call)};
    LOCKED(&net->redirected.lock);
    struct redirection *earlier = watch_search(&net->redirected, has_same_port, &fresh);
    if (earlier)
        earlier->port = 0;

    void *record = watch_find(&net->redirected, sock_inode(sock));
    if (!record) {
        size_t size = strlen(exe) + 1;
        error = watch_add(&net->redirected, sock->fd, sock->inode, sizeof(fresh) + size, &record);
        if (error < 0)
            return error;
        memcpy(((struct redirection *)record)->exe, exe, size);
    }
    memcpy(record, &fresh, offsetof(struct redirection, exe));
    *to = stub;
    return 0;
}

bool redirect_is_in_use(struct net *net)
{
    if (net->redirected.count == 0)
        return false;
    LOCKED(&net->redirected.lock);
    if (clock_ms() - net->redirected.swept_ms >= SWEEP_INTERVAL_MS)
        watch_sweep(&net->redirected);
    return net->redirected.count > 0;
}

bool redirect_find(struct net *net, struct sock *sock, struct endpoint *server)
{
    ino_t inode = sock_inode(sock);
    LOCKED(&net->redirected.lock);
    const struct redirection *found = watch_find(&net->redirected, inode);
    if (found)
        *server = found->server;
    return found != NULL;
}

bool redirect_find_sender(struct net *net, enum sock_kind kind, uint16_t port, pid_t *pid,
                          char **exe)
{
    LOCKED(&net->redirected.lock);
    const struct redirection *found = watch_search(
        &net->redirected, has_same_port, &(struct redirection){.kind = kind, .port = port});
    if (!found)
        return false;
    *pid = found->pid;
    *exe = copy_string(found->exe);
    return true;
}
