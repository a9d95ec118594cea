#include "supervisor/relay/hello.h"

#include "policy/base/span.h"

#include <ctype.h>

enum {
    RECORD_CHANGE_CIPHER = 20,
    RECORD_ALERT = 21,
    RECORD_DATA = 23,
    MAJOR_VERSION = 3,
    LAX_MAJOR_VERSIONS = 0x10, /* Go's servers accept any lower one in a first record */
    SSL2_LENGTH_MARK = 0x80,
    MESSAGE_HEAD_SIZE = 4,
    CLIENT_HELLO = 1,
    SERVER_HELLO = 2,
    VERSION_SIZE = 2,
    RANDOM_SIZE = 32,
    EXTENSION_SERVER_NAME = 0,
    NAME_TYPE_HOST = 0,
};

/* The "random" field that marks a HelloRetryRequest: RFC 8446, section 4.1.3. */
static const uint8_t retry_random[RANDOM_SIZE] = {
    0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11, 0xbe, 0x1d, 0x8c, 0x02, 0x1e, 0x65, 0xb8, 0x91,
    0xc2, 0xa2, 0x11, 0x16, 0x7a, 0xbb, 0x8c, 0x5e, 0x07, 0x9e, 0x09, 0xe2, 0xc8, 0xa8, 0x33, 0x9c};

static enum guess guess_by(bool is_known, bool is_tls)
{
    if (!is_known)
        return GUESS_MAYBE;
    return is_tls ? GUESS_YES : GUESS_NO;
}

enum guess hello_guess(const uint8_t *first_bytes, size_t length)
{
    const uint8_t *at = first_bytes;
    if (length == 0)
        return GUESS_MAYBE;
    /* An SSL 2 hello has no room for a name, yet servers still go on from it to TLS. */
    if (at[0] & SSL2_LENGTH_MARK) {
        if (length > 2 && at[2] != CLIENT_HELLO)
            return GUESS_NO;
        return guess_by(length > 3, length > 3 && at[3] == MAJOR_VERSION);
    }
    if (at[0] < RECORD_CHANGE_CIPHER || at[0] > RECORD_DATA)
        return GUESS_NO;
    if (length == 1 || at[1] == MAJOR_VERSION || at[1] >= LAX_MAJOR_VERSIONS)
        return guess_by(length > 1, length > 1 && at[1] == MAJOR_VERSION);
    if (at[0] != HELLO_RECORD_HANDSHAKE && at[0] != RECORD_ALERT)
        return GUESS_NO;
    /* Servers skip a warning alert, whose first byte is the same as a hello's. */
    bool is_known = length > HELLO_RECORD_HEAD_SIZE;
    return guess_by(is_known, is_known && at[HELLO_RECORD_HEAD_SIZE] == CLIENT_HELLO);
}

size_t hello_record_length(const uint8_t head[static HELLO_RECORD_HEAD_SIZE])
{
    return (size_t)head[3] << 8 | head[4];
}

static bool read_name(struct span extension, char name[static DOMAIN_MAX_NAME + 1])
{
    struct span list, text;
    size_t type;
    if (!span_read_vector(&extension, 2, &list) || extension.length ||
        !span_read_number(&list, 1, &type) || type != NAME_TYPE_HOST ||
        !span_read_vector(&list, 2, &text) || list.length)
        return false;
    for (size_t i = 0; i < text.length; i++)
        if (!isascii(text.data[i]) || !isgraph(text.data[i]))
            return false;
    AUTO_FREE char *given = must(strndup(text.data, text.length));
    return domain_normalize(given, name);
}

static bool read_body(struct span body, char name[static DOMAIN_MAX_NAME + 1])
{
    struct span fixed, session, ciphers, compressions, extensions = {0};
    if (!span_read(&body, VERSION_SIZE + RANDOM_SIZE, &fixed) ||
        !span_read_vector(&body, 1, &session) || !span_read_vector(&body, 2, &ciphers) ||
        !span_read_vector(&body, 1, &compressions) ||
        (body.length && !span_read_vector(&body, 2, &extensions)) || body.length)
        return false;

    while (extensions.length) {
        size_t type;
        struct span extension;
        if (!span_read_number(&extensions, 2, &type) ||
            !span_read_vector(&extensions, 2, &extension))
            return false;
        if (type == EXTENSION_SERVER_NAME && (name[0] || !read_name(extension, name)))
            return false;
    }
    return true;
}

static int read_message(struct hello *hello)
{
    struct span message = {hello->message.data, hello->message.length};
    size_t type, size;
    if (!span_read_number(&message, 1, &type) || type != CLIENT_HELLO)
        return -EBADMSG;
    if (!span_read_number(&message, MESSAGE_HEAD_SIZE - 1, &size))
        return -EAGAIN;
    if (size > HELLO_MAX_SIZE)
        return -EMSGSIZE;
    if (message.length < size)
        return -EAGAIN;
    return message.length == size && read_body(message, hello->name) ? 0 : -EBADMSG;
}

int hello_read(struct hello *hello, const uint8_t *records, size_t length)
{
    int error = -EAGAIN;
    while (error == -EAGAIN && length > hello->taken) {
        const uint8_t *head = records + hello->taken;
        if (head[0] != HELLO_RECORD_HANDSHAKE)
            return -EBADMSG;
        if (length - hello->taken < HELLO_RECORD_HEAD_SIZE)
            break;
        size_t size = hello_record_length(head);
        size_t end = hello->taken + HELLO_RECORD_HEAD_SIZE + size;
        if (size == 0)
            return -EBADMSG;
        if (end > HELLO_MAX_RECORDS_SIZE)
            return -EMSGSIZE;
        if (end > length)
            break;
        buffer_append(&hello->message, head + HELLO_RECORD_HEAD_SIZE, size);
        hello->taken = end;
        error = read_message(hello);
    }
    return error;
}

void hello_clear(struct hello *hello)
{
    buffer_free(&hello->message);
    *hello = (struct hello){0};
}

bool hello_reply_is_final(struct hello_reply *reply, const uint8_t *bytes, size_t length)
{
    for (size_t i = 0; i < length && reply->prefix_length < sizeof(reply->prefix); i++) {
        if (reply->left) {
            reply->left--;
            if (reply->head[0] == HELLO_RECORD_HANDSHAKE)
                reply->prefix[reply->prefix_length++] = bytes[i];
            continue;
        }
        reply->head[reply->head_length++] = bytes[i];
        if (reply->head_length == sizeof(reply->head)) {
            reply->head_length = 0;
            reply->left = hello_record_length(reply->head);
        }
    }
    return reply->prefix_length == sizeof(reply->prefix) && reply->prefix[0] == SERVER_HELLO &&
           memcmp(reply->prefix + MESSAGE_HEAD_SIZE + VERSION_SIZE, retry_random, RANDOM_SIZE) != 0;
}
