/* The syntax of HTTP/1 heads, trailers and chunk lines (RFC 9112). */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/span.h"

#define HEAD_MAX_HOST 255

struct head_field {
    struct span name;  /* empty once the field is dropped */
    struct span value; /* without the blanks around it */
    struct span line;  /* without its end */
};

enum head_kind {
    HEAD_REQUEST,
    HEAD_RESPONSE,
    HEAD_TRAILERS,
};

enum framing {
    FRAMING_UNSTATED,
    FRAMING_LENGTH,
    FRAMING_CHUNKED,
};

/* Points into the text that it was parsed from. */
struct head {
    struct span method, target, version;
    int status;
    bool is_old; /* HTTP/1.0 */
    struct head_field *fields;
    size_t count;
};

#define AUTO_HEAD CLEANUP(head_free)

bool head_is_token_byte(char byte);
/* Compares without regard to case. */
bool span_is(struct span span, const char *text);
/* A tab does not count. */
bool span_has_control(struct span span);
bool span_decimal(struct span digits, uint64_t *number);
struct span span_trimmed(struct span span);
/* Each splits off the front: up to `most` bytes, or all before a separator, which is dropped. */
struct span span_take(struct span *rest, uint64_t most);
struct span span_cut(struct span *rest, char separator);

/* The functions that return a string return NULL, or what is wrong in a few words. */

/* `text` ends with its first empty line. */
const char *head_parse(struct span text, enum head_kind kind, struct head *head);
void head_free(struct head *head);

const char *head_framing(const struct head *head, enum framing *framing, uint64_t *length);
const char *head_chunk_size(struct span line, uint64_t *size);

/* The host in a request's Host field and the one in its target: in lower case, or "". */
const char *head_hosts(const struct head *head, char field[HEAD_MAX_HOST + 1],
                       char target[HEAD_MAX_HOST + 1]);

/* After head_hosts: a request's target without scheme and authority. It may be empty. */
struct span head_path_and_query(const struct head *head);
/* After head_hosts: the port that the target gives or implies, or 0 if it names no host. */
int head_target_port(const struct head *head);

/* How many fields have a name. `value`, unless NULL, gets the last one's. */
size_t head_find(const struct head *head, const char *name, struct span *value);
/* Whether a field with a name has `word` in its comma-separated list. */
bool head_lists(const struct head *head, const char *name, const char *word);
void head_drop(struct head *head, const char *name);

/* Both add the lines that were not dropped, each with CRLF, but not the final empty line. */
void head_add_fields(const struct head *head, struct buffer *out);
void head_add_request(const struct head *head, struct buffer *out);
