/* Explains one HTTP request, which has no body if it is a GET or HEAD. */
#pragma once

#include "supervisor/explain/explain.h"

struct asked_request {
    struct domain host; /* one name or address, with its port */
    bool is_tls;
    char method[32];
    const char *target; /* points into the question */
};

/* Reads "METHOD URL". A URL with no scheme is https. On -EINVAL, the cause is added to `why`. */
int explain_parse_request(const char *question, struct asked_request *asked, struct buffer *why);

/* Goes on from what explain_host has said of the request's host. */
void explain_request(const struct policy *policy, const struct asked_request *asked,
                     struct explanation *explanation);
