/* Judges and records what the relay finds inside a connection: names, requests, other protocols. */
#pragma once

#include "policy/net/address.h"
#include "supervisor/relay/link.h"
#include "supervisor/report/report.h"

/* A refusal of the connection by the relay. The event points into `target` and `text`. */
struct event judge_event(const struct link_target *target, char text[static INET6_ADDRSTRLEN],
                         const char *detail);

/* Whether `name` is allowed, and has resolved to the endpoint's address. */
bool judge_is_server(struct session *session, const struct endpoint *endpoint, const char *name);

/* The answers to LINK_QUESTION, and to LINK_UNREAD_TLS or LINK_UNREAD_OTHER. */
int judge_name(struct session *session, const struct link_target *target, const char *given);
int judge_unread(struct session *session, const struct link_message *message);

/* Answers LINK_REQUEST on `pipe`, once the request is in the log. */
void judge_request(struct session *session, const struct link_message *message,
                   const struct link_request *seen, int pipe);
