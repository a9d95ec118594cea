/* Guesses from a client's first bytes whether a lenient server might take them for HTTP. */
#include "supervisor/relay/http/head.h"
#include "supervisor/relay/http/http.h"

/* Every byte that some server skips before a request, or splits the request line at. */
static bool is_space(char byte)
{
    return byte && strchr(" \t\r\n\v\f\x1c\x1d\x1e\x1f\x85\xa0", byte);
}

static bool is_method(struct span word)
{
    static const char *const methods[] = {"GET",     "HEAD",  "POST",  "PUT",    "DELETE",
                                          "OPTIONS", "TRACE", "PATCH", "CONNECT"};
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (span_is(word, methods[i]))
            return true;
    return false;
}

/* HTTP/0.9 has no version. Redis and memcached also know GET, but a key is seldom like a URL. */
static bool starts_with_target(const char *at, const char *end)
{
    while (at < end && is_space(*at))
        at++;
    if (at < end && *at == '/')
        return true;
    return end - at >= 7 && (!strncasecmp(at, "http://", 7) || !strncasecmp(at, "https:/", 7));
}

static bool has_version(const char *at, const char *end)
{
    for (; end - at >= 6; at++)
        if (is_space(*at) && !strncasecmp(at + 1, "HTTP/", 5))
            return true;
    return false;
}

enum guess http_guess(const char *first_bytes, size_t length)
{
    enum guess undecided = length < HTTP_MAX_HEAD ? GUESS_MAYBE : GUESS_YES;
    if (!length)
        return undecided;
    const char *at = first_bytes, *end = first_bytes + length;
    while (at < end && is_space(*at))
        at++;
    const char *newline = memchr(at, '\n', (size_t)(end - at));
    if (newline)
        end = newline;

    struct span word = {at, 0};
    for (; at < end && head_is_token_byte(*at); at++)
        word.length++;
    if (at < end && !word.length)
        return GUESS_NO;
    if (has_version(at, end) || (is_method(word) && starts_with_target(at, end)))
        return GUESS_YES;
    if (newline || (at < end && !is_space(*at)))
        return GUESS_NO;
    /* git:// ends its first line with a NUL. */
    return !is_method(word) && memchr(at, '\0', (size_t)(end - at)) ? GUESS_NO : undecided;
}
