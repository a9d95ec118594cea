#include "supervisor/net/dns/wire.h"

#include "policy/base/span.h"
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
};

struct dns_counts {
    size_t questions, answers, authorities, extras;
};

struct dns_record {
    size_t type, class;
    struct span data;
};

static bool read_header(struct span *from, struct dns_counts *counts)
{
    return span_read(from, QUESTION_COUNT_AT, &(struct span){0}) &&
           span_read_number(from, 2, &counts->questions) &&
           span_read_number(from, 2, &counts->answers) &&
           span_read_number(from, 2, &counts->authorities) &&
           span_read_number(from, 2, &counts->extras);
}

/* What follows the name, both in a question and in a record. */
static bool read_type(struct span *from, struct dns_record *record)
{
    return span_read_number(from, 2, &record->type) && span_read_number(from, 2, &record->class);
}

static uint8_t lower(uint8_t byte)
{
    return byte >= 'A' && byte <= 'Z' ? (uint8_t)(byte - 'A' + 'a') : byte;
}

static char *spell_label(char *text, struct span label, struct dns_query *query)
{
    for (size_t i = 0; i < label.length; i++) {
        uint8_t byte = lower((uint8_t)label.data[i]);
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

/* A question's name is the first in the message, so it cannot hold a compression pointer. */
static bool read_name(struct span *from, struct dns_query *query)
{
    char *text = query->name;
    query->is_host_name = true;
    struct span label;
    for (size_t size = 1;; size += 1 + label.length) {
        if (!span_read_vector(from, 1, &label) || label.length > NS_MAXLABEL ||
            size + label.length > DNS_MAX_NAME_SIZE)
            return false;
        if (!label.length)
            break;
        if (text != query->name)
            *text++ = '.';
        text = spell_label(text, label, query);
    }
    if (text == query->name) {
        *text++ = '.';
        query->is_host_name = false;
    }
    *text = '\0';
    return true;
}

int dns_parse_query(const uint8_t *bytes, size_t size, struct dns_query *query)
{
    struct span rest = {(const char *)bytes, size};
    struct dns_counts counts;
    if (!read_header(&rest, &counts) || bytes[2] & IS_REPLY)
        return -EINVAL;
    *query = (struct dns_query){.head_size = DNS_HEADER_SIZE, .datagram_limit = NS_PACKETSZ};
    memcpy(query->head, bytes, DNS_HEADER_SIZE);
    if (bytes[2] & OPCODE_BITS)
        return DNS_NOT_IMPLEMENTED;

    struct dns_record question, extra;
    if (counts.questions != 1 || !read_name(&rest, query) || !read_type(&rest, &question))
        return DNS_FORMAT_ERROR;
    query->type = (uint16_t)question.type;
    query->head_size = size - rest.length;
    memcpy(query->head, bytes, query->head_size);
    if (question.class != ns_c_in || query->type == ns_t_axfr || query->type == ns_t_ixfr)
        return DNS_NOT_IMPLEMENTED;

    /* An EDNS record has the root for its name, and the client's limit in place of a class. */
    size_t name_size;
    if (counts.extras && rest.length > NS_RRFIXEDSZ && span_read_number(&rest, 1, &name_size) &&
        name_size == 0 && read_type(&rest, &extra) && extra.type == ns_t_opt)
        query->datagram_limit = MAX(extra.class, NS_PACKETSZ);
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
    struct dns_counts counts;
    if (size < query->head_size ||
        !read_header(&(struct span){(const char *)reply, size}, &counts) || counts.questions != 1)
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

/* A name ends with an empty label, or with a compression pointer of two bytes. */
static bool skip_name(struct span *from)
{
    for (size_t length; span_read_number(from, 1, &length);) {
        if (length == 0 || length > NS_MAXLABEL)
            return length == 0 || span_read(from, 1, &(struct span){0});
        if (!span_read(from, length, &(struct span){0}))
            break;
    }
    return false;
}

void dns_each_address(const uint8_t *reply, size_t size, dns_address_visitor *visit, void *context)
{
    struct span rest = {(const char *)reply, size}, time_to_live;
    struct dns_counts counts;
    struct dns_record record;
    if (!read_header(&rest, &counts) || counts.questions != 1 || !skip_name(&rest) ||
        !read_type(&rest, &record))
        return;

    while (counts.answers-- && skip_name(&rest) && read_type(&rest, &record) &&
           span_read(&rest, 4, &time_to_live) && span_read_vector(&rest, 2, &record.data)) {
        struct in6_addr ip;
        if (record.type == ns_t_a && record.data.length == NS_INADDRSZ)
            ip = ip_from_v4(record.data.data);
        else if (record.type == ns_t_aaaa && record.data.length == sizeof(ip))
            memcpy(&ip, record.data.data, sizeof(ip));
        else
            continue;
        if (record.class == ns_c_in)
            visit(&ip, context);
    }
}
