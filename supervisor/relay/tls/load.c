#include "policy/base/complain.h"
#include "supervisor/relay/tls/internal.h"

enum {
    SECURITY_LEVEL = 2, /* 112 bits: RSA keys of 2048 bits, and no SHA-1 */
};

/* No session is resumed, so every connection's server is verified afresh. */
static SSL_CTX *make_context(void)
{
    SSL_CTX *context = openssl.SSL_CTX_new(openssl.TLS_method());
    if (!context)
        return NULL;
    openssl.SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    openssl.SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    openssl.SSL_CTX_set_options(context,
                                SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION | SSL_OP_NO_TICKET);
    openssl.SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    openssl.SSL_CTX_set_num_tickets(context, 0);
    openssl.SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE |
                                          SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                          SSL_MODE_NO_AUTO_CHAIN);
    openssl.SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static int make_contexts(struct tls *tls)
{
    openssl.ERR_clear_error();
    if (!(tls->for_clients = make_context()) || !(tls->for_servers = make_context())) {
        complain("cannot set up TLS: %s", openssl_reason());
        return -EIO;
    }
    tls_set_callbacks(tls->for_clients);
    tls->transport = tls_socket_transport_new();

    openssl.SSL_CTX_set_verify(tls->for_servers, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM *checks = openssl.SSL_CTX_get0_param(tls->for_servers);
    /* As in curl and Go, a listed certificate is trusted even if it is not self-signed. */
    openssl.X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
    return 0;
}

/* Detects a configured CA that cannot sign or is too weak. Also seeds the random generator. */
static int try_authority(struct tls *tls)
{
    AUTO_TLS_SOCKET struct tls_socket *socket =
        tls_socket_new(tls->for_clients, tls->transport, -1);
    if (authority_present(tls->authority, &(struct tls_identity){"trial.invalid"}, socket->ssl) ==
        0)
        return 0;
    complain("tlsTerminate: the CA cannot be used: %s", openssl_reason());
    return -EINVAL;
}

static int prepare(struct tls *tls, const char *folder)
{
    const struct policy_relay *settings = tls->settings;
    int error = authority_new(settings->ca_cert_path, settings->ca_key_path, &tls->authority);
    if (error < 0 || (error = make_contexts(tls)) < 0 || (error = try_authority(tls)) < 0)
        return error;
    error = roots_new(settings, authority_certificate(tls->authority), folder, &tls->roots);
    if (error == 0)
        openssl.SSL_CTX_set_cert_verify_callback(tls->for_servers, roots_verify, tls->roots);
    return error;
}

int tls_load(const struct policy *policy, const char *folder, struct tls **tls)
{
    int error = openssl_load();
    if (error < 0)
        return error;

    struct tls *made = NEW(struct tls);
    made->settings = policy_relay(policy);
    error = prepare(made, folder);
    if (error < 0)
        tls_free(made);
    else
        *tls = made;
    return error;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    openssl.SSL_CTX_free(tls->for_clients);
    openssl.SSL_CTX_free(tls->for_servers);
    openssl.BIO_meth_free(tls->transport);
    roots_free(tls->roots);
    authority_free(tls->authority);
    free(tls);
}

bool tls_is_excluded(const struct tls *tls, const char *name, int port)
{
    return policy_words_cover(&tls->settings->excluded_domains, name, port);
}
