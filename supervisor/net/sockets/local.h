/* This machine's side of the network: its addresses, and which of its ports are the run's. */
#pragma once

#include "policy/verdict/network.h"
#include "supervisor/net/sockets/sock.h"

struct local *local_new(void);
void local_free(struct local *local);

/* Counts a socket as the run's. Call it before the socket can be reached. */
int local_claim(struct local *local, struct sock *sock);
bool local_is_claimed(struct local *local, ino_t inode);

/* True unless the socket's last datagram had the same destination. Repeats are not logged. */
bool local_note_destination(struct local *local, ino_t inode, const struct endpoint *destination);

/* Who would receive what this TCP or UDP socket sent to an endpoint of this machine right now. */
enum port_owner local_port_owner(struct local *local, const struct sock *sock, enum address_use use,
                                 const struct endpoint *endpoint);

/* Changes `to` to a UDP port on loopback that the supervisor holds, and never reads. */
int local_aim_at_sink(struct local *local, struct endpoint *to);

bool local_is_own_address(struct local *local, const struct in6_addr *ip);

/* Appends this machine's addresses, as struct in6_addr. */
int local_addresses(struct local *local, struct buffer *addresses);

/*
 * Ties a socket to the loopback device, so that a wildcard address covers 127.0.0.1 and ::1 and
 * nothing from outside. Undoing that takes CAP_NET_RAW, or for UDP a disconnect.
 */
int local_tie_to_loopback(const struct sock *sock);
bool local_is_tied(const struct sock *sock);

/* Unties a UDP socket so that it can talk to other machines. It keeps its port. */
int local_untie(const struct sock *sock);
