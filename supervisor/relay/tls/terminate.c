/*
 * The two handshakes. The client's is paused once its hello is read, so that the server is offered
 * what the client can speak, and the client gets a certificate only for a server that is verified.
 */
#include "policy/base/clock.h"
#include "supervisor/relay/tls/internal.h"

#include <poll.h>

#define HTTP_1_1 "\x08http/1.1"
#define HTTP_1_0 "\x08http/1.0"

enum {
    HANDSHAKE_SECONDS = 60,
    PROTOCOL_SIZE = sizeof(HTTP_1_1) - 1,
    LIST_LENGTH_SIZE = 2,
};

enum offer {
    OFFER_NOTHING, /* no ALPN, or none that needs an answer */
    OFFER_HTTP,
    OFFER_FOREIGN,
};

struct handshake {
    struct tls *tls;
    struct tls_identity identity;
    struct tls_socket *client, *server;
    struct buffer *fault;
    int64_t deadline_ms;
    enum offer offer;
    bool is_decided;
    int alert; /* that ends the client's handshake, or 0 */
};

static bool lists(const unsigned char *list, size_t size, const char *protocol)
{
    for (size_t at = 0; at + PROTOCOL_SIZE <= size; at += 1 + list[at])
        if (!memcmp(list + at, protocol, PROTOCOL_SIZE))
            return true;
    return false;
}

static enum offer offer_of(SSL *ssl)
{
    const unsigned char *list;
    size_t size;
    if (!openssl.SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation,
                                           &list, &size) ||
        size < LIST_LENGTH_SIZE)
        return OFFER_NOTHING;
    list += LIST_LENGTH_SIZE;
    size -= LIST_LENGTH_SIZE;
    if (lists(list, size, HTTP_1_1))
        return OFFER_HTTP;
    return lists(list, size, HTTP_1_0) ? OFFER_NOTHING : OFFER_FOREIGN;
}

static int on_hello(SSL *ssl, int *alert, void *unused)
{
    (void)unused;
    struct handshake *handshake = openssl.SSL_get_ex_data(ssl, 0);
    if (handshake && !handshake->is_decided) {
        handshake->offer = offer_of(ssl);
        return SSL_CLIENT_HELLO_RETRY;
    }
    *alert = handshake ? handshake->alert : SSL_AD_NO_RENEGOTIATION;
    return *alert ? SSL_CLIENT_HELLO_ERROR : SSL_CLIENT_HELLO_SUCCESS;
}

static int on_protocols(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_size,
                        const unsigned char *list, unsigned size, void *unused)
{
    (void)ssl, (void)unused;
    if (!lists(list, size, HTTP_1_1))
        return SSL_TLSEXT_ERR_NOACK;
    *chosen = (const unsigned char *)&HTTP_1_1[1];
    *chosen_size = PROTOCOL_SIZE - 1;
    return SSL_TLSEXT_ERR_OK;
}

void tls_set_callbacks(SSL_CTX *for_clients)
{
    openssl.SSL_CTX_set_client_hello_cb(for_clients, on_hello, NULL);
    openssl.SSL_CTX_set_alpn_select_cb(for_clients, on_protocols, NULL);
}

/* -ECANCELED if the client gives up while the server is awaited. */
static int await(const struct handshake *handshake, const struct tls_socket *socket, short events)
{
    struct pollfd fds[] = {{socket->fd, events}, {handshake->client->fd, POLLRDHUP}};
    int left = clock_timeout(handshake->deadline_ms);
    int ready = left <= 0 ? 0 : poll(fds, socket == handshake->client ? 1 : 2, left);
    if (ready < 0)
        return errno == EINTR ? 0 : last_error();
    if (ready == 0)
        return -ETIMEDOUT;
    return fds[1].revents ? -ECANCELED : 0;
}

static int run_handshake(const struct handshake *handshake, struct tls_socket *socket)
{
    for (;;) {
        openssl.ERR_clear_error();
        int result = socket == handshake->client ? openssl.SSL_accept(socket->ssl)
                                                 : openssl.SSL_connect(socket->ssl);
        if (result == 1)
            return 0;
        short events = 0;
        int error = tls_socket_failure(socket, result, &events);
        if (error != -EAGAIN || (error = await(handshake, socket, events)) < 0)
            return error;
    }
}

static const char *cause_of(int error)
{
    if (error == -EPROTO)
        return openssl_reason();
    if (error == -ETIMEDOUT)
        return "it timed out (the limit is 60 seconds)";
    return error == -ESHUTDOWN ? "it closed the connection" : strerror(-error);
}

PRINTF_LIKE(3, 4) static int refuse(struct handshake *handshake, int alert, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(handshake->fault, format, arguments);
    va_end(arguments);
    handshake->alert = alert;
    return -EPROTO;
}

static int refuse_certificate(struct handshake *handshake, long flaw)
{
    int alert = SSL_AD_BAD_CERTIFICATE;
    switch (flaw) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
        alert = SSL_AD_CERTIFICATE_EXPIRED;
        break;
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
        alert = SSL_AD_UNKNOWN_CA;
        break;
    default:
        break;
    }
    return refuse(handshake, alert, "the server's certificate is not trusted: %s%s",
                  openssl.X509_verify_cert_error_string(flaw),
                  alert == SSL_AD_UNKNOWN_CA ? "; list its CA in tlsTerminate.extraCaCertPaths"
                                             : "");
}

static bool expect_identity(SSL *ssl, struct tls_identity *identity, enum offer offer)
{
    X509_VERIFY_PARAM *checks = openssl.SSL_get0_param(ssl);
    openssl.X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (offer == OFFER_HTTP &&
        openssl.SSL_set_alpn_protos(ssl, (const unsigned char *)HTTP_1_1, PROTOCOL_SIZE) != 0)
        return false;
    if (identity->address_size > 0)
        return openssl.X509_VERIFY_PARAM_set1_ip(checks, identity->address, identity->address_size);
    return openssl.X509_VERIFY_PARAM_set1_host(checks, identity->name, 0) &&
           openssl.SSL_set_tlsext_host_name(ssl, identity->name);
}

static int verify_server(struct handshake *handshake)
{
    SSL *ssl = handshake->server->ssl;
    int error = expect_identity(ssl, &handshake->identity, handshake->offer)
                    ? run_handshake(handshake, handshake->server)
                    : -EPROTO;
    if (error == -ECANCELED)
        return error;

    long flaw = openssl.SSL_get_verify_result(ssl);
    if (flaw != X509_V_OK)
        return refuse_certificate(handshake, flaw);
    if (error < 0)
        return refuse(handshake, SSL_AD_HANDSHAKE_FAILURE,
                      "the TLS handshake with the server failed: %s", cause_of(error));
    if (!openssl.SSL_get0_peer_certificate(ssl))
        return refuse(handshake, SSL_AD_HANDSHAKE_FAILURE, "the server showed no certificate");
    return 0;
}

static int decide(struct handshake *handshake, const char *name)
{
    if (tls_identity_parse(name, &handshake->identity) < 0)
        return refuse(handshake, SSL_AD_UNRECOGNIZED_NAME,
                      "no certificate can be made for this server name");
    if (handshake->offer == OFFER_FOREIGN)
        return refuse(handshake, SSL_AD_NO_APPLICATION_PROTOCOL,
                      "the client does not offer HTTP/1.1; list the host in "
                      "tlsTerminate.excludeDomains");
    int error = verify_server(handshake);
    if (error < 0)
        return error;
    if (authority_present(handshake->tls->authority, &handshake->identity, handshake->client->ssl) <
        0)
        return refuse(handshake, SSL_AD_INTERNAL_ERROR, "cannot issue a certificate: %s",
                      openssl_reason());
    return 0;
}

/* A client that hangs up without an alert may only have lost interest, so that is not reported. */
static int blame_client(struct handshake *handshake, int error)
{
    if (error == -EPROTO || error == -ETIMEDOUT)
        buffer_format(handshake->fault,
                      "the TLS handshake with the client failed: %s; have it trust $SSL_CERT_FILE, "
                      "or list the host in tlsTerminate.excludeDomains",
                      cause_of(error));
    return error;
}

static int run_both_handshakes(struct handshake *handshake, const char *name)
{
    int error = run_handshake(handshake, handshake->client);
    if (error != -EINPROGRESS)
        return blame_client(handshake, error < 0 ? error : -EPROTO);

    error = decide(handshake, name);
    handshake->is_decided = true;
    if (error == 0)
        return blame_client(handshake, run_handshake(handshake, handshake->client));
    if (handshake->alert)
        (void)run_handshake(handshake, handshake->client);
    return error;
}

int tls_terminate(struct tls *tls, const char *name, const char *hello, size_t hello_length,
                  struct stream *client, struct stream *server, struct buffer *fault)
{
    AUTO_TLS_SOCKET struct tls_socket *near =
        tls_socket_new(tls->for_clients, tls->transport, client->fd);
    AUTO_TLS_SOCKET struct tls_socket *far =
        tls_socket_new(tls->for_servers, tls->transport, server->fd);
    struct handshake handshake = {.tls = tls,
                                  .client = near,
                                  .server = far,
                                  .fault = fault,
                                  .deadline_ms = clock_ms() + (int64_t)HANDSHAKE_SECONDS * 1000};
    buffer_append(&near->replay, hello, hello_length);

    openssl.SSL_set_ex_data(near->ssl, 0, &handshake);
    int error = run_both_handshakes(&handshake, name);
    openssl.SSL_set_ex_data(near->ssl, 0, NULL);
    if (error < 0)
        return error;
    near->other = far;
    far->other = near;
    client->tls = TAKE(near);
    server->tls = TAKE(far);
    return 0;
}
