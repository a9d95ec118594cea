/* A handler's first step: getting a duplicate of the socket in the call's first argument. */
#pragma once

#include "supervisor/net/calls/net.h"
#include "supervisor/net/sockets/sock.h"

int socket_take(struct call *call, struct sock *sock);

/* For bind and connect: also copies the address, and confirms the call. */
int socket_take_with_address(struct call *call, struct sock *sock, struct address *address);
