/*
 * The supervisor's end of the link: it hands the relay connections, and judges the names in them.
 */
#pragma once

#include "supervisor/core/session.h"
#include "supervisor/relay/link.h"

/* Cheap: its thread, and the relay, start with the first message. */
struct relay_link *relay_link_new(struct session *session);

/* These two work as net_drain and net_free. */
bool relay_link_drain(struct relay_link *link, int wake, int64_t deadline, bool may_notify);
void relay_link_free(struct relay_link *link);

/* Starts the thread if need be. -ENETDOWN, which is recorded, once the relay has died. */
int relay_link_check(struct relay_link *link, const struct link_target *target);

/* Has the relay ask a proxy for the target. Returns a pipe for link_await. */
int relay_link_tunnel(struct relay_link *link, const struct link_target *target, int proxy);

/* Gives the relay duplicates of a connection's two sockets. */
int relay_link_carry(struct relay_link *link, const struct link_target *target, int server,
                     int client);

/* Records that a connection failed for a cause that its client cannot see. */
void relay_link_record_fault(struct relay_link *link, const struct link_target *target,
                             const char *what, int error);
