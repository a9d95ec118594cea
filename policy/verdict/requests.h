/*
 * Verdicts on single HTTP requests, for a run's relay, `explain` and `replay`. They come after the
 * verdict on the connection, and can only narrow it. policy_check_name and policy_check_address
 * already admit a host that an allow on requests names, and refuse one that denyRead covers whole.
 *
 * These rules never change during a run: no grant, answer or new domain list touches them. So the
 * policy that the run started with will do. Nothing here makes a system call.
 */
#pragma once

#include "policy/policy.h"

/* Where a request or a connection goes. The rules for each field that is not NULL must all hold. */
struct request_place {
    const char *host; /* the name or address that the client gave, without a port */
    uint16_t port;    /* of the connection, whatever the client says */
    /*
     * The name by which the connection was allowed. A server may ignore `host`, so leave this out
     * only if `host` is known to be a name of the same address.
     */
    const char *server;
    const char *address; /* of the connection; only the rules that name an address apply to it */
};

struct request {
    struct request_place place;
    const char *method;
    const char *target; /* as the client spelled it, with the query; origin or absolute form */
    bool has_body;      /* or may have one: it is chunked, or its length is not 0 */
    bool has_override;  /* a header for which verdict_is_override_header holds */
    bool is_upgrade;
};

/* If no rule on requests bears on it, it is allowed by BUILTIN(NO_REQUEST_RULE). */
struct verdict verdict_request(const struct policy *policy, const struct request *request);

/*
 * Whether a connection may carry what stile cannot read as requests: TLS that is not terminated,
 * another protocol, or datagrams. A refusal names the rule that needs to see the requests.
 */
struct verdict verdict_unseen(const struct policy *policy, const struct request_place *place);

/* Whether either function above can refuse anything under this policy. */
bool verdict_has_request_rules(const struct policy *policy);

/* Whether a header's name is `known`, given in lower case. As in CGI, "_" counts as "-". */
bool verdict_is_header(const char *name, size_t length, const char *known);

/* Whether a header's name is one by which servers let a client replace the method. */
bool verdict_is_override_header(const char *name, size_t length);
