#include "supervisor/relay/tls/internal.h"

#include <poll.h>
#include <sys/socket.h>

/*
 * OpenSSL is always told to retry, and tls_socket_failure reports the real error. Otherwise it
 * would treat an end without close_notify, or a failed write, as fatal for both directions.
 */
static int ask_for_retry(BIO *bio, int direction, int *lasting_error, int error)
{
    if (error != -EAGAIN && error != -EINTR)
        *lasting_error = error;
    openssl.BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    return -1;
}

static int transport_read(BIO *bio, char *into, int size)
{
    struct tls_socket *socket = openssl.BIO_get_data(bio);
    openssl.BIO_clear_retry_flags(bio);
    size_t left = socket->replay.length - socket->replayed;
    if (left > 0) {
        size_t count = left < (size_t)size ? left : (size_t)size;
        memcpy(into, socket->replay.data + socket->replayed, count);
        socket->replayed += count;
        return (int)count;
    }
    int count = errno_of(read(socket->fd, into, size));
    if (count > 0)
        return count;
    return ask_for_retry(bio, BIO_FLAGS_READ, &socket->read_error, count == 0 ? -ESHUTDOWN : count);
}

static int transport_write(BIO *bio, const char *from, int size)
{
    struct tls_socket *socket = openssl.BIO_get_data(bio);
    openssl.BIO_clear_retry_flags(bio);
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)from, size}, .msg_iovlen = 1};
    int count = errno_of(sendmsg(socket->fd, &message, MSG_NOSIGNAL));
    return count >= 0 ? count : ask_for_retry(bio, BIO_FLAGS_WRITE, &socket->write_error, count);
}

static long transport_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *tls_socket_transport_new(void)
{
    BIO_METHOD *transport = must(openssl.BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stile"));
    openssl.BIO_meth_set_read(transport, transport_read);
    openssl.BIO_meth_set_write(transport, transport_write);
    openssl.BIO_meth_set_ctrl(transport, transport_control);
    return transport;
}

struct tls_socket *tls_socket_new(SSL_CTX *context, const BIO_METHOD *transport, int fd)
{
    struct tls_socket *socket = NEW(struct tls_socket);
    socket->fd = fd;
    socket->ssl = must(openssl.SSL_new(context));
    BIO *bio = must(openssl.BIO_new(transport));
    openssl.BIO_set_data(bio, socket);
    openssl.BIO_set_init(bio, 1);
    openssl.SSL_set_bio(socket->ssl, bio, bio);
    return socket;
}

void tls_socket_release(struct tls_socket **socket)
{
    if (!*socket)
        return;
    if ((*socket)->other)
        (*socket)->other->other = NULL;
    openssl.SSL_free((*socket)->ssl);
    buffer_free(&(*socket)->replay);
    free(TAKE(*socket));
}

int tls_socket_failure(struct tls_socket *socket, int result, short *events)
{
    switch (openssl.SSL_get_error(socket->ssl, result)) {
    case SSL_ERROR_WANT_READ:
        *events = POLLIN;
        return socket->read_error ? socket->read_error : -EAGAIN;
    case SSL_ERROR_WANT_WRITE:
        *events = POLLOUT;
        return socket->write_error ? socket->write_error : -EAGAIN;
    case SSL_ERROR_WANT_CLIENT_HELLO_CB:
        return -EINPROGRESS;
    case SSL_ERROR_ZERO_RETURN:
        return -ESHUTDOWN;
    default:
        return socket->read_error = socket->write_error = -EPROTO;
    }
}

/* Returns -EAGAIN, or the error that every later read will give too. */
static int stop_reading(struct tls_socket *socket, short *events)
{
    bool is_close = openssl.SSL_get_error(socket->ssl, 0) == SSL_ERROR_ZERO_RETURN;
    if (is_close && socket->other)
        socket->other->owes_close = true;
    int error = tls_socket_failure(socket, 0, events);
    return error == -EAGAIN ? error : (socket->read_error = error);
}

ssize_t tls_socket_read(struct tls_socket *socket, void *into, size_t size, short *events)
{
    int error = socket->read_error;
    size_t total = 0;
    openssl.ERR_clear_error();
    for (size_t count; error == 0 && total < size;) {
        if (openssl.SSL_read_ex(socket->ssl, (char *)into + total, size - total, &count))
            total += count;
        else
            error = stop_reading(socket, events);
    }
    return total > 0 || error == -ESHUTDOWN ? (ssize_t)total : error;
}

static int stop_writing(struct tls_socket *socket, short *events)
{
    int error = tls_socket_failure(socket, -1, events);
    return error == -ESHUTDOWN ? -EPIPE : error;
}

ssize_t tls_socket_write(struct tls_socket *socket, const void *from, size_t size, short *events)
{
    int error = socket->write_error;
    size_t total = 0;
    openssl.ERR_clear_error();
    for (size_t count; error == 0 && total < size;) {
        if (openssl.SSL_write_ex(socket->ssl, (const char *)from + total, size - total, &count))
            total += count;
        else
            error = stop_writing(socket, events);
    }
    return total > 0 ? (ssize_t)total : error;
}

int tls_socket_shutdown(struct tls_socket *socket, short *events)
{
    if (socket->write_error)
        return socket->write_error;
    openssl.ERR_clear_error();
    if (socket->owes_close && openssl.SSL_shutdown(socket->ssl) < 0)
        return stop_writing(socket, events);
    socket->owes_close = false;
    return errno_of(shutdown(socket->fd, SHUT_WR));
}
