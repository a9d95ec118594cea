#include "supervisor/net/dns/wire.h"

#include "policy/net/address.h"

#include <arpa/nameser.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    /* In the third and fourth byte of the header. */
    IS_REPLY = 0x80,
    OPCODE_BITS = 0x78,
    IS_TRUNCATED = 0x02,
    WANTS_RECURSION = 0x01,
    HAS_RECURSION = 0x80,

    QUESTION_COUNT_AT = 4,
    ANSWER_COUNT_AT = 6,
    EXTRA_COUNT_AT = 10,
};

static uint16_t number_at(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static uint8_t lower(uint8_t byte)
{
    return byte >= 'A' && byte <= 'Z' ? (uint8_t)(byte - 'A' + 'a') : byte;
}

static char *spell_label(char *text, const uint8_t *label, struct dns_query *query)
{
    for (size_t i = 1; i <= label[0]; i++) {
        uint8_t byte = lower(label[i]);
        if ((byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '-' ||
            byte == '_') {
            *text++ = (char)byte;
        } else {
            text += snprintf(text, sizeof("\\DDD"), "\\%03u", byte);
            query->is_host_name = false;
        }
    }
    return text;
}

/* Returns the offset after the question's name, or 0. The first name has nothing to point back to.
 */
static size_t parse_name(const uint8_t *bytes, size_t size, struct dns_query *query)
{
    size_t end = MIN(size, DNS_HEADER_SIZE + DNS_MAX_NAME_SIZE);
    size_t at = DNS_HEADER_SIZE;
    char *text = query->name;
    query->is_host_name = true;
    for (; at < end && bytes[at]; at += 1U + bytes[at]) {
        if (bytes[at] > NS_MAXLABEL || at + 1 + bytes[at] >= end)
            return 0;
        if (text != query->name)
            *text++ = '.';
        text = spell_label(text, bytes + at, query);
    }
    if (text == query->name) {
        *text++ = '.';
        query->is_host_name = false;
    }
    *text = '\0';
    return at < end ? at + 1 : 0;
}

int dns_parse_query(const uint8_t *bytes, size_t size, struct dns_query *query)
{
    if (size < DNS_HEADER_SIZE || bytes[2] & IS_REPLY)
        return -EINVAL;
    *query = (struct dns_query){.head_size = DNS_HEADER_SIZE, .datagram_limit = NS_PACKETSZ};
    memcpy(query->head, bytes, DNS_HEADER_SIZE);
    if (bytes[2] & OPCODE_BITS)
        return DNS_NOT_IMPLEMENTED;

    size_t at = number_at(bytes + QUESTION_COUNT_AT) == 1 ? parse_name(bytes, size, query) : 0;
    if (!at || size - at < NS_QFIXEDSZ)
        return DNS_FORMAT_ERROR;
    query->type = number_at(bytes + at);
    query->head_size = at + NS_QFIXEDSZ;
    memcpy(query->head, bytes, query->head_size);
    if (number_at(bytes + at + 2) != ns_c_in || query->type == ns_t_axfr ||
        query->type == ns_t_ixfr)
        return DNS_NOT_IMPLEMENTED;

    const uint8_t *extra = bytes + query->head_size;
    if (number_at(bytes + EXTRA_COUNT_AT) && size - query->head_size > NS_RRFIXEDSZ && !extra[0] &&
        number_at(extra + 1) == ns_t_opt)
        query->datagram_limit = MAX(number_at(extra + 3), NS_PACKETSZ);
    return DNS_NO_ERROR;
}

static void add_head(struct buffer *out, const struct dns_query *query, int flags, int code)
{
    const uint8_t *asked = query->head;
    uint8_t header[DNS_HEADER_SIZE] = {
        asked[0],
        asked[1],
        (uint8_t)(IS_REPLY | flags | (asked[2] & (OPCODE_BITS | WANTS_RECURSION))),
        (uint8_t)(HAS_RECURSION | code),
        [QUESTION_COUNT_AT + 1] = query->head_size > DNS_HEADER_SIZE,
    };
    buffer_append(out, header, sizeof(header));
    buffer_append(out, asked + DNS_HEADER_SIZE, query->head_size - DNS_HEADER_SIZE);
}

void dns_add_empty_reply(struct buffer *out, const struct dns_query *query, enum dns_code code)
{
    add_head(out, query, 0, (int)code);
}

void dns_add_address_reply(struct buffer *out, const struct dns_query *query,
                           const struct in6_addr *ip)
{
    /* The question's name by reference, the type, the class, the time to live and the size. */
    static const uint8_t record[] = {
        NS_CMPRSFLGS, DNS_HEADER_SIZE, 0, ns_t_a, 0, ns_c_in, 0, 0, 0, 0, 0, NS_INADDRSZ};
    size_t start = out->length;
    add_head(out, query, 0, DNS_NO_ERROR);
    if (query->type != ns_t_a)
        return;
    out->data[start + ANSWER_COUNT_AT + 1] = 1;
    buffer_append(out, record, sizeof(record));
    buffer_append(out, &ip->s6_addr[12], NS_INADDRSZ);
}

int dns_add_reply(struct buffer *out, const struct dns_query *query, const uint8_t *reply,
                  size_t size, size_t limit)
{
    if (size < query->head_size || number_at(reply + QUESTION_COUNT_AT) != 1)
        return -EBADMSG;
    for (size_t at = DNS_HEADER_SIZE; at < query->head_size; at++)
        if (lower(reply[at]) != lower(query->head[at]))
            return -EBADMSG;
    if (size > limit) {
        add_head(out, query, IS_TRUNCATED, DNS_NO_ERROR);
        return 0;
    }

    /* Clients match the identifier, and some the case in which they spelled the name. */
    buffer_append(out, query->head, 2);
    buffer_append(out, reply + 2, DNS_HEADER_SIZE - 2);
    buffer_append(out, query->head + DNS_HEADER_SIZE, query->head_size - DNS_HEADER_SIZE);
    buffer_append(out, reply + query->head_size, size - query->head_size);
    return 0;
}

/* The offset after a name, which lies beyond `size` if the name is cut short. */
static size_t skip_name(const uint8_t *bytes, size_t size, size_t at)
{
    while (at < size && bytes[at] && bytes[at] <= NS_MAXLABEL)
        at += 1U + bytes[at];
    return at + (at < size && bytes[at] ? 2 : 1);
}

void dns_each_address(const uint8_t *reply, size_t size, dns_address_visitor *visit, void *context)
{
    if (size < DNS_HEADER_SIZE || number_at(reply + QUESTION_COUNT_AT) != 1)
        return;

    size_t at = skip_name(reply, size, DNS_HEADER_SIZE) + NS_QFIXEDSZ;
    for (unsigned left = number_at(reply + ANSWER_COUNT_AT); left; left--) {
        size_t data = skip_name(reply, size, at) + NS_RRFIXEDSZ;
        if (data > size)
            return;
        const uint8_t *fixed = reply + data - NS_RRFIXEDSZ;
        size_t length = number_at(fixed + 8);
        if (length > size - data)
            return;
        at = data + length;

        struct in6_addr ip;
        if (number_at(fixed) == ns_t_a && length == NS_INADDRSZ)
            ip = ip_from_v4(reply + data);
        else if (number_at(fixed) == ns_t_aaaa && length == sizeof(ip))
            memcpy(&ip, reply + data, sizeof(ip));
        else
            continue;
        if (number_at(fixed + 2) == ns_c_in)
            visit(&ip, context);
    }
}
