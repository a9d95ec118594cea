/*
 * The input is a conversation: a byte of options, then turns of the client and the server, split
 * at 0xfe. A second filter must find no other host in what the first passes on, and a text that
 * the masks have been through must hold no real value, however it is split.
 */
#include "supervisor/relay/http/http.h"
#include "supervisor/credentials/masks.h"

#define REAL "real/\"value"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool allows(void *context, const char *host)
{
    (void)context;
    return !strcmp(host, "a.test");
}

/* The rules are given a path, never the scheme or host of an absolute target. */
static bool admits(void *context, const struct http_summary *request, struct buffer *why)
{
    (void)context;
    struct span target = request->target;
    if ((target.length && !strchr("/?*", target.data[0])) ||
        !request->target_host[0] != !request->target_port)
        abort();
    buffer_add(why, "a method that is overridden");
    return !request->has_override;
}

/* In the input, 0xfd is the stand-in. */
static void add_turn(struct buffer *text, const char *at, const char *end, const char *stand_in)
{
    for (; at < end; at++)
        if (*at == '\xfd')
            buffer_add(text, stand_in);
        else
            buffer_add_char(text, *at);
}

static int feed(struct http *http, enum http_side side, const struct buffer *text, size_t step,
                struct buffer *out)
{
    int error = 0;
    for (size_t at = 0; at < text->length && !error; at += step)
        error = http_feed(http, side, text->data + at,
                          step < text->length - at ? step : text->length - at, out);
    return error;
}

static void check_again(struct http *second, enum http_side side, const struct buffer *passed)
{
    AUTO_BUFFER struct buffer again = {0};
    int error = http_feed(second, side, passed->data, passed->length, &again);
    if (error == -EACCES)
        abort();
}

static void check_hiding(const struct swap *swap, const char *text, size_t length, size_t step)
{
    AUTO_BUFFER struct buffer whole = {0}, tail = {0}, pieces = {0};
    swap_text(swap, text, length, &whole);
    for (size_t at = 0; at < length; at += step)
        swap_piece(swap, &tail, text + at, step < length - at ? step : length - at, &pieces);
    swap_finish(swap, &tail, &pieces);
    if (pieces.length != length || whole.length != length ||
        memcmp(buffer_text(&whole), buffer_text(&pieces), length) != 0 ||
        memmem(buffer_text(&whole), length, REAL, strlen(REAL)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct masks *masks;
    static struct buffer stand_in;
    if (!masks) {
        masks = masks_new();
        masks_add(masks, REAL, strlen(REAL), NULL);
        swap_text(masks_hiding(masks), REAL, strlen(REAL), &stand_in);
    }
    if (!size)
        return 0;
    const char *at = (const char *)data + 1, *end = (const char *)data + size;
    size_t step = 1 + data[0] / 2U;
    http_guess(at, size - 1);
    check_hiding(masks_hiding(masks), at, size - 1, step);

    bool is_masked = data[0] & 1;
    struct http *http = http_new(
        &(struct http_rules){allows, NULL, is_masked ? masks : NULL, "a.test", .admits = admits,
                             .judges_paths = data[0] & 2, .closes_after_body = data[0] & 2});
    struct http *second = http_new(&(struct http_rules){allows});
    int error = 0;
    for (enum http_side side = HTTP_CLIENT; at < end && !error; side = !side) {
        const char *stop = memchr(at, '\xfe', (size_t)(end - at)) ?: end;
        AUTO_BUFFER struct buffer text = {0}, out = {0};
        add_turn(&text, at, stop, stand_in.data);
        at = stop + (stop < end);
        error = feed(http, side, &text, step, &out);
        check_again(second, side, &out);
        if (at == end)
            http_end(http, side, &out);
        http_add_refusal(http, &out);
    }
    http_free(second);
    http_free(http);
    return 0;
}
