/* TLS termination. OpenSSL is loaded with dlopen, by tls_load alone, so other runs never map it. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/policy.h"

#include <sys/types.h>

struct tls;

/* One end of a relayed connection. */
struct stream {
    int fd;                 /* a non-blocking socket */
    struct tls_socket *tls; /* NULL for a bare socket, which can be spliced */
};

/*
 * In the relay, before it confines itself; nothing later opens a file. Makes or reads the CA, reads
 * the roots, and writes the bundle that the run trusts into `folder`. Says why if it fails.
 */
int tls_load(const struct policy *policy, const char *folder, struct tls **tls);
void tls_free(struct tls *tls);

/* In the supervisor, before the command starts: points the run's clients at that bundle. */
int tls_prepare_environment(const char *folder);

/* Whether excludeDomains exempts a name from termination. */
bool tls_is_excluded(const struct tls *tls, const char *name, int port);

/*
 * Runs the handshake with the server, verifying it as `name` (a name or an address), and then with
 * the client, whose first bytes, `hello`, have been read already. Blocks, with a time limit.
 *
 * On failure the client has had an alert, and `fault` gets the cause, for the log and the summary.
 * It stays empty if the client merely went away.
 *
 * On success both streams have `tls` set, and must be used from one thread. TLS buffers bytes that
 * poll cannot see, so read until -EAGAIN before waiting; after a short write, offer the rest again.
 * tls_socket_shutdown sends close_notify only if the other stream received one, so a client can
 * still tell a truncated answer from a whole one.
 */
int tls_terminate(struct tls *tls, const char *name, const char *hello, size_t hello_length,
                  struct stream *client, struct stream *server, struct buffer *fault);

/* Each returns -EAGAIN after setting `*events` to what poll should wait for. A read of 0 is EOF. */
ssize_t tls_socket_read(struct tls_socket *socket, void *into, size_t size, short *events);
ssize_t tls_socket_write(struct tls_socket *socket, const void *from, size_t size, short *events);
int tls_socket_shutdown(struct tls_socket *socket, short *events);

/* Takes NULL, and leaves NULL. Does not close the descriptor. */
void tls_socket_release(struct tls_socket **socket);
