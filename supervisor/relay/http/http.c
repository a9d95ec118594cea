/* Cuts each direction of a connection into heads, lines and bodies. */
#include "supervisor/relay/http/internal.h"

#include <inttypes.h>

struct http *http_new(const struct http_rules *rules)
{
    struct http *http = NEW(struct http);
    http->rules = *rules;
    http->client.cut = http->server.cut = BODY_CUT_NONE;
    if (rules->masks)
        masking_start(http);
    return http;
}

static void flow_free(struct http_flow *flow)
{
    buffer_free(&flow->text);
    buffer_free(&flow->tail);
    spelling_wipe(&flow->late_head);
}

void http_free(struct http *http)
{
    if (!http)
        return;
    flow_free(&http->client);
    flow_free(&http->server);
    masking_stop(http);
    buffer_free(&http->pending);
    buffer_free(&http->fault);
    free(http);
}

static bool is_in_body(const struct http_flow *flow)
{
    return flow->stage >= STAGE_BODY && flow->stage <= STAGE_UNTIL_CLOSE;
}

int http_fail(struct http *http, struct http_flow *flow, const char *cause)
{
    bool is_server = flow == &http->server;
    if (!http->fault.length) {
        buffer_format(&http->fault, "%s%s", is_server ? "the server sent " : "", cause);
        http->refusal_status = is_server ? 502 : 400;
    }
    if (is_server) {
        http->refusal_fits = flow->stage == STAGE_HEAD;
    } else if (is_in_body(flow)) {
        /* Half a request is owed no response. A refusal fits unless the server has answered. */
        http->refusal_fits = http->pending.length > 0;
        buffer_truncate(&http->pending, http->pending.length - http->refusal_fits);
    } else {
        http->refusal_fits = true;
    }
    flow->stage = STAGE_FAILED;
    return flow->error = -EPROTO;
}

/* Adds input up to the end of a line to the flow's text: 1 if the line is whole, else 0. */
static int gather_line(struct http *http, struct http_flow *flow, struct span *input, size_t limit)
{
    const char *end = memchr(input->data, '\n', input->length);
    struct span part = span_take(input, end ? (size_t)(end - input->data) + 1 : input->length);
    if (part.length > limit - flow->text.length)
        return http_fail(http, flow,
                         limit == HTTP_MAX_HEAD ? "headers of more than 128 KiB"
                                                : "a chunk line of more than 4 KiB");
    buffer_append(&flow->text, part.data, part.length);
    return end != NULL;
}

/* The text ends with a newline. */
static bool ends_with_empty_line(const struct buffer *text)
{
    size_t length = text->length - 1;
    if (length && text->data[length - 1] == '\r')
        length--;
    return !length || text->data[length - 1] == '\n';
}

static int step_fields(struct http *http, struct http_flow *flow, struct span *input,
                       struct buffer *out)
{
    if (flow == &http->client && http->is_switching)
        return http_fail(http, flow, "bytes before the answer to an upgrade or CONNECT");
    bool is_first_line = !flow->has_line;
    int result = gather_line(http, flow, input, HTTP_MAX_HEAD);
    if (result <= 0)
        return result;
    flow->has_line = !ends_with_empty_line(&flow->text);
    if (flow->has_line)
        return is_first_line && flow->stage == STAGE_HEAD ? http_check_first_line(http, flow) : 0;

    if (flow->stage == STAGE_TRAILERS)
        result = http_take_trailers(http, flow, out);
    else if (!is_first_line)
        result =
            flow == &http->client ? http_take_request(http, out) : http_take_response(http, out);
    buffer_truncate(&flow->text, 0);
    return result < 0 ? result : 0;
}

/* Extensions are dropped: parsers disagree on them, and nothing depends on them. */
static int step_chunk_line(struct http *http, struct http_flow *flow, struct span *input,
                           struct buffer *out)
{
    int result = gather_line(http, flow, input, HTTP_MAX_CHUNK_LINE);
    if (result <= 0)
        return result;
    const char *fault =
        head_chunk_size((struct span){flow->text.data, flow->text.length}, &flow->left);
    if (!fault && flow->swap && !flow->left)
        fault = masking_add_data(http, flow, (struct span){"", 0}, true, out);
    if (fault)
        return http_fail(http, flow, fault);
    buffer_truncate(&flow->text, 0);
    if (!flow->swap || !flow->left)
        buffer_format(out, "%" PRIx64 "\r\n", flow->left);
    flow->stage = flow->left ? STAGE_CHUNK : STAGE_TRAILERS;
    return 0;
}

static int step_chunk_end(struct http *http, struct http_flow *flow, struct span *input,
                          struct buffer *out)
{
    int result = gather_line(http, flow, input, 2);
    if (result <= 0)
        return result;
    if (flow->text.data[0] != '\r')
        return http_fail(http, flow, "a malformed chunk");
    buffer_truncate(&flow->text, 0);
    if (!flow->swap)
        buffer_add(out, "\r\n");
    flow->stage = STAGE_CHUNK_LINE;
    return 0;
}

static bool is_counted(const struct http_flow *flow)
{
    return flow->stage == STAGE_BODY || flow->stage == STAGE_CHUNK || flow->stage == STAGE_FRAME;
}

static uint64_t data_left(const struct http_flow *flow)
{
    if (is_counted(flow))
        return flow->left;
    return flow->stage == STAGE_UNTIL_CLOSE || flow->stage == STAGE_OPAQUE ? UINT64_MAX : 0;
}

static void count_data(struct http_flow *flow, uint64_t count)
{
    if (!is_counted(flow) || (flow->left -= count))
        return;
    if (flow->stage == STAGE_FRAME)
        flow->stage = STAGE_FRAME_HEAD;
    else
        flow->stage = flow->stage == STAGE_CHUNK ? STAGE_CHUNK_END : STAGE_HEAD;
}

static bool is_searched(const struct http_flow *flow)
{
    return flow->swap && flow->stage != STAGE_OPAQUE;
}

static int step_data(struct http *http, struct http_flow *flow, struct span *input,
                     struct buffer *out)
{
    struct span data = span_take(input, data_left(flow));
    bool is_last = is_counted(flow) && flow->stage != STAGE_CHUNK && data.length == flow->left;
    const char *fault = NULL;
    if (is_searched(flow))
        fault = masking_add_data(http, flow, data, is_last, out);
    else
        buffer_append(out, data.data, data.length);
    if (fault)
        return http_fail(http, flow, fault);
    count_data(flow, data.length);
    return 0;
}

/* RFC 6455, 5.2. Only the length is needed: the search holds nothing back past a frame's end. */
static int step_frame_head(struct http_flow *flow, struct span *input, struct buffer *out)
{
    buffer_add_char(&flow->text, span_take(input, 1).data[0]);
    const unsigned char *head = (const unsigned char *)flow->text.data;
    if (flow->text.length < 2)
        return 0;
    unsigned code = head[1] & 0x7f;
    size_t length_bytes = code == 127 ? 8 : code == 126 ? 2 : 0;
    if (flow->text.length < 2 + length_bytes + (head[1] & 0x80 ? 4 : 0))
        return 0;
    flow->left = length_bytes ? 0 : code;
    for (size_t i = 0; i < length_bytes; i++)
        flow->left = flow->left << 8 | head[2 + i];
    buffer_append(out, head, flow->text.length);
    buffer_truncate(&flow->text, 0);
    flow->stage = flow->left ? STAGE_FRAME : STAGE_FRAME_HEAD;
    return 0;
}

/* A server that is not a proxy may also answer CONNECT with 200, and go on reading requests. */
static int step_tunnel(struct http *http, struct http_flow *flow, struct span *input,
                       struct buffer *out)
{
    struct span data = span_take(input, input->length);
    if (flow == &http->server) {
        buffer_append(out, data.data, data.length);
        return 0;
    }
    buffer_append(&flow->text, data.data, data.length);
    enum guess guess = http_guess(flow->text.data, flow->text.length);
    if (guess == GUESS_MAYBE)
        return 0;
    AUTO_BUFFER struct buffer first = flow->text;
    flow->text = (struct buffer){0};
    http->server.stage = flow->stage = guess == GUESS_YES ? STAGE_HEAD : STAGE_OPAQUE;
    return http_feed(http, HTTP_CLIENT, first.data, first.length, out);
}

static int step(struct http *http, struct http_flow *flow, struct span *input, struct buffer *out)
{
    switch (flow->stage) {
    case STAGE_HEAD:
    case STAGE_TRAILERS:
        return step_fields(http, flow, input, out);
    case STAGE_CHUNK_LINE:
        return step_chunk_line(http, flow, input, out);
    case STAGE_CHUNK_END:
        return step_chunk_end(http, flow, input, out);
    case STAGE_TUNNEL:
        return step_tunnel(http, flow, input, out);
    case STAGE_FRAME_HEAD:
        return step_frame_head(flow, input, out);
    default:
        return step_data(http, flow, input, out);
    }
}

int http_feed(struct http *http, enum http_side from, const char *bytes, size_t length,
              struct buffer *out)
{
    struct http_flow *flow = from == HTTP_CLIENT ? &http->client : &http->server;
    struct span input = {bytes, length};
    int error = flow->error;
    while (!error && input.length)
        error = step(http, flow, &input, out);
    return error;
}

int http_end(struct http *http, enum http_side from, struct buffer *out)
{
    struct http_flow *flow = from == HTTP_CLIENT ? &http->client : &http->server;
    /* A body that was cut short loses its tail, which may be the start of a real value. */
    if (flow->stage == STAGE_UNTIL_CLOSE && flow->swap)
        masking_add_data(http, flow, (struct span){"", 0}, true, out);
    if (flow->stage == STAGE_HEAD && flow->text.length)
        return http_fail(http, flow, "headers without an end");
    return flow->error;
}

uint64_t http_unseen(const struct http *http, enum http_side from)
{
    const struct http_flow *flow = from == HTTP_CLIENT ? &http->client : &http->server;
    return is_searched(flow) ? 0 : data_left(flow);
}

void http_skip(struct http *http, enum http_side from, uint64_t count)
{
    count_data(from == HTTP_CLIENT ? &http->client : &http->server, count);
}

bool http_is_paused(const struct http *http, enum http_side from)
{
    return from == HTTP_CLIENT && http->client.stage == STAGE_HEAD &&
           (http->is_switching || http->pending.length >= HTTP_PAUSE_AT_PENDING);
}

bool http_owes_responses(const struct http *http)
{
    return !http->server.error && (http->pending.length || is_in_body(&http->server));
}

const char *http_fault(const struct http *http)
{
    return buffer_text(&http->fault);
}

void http_add_refusal(const struct http *http, struct buffer *out)
{
    bool is_between = http->server.stage == STAGE_HEAD && !http->pending.length;
    if (!http->refusal_fits || !(is_between || http->server.error))
        return;
    int status = http->refusal_status;
    const char *reason = status == 403   ? "Forbidden"
                         : status == 400 ? "Bad Request"
                                         : "Bad Gateway";
    const char *prefix = "stile: refused: ";
    buffer_format(out,
                  "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n%s%s\n",
                  status, reason, strlen(prefix) + http->fault.length + 1, prefix,
                  http_fault(http));
}
