#include "supervisor/relay/inspect.h"

#include <sys/param.h>

enum {
    MAX_HELLOS = 2, /* a server asks for another only once */
    PRELUDE_SIZE = 8,
};

/* PostgreSQL's SSLRequest and GSSENCRequest. Hosted databases route by the hello that follows. */
static const char preludes[][PRELUDE_SIZE] = {
    {0, 0, 0, 8, 0x04, (char)0xd2, 0x16, 0x2f},
    {0, 0, 0, 8, 0x04, (char)0xd2, 0x16, 0x30},
};

/* A fatal alert: access_denied. */
static const char tls_refusal[] = {21, 3, 3, 0, 2, 2, 49};

void inspect_clear(struct inspect *inspect)
{
    buffer_free(&inspect->unjudged);
    hello_clear(&inspect->hello);
    http_free(inspect->http);
    *inspect = (struct inspect){.rules = inspect->rules};
}

static int fail(struct inspect *inspect, const char *fault)
{
    inspect->fault = fault;
    return -EACCES;
}

static const uint8_t *unjudged_bytes(const struct inspect *inspect)
{
    return (const uint8_t *)buffer_text(&inspect->unjudged);
}

/* Sends the first `count` unjudged bytes to the server, but keeps them to be judged later. */
static void pass_early(struct inspect *inspect, size_t count, struct buffer *out)
{
    if (count <= inspect->passed)
        return;
    buffer_append(out, inspect->unjudged.data + inspect->passed, count - inspect->passed);
    inspect->passed = count;
}

static void release(struct inspect *inspect, size_t count, struct buffer *out)
{
    if (count == 0)
        return;
    pass_early(inspect, count, out);
    inspect->passed -= count;
    buffer_drop_front(&inspect->unjudged, count);
}

static int become_opaque(struct inspect *inspect, struct buffer *out)
{
    release(inspect, inspect->unjudged.length, out);
    inspect->stage = INSPECT_OPAQUE;
    return 0;
}

static bool passes_unread(const struct inspect *inspect, const char *name)
{
    const struct inspect_rules *rules = &inspect->rules;
    return !rules->passes_unread || rules->passes_unread(rules->http.context, name);
}

static int judge_hello(struct inspect *inspect, struct buffer *out)
{
    const struct inspect_rules *rules = &inspect->rules;
    int error = hello_read(&inspect->hello, unjudged_bytes(inspect), inspect->unjudged.length);
    if (error == -EAGAIN)
        return error;
    if (error < 0)
        return fail(inspect, error == -EMSGSIZE
                                 ? "the TLS ClientHello is over 64 KiB, or its records over 128 KiB"
                                 : "the TLS ClientHello is malformed");
    if (!rules->http.allows(rules->http.context, inspect->hello.name))
        return fail(inspect, NULL);
    if (inspect->hello_count++ == 0 && !inspect->is_upgraded && rules->terminates &&
        rules->terminates(rules->http.context, inspect->hello.name))
        return inspect->passed ? fail(inspect, "TLS began as something else") : INSPECT_TERMINATE;
    if (!passes_unread(inspect, inspect->hello.name))
        return fail(inspect, NULL);
    release(inspect, inspect->hello.taken, out);
    hello_clear(&inspect->hello);
    return 0;
}

/* Until the server has accepted a hello, any handshake record may start one with another name. */
static int scan_tls(struct inspect *inspect, struct buffer *out)
{
    while (!inspect->is_reply_final && inspect->hello_count < MAX_HELLOS) {
        size_t count = MIN(inspect->record_left, inspect->unjudged.length);
        release(inspect, count, out);
        inspect->record_left -= count;
        if (inspect->unjudged.length == 0)
            return 0;

        if (inspect->hello_count == 0 || unjudged_bytes(inspect)[0] == HELLO_RECORD_HANDSHAKE) {
            int result = judge_hello(inspect, out);
            if (result != 0)
                return result == -EAGAIN ? 0 : result;
        } else if (inspect->unjudged.length >= HELLO_RECORD_HEAD_SIZE) {
            inspect->record_left =
                HELLO_RECORD_HEAD_SIZE + hello_record_length(unjudged_bytes(inspect));
        } else {
            return 0;
        }
    }
    return become_opaque(inspect, out);
}

/* Bytes that were passed early start the filter's output too, and must not be sent twice. */
static int feed_http(struct inspect *inspect, enum http_side from, const char *bytes, size_t length,
                     struct buffer *out)
{
    bool has_passed = from == HTTP_CLIENT && inspect->passed;
    AUTO_BUFFER struct buffer fresh = {0};
    int error = http_feed(inspect->http, from, bytes, length, has_passed ? &fresh : out);
    if (fresh.length) {
        size_t passed = inspect->passed;
        if (fresh.length < passed || memcmp(fresh.data, inspect->unjudged.data, passed) != 0)
            return fail(inspect, "the request line came in pieces, and had to be changed");
        buffer_append(out, fresh.data + passed, fresh.length - passed);
        inspect->passed = 0;
    }
    return error < 0 ? fail(inspect, http_fault(inspect->http)) : 0;
}

static int become_http(struct inspect *inspect, struct buffer *out)
{
    inspect->stage = INSPECT_HTTP;
    inspect->http = http_new(&inspect->rules.http);
    return feed_http(inspect, HTTP_CLIENT, inspect->unjudged.data, inspect->unjudged.length, out);
}

/* The length of the prelude, whole or begun, that the unjudged bytes start with; or 0. */
static size_t prelude_length(const struct inspect *inspect)
{
    size_t length = MIN(inspect->unjudged.length, PRELUDE_SIZE);
    for (size_t i = 0; i < COUNT_OF(preludes); i++)
        if (memcmp(unjudged_bytes(inspect), preludes[i], length) == 0)
            return length;
    return 0;
}

/*
 * Picks the protocol. While that is unclear, bytes are passed on early: they name no host, and
 * their sender may be waiting for an answer. They are still judged when the rest comes, however
 * late.
 */
static int decide(struct inspect *inspect, struct buffer *out)
{
    if (inspect->rules.forward)
        return become_http(inspect, out);
    while (prelude_length(inspect) == PRELUDE_SIZE) {
        if (!passes_unread(inspect, NULL))
            return fail(inspect, NULL);
        release(inspect, PRELUDE_SIZE, out);
        inspect->is_upgraded = true;
    }
    size_t length = inspect->unjudged.length;
    if (length == 0)
        return 0;

    enum guess tls = hello_guess(unjudged_bytes(inspect), length);
    if (tls == GUESS_YES) {
        inspect->stage = INSPECT_TLS;
        return scan_tls(inspect, out);
    }
    enum guess http = http_guess(inspect->unjudged.data, length);
    if (http == GUESS_YES || (http == GUESS_MAYBE && length > INSPECT_MAX_UNDECIDED))
        return become_http(inspect, out);
    if (tls == GUESS_NO && http == GUESS_NO && !prelude_length(inspect))
        return passes_unread(inspect, NULL) ? become_opaque(inspect, out) : fail(inspect, NULL);

    bool may_terminate =
        inspect->rules.terminates && unjudged_bytes(inspect)[0] == HELLO_RECORD_HANDSHAKE;
    if (!inspect->rules.holds_back && (!may_terminate || tls == GUESS_NO))
        pass_early(inspect, length, out);
    return 0;
}

int inspect_feed(struct inspect *inspect, enum http_side from, const char *bytes, size_t length,
                 struct buffer *out)
{
    struct forward *forward = inspect->rules.forward;
    if (forward && from == HTTP_SERVER && forward_sees_credentials(forward, bytes, length))
        return fail(inspect, "the proxy's answer quoted its credentials");
    if (inspect->stage == INSPECT_HTTP)
        return feed_http(inspect, from, bytes, length, out);
    if (from == HTTP_CLIENT && inspect->stage != INSPECT_OPAQUE) {
        buffer_append(&inspect->unjudged, bytes, length);
        return inspect->stage == INSPECT_TLS ? scan_tls(inspect, out) : decide(inspect, out);
    }
    if (inspect->stage == INSPECT_TLS && inspect->hello_count)
        inspect->is_reply_final =
            hello_reply_is_final(&inspect->reply, (const uint8_t *)bytes, length);
    buffer_append(out, bytes, length);
    return 0;
}

int inspect_end(struct inspect *inspect, enum http_side from, struct buffer *out)
{
    if (inspect->stage == INSPECT_HTTP && http_end(inspect->http, from, out) < 0)
        return fail(inspect, http_fault(inspect->http));
    if (inspect->stage != INSPECT_UNDECIDED || from != HTTP_CLIENT || !inspect->unjudged.length)
        return 0;
    if (!passes_unread(inspect, NULL))
        return fail(inspect, NULL);
    pass_early(inspect, inspect->unjudged.length, out);
    return 0;
}

uint64_t inspect_unseen(const struct inspect *inspect, enum http_side from)
{
    if (from == HTTP_SERVER && inspect->rules.forward && inspect->rules.forward->credentials)
        return 0;
    if (inspect->stage == INSPECT_HTTP)
        return http_unseen(inspect->http, from);
    bool is_settled = from == HTTP_SERVER && inspect->is_reply_final;
    return inspect->stage == INSPECT_OPAQUE || is_settled ? UINT64_MAX : 0;
}

void inspect_skip(struct inspect *inspect, enum http_side from, uint64_t count)
{
    if (inspect->stage == INSPECT_HTTP)
        http_skip(inspect->http, from, count);
}

bool inspect_is_paused(const struct inspect *inspect, enum http_side from)
{
    return inspect->stage == INSPECT_HTTP && http_is_paused(inspect->http, from);
}

bool inspect_owes_answers(const struct inspect *inspect)
{
    return inspect->stage == INSPECT_HTTP && http_owes_responses(inspect->http);
}

void inspect_add_refusal(const struct inspect *inspect, struct buffer *out)
{
    if (inspect->stage == INSPECT_HTTP)
        http_add_refusal(inspect->http, out);
    else if (inspect->stage == INSPECT_TLS)
        buffer_append(out, tls_refusal, sizeof(tls_refusal));
}
