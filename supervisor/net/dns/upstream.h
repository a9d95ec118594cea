/* Asks the host's name servers, through c-ares. For the stub's thread alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    UPSTREAM_MAX_PENDING = 2048,
};

struct upstream;

/* `reply` is NULL if no server gave one. */
typedef void upstream_callback(void *context, const uint8_t *reply, size_t size);

int upstream_new(struct upstream **upstream);

/* Calls back for each question that is still open. */
void upstream_free(struct upstream *upstream);

/* Whether UPSTREAM_MAX_PENDING questions are open, so that another would get no reply. */
bool upstream_is_full(const struct upstream *upstream);

/* Sends a new query that holds the name and type and nothing else. Calls back exactly once. */
void upstream_ask(struct upstream *upstream, const char *name, int type,
                  upstream_callback *callback, void *context);

/* Call upstream_work when this descriptor is readable, or after this many milliseconds (if not -1).
 */
int upstream_fd(const struct upstream *upstream);
int upstream_timeout(struct upstream *upstream);
void upstream_work(struct upstream *upstream);
