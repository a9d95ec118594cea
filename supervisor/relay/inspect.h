/*
 * Inspects the bytes of one connection, and makes no system call. The client's first bytes tell its
 * protocol: TLS has its server name checked, HTTP goes through the filter in http/, and the rest
 * passes unread. The functions that take a side work like their namesakes in http/http.h.
 */
#pragma once

#include "supervisor/relay/forward.h"
#include "supervisor/relay/hello.h"

enum {
    INSPECT_MAX_UNDECIDED = 64 << 10, /* bytes that might still turn out to be HTTP */
    INSPECT_TERMINATE = 1,            /* from inspect_feed: `unjudged` is the client's hello */
};

struct inspect_rules {
    struct http_rules http; /* its `allows` is asked about TLS server names too */
    /* Whether the relay terminates TLS to a server name ("" if there is none). May be NULL. */
    bool (*terminates)(void *context, const char *name);
    /*
     * Whether bytes may pass whose requests cannot be read: TLS to a server name ("" if there is
     * none), or another protocol if `name` is NULL. May be NULL, for yes.
     */
    bool (*passes_unread)(void *context, const char *name);
    bool holds_back; /* no byte passes while the protocol is unclear: it may begin a request */
    struct forward *forward; /* or NULL; with it, the client must speak HTTP */
};

enum inspect_stage {
    INSPECT_UNDECIDED,
    INSPECT_TLS,
    INSPECT_HTTP,
    INSPECT_OPAQUE,
};

/* Set `rules`, and zero the rest. */
struct inspect {
    struct inspect_rules rules;
    enum inspect_stage stage;
    struct buffer unjudged; /* from the client */
    size_t passed;          /* how much of that has been passed to the server early */
    bool is_upgraded;       /* TLS would come inside another protocol, so it is never terminated */

    struct hello hello;
    unsigned hello_count;
    size_t record_left; /* of a record from the client that is no hello */
    struct hello_reply reply;
    bool is_reply_final;

    struct http *http;
    const char *fault; /* after an error: its cause, or NULL if a callback refused */
};

/* Frees what it holds, and leaves it ready to start again with the same rules. */
void inspect_clear(struct inspect *inspect);

int inspect_feed(struct inspect *inspect, enum http_side from, const char *bytes, size_t length,
                 struct buffer *out);
int inspect_end(struct inspect *inspect, enum http_side from, struct buffer *out);
uint64_t inspect_unseen(const struct inspect *inspect, enum http_side from);
void inspect_skip(struct inspect *inspect, enum http_side from, uint64_t count);
bool inspect_is_paused(const struct inspect *inspect, enum http_side from);

/* After an error on the client's side: whether the server has earlier requests to answer. */
bool inspect_owes_answers(const struct inspect *inspect);

/* After an error: tells the client in its own protocol, if that can be done. */
void inspect_add_refusal(const struct inspect *inspect, struct buffer *out);
