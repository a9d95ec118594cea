/* In the relay: has the supervisor judge and record one HTTP request. */
#pragma once

#include "supervisor/relay/http/http.h"
#include "supervisor/relay/link.h"

/*
 * Returns 0 if the request may be sent, and -EACCES if the supervisor has refused it and recorded
 * that. On any error the cause is added to `why`. `masks` may be NULL.
 */
int request_ask(int link, struct link_message *message, const struct masks *masks,
                const struct http_summary *summary, struct buffer *why);
