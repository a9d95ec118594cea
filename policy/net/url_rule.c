#include "policy/net/url_rule.h"

#include "policy/base/text.h"
#include "policy/net/url.h"

#include <arpa/inet.h>
#include <ctype.h>

static struct url_entry *refuse(struct buffer *why, const char *reason)
{
    buffer_add(why, reason);
    return NULL;
}

static bool parse_pattern(const char *host, struct url_entry *entry)
{
    const char *colon = strchrnul(host, ':');
    int port = *colon ? domain_parse_port(colon + 1) : 0;
    AUTO_FREE char *name = must(strndup(host, (size_t)(colon - host)));
    entry->domain.form = DOMAIN_NAME;
    entry->domain.port = (uint16_t)port;
    entry->is_pattern = port >= 0 && domain_normalize(name, entry->domain.name) &&
                        domain_is_pattern(entry->domain.name);
    return entry->is_pattern;
}

static bool looks_like_block(const struct domain *domain, const char *path)
{
    size_t digits = *path ? strspn(path + 1, "0123456789") : 0;
    return domain->form == DOMAIN_BLOCK && !domain->port && digits && digits <= 3 &&
           strchr(":", path[1 + digits]);
}

static struct url_entry *parse_entry(struct arena *arena, const char *text, bool is_deny,
                                     struct buffer *why)
{
    const char *path = strchrnul(text, '/');
    if (path > text && path[-1] == ':' && text_starts_with(path, "//"))
        return refuse(why, "leave out the scheme, and write host[:port][/path]");
    if (path == text || strchr("~.", *text))
        return refuse(why, "it must start with a host; rules on files go under \"filesystem\"");
    struct url_entry *entry = arena_allocate(arena, sizeof(*entry));
    *entry = (struct url_entry){0};
    AUTO_FREE char *host = must(strndup(text, (size_t)(path - text)));
    if (!(is_deny && parse_pattern(host, entry)) && domain_parse(host, &entry->domain, why) < 0)
        return NULL;
    if (looks_like_block(&entry->domain, path))
        return refuse(why,
                      "it takes one address, not a block; if that is a path, end it with \"/\"");
    AUTO_BUFFER struct buffer glob = {0};
    const char *fault = url_read_glob(path, is_deny, &glob);
    if (fault)
        return refuse(why, fault);
    entry->glob = arena_string(arena, strcmp(buffer_text(&glob), "/**") ? buffer_text(&glob) : "");
    return entry;
}

const struct url_entry *url_rule_parse(struct arena *arena, enum rule_kind kind, const char *text,
                                       struct buffer *why)
{
    AUTO_FREE char *copy = copy_string(text);
    char *rest = copy;
    struct url_entry *first = parse_entry(arena, strsep(&rest, " "), url_rule_denies(kind), why);
    if (!first || !rest)
        return first;
    if (strcmp(strsep(&rest, " "), URL_RULE_UNLESS) != 0 || !rest)
        return refuse(why, "give each host an entry of its own, and write a space as %20");
    if (url_rule_allows(kind))
        return refuse(why, "an allow takes no exceptions; put them in denyRead or denyWrite");
    for (struct url_entry *last = first; rest; last = last->next)
        if (!(last->next = parse_entry(arena, strsep(&rest, " "), false, why)))
            return NULL;
    return first;
}

bool url_rule_spell(struct buffer *out, const char *host, int port, const char *target)
{
    AUTO_BUFFER struct buffer path = {0};
    if (strpbrk(host, "*/ ") || !url_read_path(target, &path) || strchr(path.data, ';'))
        return false;
    AUTO_BUFFER struct buffer text = {0};
    buffer_format(&text, strchr(host, ':') && *host != '[' ? "[%s]:%d" : "%s:%d", host, port);
    for (const char *at = path.data; *at; at++) {
        bool is_plain = isascii(*at) && !strchr(" %#`", *at);
        buffer_format(&text,
                      strchr("*?[", *at) ? "[%c]"
                      : is_plain         ? "%c"
                                         : "%%%02x",
                      (unsigned char)*at);
    }
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUFFER struct buffer why = {0};
    if (text.length > POLICY_MAX_RULE_LENGTH ||
        !url_rule_parse(&arena, RULE_ALLOW_URL_READ, text.data, &why))
        return false;
    buffer_add(out, text.data);
    return true;
}

bool url_entry_has_host(const struct url_entry *entry, const struct domain *host)
{
    if (entry->domain.port && entry->domain.port != host->port)
        return false;
    const struct in6_addr *ip = &host->block.address;
    bool is_ipv4 = host->form == DOMAIN_BLOCK && IN6_IS_ADDR_V4MAPPED(ip);
    if (entry->is_pattern) {
        char text[INET_ADDRSTRLEN];
        const char *name =
            is_ipv4 ? inet_ntop(AF_INET, &ip->s6_addr[12], text, sizeof(text)) : host->name;
        return url_glob_covers(entry->domain.name, true, (struct span){name, strlen(name)});
    }
    /* As in allowedDomains, "localhost" stands for its addresses too. */
    if (host->form == DOMAIN_BLOCK && entry->domain.form == DOMAIN_NAME)
        return strcmp(entry->domain.name, "localhost") == 0 &&
               (is_ipv4 ? ip->s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(ip));
    return domain_covers(&entry->domain, host);
}
