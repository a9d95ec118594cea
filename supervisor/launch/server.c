#include "supervisor/launch/server.h"

#include "policy/base/clock.h"
#include "policy/rules/renewal.h"
#include "supervisor/ask/grants.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/core/status.h"
#include "supervisor/core/tree.h"
#include "supervisor/launch/domains.h"
#include "supervisor/launch/job.h"
#include "supervisor/limits/limits.h"

#include <poll.h>
#include <sys/socket.h>

enum {
    ACCEPT_PAUSE_MICROSECONDS = 10000,
};

struct server {
    const struct command *command;
    struct session *session;
    const struct session_setup *setup;
    struct jobs *jobs;
    struct policy_builder
        *first_settings; /* a copy, since a grant changes the original for a while */
    unsigned own_filters;

    pthread_mutex_t lock;
    pthread_cond_t is_quiet;
    bool is_closed;
    struct buffer terms;
    atomic_uint clients;  /* that are connected */
    unsigned requests;    /* that are being handled */
    int64_t last_used_ms; /* when a command last ended */
};

struct client {
    struct server *server;
    int socket;
    pid_t pid;
};

/* Returns the client's status, and adds to `reply` what it is to print. */
typedef int request_handler(struct client *client, struct packet *request, struct buffer *reply);

static int run(struct client *client, struct packet *request, struct buffer *reply)
{
    struct server *server = client->server;
    int status = job_run(server->jobs, client->socket, client->pid, request, reply);
    LOCKED(&server->lock);
    server->last_used_ms = clock_ms();
    return status;
}

static int end(struct client *client, struct packet *request, struct buffer *reply)
{
    (void)request;
    (void)reply;
    server_close(client->server);
    return 0;
}

static int allow(struct client *client, struct packet *request, struct buffer *reply)
{
    return grants_request(client->server->session, request->words, reply);
}

/* A status other than 0 tells the client that only a new session can take these settings. */
static int renew(struct client *client, struct packet *request, struct buffer *reply)
{
    (void)reply;
    struct server *server = client->server;
    const char *terms = request->body;
    size_t size = server->setup->terms_size;
    struct policy_builder *fresh =
        request->body_size < size
            ? NULL
            : renewal_import(server->first_settings, terms + size, request->body_size - size);
    if (!fresh || !renewal_fits(server->first_settings, fresh, domain_has_room, server->session)) {
        policy_builder_free(fresh);
        return RUN_STATUS_FAILED;
    }
    AUTO_BUFFER struct buffer why = {0};
    LOCKED(&server->lock);
    if (live_policy_renew(server->session, fresh, &why) < 0)
        return RUN_STATUS_FAILED;
    memcpy(server->terms.data, terms, size);
    return 0;
}

static request_handler *const handlers[PACKET_KINDS] = {
    [REQUEST_RUN] = run,
    [REQUEST_END] = end,
    [REQUEST_RENEW] = renew,
    [REQUEST_ALLOW] = allow,
};

/*
 * Whether the peer is this user, outside every run. A run's own supervisor refuses this socket by
 * its name, but that of an earlier release may not. It connects for the run on one of several
 * threads, whereas a client has one thread. A client with more seccomp filters than the session is
 * refused too, since its command would escape them.
 */
static bool may_join(struct client *client)
{
    const struct server *server = client->server;
    struct ucred peer;
    struct process_status status;
    if (getsockopt(client->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0)
        return false;
    client->pid = peer.pid;
    return peer.uid == geteuid() && peer.pid > 0 &&
           status_read(server->session->host->proc_fd, peer.pid, &status) == 0 &&
           status.state != 'Z' && status.threads == 1 && status.filters <= server->own_filters;
}

static int greet(const struct client *client)
{
    struct server *server = client->server;
    const struct session_setup *setup = server->setup;
    struct greeting greeting = {server->session->supervisor, jobs_count(server->jobs),
                                policy_relay(server->session->policy)->mask_count > 0};
    AUTO_BUFFER struct buffer body = {0};
    buffer_append(&body, &greeting, sizeof(greeting));
    pthread_mutex_lock(&server->lock);
    buffer_append(&body, server->terms.data, server->terms.length);
    pthread_mutex_unlock(&server->lock);
    return packet_send(client->socket,
                       &(struct packet){REPLY_GREETING, body.data, body.length, setup->terms_words,
                                        .fds = {setup->messages}, .fd_count = 1});
}

static bool begin_request(struct server *server)
{
    LOCKED(&server->lock);
    server->requests += !server->is_closed;
    return !server->is_closed;
}

static void end_request(struct server *server)
{
    LOCKED(&server->lock);
    if (--server->requests == 0)
        pthread_cond_broadcast(&server->is_quiet);
}

static void converse(struct client *client)
{
    int socket = client->socket;
    AUTO_PACKET struct packet request = {0};
    AUTO_BUFFER struct buffer reply = {0};
    if (packet_receive(socket, &request) < 0 || !handlers[request.kind])
        return;
    if (!begin_request(client->server)) {
        packet_send(socket, &(struct packet){REPLY_TOO_LATE});
        return;
    }
    int status = handlers[request.kind](client, &request, &reply);
    bool is_last =
        client->server->session->ending || limits_have_ended_run(client->server->command);
    enum packet_kind kind = is_last ? REPLY_LAST_STATUS : REPLY_STATUS;
    packet_send_number(socket, kind, status, buffer_text(&reply));
    end_request(client->server);
}

static void *serve_client(void *argument)
{
    AUTO_FREE struct client *client = argument;
    converse(client);
    close(client->socket);
    jobs_keep_spare(client->server->jobs);
    client->server->clients--;
    return NULL;
}

static bool admit(struct client *client)
{
    if (may_join(client))
        return greet(client) == 0;
    packet_send_number(client->socket, REPLY_STATUS, RUN_STATUS_FAILED, NULL);
    return false;
}

static void accept_client(struct server *server)
{
    struct client *client = NEW(struct client);
    *client = (struct client){server, accept4(server->setup->listener, NULL, NULL, SOCK_CLOEXEC)};
    server->clients++;
    if (client->socket >= 0 && admit(client) && thread_start(serve_client, client) == 0)
        return;
    server->clients--;
    if (client->socket < 0) /* out of descriptors, most likely */
        usleep(ACCEPT_PAUSE_MICROSECONDS);
    scope_close(&client->socket);
    free(client);
}

static bool is_any(pid_t pid, void *context)
{
    (void)pid;
    (void)context;
    return true;
}

/* Milliseconds until the session could be idle and empty, as poll takes them; 0 if it is. */
static int time_to_idle(struct server *server)
{
    if (server->setup->owner >= 0)
        return -1;
    int64_t span = server->setup->idle_seconds * 1000LL;
    LOCKED(&server->lock);
    if (clock_ms() < server->last_used_ms + span)
        return clock_timeout(server->last_used_ms + span);
    if (server->clients || tree_any(server->session, is_any, NULL))
        return clock_timeout(clock_ms() + span);
    server->is_closed = true;
    return 0;
}

static void *accept_clients(void *argument)
{
    struct server *server = argument;
    struct pollfd events[] = {{server->setup->listener, POLLIN}, {server->setup->owner, POLLIN}};
    for (int patience; (patience = time_to_idle(server)) != 0;) {
        (void)poll(events, COUNT_OF(events), patience);
        if (events[1].revents || (events[0].revents & ~POLLIN))
            break;
        if (events[0].revents)
            accept_client(server);
    }
    server_close(server);
    return NULL;
}

static struct policy_builder *copy_settings(const struct policy_builder *settings)
{
    AUTO_BUFFER struct buffer lists = {0};
    renewal_export(settings, &lists);
    return renewal_import(settings, buffer_text(&lists), lists.length);
}

int server_start(const struct launch *launch, struct server **server)
{
    struct process_status own;
    int error = status_read(launch->session->host->proc_fd, getpid(), &own);
    if (error < 0)
        return error;
    *server = NEW(struct server);
    **server = (struct server){.session = launch->session,
                               .command = launch->command,
                               .setup = launch->session->options->setup,
                               .jobs = jobs_new(launch),
                               .first_settings = copy_settings(launch->builder),
                               .own_filters = own.filters,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .is_quiet = PTHREAD_COND_INITIALIZER,
                               .last_used_ms = clock_ms()};
    buffer_append(&(*server)->terms, (*server)->setup->terms, (*server)->setup->terms_size);
    return thread_start(accept_clients, *server);
}

void server_close(struct server *server)
{
    LOCKED(&server->lock);
    server->is_closed = true;
    shutdown(server->setup->listener, SHUT_RDWR);
    jobs_close(server->jobs);
}

void server_finish(struct server *server)
{
    LOCKED(&server->lock);
    while (server->requests)
        pthread_cond_wait(&server->is_quiet, &server->lock);
}

void server_remove_files(const struct session_setup *setup)
{
    unlinkat(setup->folder, setup->socket_name, 0);
    unlinkat(setup->folder, setup->lock_name, 0);
}
