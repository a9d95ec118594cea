/* Judges whole heads. A request is written anew, so the server reads it as the filter did. */
#include "policy/verdict/requests.h"
#include "supervisor/relay/http/internal.h"

static struct span text_of(const struct http_flow *flow)
{
    return (struct span){flow->text.data, flow->text.length};
}

static void begin_body(struct http_flow *flow, enum framing framing, uint64_t length)
{
    flow->left = length;
    flow->stage = framing == FRAMING_CHUNKED ? STAGE_CHUNK_LINE : length ? STAGE_BODY : STAGE_HEAD;
}

static int forbid(struct http *http, const char *cause)
{
    http_fail(http, &http->client, cause);
    http->refusal_status = 403;
    return http->client.error = -EACCES;
}

static int judge_host(struct http *http, const char *host)
{
    if (http->rules.allows(http->rules.context, host))
        return 0;
    AUTO_BUFFER struct buffer cause = {0};
    buffer_format(&cause, *host ? "the host %s is not allowed" : "a request without a Host", host);
    return forbid(http, cause.data);
}

static int judge_hosts(struct http *http, const char *field, const char *target)
{
    int error = *target ? judge_host(http, target) : 0;
    if (error < 0 || (*target && (!*field || !strcmp(field, target))))
        return error;
    return judge_host(http, field);
}

static bool has_override(const struct head *head)
{
    for (size_t i = 0; i < head->count; i++)
        if (verdict_is_override_header(head->fields[i].name.data, head->fields[i].name.length))
            return true;
    return false;
}

static int judge_request(struct http *http, const struct http_request *request, const char *field,
                         const char *target)
{
    int error = judge_hosts(http, field, target);
    if (!http->rules.admits)
        return error;
    const struct head *head = request->head;
    struct http_summary summary = {.method = head->method,
                                   .target = head_path_and_query(head),
                                   .host = field,
                                   .target_host = target,
                                   .target_port = head_target_port(head),
                                   .has_body = request->has_body,
                                   .has_override = has_override(head),
                                   .is_upgrade = request->kind == REQUEST_WEBSOCKET,
                                   .is_host_refused = error < 0};
    AUTO_BUFFER struct buffer why = {0};
    bool is_admitted = http->rules.admits(http->rules.context, &summary, &why);
    return error < 0 || is_admitted ? error : forbid(http, buffer_text(&why));
}

/* The fields that say where a request goes and where it ends. */
static const char *const vital_fields[] = {"host", "content-length", "transfer-encoding"};

/* A proxy removes the fields that Connection names. */
static const char *check_connection(const struct head *head)
{
    for (size_t i = 0; i < COUNT_OF(vital_fields); i++)
        if (head_lists(head, "connection", vital_fields[i]))
            return "a Connection header that names the host or the framing";
    return NULL;
}

static enum request_kind kind_of(const struct http *http, const struct head *head, bool has_body)
{
    if (span_is(head->method, "CONNECT"))
        return REQUEST_CONNECT;
    if (span_is(head->method, "HEAD"))
        return REQUEST_HEAD;
    /* Only with no other request pending, so that no other response can be taken for the 101. */
    struct span protocol = {0};
    if (head_find(head, "upgrade", &protocol) == 1 && span_is(protocol, "websocket") && !has_body &&
        !http_owes_responses(http))
        return REQUEST_WEBSOCKET;
    return REQUEST_PLAIN;
}

/* Some servers and frameworks route by these, in place of the path that was judged. */
static void drop_path_overrides(struct head *head)
{
    static const char *const names[] = {"x-original-url", "x-rewrite-url"};
    for (size_t i = 0; i < head->count; i++)
        for (size_t j = 0; j < COUNT_OF(names); j++)
            if (verdict_is_header(head->fields[i].name.data, head->fields[i].name.length, names[j]))
                head->fields[i].name.length = 0;
}

/* Some servers merge trailers into the head, which was judged without them. */
static void drop_late_overrides(struct head *trailers)
{
    drop_path_overrides(trailers);
    for (struct head_field *it = trailers->fields; it < trailers->fields + trailers->count; it++)
        if (verdict_is_override_header(it->name.data, it->name.length))
            it->name.length = 0;
}

static int add_request(struct http *http, struct http_request *request, struct buffer *out)
{
    struct head *head = request->head;
    /* h2c and its like carry requests that nobody would judge. A server may ignore the offer. */
    if (request->kind != REQUEST_WEBSOCKET)
        head_drop(head, "upgrade");
    head_drop(head, "http2-settings");
    if (http->rules.judges_paths)
        drop_path_overrides(head);
    /* A server that expects no body here would read it as the next request. */
    bool is_fetch = request->kind == REQUEST_HEAD || span_is(head->method, "GET");
    bool closes = request->has_body && (is_fetch || http->rules.closes_after_body);
    if (closes)
        head_drop(head, "connection");
    http->is_closing |= closes && http->rules.closes_after_body;

    AUTO_WIPED struct buffer lines = {0};
    const char *fault = NULL;
    if (http->rules.masks)
        fault = masking_add_request(http, request, &lines);
    else
        head_add_request(head, &lines);
    if (!fault && http->rules.readdress)
        fault = http->rules.readdress(http->rules.context, &lines);
    if (fault)
        return http_fail(http, &http->client, fault);
    if (closes)
        buffer_add(&lines, "Connection: close\r\n");
    if (!request->is_gathered)
        buffer_add(&lines, "\r\n");
    buffer_append(request->is_gathered ? &http->client.late_head : out, lines.data, lines.length);
    return 0;
}

/* A front end that is verified under one name may forward a request for another to its owner. */
static bool is_for_server(const struct http *http, const char *field, const char *target)
{
    const char *server = http->rules.server;
    return server && (*field || *target) && (!*field || !strcasecmp(field, server)) &&
           (!*target || !strcasecmp(target, server));
}

/* Several names can lead to one address, and only the request tells which of them was meant. */
static void settle_server(struct http *http, const char *host)
{
    struct http_rules *rules = &http->rules;
    if (!rules->server || !rules->is_also_server || http->first_host[0] || !host[0])
        return;
    memcpy(http->first_host, host, strlen(host) + 1);
    if (strcmp(host, rules->server) == 0 || !rules->is_also_server(rules->context, host))
        return;
    masking_stop(http);
    rules->server = http->first_host;
    masking_start(http);
}

int http_take_request(struct http *http, struct buffer *out)
{
    struct http_flow *flow = &http->client;
    AUTO_HEAD struct head head = {0};
    struct http_request request = {&head};
    char host[HEAD_MAX_HOST + 1], target_host[HEAD_MAX_HOST + 1];
    const char *fault = head_parse(text_of(flow), HEAD_REQUEST, &head);
    fault = fault ?: head_hosts(&head, host, target_host);
    fault = fault ?: head_framing(&head, &request.framing, &request.length);
    fault = fault ?: check_connection(&head);
    if (fault)
        return http_fail(http, flow, fault);

    request.has_body = request.framing == FRAMING_CHUNKED || request.length;
    request.kind = kind_of(http, &head, request.has_body);
    settle_server(http, host);
    request.is_for_server = is_for_server(http, host, target_host);
    if (request.kind == REQUEST_CONNECT && request.has_body)
        return http_fail(http, flow, "CONNECT with a body");
    if (http->pending.length == HTTP_MAX_PENDING)
        return http_fail(http, flow, "more than 65,536 unanswered requests");
    int error =
        judge_request(http, &request, host, target_host) ?: add_request(http, &request, out);
    if (error < 0)
        return error;

    buffer_add_char(&http->pending, (char)request.kind);
    http->is_switching = request.kind == REQUEST_WEBSOCKET || request.kind == REQUEST_CONNECT;
    begin_body(flow, request.framing, request.length);
    return 0;
}

/* A server may respond without a request, as with 408 before it closes. */
static enum request_kind next_answered(const struct http *http)
{
    return http->pending.length ? (enum request_kind)http->pending.data[0] : REQUEST_PLAIN;
}

static void note_answered(struct http *http)
{
    if (http->pending.length)
        buffer_drop_front(&http->pending, 1);
    http->is_switching = http->is_switching && http->pending.length;
}

static void switch_to(struct http *http, enum http_stage stage)
{
    http->server.stage = stage;
    if (http->client.stage != STAGE_FAILED)
        http->client.stage = stage;
    http->client.swap = NULL;
    masking_stop(http);
}

/* Sets what follows a final response's head. */
static const char *follow_response(struct http *http, const struct head *head)
{
    enum request_kind kind = next_answered(http);
    if (head->status == 101) {
        if (kind != REQUEST_WEBSOCKET || !head_lists(head, "upgrade", "websocket"))
            return "a switch of protocols that was not asked for";
        switch_to(http, STAGE_OPAQUE);
        if (http->server.swap)
            http->server.stage = STAGE_FRAME_HEAD;
    } else if (kind == REQUEST_CONNECT && head->status / 100 == 2) {
        switch_to(http, STAGE_TUNNEL);
    } else if (kind != REQUEST_HEAD && head->status != 204 && head->status != 304) {
        enum framing framing;
        uint64_t length;
        const char *fault = head_framing(head, &framing, &length);
        if (fault)
            return fault;
        begin_body(&http->server, framing, length);
        if (framing == FRAMING_UNSTATED)
            http->server.stage = STAGE_UNTIL_CLOSE;
    }
    note_answered(http);
    return NULL;
}

/* A server may close without saying so, and the client would lose its next request. */
static void announce_close(struct buffer *head)
{
    bool has_return = head->data[head->length - 2] == '\r';
    buffer_truncate(head, head->length - 1 - has_return);
    buffer_add(head, "Connection: close\r\n\r\n");
}

int http_take_response(struct http *http, struct buffer *out)
{
    struct http_flow *flow = &http->server;
    AUTO_HEAD struct head head = {0};
    const char *fault = head_parse(text_of(flow), HEAD_RESPONSE, &head);
    enum request_kind kind = next_answered(http);
    if (!fault && (head.status >= 200 || head.status == 101))
        fault = follow_response(http, &head);
    if (!fault && flow->swap)
        fault = masking_add_response(http, kind, &head, out);
    else if (!fault)
        buffer_append(out, flow->text.data, flow->text.length);
    if (!fault && http->is_closing && !http->pending.length && head.status >= 200 &&
        !head_lists(&head, "connection", "close"))
        announce_close(out);
    if (!fault)
        return 0;
    flow->stage = STAGE_HEAD; /* the client has had nothing of this response */
    return http_fail(http, flow, fault);
}

int http_take_trailers(struct http *http, struct http_flow *flow, struct buffer *out)
{
    AUTO_HEAD struct head head = {0};
    const char *fault = head_parse(text_of(flow), HEAD_TRAILERS, &head);
    for (size_t i = 0; !fault && flow == &http->client && i < COUNT_OF(vital_fields); i++)
        if (head_find(&head, vital_fields[i], NULL))
            fault = "a trailer that names the host or the framing";
    if (fault)
        return http_fail(http, flow, fault);
    if (flow == &http->client && http->rules.judges_paths)
        drop_late_overrides(&head);
    AUTO_BUFFER struct buffer lines = {0};
    head_add_fields(&head, &lines);
    buffer_add(&lines, "\r\n");
    if (flow == &http->server && flow->swap)
        swap_text(flow->swap, lines.data, lines.length, out);
    else
        buffer_append(out, lines.data, lines.length);
    flow->stage = STAGE_HEAD;
    return 0;
}

int http_check_first_line(struct http *http, struct http_flow *flow)
{
    AUTO_HEAD struct head head = {0};
    const char *fault =
        head_parse(text_of(flow), flow == &http->client ? HEAD_REQUEST : HEAD_RESPONSE, &head);
    return fault ? http_fail(http, flow, fault) : 0;
}
