#include "policy/base/json_writer.h"
#include "policy/base/quote.h"

#include <inttypes.h>

static void begin_value(struct buffer *out, const char *key)
{
    if (out->length && !strchr("[{\n", out->data[out->length - 1]))
        buffer_add_char(out, ',');
    if (key) {
        buffer_add_char(out, '"');
        buffer_add(out, key);
        buffer_add(out, "\":");
    }
}

void json_open(struct buffer *out, const char *key, char bracket)
{
    begin_value(out, key);
    buffer_add_char(out, bracket);
}

void json_close(struct buffer *out, char bracket)
{
    buffer_add_char(out, bracket);
}

void json_put_string(struct buffer *out, const char *key, const char *value)
{
    begin_value(out, key);
    if (value)
        quote_json(out, value);
    else
        buffer_add(out, "null");
}

void json_put_number(struct buffer *out, const char *key, int64_t value)
{
    begin_value(out, key);
    buffer_format(out, "%" PRId64, value);
}

void json_put_flag(struct buffer *out, const char *key, bool value)
{
    begin_value(out, key);
    buffer_add(out, value ? "true" : "false");
}

void json_put_string_if_set(struct buffer *out, const char *key, const char *value)
{
    if (value)
        json_put_string(out, key, value);
}

void json_put_number_if_set(struct buffer *out, const char *key, int64_t value)
{
    if (value)
        json_put_number(out, key, value);
}

void json_put_flag_if_set(struct buffer *out, const char *key, bool value)
{
    if (value)
        json_put_flag(out, key, value);
}
