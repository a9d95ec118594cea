#include "supervisor/relay/proxies.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "supervisor/credentials/spelling.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyz0123456789-_."
#define LOCAL_HOSTS "localhost,127.0.0.1,::1"

enum {
    DEFAULT_PORT = 80,
};

/* For each setting, the variables that are read in its absence, in order of precedence. */
static const char *const http_names[] = {"http_proxy", "HTTP_PROXY", NULL};
static const char *const https_names[] = {"https_proxy", "HTTPS_PROXY", NULL};
static const char *const all_names[] = {"all_proxy", "ALL_PROXY", NULL};
static const char *const exception_names[] = {"no_proxy", "NO_PROXY", NULL};

static char *encode_credentials(const char *text, size_t length)
{
    AUTO_WIPED struct buffer plain = {0};
    for (size_t i = 0; i < length; i++) {
        bool is_escape = text[i] == '%' && i + 2 < length && isxdigit((uint8_t)text[i + 1]) &&
                         isxdigit((uint8_t)text[i + 2]);
        if (is_escape) {
            buffer_add_char(&plain, (char)strtol((char[]){text[i + 1], text[i + 2], 0}, NULL, 16));
            i += 2;
        } else {
            buffer_add_char(&plain, text[i]);
        }
    }
    if (!memchr(text, ':', length))
        buffer_add_char(&plain, ':');
    struct buffer encoded = {0};
    spelling_add_base64(&encoded, plain.data, plain.length);
    return buffer_take(&encoded);
}

static bool is_plain_name(const char *name)
{
    return name[strspn(name, NAME_BYTES)] == '\0';
}

static const char *parse_authority(const char *text, struct proxy *proxy)
{
    AUTO_FREE char *authority = must(strndup(text, strcspn(text, "/?#")));
    bool is_v6 = authority[0] == '[';
    char *rest = is_v6 ? strchr(authority, ']') : authority + strcspn(authority, ":");
    if (!rest)
        return "its host lacks a closing bracket";
    if (is_v6)
        *rest++ = '\0';
    int port = *rest == ':' ? domain_parse_port(rest + 1) : DEFAULT_PORT;
    if (port < 0 || (*rest && *rest != ':'))
        return "its port is not a number from 1 to 65535";
    *rest = '\0';
    proxy->port = (uint16_t)port;

    if (!domain_normalize(authority + is_v6, proxy->host) ||
        !(is_v6 ? inet_pton(AF_INET6, proxy->host, &(struct in6_addr){0}) == 1
                : is_plain_name(proxy->host)))
        return "its host is neither a name nor an address";
    return NULL;
}

int proxy_parse(const char *url, struct proxy *proxy, const char **why)
{
    url += strspn(url, " \t");
    const char *start = url + strspn(url, NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZ+");
    start = text_starts_with(start, "://") ? start + strlen("://") : url;
    /* The last "@", since people leave "@" and "/" in passwords unescaped. */
    const char *at = strrchr(start, '@');

    struct proxy parsed = {0};
    if (strlen(url) > PROXY_MAX_URL)
        *why = "it is longer than 8 KiB";
    else if (start != url && strncasecmp(url, "http://", strlen("http://")) != 0)
        *why = "only http:// proxies are supported";
    else
        *why = parse_authority(at ? at + 1 : start, &parsed);
    if (*why)
        return -EINVAL;
    if (at && at > start)
        parsed.credentials = encode_credentials(start, (size_t)(at - start));
    *proxy = parsed;
    return 0;
}

static void add_exception(struct proxies *proxies, const char *entry)
{
    if (text_starts_with(entry, "*."))
        entry++;
    entry += entry[0] == '.';
    /* domain_parse wants IPv6 in brackets, but no_proxy has it bare. */
    bool is_bare_v6 = entry[0] != '[' && strchr(entry, ':') != strrchr(entry, ':');
    int length = (int)strcspn(entry, "/");
    AUTO_FREE char *text =
        is_bare_v6 ? text_format("[%.*s]%s", length, entry, entry + length) : copy_string(entry);
    AUTO_BUFFER struct buffer why = {0};
    struct domain domain;
    if (domain_parse(text, &domain, &why) == 0 || domain_parse(entry, &domain, &why) == 0)
        buffer_append(&proxies->exceptions, &domain, sizeof(domain));
}

int proxies_add_exceptions(struct proxies *proxies, const char *list)
{
    if (strlen(list) > PROXY_MAX_EXCEPTIONS_SIZE)
        return -E2BIG;
    AUTO_FREE char *copy = copy_string(list);
    char *rest = copy;
    for (const char *entry; (entry = strsep(&rest, ", \t\r\n"));)
        if (*entry)
            add_exception(proxies, entry);
    return 0;
}

static const char *first_set(const char *const *names, const char **name)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value) {
            *name = *names;
            return value;
        }
    }
    return NULL;
}

/* A bad setting stops the run. A bad variable, which other programs share, only blocks traffic. */
static int load_proxy(struct proxies *proxies, struct proxy *proxy, const char *key,
                      const char *setting, const char *const *names)
{
    const char *why, *name = NULL;
    const char *url = setting ?: first_set(names, &name) ?: first_set(all_names, &name);
    if (!url || !*url || proxy_parse(url, proxy, &why) == 0)
        return 0;
    if (setting) {
        complain("network.parentProxy.%s cannot be used: %s", key, why);
        return -EINVAL;
    }
    if (!proxies->fault)
        proxies->fault = text_format("%s cannot be used: %s", name, why);
    return 0;
}

int proxies_load(const struct policy *policy, struct proxies *proxies)
{
    const struct policy_relay *settings = policy_relay(policy);
    int error;
    if ((error = load_proxy(proxies, &proxies->http, "http", settings->parent_http, http_names)) ||
        (error =
             load_proxy(proxies, &proxies->https, "https", settings->parent_https, https_names)))
        return error;

    const char *name = "network.parentProxy.noProxy";
    const char *list = settings->no_proxy ?: first_set(exception_names, &name);
    bool has_any = proxies_for_port(proxies, POLICY_ANY_PORT) || proxies->fault;
    if (list && has_any && (error = proxies_add_exceptions(proxies, list)) < 0)
        complain("%s is longer than %d bytes", name, PROXY_MAX_EXCEPTIONS_SIZE);
    return error;
}

static void forget(struct proxy *proxy)
{
    if (proxy->credentials)
        explicit_bzero(proxy->credentials, strlen(proxy->credentials));
    free(TAKE(proxy->credentials));
}

void proxies_forget_credentials(struct proxies *proxies)
{
    forget(&proxies->http);
    forget(&proxies->https);
}

void proxies_free(struct proxies *proxies)
{
    proxies_forget_credentials(proxies);
    buffer_free(&proxies->exceptions);
    free(proxies->fault);
}

static int set_all(const char *const *names, const char *value)
{
    for (; *names; names++)
        if ((value ? setenv(*names, value, 1) : unsetenv(*names)) < 0)
            return last_error();
    return 0;
}

static char *local_url(const char *scheme, int port)
{
    return port ? text_format("%s://localhost:%d", scheme, port) : NULL;
}

static bool is_same_proxy(const struct proxy *one, const struct proxy *other)
{
    return one->port == other->port && strcmp(one->host, other->host) == 0;
}

/* Whether an entry is like ftp_proxy or npm_config_proxy, and names a parent proxy. */
static bool names_parent(const struct policy *policy, const char *entry)
{
    static const char suffix[] = "_proxy=";
    const char *why, *found = strcasestr(entry, suffix);
    CLEANUP(forget) struct proxy named = {0};
    CLEANUP(proxies_free) struct proxies parents = {0};
    return found && strchr(entry, '=') > found &&
           proxy_parse(found + strlen(suffix), &named, &why) == 0 &&
           proxies_load(policy, &parents) == 0 &&
           (is_same_proxy(&named, &parents.http) || is_same_proxy(&named, &parents.https));
}

static void unset_parents(const struct policy *policy)
{
    AUTO_BUFFER struct buffer names = {0};
    for (char **entry = environ; entry && *entry; entry++) {
        if (names_parent(policy, *entry)) {
            buffer_append(&names, *entry, strcspn(*entry, "="));
            buffer_add_char(&names, '\0');
        }
    }
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        unsetenv(names.data + at);
}

int proxies_prepare_environment(const struct policy *policy)
{
    const struct policy_relay *settings = policy_relay(policy);
    AUTO_FREE char *http = local_url("http", settings->http_proxy_port);
    AUTO_FREE char *socks = local_url("socks5h", settings->socks_proxy_port);
    unset_parents(policy);
    int error;
    if ((error = set_all(http_names, http)) < 0 || (error = set_all(https_names, http)) < 0 ||
        (error = set_all(all_names, socks)) < 0)
        return error;
    return set_all(exception_names, http || socks ? LOCAL_HOSTS : NULL);
}

const struct proxy *proxies_for_port(const struct proxies *proxies, int port)
{
    if (port != PROXY_PLAIN_PORT && proxies->https.host[0])
        return &proxies->https;
    return proxies->http.host[0] ? &proxies->http : NULL;
}

/*
 * A proxy would read a numeric name as an address, which was never judged as one, and localhost as
 * itself. Other characters could inject syntax into the CONNECT request.
 */
static bool is_fit_for_proxy(const char *name)
{
    const char *dot = strrchr(name, '.');
    const char *last = dot ? dot + 1 : name;
    bool is_number = !last[strspn(last, "0123456789")] || text_starts_with(last, "0x");
    return is_plain_name(name) && !is_number && strcmp(last, "localhost") != 0;
}

static bool covers(const struct domain *entry, const char *name, const struct in6_addr *ip)
{
    if (entry->form == DOMAIN_EVERYTHING)
        return true;
    if (entry->form == DOMAIN_BLOCK) {
        if (!ip)
            return false;
        struct block own = domain_block_of(ip, entry->block.prefix);
        return IN6_ARE_ADDR_EQUAL(&own.address, &entry->block.address);
    }
    if (!text_ends_with(name, entry->name))
        return false;
    size_t start = strlen(name) - strlen(entry->name);
    return start == 0 || name[start - 1] == '.';
}

bool proxies_except(const struct proxies *proxies, const char *name, const struct in6_addr *ip,
                    int port)
{
    char normal[DOMAIN_MAX_NAME + 1] = "";
    if (name && (!domain_normalize(name, normal) || !is_fit_for_proxy(normal)))
        return true;
    const struct domain *entries = (const void *)proxies->exceptions.data;
    for (size_t i = 0; i < proxies->exceptions.length / sizeof(*entries); i++)
        if ((!entries[i].port || entries[i].port == port) && covers(&entries[i], normal, ip))
            return true;
    return false;
}
