/* The run's sockets: which may be made, where they may connect, bind and send, and name lookups. */
#pragma once

#include "supervisor/core/call.h"

/* Cheap: threads, sockets and the resolver start on first use. */
struct net *net_new(struct session *session);

/* Takes note of a descriptor that a later command of a named session is about to inherit. */
int net_adopt_inherited(struct net *net, int fd);

/*
 * Called once the tree has ended and every handler has returned. Waits while the relay passes on
 * what the run sent last, until `deadline` (of clock_ms) at most. Returns false as soon as `wake`
 * (which may be -1) is readable, and may then be called again.
 */
bool net_drain(struct net *net, int wake, int64_t deadline, bool may_notify);

/* Call it after that, and before the report closes. Resets unfinished uploads, and says so. */
void net_free(struct net *net);

/* These act only without pidfd_getfd, and net_socketpair only on datagram sockets. */
call_handler net_socket, net_socketpair;

call_handler net_connect, net_bind, net_listen, net_getpeername, net_getsockname;
call_handler net_peer_credentials, net_peer_pidfd;
call_handler net_sendto, net_sendmsg, net_sendmmsg;
call_handler net_recvfrom, net_recvmsg, net_recvmmsg;
