#include "supervisor/relay/http/head.h"

#include "supervisor/relay/http/http.h"

#include <ctype.h>

#define HTTP_PORT 80
#define HTTPS_PORT 443
#define MAX_LENGTH_DIGITS 18
#define MAX_CHUNK_SIZE (UINT64_C(1) << 60)

static bool is_among(char byte, const char *others)
{
    return isalnum((unsigned char)byte) || (byte && strchr(others, byte));
}

bool head_is_token_byte(char byte)
{
    return is_among(byte, "!#$%&'*+-.^_`|~");
}

bool span_is(struct span span, const char *text)
{
    return span.length == strlen(text) &&
           (!span.length || !strncasecmp(span.data, text, span.length));
}

static bool is_token(struct span span)
{
    for (size_t i = 0; i < span.length; i++)
        if (!head_is_token_byte(span.data[i]))
            return false;
    return span.length > 0;
}

bool span_has_control(struct span span)
{
    for (size_t i = 0; i < span.length; i++)
        if (iscntrl((unsigned char)span.data[i]) && span.data[i] != '\t')
            return true;
    return false;
}

static struct span after(struct span span, size_t count)
{
    return (struct span){span.data + count, span.length - count};
}

struct span span_trimmed(struct span span)
{
    while (span.length && isblank((unsigned char)span.data[0]))
        span = after(span, 1);
    while (span.length && isblank((unsigned char)span.data[span.length - 1]))
        span.length--;
    return span;
}

struct span span_take(struct span *rest, uint64_t most)
{
    struct span front = {rest->data, most < rest->length ? (size_t)most : rest->length};
    *rest = after(*rest, front.length);
    return front;
}

struct span span_cut(struct span *rest, char separator)
{
    const char *end = memchr(rest->data, separator, rest->length);
    struct span front = {rest->data, end ? (size_t)(end - rest->data) : rest->length};
    *rest = after(*rest, front.length + (end != NULL));
    return front;
}

static struct span cut_line(struct span *rest)
{
    struct span line = span_cut(rest, '\n');
    if (line.length && line.data[line.length - 1] == '\r')
        line.length--;
    return line;
}

bool span_decimal(struct span digits, uint64_t *number)
{
    *number = 0;
    if (!digits.length || digits.length > MAX_LENGTH_DIGITS)
        return false;
    for (size_t i = 0; i < digits.length; i++) {
        if (!isdigit((unsigned char)digits.data[i]))
            return false;
        *number = *number * 10 + (uint64_t)(digits.data[i] - '0');
    }
    return true;
}

static bool parse_version(struct span version, struct head *head)
{
    head->version = version;
    head->is_old = span_is(version, "HTTP/1.0");
    return (head->is_old || span_is(version, "HTTP/1.1")) && !memcmp(version.data, "HTTP", 4);
}

/* Servers differ on whether `head` is HEAD, and so on where their response ends. */
static bool imitates(struct span method, const char *name)
{
    return span_is(method, name) && memcmp(method.data, name, method.length) != 0;
}

static const char *parse_request_line(struct span line, struct head *head)
{
    if (span_has_control(line) || memchr(line.data, '\t', line.length))
        return "a control character in the request line";
    head->method = span_cut(&line, ' ');
    head->target = span_cut(&line, ' ');
    if (span_is(line, "HTTP/2.0"))
        return "HTTP/2, whose hosts cannot be checked: use HTTP/1.1";
    if (!is_token(head->method) || !head->target.length || !parse_version(line, head))
        return "a malformed request line";
    if (imitates(head->method, "HEAD") || imitates(head->method, "CONNECT"))
        return "a method that should be in capitals";
    return NULL;
}

static const char *parse_status_line(struct span line, struct head *head)
{
    uint64_t status;
    if (!parse_version(span_cut(&line, ' '), head) ||
        !span_decimal(span_cut(&line, ' '), &status) || status < 100 || status > 999)
        return "a malformed status line";
    head->status = (int)status;
    return NULL;
}

/* CGI and similar gateways treat `_` in a header's name as `-`. */
static bool imitates_framing(struct span name)
{
    return span_is(name, "content_length") || span_is(name, "transfer_encoding");
}

/* Malformed lines in a response are left to the client: they cannot lead to another host. */
static const char *parse_field(struct span line, enum head_kind kind, struct head_field *field)
{
    struct span rest = line;
    struct span name = span_cut(&rest, ':');
    *field = (struct head_field){name, span_trimmed(rest), line};
    if (kind == HEAD_RESPONSE) {
        field->name = span_trimmed(name);
        return NULL;
    }
    if (isblank((unsigned char)line.data[0]))
        return "a folded header";
    if (name.length == line.length || !is_token(name) || imitates_framing(name))
        return "a malformed header name";
    return span_has_control(rest) ? "a control character in a header" : NULL;
}

const char *head_parse(struct span text, enum head_kind kind, struct head *head)
{
    const char *fault = NULL;
    if (kind == HEAD_REQUEST)
        fault = parse_request_line(cut_line(&text), head);
    else if (kind == HEAD_RESPONSE)
        fault = parse_status_line(cut_line(&text), head);
    if (fault)
        return fault;

    size_t count = 0;
    for (struct span rest = text; cut_line(&rest).length;)
        count++;
    if (count > HTTP_MAX_FIELDS)
        return "more than 1,024 headers";
    head->fields = must(calloc(count + 1, sizeof *head->fields));
    while (!fault && head->count < count)
        fault = parse_field(cut_line(&text), kind, &head->fields[head->count++]);
    return fault;
}

void head_free(struct head *head)
{
    free(head->fields);
}

size_t head_find(const struct head *head, const char *name, struct span *value)
{
    size_t count = 0;
    for (size_t i = 0; i < head->count; i++) {
        if (!span_is(head->fields[i].name, name))
            continue;
        count++;
        if (value)
            *value = head->fields[i].value;
    }
    return count;
}

bool head_lists(const struct head *head, const char *name, const char *word)
{
    for (size_t i = 0; i < head->count; i++) {
        if (!span_is(head->fields[i].name, name))
            continue;
        for (struct span rest = head->fields[i].value; rest.length;)
            if (span_is(span_trimmed(span_cut(&rest, ',')), word))
                return true;
    }
    return false;
}

void head_drop(struct head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++)
        if (span_is(head->fields[i].name, name))
            head->fields[i].name.length = 0;
}

void head_add_fields(const struct head *head, struct buffer *out)
{
    for (size_t i = 0; i < head->count; i++) {
        if (!head->fields[i].name.length)
            continue;
        buffer_append(out, head->fields[i].line.data, head->fields[i].line.length);
        buffer_add(out, "\r\n");
    }
}

void head_add_request(const struct head *head, struct buffer *out)
{
    buffer_format(out, "%.*s %.*s %.*s\r\n", (int)head->method.length, head->method.data,
                  (int)head->target.length, head->target.data, (int)head->version.length,
                  head->version.data);
    head_add_fields(head, out);
}

/* Some servers state one length twice, which clients accept. */
static bool lengths_agree(const struct head *head, struct span length)
{
    for (size_t i = 0; i < head->count; i++) {
        const struct head_field *field = &head->fields[i];
        if (span_is(field->name, "content-length") &&
            (field->value.length != length.length ||
             memcmp(field->value.data, length.data, length.length) != 0))
            return false;
    }
    return true;
}

const char *head_framing(const struct head *head, enum framing *framing, uint64_t *length)
{
    struct span coding = {0}, digits = {0};
    size_t codings = head_find(head, "transfer-encoding", &coding);
    size_t lengths = head_find(head, "content-length", &digits);
    *length = 0;
    *framing = codings ? FRAMING_CHUNKED : lengths ? FRAMING_LENGTH : FRAMING_UNSTATED;
    if (codings && lengths)
        return "both Content-Length and Transfer-Encoding";
    if (codings && head->is_old)
        return "Transfer-Encoding in HTTP/1.0";
    if (codings > 1 || (codings && !span_is(coding, "chunked")))
        return "a Transfer-Encoding other than chunked";
    if (lengths > 1 && !(head->status && lengths_agree(head, digits)))
        return "more than one Content-Length";
    if (lengths && !span_decimal(digits, length))
        return "a malformed Content-Length";
    return NULL;
}

const char *head_chunk_size(struct span line, uint64_t *size)
{
    const char *fault = "a malformed chunk";
    if (line.length < 3 || line.data[line.length - 2] != '\r')
        return fault;
    line.length -= 2;
    if (span_has_control(line) || !isxdigit((unsigned char)line.data[0]))
        return fault;
    struct span digits = span_trimmed(span_cut(&line, ';'));
    *size = 0;
    for (size_t i = 0; i < digits.length; i++) {
        int digit = tolower((unsigned char)digits.data[i]);
        if (!isxdigit(digit) || *size >= MAX_CHUNK_SIZE / 16)
            return fault;
        *size = *size * 16 + (uint64_t)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    return NULL;
}

/* Takes `name`, `name:port` or `[address]:port`. An address loses its brackets. */
static bool parse_authority(struct span rest, char host[HEAD_MAX_HOST + 1])
{
    bool is_bracketed = rest.length && rest.data[0] == '[';
    if (is_bracketed && !memchr(rest.data, ']', rest.length))
        return false;
    struct span name = span_cut(&rest, is_bracketed ? ']' : ':');
    if (is_bracketed) {
        name = after(name, 1);
        if (!memchr(name.data, ':', name.length) || span_cut(&rest, ':').length)
            return false;
    } else if (name.length > 1 && name.data[name.length - 1] == '.') {
        name.length--;
    }
    uint64_t port;
    if (!name.length || name.length > HEAD_MAX_HOST ||
        (rest.length && (!span_decimal(rest, &port) || port > UINT16_MAX)))
        return false;
    for (size_t i = 0; i < name.length; i++) {
        if (!is_among(name.data[i], is_bracketed ? ":." : "-._"))
            return false;
        host[i] = (char)tolower((unsigned char)name.data[i]);
    }
    host[name.length] = '\0';
    return true;
}

static bool parse_target(const struct head *head, char host[HEAD_MAX_HOST + 1])
{
    struct span rest = head->target;
    if (span_is(head->method, "CONNECT"))
        return parse_authority(rest, host);
    if (rest.data[0] == '/' || span_is(rest, "*"))
        return true;

    struct span scheme = span_cut(&rest, ':');
    if (!is_token(scheme) || rest.length < 2 || memcmp(rest.data, "//", 2) != 0)
        return false;
    rest = after(rest, 2);
    struct span authority = span_cut(&rest, '/');
    /* Servers differ on whether `?` ends the authority, if an `@` follows. */
    return !memchr(authority.data, '@', authority.length) &&
           parse_authority(span_cut(&authority, '?'), host);
}

const char *head_hosts(const struct head *head, char field[HEAD_MAX_HOST + 1],
                       char target[HEAD_MAX_HOST + 1])
{
    struct span value = {0};
    field[0] = target[0] = '\0';
    if (head_find(head, "host", &value) > 1)
        return "more than one Host";
    if (value.length && !parse_authority(value, field))
        return "a malformed Host";
    return parse_target(head, target) ? NULL : "a malformed request target";
}

/* Splits a target into its authority, which may be empty, and the rest. */
static struct span cut_authority(const struct head *head, struct span *rest)
{
    *rest = head->target;
    if (span_is(head->method, "CONNECT"))
        return span_take(rest, rest->length);
    if (rest->data[0] == '/' || span_is(*rest, "*"))
        return span_take(rest, 0);
    span_cut(rest, ':');
    span_take(rest, strlen("//"));
    size_t length = 0;
    while (length < rest->length && rest->data[length] != '/' && rest->data[length] != '?')
        length++;
    return span_take(rest, length);
}

struct span head_path_and_query(const struct head *head)
{
    struct span path;
    cut_authority(head, &path);
    return path;
}

int head_target_port(const struct head *head)
{
    struct span path, target = head->target;
    struct span rest = cut_authority(head, &path);
    if (!rest.length)
        return 0;
    if (rest.data[0] == '[')
        span_cut(&rest, ']');
    span_cut(&rest, ':');
    uint64_t port;
    if (span_decimal(rest, &port) && port)
        return (int)port;
    return span_is(span_cut(&target, ':'), "http") ? HTTP_PORT : HTTPS_PORT;
}
