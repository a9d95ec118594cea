/*
 * Gives an isolated run port numbers of its own. The number that the run uses, the shown port,
 * stands for a real port that was free on every address. Addresses are not changed, and all sockets
 * on one shown port share one real port, so the kernel still decides which binds conflict.
 *
 * This only translates. Whether a real port may be reached is for local.h to say.
 */
#pragma once

#include "supervisor/net/sockets/local.h"

struct own_ports *own_ports_new(struct local *local);
void own_ports_free(struct own_ports *ports);

/* Whether the session's ports are its own. */
bool own_ports_apply(struct session *session);

/*
 * Returns the real port to which a socket that asks for `shown` is to be bound, and counts the
 * socket as holding it. Port 0 gets a free port, which is shown as it is. So is one that
 * `is_public`. If the bind then fails, call own_ports_give_back.
 */
int own_ports_take(struct own_ports *ports, struct sock *sock, uint16_t shown, bool is_public);
void own_ports_give_back(struct own_ports *ports, struct sock *sock);

/* Binds a socket that has no port yet, before a send or a listen has the kernel choose one. */
int own_ports_ensure(struct own_ports *ports, struct sock *sock);

/*
 * The real port that a UDP server will get if it binds `shown` later, for a client to connect to.
 */
int own_ports_foresee(struct own_ports *ports, uint16_t shown);

/* The real port behind a shown one, or 0 if there is none; and the reverse. */
uint16_t own_ports_real(struct own_ports *ports, enum sock_kind kind, uint16_t shown);
uint16_t own_ports_shown(struct own_ports *ports, enum sock_kind kind, uint16_t real);

/* Whether the run has had any port of this kind; and any under another number. No lock is taken. */
bool own_ports_exist(const struct own_ports *ports, enum sock_kind kind);
bool own_ports_differ(const struct own_ports *ports, enum sock_kind kind);
