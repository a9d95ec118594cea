/* Asks the host's name servers, through c-ares. A client is for one thread alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    DNS_CLIENT_MAX_PENDING = 2048,
};

struct dns_client;

/* `reply` is NULL if no server gave one. */
typedef void dns_client_callback(void *context, const uint8_t *reply, size_t size);

/*
 * Loads c-ares, or says why it cannot. Until then no query gets a reply. Call it before the command
 * starts, which could otherwise put a library of its own on LD_LIBRARY_PATH.
 */
int dns_client_load(void);

int dns_client_new(struct dns_client **client);

/* Calls back for each query that is still pending. */
void dns_client_free(struct dns_client *client);

/* Whether the most queries are pending, so that another would get no reply. */
bool dns_client_is_full(const struct dns_client *client);

/* Sends a new query that holds the name and type and nothing else. Calls back exactly once. */
void dns_client_ask(struct dns_client *client, const char *name, int type,
                    dns_client_callback *callback, void *context);

/* Call dns_client_work when this is readable, or after this many milliseconds (if not -1). */
int dns_client_fd(const struct dns_client *client);
int dns_client_timeout(struct dns_client *client);
void dns_client_work(struct dns_client *client);

/* Blocks until every query has had its callback. */
void dns_client_wait(struct dns_client *client);
