#include "supervisor/relay/connection.h"

#include "policy/net/address.h"
#include "supervisor/relay/request.h"
#include "supervisor/relay/tunnel.h"

#include <netinet/tcp.h>
#include <stdio.h>

enum {
    STATUS_PROXY_AUTHENTICATION = 407,
    STATUS_NOT_IMPLEMENTED = 501, /* higher codes are about the server, not the proxy */
};

struct connection {
    struct relay_state *state;
    struct stream client;
    struct stream server;
    struct inspect inspect;
    struct pump pump;
    struct forward forward;
    struct buffer authority;               /* for `forward` */
    char allowed[DOMAIN_MAX_NAME + 1];     /* the name that the supervisor allowed last */
    char server_name[DOMAIN_MAX_NAME + 1]; /* the name or address that its certificate must show */
    bool was_refused;                      /* by the supervisor, which has recorded that */
    struct link_message message; /* its target is fixed; the rest is reused for each question */
};

static const char out_of_threads[] = "the relay cannot start another thread (ulimit -u)";
static const char out_of_descriptors[] = "the relay is at its limit of open files (ulimit -Hn)";

PRINTF_LIKE(3, 4)
static void report_fault(struct relay_state *state, struct link_message *message,
                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message->text, sizeof(message->text), format, arguments);
    va_end(arguments);
    message->kind = LINK_FAULT;
    (void)link_send(state->link, message, LINK_NO_FDS);
}

static int open_tunnel(struct relay_state *state, struct link_message *message, int fd)
{
    const struct proxy *proxy =
        proxies_for_port(&state->relay->proxies, message->target.endpoint.port);
    int status = tunnel_open(fd, proxy, &message->target);
    if (status / 100 == 2)
        return 0;
    if (status > 0 && status != STATUS_PROXY_AUTHENTICATION && status <= STATUS_NOT_IMPLEMENTED &&
        message->target.endpoint.port == PROXY_PLAIN_PORT)
        return LINK_NO_TUNNEL;
    if (status == -EMSGSIZE)
        report_fault(state, message, "the proxy gave no usable answer: its head is over %d bytes",
                     TUNNEL_MAX_REPLY);
    else if (status == -ETIMEDOUT)
        report_fault(state, message, "the proxy was silent for %d seconds", TUNNEL_TIMEOUT_SECONDS);
    else if (status < 0)
        report_fault(state, message, "the proxy gave no usable answer: %s",
                     strerrordesc_np(-status));
    else if (status == STATUS_PROXY_AUTHENTICATION)
        report_fault(state, message, "the proxy answered 407: %s",
                     proxy->credentials ? "it does not accept the Basic credentials in its URL"
                                        : "it wants credentials, as in http://USER:PASSWORD@HOST");
    else
        report_fault(state, message, "the proxy answered %d", status);
    return -ECONNREFUSED;
}

void connection_tunnel(struct relay_state *state, struct link_message *message,
                       const struct link_fds *fds)
{
    if (fds->at[1] < 0)
        report_fault(state, message, "%s", out_of_descriptors);
    else if (!workers_step_aside(&state->pumps.workers))
        report_fault(state, message, "%s", out_of_threads);
    else
        link_answer(fds->at[1], open_tunnel(state, message, fds->at[0]));
}

static int ask_supervisor(struct connection *it, enum link_kind kind, const char *name)
{
    struct link_message *message = &it->message;
    if (strlen(name) >= sizeof(message->text))
        return -ENAMETOOLONG;
    message->kind = kind;
    snprintf(message->text, sizeof(message->text), "%s", name);
    AUTO_FD int pipe = link_ask(it->state->link, message, -1);
    return pipe < 0 ? pipe : link_await(pipe);
}

/* Whether `name` is the connection's address, or an allowed name that resolved to it. */
static bool is_own_name(void *context, const char *name)
{
    struct connection *it = context;
    const struct link_target *target = &it->message.target;
    char text[INET6_ADDRSTRLEN];
    return strcmp(name, target->host) == 0 ||
           strcmp(name, ip_format(&target->endpoint.address, text)) == 0 ||
           ask_supervisor(it, LINK_IS_SERVER, name) == 0;
}

/* A client that gives no name is allowed: it gets only the allowed address's default site. */
static bool allows(void *context, const char *name)
{
    struct connection *it = context;
    struct link_message *message = &it->message;
    if (!message->target.checks_names || !name[0] || strcmp(name, message->target.host) == 0 ||
        strcmp(name, it->allowed) == 0)
        return true;
    int answer = ask_supervisor(it, LINK_QUESTION, name);
    if (answer == 0)
        memcpy(it->allowed, message->text, sizeof(it->allowed));
    it->was_refused = answer == -EACCES;
    return answer == 0;
}

static bool admits(void *context, const struct http_summary *request, struct buffer *why)
{
    struct connection *it = context;
    int answer = request_ask(it->state->link, &it->message, it->state->masks, request, why);
    if (!request->is_host_refused)
        it->was_refused = answer == -EACCES;
    return answer == 0;
}

static bool passes_unread(void *context, const char *name)
{
    struct connection *it = context;
    struct link_message *message = &it->message;
    if (name && !message->server_name[0])
        snprintf(message->server_name, sizeof(message->server_name), "%s", name);
    if (!message->target.has_request_rules)
        return true;
    int answer = ask_supervisor(it, name ? LINK_UNREAD_TLS : LINK_UNREAD_OTHER, name ?: "");
    it->was_refused = answer == -EACCES;
    return answer == 0;
}

static const char *readdress(void *context, struct buffer *lines)
{
    return forward_readdress(((struct connection *)context)->inspect.rules.forward, lines);
}

/* With no server name in the hello, go by the address if that is listed, else by the host. */
static bool terminates(void *context, const char *name)
{
    struct connection *it = context;
    const struct link_target *target = &it->message.target;
    char text[INET6_ADDRSTRLEN];
    if (!name[0]) {
        struct verdict listed = policy_check_address(it->state->policy, &target->endpoint);
        bool is_by_name = target->host[0] && (!listed.allow || listed.rule->is_glob);
        name = is_by_name ? target->host : ip_format(&target->endpoint.address, text);
    }
    snprintf(it->server_name, sizeof(it->server_name), "%s", name);
    /* A client could claim an excluded name at another server, which may route by Host alone. */
    return !tls_is_excluded(it->state->tls, name, target->endpoint.port) ||
           (target->checks_names && !is_own_name(it, name));
}

static void note_refusal(void *context)
{
    struct connection *it = context;
    if (!it->was_refused)
        report_fault(it->state, &it->message, "%s",
                     it->inspect.fault ?: "the name that it gave could not be judged");
}

/*
 * Both sockets arrive set to reset on close, so that neither giving up nor the relay's death looks
 * like the end of the data. After this call, closing sends the remaining bytes and a FIN.
 */
static void allow_clean_close(const struct stream *stream)
{
    setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
}

static void note_upload(void *context)
{
    struct connection *it = context;
    allow_clean_close(&it->server);
    /* The relay may exit after the last upload, so a logged one counts only after its record. */
    if (!it->message.target.is_logged)
        relay_note_upload(it->state);
}

/* The decrypted bytes are then inspected from their start, like a new connection. */
static bool terminate(struct connection *it)
{
    AUTO_BUFFER struct buffer fault = {0};
    struct inspect *inspect = &it->inspect;
    if (!workers_step_aside(&it->state->pumps.workers)) {
        report_fault(it->state, &it->message, "%s", out_of_threads);
        return false;
    }
    memcpy(it->message.server_name, it->server_name, sizeof(it->server_name));
    if (tls_terminate(it->state->tls, it->server_name, inspect->unjudged.data,
                      inspect->unjudged.length, &it->client, &it->server, &fault) < 0) {
        if (it->message.target.is_restricted && strstr(buffer_text(&fault), "excludeDomains"))
            buffer_add(&fault, " and run without --download-only or request rules on it");
        if (fault.length)
            report_fault(it->state, &it->message, "%s", fault.data);
        return false;
    }
    /* Ack at once: we send no session ticket, and a client may delay its request until an ack. */
    setsockopt(it->client.fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    inspect->rules.terminates = NULL;
    inspect->rules.http.server = it->server_name;
    inspect->rules.http.is_also_server = NULL;
    inspect->rules.http.is_unlisted =
        it->state->masks && !it->message.target.checks_names && !is_own_name(it, it->server_name);
    inspect_clear(inspect);
    pump_clear(&it->pump);
    pump_prepare(&it->pump);
    return true;
}

static void close_stream(struct stream *stream)
{
    tls_socket_release(&stream->tls);
    scope_close(&stream->fd);
}

static void report_transfer(struct connection *it)
{
    it->message.kind = LINK_TRANSFER;
    it->message.sent = it->pump.sent;
    it->message.received = it->pump.received;
    (void)link_send(it->state->link, &it->message, LINK_NO_FDS);
}

static void finish(struct connection *it, enum pump_end end)
{
    struct relay_state *state = it->state;
    if (end == PUMP_GAVE_UP) {
        it->message.kind = LINK_UNSENT;
        (void)link_send(state->link, &it->message, LINK_NO_FDS);
    }
    if (it->message.target.is_logged)
        report_transfer(it);
    if (end == PUMP_CLOSED)
        allow_clean_close(&it->client);
    if (end == PUMP_CLOSED && !it->pump.has_uploaded)
        allow_clean_close(&it->server);
    state->connection_count--;
    close_stream(&it->server);
    close_stream(&it->client);
    if (!it->pump.has_uploaded || it->message.target.is_logged)
        relay_note_upload(state);
    pump_clear(&it->pump);
    inspect_clear(&it->inspect);
    buffer_free(&it->authority);
    free(it);
}

void connection_serve(struct connection *it)
{
    for (;;) {
        struct pollfd waits[2];
        enum pump_end end = pump_run(&it->pump, waits);
        if (end == PUMP_TERMINATE && terminate(it))
            continue;
        if (end == PUMP_WAITING) {
            int error = idle_add(&it->state->idle, it, it->client.fd, waits);
            if (error == 0)
                return;
            if (error == -ESHUTDOWN)
                continue;
            report_fault(it->state, &it->message,
                         "the relay cannot wait for it: %s (fs.epoll.max_user_watches)",
                         strerrordesc_np(-error));
        }
        /* After a failed handshake, the client is to read its alert. */
        finish(it, end == PUMP_TERMINATE ? PUMP_CLOSED : end);
        return;
    }
}

/* Without TLS, all that is known of a server is the name or address that led to it. */
static const char *name_for_plain_text(struct connection *it)
{
    const struct link_target *target = &it->message.target;
    if (!it->state->masks || !policy_switches(it->state->policy)->allow_plaintext_inject)
        return NULL;
    return target->host[0] ? target->host : ip_format(&target->endpoint.address, it->server_name);
}

static void choose_rules(struct connection *it)
{
    const struct relay_state *state = it->state;
    const struct link_target *target = &it->message.target;
    struct inspect *inspect = &it->inspect;
    inspect->rules.http = (struct http_rules){.allows = allows,
                                              .context = it,
                                              .masks = state->masks,
                                              .server = name_for_plain_text(it),
                                              .is_also_server = is_own_name,
                                              .port = target->endpoint.port};
    if (target->is_logged || target->has_request_rules) {
        inspect->rules.http.admits = admits;
        inspect->rules.http.judges_paths = target->has_request_rules;
        inspect->rules.http.closes_after_body = target->is_restricted;
        inspect->rules.passes_unread = passes_unread;
        inspect->rules.holds_back = target->is_restricted;
    }
    /* Loopback comes here only to be judged or logged, which must not earn it a credential. */
    if (ip_is_loopback(&target->endpoint.address))
        inspect->rules.http.masks = NULL;
    if (target->is_own_proxy)
        return;
    if (!target->checks_names && !state->relay->reads_requests && !target->has_request_rules)
        inspect->stage = INSPECT_OPAQUE;
    if (state->tls && !target->is_forwarded)
        inspect->rules.terminates = terminates;
    if (target->is_forwarded) {
        tunnel_add_authority(&it->authority, target);
        it->forward = (struct forward){it->authority.data, state->relay->proxies.http.credentials};
        inspect->rules.forward = &it->forward;
        inspect->rules.http.readdress = readdress;
        inspect->stage = INSPECT_UNDECIDED;
    }
}

void connection_carry(struct relay_state *state, struct link_message *message, struct link_fds *fds)
{
    bool is_full = ++state->connection_count > RELAY_MAX_CONNECTIONS;
    if (is_full)
        report_fault(state, message, "the run has %d connections open, which is the limit",
                     RELAY_MAX_CONNECTIONS);
    else if (fds->at[1] < 0)
        report_fault(state, message, "%s", out_of_descriptors);
    if (is_full || fds->at[1] < 0) {
        state->connection_count--;
        relay_note_upload(state);
        return;
    }

    struct connection *it = NEW(struct connection);
    it->state = state;
    it->message = *message;
    it->server.fd = take_fd(&fds->at[0]);
    it->client.fd = take_fd(&fds->at[1]);
    it->pump = (struct pump){&state->pumps, &it->client,  &it->server, &it->inspect,
                             note_upload,   note_refusal, it};
    choose_rules(it);
    pump_prepare(&it->pump);
    connection_serve(it);
}
