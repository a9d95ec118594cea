#include "supervisor/relay/request.h"

#include "supervisor/credentials/masks.h"

#include <stdio.h>

/* A program may have a real value from elsewhere. It is hidden first, so a cut leaves no part. */
static bool copy_hidden(char *into, size_t size, struct span text, const struct masks *masks)
{
    AUTO_BUFFER struct buffer hidden = {0};
    if (masks)
        swap_text(masks_hiding(masks), text.data, text.length, &hidden);
    else
        buffer_append(&hidden, text.data, text.length);
    snprintf(into, size, "%s", buffer_text(&hidden));
    return hidden.length < size;
}

static bool copy_host(char into[static DOMAIN_MAX_NAME + 1], const char *host)
{
    return snprintf(into, DOMAIN_MAX_NAME + 1, "%s", host) <= DOMAIN_MAX_NAME;
}

int request_ask(int link, struct link_message *message, const struct masks *masks,
                const struct http_summary *summary, struct buffer *why)
{
    struct link_request request = {.target_port = (uint16_t)summary->target_port,
                                   .has_body = summary->has_body,
                                   .has_override = summary->has_override,
                                   .is_upgrade = summary->is_upgrade,
                                   .is_host_refused = summary->is_host_refused};
    request.is_cut |= !copy_hidden(request.method, sizeof(request.method), summary->method, masks);
    request.is_cut |= !copy_hidden(request.target, sizeof(request.target), summary->target, masks);
    request.is_cut |= !copy_host(request.host, summary->host);
    request.is_cut |= !copy_host(request.target_host, summary->target_host);

    message->kind = LINK_REQUEST;
    int error = link_ask_request(link, message, &request, why);
    if (error < 0 && !why->length)
        buffer_format(why, "the request could not be judged: %s", strerrordesc_np(-error));
    return error;
}
