/* What the parts of the HTTP filter share. */
#pragma once

#include "supervisor/credentials/masks.h"
#include "supervisor/relay/http/head.h"
#include "supervisor/relay/http/http.h"

enum http_stage {
    STAGE_HEAD,
    STAGE_BODY,
    STAGE_CHUNK_LINE,
    STAGE_CHUNK,
    STAGE_CHUNK_END,
    STAGE_TRAILERS,
    STAGE_UNTIL_CLOSE,
    STAGE_FRAME_HEAD, /* of a WebSocket whose server's frames are searched */
    STAGE_FRAME,
    STAGE_TUNNEL, /* after CONNECT, until the client's bytes show what it carries */
    STAGE_OPAQUE,
    STAGE_FAILED,
};

/* What a request means for its response. */
enum request_kind {
    REQUEST_PLAIN,
    REQUEST_HEAD,
    REQUEST_RANGE, /* widened, as `range` says */
    REQUEST_WEBSOCKET,
    REQUEST_CONNECT,
};

struct byte_range {
    uint64_t first, last;
    uint64_t suffix; /* if not 0: this many bytes at the end */
    uint64_t margin;
};

/* What to pass on of a body. */
struct body_cut {
    uint64_t skip, keep;
};

#define BODY_CUT_NONE ((struct body_cut){0, UINT64_MAX})

/* One direction. */
struct http_flow {
    enum http_stage stage;
    struct buffer text; /* the head, line or trailers so far */
    bool has_line;      /* whether that holds a whole line */
    uint64_t left;      /* of the body, chunk or frame */
    int error;

    const struct swap *swap; /* for this body, or NULL if it need not be searched */
    struct buffer tail;      /* see swap_piece */
    struct buffer late_head; /* an unfinished head that waits for its body's new length */
    struct body_cut cut;
};

struct http {
    struct http_rules rules;
    struct http_flow client, server;
    struct buffer pending; /* a request_kind for each request whose response has not begun */
    bool is_switching;     /* the last request may end HTTP, and the server has yet to say */
    bool is_closing;       /* for closes_after_body, the server has been asked to close */
    bool refusal_fits;
    int refusal_status;
    struct buffer fault;

    struct swap revealing[SPELLINGS_SENT]; /* empty if this server may have no real value */
    char first_host[HEAD_MAX_HOST + 1];    /* the first that a request has named */
    struct byte_range range;
};

/* A request that has been judged. */
struct http_request {
    struct head *head;
    enum request_kind kind;
    enum framing framing;
    uint64_t length;
    bool has_body;
    bool is_for_server; /* every host that it names is the one that the server is known to be */
    bool is_gathered;   /* its head waits until the body's new length is known */
};

/* Ends a flow for a cause, and returns -EPROTO. */
int http_fail(struct http *http, struct http_flow *flow, const char *cause);

/* message.c. Each judges the whole text of a flow, passes it on, and sets the next stage. */
int http_take_request(struct http *http, struct buffer *out);
int http_take_response(struct http *http, struct buffer *out);
int http_take_trailers(struct http *http, struct http_flow *flow, struct buffer *out);

/* Fails early, since a peer that speaks another protocol may never send an empty line. */
int http_check_first_line(struct http *http, struct http_flow *flow);

/* range.c. Reads a Range field and adds a wider one. False unless it asks for one range. */
bool range_widen(struct span value, uint64_t margin, struct byte_range *range, struct buffer *out);

/*
 * Reads the Content-Range of the answer, and adds the client's line. Nothing is kept if its range
 * lies past the end. False if the server sent too little around the range.
 */
bool range_narrow(const struct byte_range *range, struct span value, struct body_cut *cut,
                  struct buffer *out);

/* masking.c, for a connection with masks. A returned string is NULL, or what is wrong. */

void masking_start(struct http *http);
/* No real value is put in from now on. */
void masking_stop(struct http *http);

/* Adds a request's head, all but its empty line, and chooses the swap for its body. */
const char *masking_add_request(struct http *http, struct http_request *request,
                                struct buffer *out);

/* Adds a response's head. The stage that follows it has been set. */
const char *masking_add_response(struct http *http, enum request_kind kind, struct head *head,
                                 struct buffer *out);

/* Passes on data of a body or frame that has a swap. Chunked data gets new chunk sizes. */
const char *masking_add_data(struct http *http, struct http_flow *flow, struct span data,
                             bool is_last, struct buffer *out);
