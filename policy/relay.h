/* The settings of proxies, TLS termination and masked credentials. Strings live with the policy. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct policy;

enum {
    POLICY_MAX_MASKS = 256,
    POLICY_MAX_WORDS = 1000, /* in each list below */
};

struct policy_words {
    const char **items;
    size_t count;
};

/* What to do if a mask's `extract` matches nothing. */
enum policy_no_match {
    NO_MATCH_ERROR,
    NO_MATCH_WARN,
    NO_MATCH_DENY,
};

struct policy_mask {
    const char *variable; /* or NULL for a file */
    const char *path;     /* absolute, but not resolved */
    const char *extract;  /* or NULL */
    enum policy_no_match on_no_match;
    bool denies_on_fault; /* what cannot be masked is denied, and the run goes on */
    bool has_hosts;       /* if false, every allowed domain gets the real value */
    struct policy_words hosts;
    const char *source;
};

/* A setting that was not given is zero. */
struct policy_relay {
    int http_proxy_port; /* both are among the allowed local ports */
    int socks_proxy_port;
    const char *parent_http;
    const char *parent_https;
    const char *no_proxy;

    bool terminates_tls;
    const char *ca_cert_path; /* absolute, and given with its key, which is a RULE_SECRET */
    const char *ca_key_path;
    struct policy_words excluded_domains;
    struct policy_words extra_ca_paths;

    struct policy_mask *masks;
    size_t mask_count;
};

const struct policy_relay *policy_relay(const struct policy *policy);

/* Whether a list of entries, spelled as in allowedDomains, covers a name or address on a port. */
bool policy_words_cover(const struct policy_words *entries, const char *host, int port);
