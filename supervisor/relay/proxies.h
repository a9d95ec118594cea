/* The upstream HTTP proxies: which there are, and what goes through them. Makes no system call. */
#pragma once

#include "policy/net/domain.h"
#include "policy/policy.h"

enum {
    PROXY_MAX_URL = 8 << 10,
    PROXY_MAX_EXCEPTIONS_SIZE = 128 << 10,
    PROXY_PLAIN_PORT = 80, /* the one whose traffic goes to the `http` proxy */
};

struct proxy {
    char host[DOMAIN_MAX_NAME + 1]; /* a name or an address; "" if there is no such proxy */
    uint16_t port;
    char *credentials; /* in base 64, or NULL */
};

struct proxies {
    struct proxy http;
    struct proxy https;
    struct buffer exceptions; /* of struct domain; a name covers those below it too */
    char *fault; /* why a variable cannot be used, so that nothing may go out; or NULL */
};

/* Reads `[http://][USER:PASSWORD@]HOST[:PORT][/]`. On -EINVAL, `why` has the cause, not the URL. */
int proxy_parse(const char *url, struct proxy *proxy, const char **why);

/* Adds the entries of a no_proxy list. Like other programs, it skips those that it cannot read. */
int proxies_add_exceptions(struct proxies *proxies, const char *list);

/* From the settings, or else the environment. Says why if the settings are wrong. */
int proxies_load(const struct policy *policy, struct proxies *proxies);
void proxies_forget_credentials(struct proxies *proxies);
void proxies_free(struct proxies *proxies);

/* Unsets the proxy variables, and sets them again for httpProxyPort and socksProxyPort. */
int proxies_prepare_environment(const struct policy *policy);

/* The proxy for a port, exceptions aside, or NULL. */
const struct proxy *proxies_for_port(const struct proxies *proxies, int port);

/* Whether a name or an address, either of which may be NULL, is reached without a proxy. */
bool proxies_except(const struct proxies *proxies, const char *name, const struct in6_addr *ip,
                    int port);
