/*
 * A strict filter for one HTTP/1 connection. It makes no system call: it takes bytes in pieces of
 * any size, and gives the bytes to pass on. No part of a request passes before its head is judged.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/span.h"

#define HTTP_MAX_HEAD (128 << 10) /* bytes in a head, or in the trailers of a body */
#define HTTP_MAX_FIELDS 1024      /* lines in either */
#define HTTP_MAX_CHUNK_LINE 4096
#define HTTP_PAUSE_AT_PENDING 256 /* unanswered requests at which the client is to wait */
#define HTTP_MAX_PENDING 65536
#define HTTP_MAX_REWRITTEN_BODY (1 << 20) /* buffered, if real values change its length */

enum http_side {
    HTTP_CLIENT,
    HTTP_SERVER,
};

/* Whether a client's first bytes belong to a protocol. */
enum guess {
    GUESS_NO,
    GUESS_MAYBE, /* more bytes are needed */
    GUESS_YES,   /* some server might take the bytes for this protocol, so they must be judged */
};

/* What a request asks for, as its client wrote it. */
struct http_summary {
    struct span method;
    struct span target;      /* without its scheme and authority */
    const char *host;        /* in its Host field, or "" */
    const char *target_host; /* in its target, or "" */
    int target_port;         /* likewise, or 0 */
    bool has_body;
    bool has_override; /* see verdict_is_override_header */
    bool is_upgrade;
    bool is_host_refused; /* by `allows`, so the request is refused whatever the answer */
};

struct http_rules {
    /* Asked about each request's host: in lower case, without the port, "" if there is none. */
    bool (*allows)(void *context, const char *host);
    void *context;
    struct masks *masks; /* or NULL; if set, responses are searched for real values */
    /*
     * The server's verified name (by its certificate, or by our own lookup under
     * allowPlaintextInject), and its port. NULL if no credential may be put in.
     */
    const char *server;
    int port;
    bool is_unlisted; /* not allowed by name: it gets only credentials whose hosts name it */
    /* Or NULL. Whether the first request's host, if it is not `server`, may take its place. */
    bool (*is_also_server)(void *context, const char *host);
    /* Or NULL. Asked about each well-formed request. If it refuses, it adds the cause to `why`. */
    bool (*admits)(void *context, const struct http_summary *request, struct buffer *why);
    bool judges_paths;      /* so no header may replace a request's path */
    bool closes_after_body; /* a server may leave a body unread, and take it for a request */
    /* Or NULL. May rewrite the lines of a judged request; returns NULL, or what is wrong. */
    const char *(*readdress)(void *context, struct buffer *lines);
};

/*
 * Guesses from all that a client has sent so far; never MAYBE from HTTP_MAX_HEAD bytes on. A client
 * may wait for an answer to bytes that are still MAYBE. They hold no whole line, so they may be
 * passed on, provided that later guesses start from the first byte and a later YES ends the
 * connection.
 */
enum guess http_guess(const char *first_bytes, size_t length);

struct http *http_new(const struct http_rules *rules);
void http_free(struct http *http);

/*
 * Takes all of `bytes` from a side, and appends what goes to the other to `out`. Fails with -EACCES
 * if `allows` or `admits` said no, else with -EPROTO: then send `out`, then http_add_refusal to the
 * client, and close. After an error of the client's, the server may still be fed while
 * http_owes_responses.
 */
int http_feed(struct http *http, enum http_side from, const char *bytes, size_t length,
              struct buffer *out);

/* A side has ended its writing: appends what was held back. */
int http_end(struct http *http, enum http_side from, struct buffer *out);

/* How many of a side's next bytes may bypass the filter (UINT64_MAX: all); http_skip if any do. */
uint64_t http_unseen(const struct http *http, enum http_side from);
void http_skip(struct http *http, enum http_side from, uint64_t count);

/* Whether to stop reading from a side for now, as from the client while an upgrade is undecided. */
bool http_is_paused(const struct http *http, enum http_side from);

/* Whether a request that was passed on whole still lacks some of its response. */
bool http_owes_responses(const struct http *http);

/* After an error: its cause in a few words, and a response that tells the client, if one fits. */
const char *http_fault(const struct http *http);
void http_add_refusal(const struct http *http, struct buffer *out);
