/* The supervisor's end of the link: it sends the relay work, and judges the names that it finds. */
#pragma once

#include "supervisor/net/calls/net.h"
#include "supervisor/relay/link.h"

struct referee;

/* Cheap: its thread, and the relay, start with the first message. */
struct referee *referee_new(struct session *session);

/* These two work as net_drain and net_free. */
bool referee_drain(struct referee *referee, int wake, int64_t deadline, bool may_notify);
void referee_free(struct referee *referee);

/* Starts the thread if need be. -ENETDOWN, which is recorded, once the relay has died. */
int referee_check(struct referee *referee, const struct link_target *target);

/* Has the relay ask a proxy for the target. Returns a pipe for link_await. */
int referee_tunnel(struct referee *referee, const struct link_target *target, int proxy);

/* Gives the relay duplicates of a connection's two sockets. */
int referee_carry(struct referee *referee, const struct link_target *target, int server,
                  int client);

/* Records that a connection failed for a cause that its client cannot see. */
void referee_record_fault(struct referee *referee, const struct link_target *target,
                          const char *what, int error);
