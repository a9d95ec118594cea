/* Unix sockets: the run reaches those that it bound itself, and the host's only when listed. */
#include "policy/base/path.h"
#include "policy/builtin/rules.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/sockets.h"
#include "supervisor/net/decide/route.h"
#include "supervisor/net/sockets/caps.h"
#include "supervisor/net/sockets/own_ports.h"
#include "supervisor/net/sockets/shared.h"

/*
 * What a socket is bound to. While it is open, no other socket can have the same: it holds its
 * file's inode, or its abstract name among the sockets of its kind.
 */
struct unix_binding {
    dev_t device;
    ino_t inode;
    enum sock_kind kind;
    struct address abstract;
    pid_t listener;       /* the process for which the supervisor called listen, or 0 */
    struct address asked; /* if the name was taken, and `abstract` is an alias for it */
};

/* libc tries these whenever it looks up a user. */
static const char user_database[] = "/run/systemd/userdb";

static bool is_same_name(const struct address *one, const struct address *other)
{
    return one->length == other->length && memcmp(&one->local, &other->local, one->length) == 0;
}

static bool is_same_binding(const void *record, const void *key)
{
    const struct unix_binding *one = record, *other = key;
    if (!other->abstract.length)
        return one->device == other->device && one->inode == other->inode;
    return one->kind == other->kind && is_same_name(&one->abstract, &other->abstract);
}

static bool is_alias_for(const void *record, const void *key)
{
    const struct unix_binding *one = record, *other = key;
    return one->kind == other->kind && one->asked.length &&
           is_same_name(&one->asked, &other->abstract);
}

/* The open socket of the run that has an alias for this abstract name, or NULL. */
static const struct unix_binding *find_alias(struct watch_table *names,
                                             const struct unix_binding *wanted)
{
    if (!watch_search(names, is_alias_for, wanted) || watch_sweep(names) < 0)
        return NULL;
    return watch_search(names, is_alias_for, wanted);
}

static bool is_bound_by_run(struct watch_table *names, const struct unix_binding *binding)
{
    return watch_search(names, is_same_binding, binding) && watch_sweep(names) == 0 &&
           watch_search(names, is_same_binding, binding);
}

/* Whether nothing is bound there. A server that is bound there notices neither probe. */
static bool is_vacant(const struct sock *sock, const struct address *address)
{
    bool is_path = address->local.sun_path[0] != '\0';
    int type = is_path ? SOCK_DGRAM : sock_option(sock, SO_TYPE);
    AUTO_FD int probe = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (is_path)
        return connect(probe, &address->any, address->length) < 0 && errno == ECONNREFUSED;
    return bind(probe, &address->any, address->length) == 0;
}

/* Pins the socket's file, so that the file judged is the file reached. */
static int find_file(struct call *call, const char *path, struct unix_binding *binding,
                     struct route *route)
{
    if (verdict_is_resolver_socket(path))
        return -ENOENT;

    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    int error = fs_find_socket(call, path, &entry);
    if (error < 0)
        return error;
    if (verdict_is_resolver_socket(entry.path))
        return -ENOENT;

    struct stat status;
    if (fstat(entry.object, &status) < 0)
        return last_error();
    if (!S_ISSOCK(status.st_mode))
        return -ECONNREFUSED;

    *binding = (struct unix_binding){.device = status.st_dev, .inode = status.st_ino};
    route->pin = take_fd(&entry.object);
    route->target = copy_string(entry.path);
    route->address = (struct address){sizeof(struct sockaddr_un), .local.sun_family = AF_UNIX};
    fd_path(route->pin, route->address.local.sun_path);
    return 0;
}

bool unix_needs_agent_filter(const struct route *route)
{
    const struct rule *rule = route->destination.verdict.rule;
    return rule && rule->kind == RULE_ALLOW_SOCKET &&
           strcmp(rule->source, "--preset ssh-agent") == 0;
}

/* In an isolated run, its own socket comes before a listed one of the same abstract name. */
static bool aim_at_alias(struct net *net, const struct unix_binding *binding, struct route *route)
{
    if (!net->has_unix_aliases)
        return false;
    LOCKED(&net->unix_names.lock);
    const struct unix_binding *alias = find_alias(&net->unix_names, binding);
    if (alias)
        route->address = alias->abstract;
    return alias;
}

static int judge(struct call *call, const struct sock *sock, const struct unix_binding *binding,
                 struct route *route)
{
    struct watch_table *names = &call->session->net->unix_names;
    route->event.path = route->target;
    if (aim_at_alias(call->session->net, binding, route)) {
        route->destination.verdict = (struct verdict){true, BUILTIN(OWN_SOCKET)};
        return 0;
    }
    route->destination.verdict =
        STATS_POLICY(verdict_unix_socket(session_policy(call->session), route->target));
    if (route->destination.verdict.allow)
        return unix_needs_agent_filter(route) && sock->kind != SOCK_KIND_UNIX_STREAM ? -EPROTOTYPE
                                                                                     : 0;

    LOCKED(&names->lock);
    if (is_bound_by_run(names, binding)) {
        route->destination.verdict = (struct verdict){true, BUILTIN(OWN_SOCKET)};
        return 0;
    }
    if (binding->abstract.length && own_ports_apply(call->session))
        return -ECONNREFUSED; /* as with ports, what others have bound looks closed */
    /* Servers take this error as their cue to replace a socket file that was left behind. */
    return is_vacant(sock, &route->address) ? -ECONNREFUSED : -EACCES;
}

int unix_route(struct call *call, struct sock *sock, enum address_use use,
               const struct address *asked, struct route *route)
{
    if (use == USE_DATAGRAM_CONNECT && asked->length >= sizeof(sa_family_t) &&
        asked->any.sa_family == AF_UNSPEC) {
        route->address = *asked;
        return 0;
    }

    char name[UNIX_NAME_SIZE];
    int error = address_unix_name(asked, name);
    if (error < 0)
        return error;

    struct unix_binding binding = {.kind = sock->kind, .abstract = *asked};
    if (asked->local.sun_path[0]) {
        if ((error = find_file(call, name, &binding, route)) < 0)
            return error;
    } else {
        route->address = *asked;
        route->target = copy_string(name);
    }

    error = judge(call, sock, &binding, route);
    if (error == -EACCES) {
        route->event.routine = route->pin >= 0 && path_is_within(route->target, user_database);
        route_record(call, route, 0);
    }
    return error;
}

/*
 * If an isolated run asks for a name that is taken outside it, the kernel chooses an alias. Returns
 * 1 if so.
 */
static int bind_own_name(struct net *net, const struct sock *sock, const struct address *address)
{
    struct unix_binding wanted = {.kind = sock->kind, .abstract = *address};
    if (find_alias(&net->unix_names, &wanted))
        return -EADDRINUSE;
    int error = errno_of(bind(sock->fd, &address->any, address->length));
    if (error != -EADDRINUSE || is_bound_by_run(&net->unix_names, &wanted))
        return error;
    net->has_unix_aliases = true;
    return errno_of(bind(sock->fd, &address->any, sizeof(sa_family_t))) ?: 1;
}

/* An address of the family alone asks the kernel to choose an abstract name. */
static int bind_abstract(struct call *call, const struct sock *sock, const struct address *address,
                         struct unix_binding *binding)
{
    struct address bound = {.length = sizeof(bound.storage)};
    int has_alias = own_ports_apply(call->session)
                        ? bind_own_name(call->session->net, sock, address)
                        : errno_of(bind(sock->fd, &address->any, address->length));
    if (has_alias < 0)
        return has_alias;
    if (getsockname(sock->fd, &bound.any, &bound.length) < 0)
        return last_error();

    char name[UNIX_NAME_SIZE];
    if (bound.local.sun_path[0] || address_unix_name(has_alias ? address : &bound, name) < 0)
        return 0;
    *binding = (struct unix_binding){.kind = sock->kind, .abstract = bound};
    if (has_alias)
        binding->asked = *address;
    return report_event(
        call, &(struct event){.op = OP_BIND, .verdict = {true, BUILTIN(OWN_SOCKET)}, .path = name});
}

int unix_bind(struct call *call, struct sock *sock, const struct address *address)
{
    /* The lock makes a client that has already seen the new file wait for its record. */
    struct watch_table *names = &call->session->net->unix_names;
    LOCKED(&names->lock);
    void *record;
    int error = watch_add(names, sock->fd, sock_inode(sock), sizeof(struct unix_binding), &record);
    if (error < 0)
        return caps_check_watch(call, error);
    if (!address->local.sun_path[0])
        return bind_abstract(call, sock, address, record);

    char path[UNIX_NAME_SIZE];
    struct stat made;
    if ((error = address_unix_name(address, path)) < 0 ||
        (error = fs_bind_socket(call, sock->fd, path, &made)) < 0)
        return error;
    *(struct unix_binding *)record =
        (struct unix_binding){.device = made.st_dev, .inode = made.st_ino};
    return 0;
}

bool unix_restore_name(struct net *net, enum sock_kind kind, ino_t inode, struct address *address)
{
    struct unix_binding wanted = {.kind = kind, .abstract = *address};
    LOCKED(&net->unix_names.lock);
    const struct unix_binding *found =
        inode ? watch_find(&net->unix_names, inode)
              : watch_search(&net->unix_names, is_same_binding, &wanted);
    if (!found || !found->asked.length)
        return false;
    *address = found->asked;
    return true;
}

void unix_note_listener(struct net *net, struct sock *sock, pid_t pid)
{
    LOCKED(&net->unix_names.lock);
    struct unix_binding *binding = watch_find(&net->unix_names, sock_inode(sock));
    if (binding)
        binding->listener = pid;
}

static bool is_noted_listener(const void *record, const void *key)
{
    return ((const struct unix_binding *)record)->listener && is_same_binding(record, key);
}

pid_t unix_find_listener(struct net *net, const struct sock *sock, const struct route *route)
{
    struct unix_binding wanted = {.kind = sock->kind, .abstract = route->address};
    struct stat status;
    if (route->pin >= 0 && fstat(route->pin, &status) == 0)
        wanted = (struct unix_binding){.device = status.st_dev, .inode = status.st_ino};
    LOCKED(&net->unix_names.lock);
    if (!watch_search(&net->unix_names, is_noted_listener, &wanted) ||
        watch_sweep(&net->unix_names) < 0)
        return 0;
    const struct unix_binding *found = watch_search(&net->unix_names, is_noted_listener, &wanted);
    return found ? found->listener : 0;
}
