/* Puts real values into requests, and stand-ins into responses. */
#include "supervisor/relay/http/internal.h"

#include <inttypes.h>

void masking_start(struct http *http)
{
    const struct http_rules *rules = &http->rules;
    for (enum spelling spelling = 0; rules->server && spelling < SPELLINGS_SENT; spelling++)
        masks_add_revealing(rules->masks, rules->server, rules->port, rules->is_unlisted, spelling,
                            &http->revealing[spelling]);
    http->server.swap = masks_hiding(rules->masks);
}

void masking_stop(struct http *http)
{
    for (size_t i = 0; i < COUNT_OF(http->revealing); i++)
        swap_free(&http->revealing[i]);
}

static bool was_given(const struct http *http)
{
    return http->rules.server && masks_were_given(http->rules.masks, http->rules.server);
}

static size_t reveal(const struct http *http, enum spelling spelling, struct span text,
                     struct buffer *out)
{
    return swap_text(&http->revealing[spelling], text.data, text.length, out);
}

static size_t reveal_in_target(const struct http *http, struct span target, struct buffer *out)
{
    struct span query = target;
    struct span path = span_cut(&query, '?');
    size_t count = reveal(http, SPELLING_PATH, path, out);
    if (path.length < target.length)
        buffer_add_char(out, '?');
    return count + reveal(http, SPELLING_QUERY, query, out);
}

/* Adds nothing unless the field is Basic authentication with a stand-in. */
static size_t reveal_in_basic(const struct http *http, const struct head_field *field,
                              struct buffer *out)
{
    struct span digits = field->value;
    AUTO_WIPED struct buffer shown = {0}, real = {0};
    if (!span_is(span_cut(&digits, ' '), "basic"))
        return 0;
    digits = span_trimmed(digits);
    if (!spelling_read_base64(&shown, digits.data, digits.length))
        return 0;
    size_t count = reveal(http, SPELLING_RAW, (struct span){shown.data, shown.length}, &real);
    if (count) {
        buffer_append(out, field->line.data, (size_t)(digits.data - field->line.data));
        spelling_add_base64(out, real.data, real.length);
    }
    return count;
}

/* Fields that route the message never get a real value. */
static bool may_carry_value(const struct head_field *field)
{
    return !span_is(field->name, "host") && !span_is(field->name, "connection");
}

/* The number of values put in, or -EINVAL if one of them would end its line. */
static int reveal_in_fields(const struct http *http, const struct head *head, struct buffer *out)
{
    size_t count = 0;
    for (size_t i = 0; i < head->count; i++) {
        const struct head_field *field = &head->fields[i];
        if (!field->name.length)
            continue;
        size_t start = out->length, in_basic = 0;
        if (!may_carry_value(field)) {
            buffer_append(out, field->line.data, field->line.length);
        } else if (!(in_basic = reveal_in_basic(http, field, out))) {
            buffer_append(out, field->line.data, (size_t)(field->value.data - field->line.data));
            count += reveal(http, SPELLING_RAW, field->value, out);
        }
        count += in_basic;
        if (span_has_control((struct span){out->data + start, out->length - start}))
            return -EINVAL;
        buffer_add(out, "\r\n");
    }
    return (int)count;
}

static enum spelling spelling_of_body(const struct head *head)
{
    struct span value = {"", 0};
    head_find(head, "content-type", &value);
    struct span type = span_trimmed(span_cut(&value, ';'));
    if (span_is(type, "application/x-www-form-urlencoded"))
        return SPELLING_QUERY;
    return memmem(type.data, type.length, "json", 4) ? SPELLING_JSON : SPELLING_RAW;
}

/* Keeps the response in a form that can be searched. */
static void ask_for_plain_text(struct head *head, struct buffer *lines)
{
    if (head_find(head, "accept-encoding", NULL))
        buffer_add(lines, "Accept-Encoding: identity\r\n");
    head_drop(head, "accept-encoding");
    head_drop(head, "sec-websocket-extensions");
}

/* A range that cannot be widened is dropped. Clients cope, since a server may ignore any range. */
static void widen_range(struct http *http, struct http_request *request, struct span value,
                        struct buffer *out)
{
    uint64_t margin = masks_hiding(http->rules.masks)->longest - 1;
    if (request->kind == REQUEST_PLAIN && !http_owes_responses(http) &&
        range_widen(value, margin, &http->range, out))
        request->kind = REQUEST_RANGE;
}

/* Whether the body must be gathered, to learn the length that the real values give it. */
static bool choose_body_swap(struct http *http, struct http_request *request)
{
    const struct swap *swap = &http->revealing[spelling_of_body(request->head)];
    http->client.swap = request->has_body ? swap : NULL;
    return request->length && request->length <= HTTP_MAX_REWRITTEN_BODY && swap->changes_length &&
           !head_find(request->head, "expect", NULL);
}

static const char *add_revealed(struct http *http, const struct head *head, struct buffer *out)
{
    buffer_format(out, "%.*s ", (int)head->method.length, head->method.data);
    size_t in_target = reveal_in_target(http, head->target, out);
    buffer_format(out, " %.*s\r\n", (int)head->version.length, head->version.data);
    int in_fields = reveal_in_fields(http, head, out);
    if (in_fields < 0)
        return "a masked credential with a line break or control character, in a header";
    if (in_target || in_fields)
        masks_note_given(http->rules.masks, http->rules.server);
    return NULL;
}

const char *masking_add_request(struct http *http, struct http_request *request, struct buffer *out)
{
    struct head *head = request->head;
    http->client.swap = NULL;
    if (request->kind == REQUEST_CONNECT && was_given(http))
        return "CONNECT to a host that has been given a masked credential";
    if (request->kind == REQUEST_CONNECT || !http->revealing[SPELLING_RAW].pairs.count) {
        head_add_request(head, out);
        return NULL;
    }

    AUTO_BUFFER struct buffer lines = {0};
    struct span range = {0};
    bool has_range = request->kind != REQUEST_HEAD && head_find(head, "range", &range);
    if (has_range)
        head_drop(head, "range");
    ask_for_plain_text(head, &lines);
    request->is_gathered = request->is_for_server && choose_body_swap(http, request);
    if (request->is_gathered)
        head_drop(head, "content-length");

    const char *fault = NULL;
    if (request->is_for_server)
        fault = add_revealed(http, head, out);
    else
        head_add_request(head, out);
    if (has_range && (request->has_body || was_given(http)))
        widen_range(http, request, range, &lines);
    else if (has_range)
        buffer_format(&lines, "Range: %.*s\r\n", (int)range.length, range.data);
    buffer_append(out, lines.data, lines.length);
    return fault;
}

static const char *add_narrowed(struct http *http, struct head *head, struct buffer *out)
{
    struct http_flow *flow = &http->server;
    AUTO_BUFFER struct buffer lines = {0};
    struct span value = {0};
    if (head_find(head, "content-range", &value) != 1 ||
        !range_narrow(&http->range, value, &flow->cut, &lines))
        return "a range that cannot be searched for masked credentials";
    if (flow->stage != STAGE_CHUNK_LINE)
        buffer_format(&lines, "Content-Length: %" PRIu64 "\r\n", flow->cut.keep);
    static const char *const outdated[] = {"content-range", "content-length", "content-md5",
                                           "content-digest"};
    for (size_t i = 0; i < COUNT_OF(outdated); i++)
        head_drop(head, outdated[i]);
    buffer_format(out, "%.*s %s\r\n", (int)head->version.length, head->version.data,
                  flow->cut.keep ? "206 Partial Content" : "416 Range Not Satisfiable");
    head_add_fields(head, out);
    buffer_format(out, "%s\r\n", lines.data);
    return NULL;
}

static bool is_encoded(const struct head *head)
{
    struct span coding = {0};
    size_t count = head_find(head, "content-encoding", &coding);
    return count > 1 || (coding.length && !span_is(coding, "identity"));
}

const char *masking_add_response(struct http *http, enum request_kind kind, struct head *head,
                                 struct buffer *out)
{
    struct http_flow *flow = &http->server;
    bool has_body = flow->stage >= STAGE_BODY && flow->stage <= STAGE_UNTIL_CLOSE;
    bool is_partial = has_body && head->status == 206;
    flow->cut = BODY_CUT_NONE;
    if (has_body && is_encoded(head) && was_given(http))
        return "a compressed response, which cannot be searched for masked credentials";
    if (is_partial && kind != REQUEST_RANGE && was_given(http))
        return "a range that cannot be searched for masked credentials";

    AUTO_WIPED struct buffer narrowed = {0};
    const struct buffer *text = &flow->text;
    if (is_partial && kind == REQUEST_RANGE) {
        const char *fault = add_narrowed(http, head, &narrowed);
        if (fault)
            return fault;
        text = &narrowed;
    }
    swap_text(flow->swap, text->data, text->length, out);
    return NULL;
}

static struct span cut_out(struct body_cut *cut, const struct buffer *data)
{
    struct span rest = {buffer_text(data), data->length};
    cut->skip -= span_take(&rest, cut->skip).length;
    struct span kept = span_take(&rest, cut->keep);
    cut->keep -= kept.length;
    return kept;
}

const char *masking_add_data(struct http *http, struct http_flow *flow, struct span data,
                             bool is_last, struct buffer *out)
{
    bool is_late = flow->late_head.length;
    if (is_late && !is_last) {
        buffer_append(&flow->tail, data.data, data.length);
        return NULL;
    }
    AUTO_BUFFER struct buffer swapped = {0};
    size_t taken = flow->tail.length + data.length;
    size_t count = swap_piece(flow->swap, &flow->tail, data.data, data.length, &swapped);
    if (is_last)
        count += swap_finish(flow->swap, &flow->tail, &swapped);
    if (count && flow == &http->client)
        masks_note_given(http->rules.masks, http->rules.server);

    bool is_chunked = flow->stage == STAGE_CHUNK || flow->stage == STAGE_CHUNK_LINE;
    if (is_late) {
        buffer_format(out, "%sContent-Length: %zu\r\n\r\n", flow->late_head.data, swapped.length);
        spelling_wipe(&flow->late_head);
    } else if (!is_chunked && swapped.length + flow->tail.length != taken) {
        return "a masked credential that needs escapes, in a body whose length is already sent";
    }
    struct span kept = cut_out(&flow->cut, &swapped);
    if (is_chunked && kept.length)
        buffer_format(out, "%zx\r\n", kept.length);
    buffer_append(out, kept.data, kept.length);
    if (is_chunked && kept.length)
        buffer_add(out, "\r\n");
    return NULL;
}
