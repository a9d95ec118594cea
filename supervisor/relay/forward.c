#include "supervisor/relay/forward.h"

#include "supervisor/credentials/spelling.h"

#include <sys/param.h>

/* The first two would echo the proxy's credentials; the last could lead to any host. */
static const char *const refused_methods[] = {"TRACE ", "TRACK ", "CONNECT "};

const char *forward_readdress(const struct forward *forward, struct buffer *lines)
{
    const char *text = buffer_text(lines);
    const char *target = strchr(text, ' ');
    const char *fields = strstr(text, "\r\n");
    for (size_t i = 0; i < COUNT_OF(refused_methods); i++)
        if (strncasecmp(text, refused_methods[i], strlen(refused_methods[i])) == 0)
            return "a method that is not sent to the proxy";
    if (!target || !fields || target > fields || target[1] != '/')
        return "a target that is not a path, for the proxy";

    struct buffer fresh = {0};
    buffer_format(&fresh, "%.*s http://%s%.*s", (int)(target - text), text, forward->authority,
                  (int)(fields - target - 1), target + 1);
    if (forward->credentials)
        buffer_format(&fresh, "\r\nProxy-Authorization: Basic %s", forward->credentials);
    buffer_append(&fresh, fields, lines->length - (size_t)(fields - text));
    spelling_wipe(lines); /* it may hold a masked credential's real value */
    *lines = fresh;
    return NULL;
}

/* Finds the first part of the credentials that neither URL nor HTML escaping would change. */
static const char *find_mark(const char *credentials)
{
    for (const char *at = credentials; strlen(at) >= FORWARD_MARK_SIZE; at++)
        if (strcspn(at, "+/=") >= FORWARD_MARK_SIZE)
            return at;
    return NULL;
}

bool forward_sees_credentials(struct forward *forward, const char *bytes, size_t length)
{
    const char *mark = forward->credentials ? find_mark(forward->credentials) : NULL;
    if (!mark)
        return false;
    char seam[2 * FORWARD_MARK_SIZE];
    size_t count = MIN(length, FORWARD_MARK_SIZE);
    memcpy(seam, forward->recent, FORWARD_MARK_SIZE);
    memcpy(seam + FORWARD_MARK_SIZE, bytes, count);
    memcpy(forward->recent, count < length ? bytes + length - count : seam + count,
           FORWARD_MARK_SIZE);
    return memmem(seam, FORWARD_MARK_SIZE + count, mark, FORWARD_MARK_SIZE) ||
           memmem(bytes, length, mark, FORWARD_MARK_SIZE);
}
