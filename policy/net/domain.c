#include "policy/net/domain.h"

#include "policy/base/text.h"
#include "policy/net/address.h"

#define DIGITS "0123456789"

enum {
    MAX_LABEL = 63,
};

static int refuse(struct buffer *why, const char *reason)
{
    buffer_add(why, reason);
    return -EINVAL;
}

static int parse_number(const char *text, long largest)
{
    size_t length = strspn(text, DIGITS);
    if (!length || length > 5 || text[length])
        return -EINVAL;
    long number = strtol(text, NULL, 10);
    return number <= largest ? (int)number : -EINVAL;
}

int domain_parse_port(const char *text)
{
    int port = parse_number(text, UINT16_MAX);
    return port ? port : -EINVAL;
}

bool domain_normalize(const char *name, char out[static DOMAIN_MAX_NAME + 1])
{
    size_t length = strlen(name);
    if (length && name[length - 1] == '.')
        length--;
    if (!length || length > DOMAIN_MAX_NAME)
        return false;
    for (size_t i = 0; i < length; i++)
        out[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] + ('a' - 'A') : name[i]);
    out[length] = '\0';
    return true;
}

struct block domain_block_of(const struct in6_addr *address, unsigned prefix)
{
    struct block block = {.prefix = prefix};
    memcpy(block.address.s6_addr, address->s6_addr, prefix / 8);
    if (prefix % 8)
        block.address.s6_addr[prefix / 8] = address->s6_addr[prefix / 8] & (0xff00 >> prefix % 8);
    return block;
}

/* Cuts `text` at the first `separator`, and returns what follows it, or NULL. */
static char *cut(char *text, char separator)
{
    char *at = strchr(text, separator);
    if (at)
        *at++ = '\0';
    return at;
}

static int check_name(const char *name, struct buffer *why)
{
    for (const char *at = name; *at; at++) {
        if ((unsigned char)*at >= 0x80)
            return refuse(why, "it has a character outside ASCII; write the name's xn-- form");
        if (*at == '*')
            return refuse(why, "a wildcard can only be \"*\" or a leading \"*.\"");
        if (!strchr("abcdefghijklmnopqrstuvwxyz" DIGITS "-_.", *at))
            return refuse(why, "a name has only letters, digits, \"-\", \"_\" and dots; "
                               "give each host an entry of its own");
    }
    if (name[0] == '.')
        return refuse(why, "it starts with a dot; write \"*.name\" for the subdomains of a name");
    for (const char *label = name;; label++) {
        size_t length = strcspn(label, ".");
        if (!length || length > MAX_LABEL)
            return refuse(why, "each part between dots must have 1 to 63 characters");
        if (!label[length] && (strspn(label, DIGITS) == length || text_starts_with(label, "0x")))
            return refuse(why, "write an IPv4 address as four decimal numbers up to 255, "
                               "without leading zeros");
        label += length;
        if (!*label)
            return 0;
    }
}

static int parse_name(const char *host, struct domain *domain, struct buffer *why)
{
    if (strcmp(host, "*") == 0) {
        domain->form = DOMAIN_EVERYTHING;
        return 0;
    }
    bool wildcard = text_starts_with(host, "*.");
    domain->form = wildcard ? DOMAIN_SUBDOMAINS : DOMAIN_NAME;
    if (!domain_normalize(host + (wildcard ? 2 : 0), domain->name))
        return refuse(why, "a name must have 1 to 253 characters");
    return check_name(domain->name, why);
}

static int refuse_url(const char *text, struct buffer *why)
{
    const char *scheme_end = strstr(text, "://");
    const char *host = scheme_end ? scheme_end + 3 : text;
    size_t length = strcspn(host, "/?#");
    const char *user_end = memrchr(host, '@', length);
    if (user_end) {
        length -= (size_t)(user_end + 1 - host);
        host = user_end + 1;
    }
    buffer_format(why, "it is a URL, and rules cover whole hosts; write \"%.*s\"", (int)length,
                  host);
    return -EINVAL;
}

/* The parts of "host/bits:port", "[host/bits]:port", "[host]/bits:port" and a bare IPv6 block. */
struct domain_parts {
    char *host;
    char *bits;
    char *port;
    bool bracketed;
};

static bool split(char *text, struct domain_parts *parts)
{
    *parts = (struct domain_parts){.host = text, .bracketed = text[0] == '['};
    if (!parts->bracketed) {
        if (strchr(text, ':') == strrchr(text, ':'))
            parts->port = cut(text, ':');
        parts->bits = cut(text, '/');
        return true;
    }
    char *rest = cut(++parts->host, ']');
    if (!rest)
        return false;
    parts->port = cut(rest, ':');
    parts->bits = cut(rest, '/') ?: cut(parts->host, '/');
    return !*rest;
}

int domain_parse(const char *text, struct domain *domain, struct buffer *why)
{
    static const char ipv6_form[] =
        "write an IPv6 address as \"[2001:db8::1]\", then any \":port\"";
    if (strstr(text, "://"))
        return refuse_url(text, why);
    AUTO_FREE char *copy = copy_string(text);
    struct domain_parts parts;
    if (!split(copy, &parts))
        return refuse(why, ipv6_form);

    struct domain parsed = {.form = DOMAIN_BLOCK};
    struct in6_addr address;
    bool is_address = ip_parse(parts.host, &address);
    if (!is_address && (parts.bracketed || strchr(parts.host, ':')))
        return refuse(why, ipv6_form);
    if ((!is_address && parts.bits) || (parts.port && strchr(parts.port, '/')))
        return refuse_url(text, why);
    int port = parts.port ? domain_parse_port(parts.port) : 0;
    if (port < 0)
        return refuse(why, "a port is a number from 1 to 65535");
    parsed.port = (uint16_t)port;

    if (is_address) {
        unsigned skipped = strchr(parts.host, ':') ? 0 : DOMAIN_IPV4_PREFIX;
        int bits = parts.bits ? parse_number(parts.bits, 128 - skipped) : (int)(128 - skipped);
        if (bits < 0)
            return refuse(why, "a block's length is at most 32 for IPv4 and 128 for IPv6");
        parsed.block = domain_block_of(&address, skipped + (unsigned)bits);
    } else if (parse_name(parts.host, &parsed, why) < 0) {
        return -EINVAL;
    }
    *domain = parsed;
    return 0;
}

bool domain_block_holds(const struct block *block, const struct in6_addr *address)
{
    struct block own = domain_block_of(address, block->prefix);
    return memcmp(&own.address, &block->address, sizeof(own.address)) == 0;
}

bool domain_covers(const struct domain *entry, const struct domain *host)
{
    if (entry->form == DOMAIN_EVERYTHING)
        return true;
    if (entry->form == DOMAIN_BLOCK || host->form == DOMAIN_BLOCK)
        return entry->form == host->form && domain_block_holds(&entry->block, &host->block.address);
    if (entry->form == DOMAIN_NAME)
        return strcmp(entry->name, host->name) == 0;
    size_t length = strlen(host->name);
    size_t suffix = strlen(entry->name);
    return length > suffix && host->name[length - suffix - 1] == '.' &&
           text_ends_with(host->name, entry->name);
}

bool domain_is_name(const char *text)
{
    AUTO_BUFFER struct buffer why = {0};
    struct domain domain;
    return domain_parse(text, &domain, &why) == 0 && domain.form == DOMAIN_NAME && !domain.port;
}

bool domain_is_pattern(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz" DIGITS "-_.*");
    bool starts_plainly = text_starts_with(text, "*.") || strcmp(text, "*") == 0;
    return !text[length] && length <= DOMAIN_MAX_NAME && strchr(text + starts_plainly, '*');
}
