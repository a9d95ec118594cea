/* Finds the server name in a TLS ClientHello, and tells whether a server asks for a second one. */
#pragma once

#include "policy/net/domain.h"
#include "supervisor/relay/http/http.h"

enum {
    HELLO_MAX_SIZE = 64 << 10,          /* of the message */
    HELLO_MAX_RECORDS_SIZE = 128 << 10, /* of the records that carry it */
    HELLO_RECORD_HEAD_SIZE = 5,
    HELLO_RECORD_HANDSHAKE = 22,
    HELLO_REPLY_PREFIX_SIZE = 38, /* a ServerHello up to the end of its random */
};

/* Whether some server might take a client's first bytes for TLS. */
enum guess hello_guess(const uint8_t *first_bytes, size_t length);

/* The length of what follows a record's head. */
size_t hello_record_length(const uint8_t head[static HELLO_RECORD_HEAD_SIZE]);

/* Zeroed, it is ready. */
struct hello {
    size_t taken; /* how many bytes of records have gone into `message` */
    struct buffer message;
    char name[DOMAIN_MAX_NAME + 1]; /* in lower case, with no trailing dot; "" if there is none */
};

/*
 * Parses further. `records` is all that the client has sent so far. Returns 0 once the hello is
 * whole, -EAGAIN before, -EMSGSIZE beyond a limit, and -EBADMSG if servers might differ on its
 * name.
 */
int hello_read(struct hello *hello, const uint8_t *records, size_t length);
void hello_clear(struct hello *hello);

/* Follows a server's records to its first handshake message. Zeroed, it is ready. */
struct hello_reply {
    uint8_t head[HELLO_RECORD_HEAD_SIZE];
    size_t head_length;
    size_t left; /* of the current record */
    uint8_t prefix[HELLO_REPLY_PREFIX_SIZE];
    size_t prefix_length;
};

/* Whether the server has by now sent a ServerHello that is not a HelloRetryRequest. */
bool hello_reply_is_final(struct hello_reply *reply, const uint8_t *bytes, size_t length);
