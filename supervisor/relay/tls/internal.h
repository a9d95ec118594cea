/* What the parts of TLS termination share. */
#pragma once

#include "supervisor/relay/tls/authority.h"
#include "supervisor/relay/tls/roots.h"
#include "supervisor/relay/tls/tls.h"

/* What tls_load prepares for every connection. */
struct tls {
    const struct policy_relay *settings;
    struct authority *authority;
    struct roots *roots;
    SSL_CTX *for_clients, *for_servers;
    BIO_METHOD *transport;
};

/* The TLS on one of a terminated connection's two sockets. */
struct tls_socket {
    SSL *ssl;
    int fd;
    struct buffer replay; /* bytes that were read from `fd` before the handshake */
    size_t replayed;
    struct tls_socket *other;    /* until either is freed */
    bool owes_close;             /* the other socket got a close_notify, which is to be passed on */
    int read_error, write_error; /* once set, they stay */
};

#define AUTO_TLS_SOCKET CLEANUP(tls_socket_release)

/* The BIO through which OpenSSL does its I/O. Free it with BIO_meth_free, after the last socket. */
BIO_METHOD *tls_socket_transport_new(void);

/* Does not own `fd`. */
struct tls_socket *tls_socket_new(SSL_CTX *context, const BIO_METHOD *transport, int fd);

/*
 * Why a call on `ssl` gave `result`: -EAGAIN, with `*events` set; -ESHUTDOWN at the end of the
 * input; -EINPROGRESS if a callback paused it; -EPROTO, with openssl_reason; or the socket's error.
 */
int tls_socket_failure(struct tls_socket *socket, int result, short *events);

/* Gives the context that faces clients the callbacks that tls_terminate relies on. */
void tls_set_callbacks(SSL_CTX *for_clients);
