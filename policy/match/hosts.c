/* Verdicts on host names and addresses. */
#include "policy/builtin/rules.h"
#include "policy/match/compiled.h"
#include "policy/net/domain.h"

#include <arpa/inet.h>
#include <fnmatch.h>

#define IPV6(bits, ...)                  \
    {                                    \
        {.s6_addr = {__VA_ARGS__}}, bits \
    }
#define IPV4(bits, ...) IPV6(DOMAIN_IPV4_PREFIX + (bits), [10] = 0xff, 0xff, __VA_ARGS__)

static const struct block loopback_blocks[] = {IPV4(8, 127), IPV6(128, [15] = 1)};

/* The narrower of two blocks that overlap comes first. */
static const struct {
    struct block block;
    const struct rule *rule;
} reserved[] = {
    {IPV4(32, 169, 254, 169, 254), BUILTIN(METADATA)},
    {IPV4(32, 100, 100, 100, 200), BUILTIN(METADATA)},                           /* Alibaba */
    {IPV4(32, 168, 63, 129, 16), BUILTIN(METADATA)},                             /* Azure */
    {IPV4(32, 192, 0, 0, 192), BUILTIN(METADATA)},                               /* Oracle */
    {IPV6(32, 0xfd, 0x00, 0x0e, 0xc2), BUILTIN(METADATA)},                       /* Amazon */
    {IPV6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54), BUILTIN(METADATA)},   /* Google */
    {IPV6(128, 0xfd, 0, 0, 0xc1, [12] = 169, 254, 169, 254), BUILTIN(METADATA)}, /* Oracle */
    {IPV4(8, 127), BUILTIN(LOOPBACK)},
    {IPV6(128, [15] = 1), BUILTIN(LOOPBACK)},
    {IPV4(8, 0), BUILTIN(UNSPECIFIED)},
    {IPV6(128, 0), BUILTIN(UNSPECIFIED)},
    {IPV4(16, 169, 254), BUILTIN(LINK_LOCAL)},
    {IPV6(10, 0xfe, 0x80), BUILTIN(LINK_LOCAL)},
    {IPV4(4, 224), BUILTIN(MULTICAST)},
    {IPV4(32, 255, 255, 255, 255), BUILTIN(MULTICAST)},
    {IPV6(8, 0xff), BUILTIN(MULTICAST)},
};

/* IPv6 blocks whose addresses carry an IPv4 address, and where. */
static const struct {
    struct block block;
    uint8_t offset;
    uint8_t inverted;
} wrappers[] = {
    {IPV6(96, 0), 12},                            /* IPv4-compatible */
    {IPV6(96, [8] = 0xff, 0xff), 12},             /* IPv4-translated */
    {IPV6(96, 0, 0x64, 0xff, 0x9b), 12},          /* NAT64 */
    {IPV6(48, 0, 0x64, 0xff, 0x9b, 0, 1), 12},    /* NAT64 for local use */
    {IPV6(16, 0x20, 0x02), 2},                    /* 6to4 */
    {IPV6(32, 0x20, 0x01), 12, .inverted = 0xff}, /* Teredo */
};

enum {
    EVERY_PORT = 0,
};

/* A rule that a lookup found, and the length of its block. */
struct block_match {
    const struct rule *rule;
    unsigned prefix;
};

/* A map key: the `size` bytes from `port` on. */
struct host_key {
    size_t size;
    int32_t port; /* or EVERY_PORT; an allowed name is also indexed under POLICY_ANY_PORT */
    uint8_t kind;
    uint8_t form;
    char bytes[DOMAIN_MAX_NAME + 1];
};

static void make_key(struct host_key *key, enum rule_kind kind, enum domain_form form,
                     const void *bytes, size_t length)
{
    key->size = offsetof(struct host_key, bytes) - offsetof(struct host_key, port) + length;
    key->kind = (uint8_t)kind;
    key->form = (uint8_t)form;
    memcpy(key->bytes, bytes, length);
}

static const void *key_bytes(struct host_key *key, int port)
{
    key->port = port;
    return (const char *)key + offsetof(struct host_key, port);
}

static void insert(struct host_index *hosts, struct host_key *key, int port,
                   const struct rule *rule)
{
    const struct rule **slot =
        map_insert(&hosts->rules, key_bytes(key, port), key->size, sizeof(const struct rule *));
    if (!*slot)
        *slot = rule;
}

/* The rule under a key that holds for a port. */
static const struct rule *find(const struct host_index *hosts, struct host_key *key, int port)
{
    const struct rule **slot = map_find(&hosts->rules, key_bytes(key, port), key->size);
    if (!slot && port != EVERY_PORT)
        slot = map_find(&hosts->rules, key_bytes(key, EVERY_PORT), key->size);
    return slot ? *slot : NULL;
}

static void add_block(struct host_index *hosts, enum rule_kind kind, const struct block *block,
                      int port, const struct rule *rule)
{
    struct host_key key;
    make_key(&key, kind, DOMAIN_BLOCK, block, sizeof(*block));
    insert(hosts, &key, port, rule);
    hosts->has_prefix[block->prefix] = true;
}

static void add_loopback(struct host_index *hosts, enum rule_kind kind, int port,
                         const struct rule *rule)
{
    for (size_t i = 0; i < COUNT_OF(loopback_blocks); i++)
        add_block(hosts, kind, &loopback_blocks[i], port, rule);
}

/* Indexes a rule as one of the list `kind`. */
static void add_domain(struct host_index *hosts, enum rule_kind kind, const struct domain *domain,
                       const struct rule *rule)
{
    if (domain->form == DOMAIN_BLOCK) {
        add_block(hosts, kind, &domain->block, domain->port, rule);
        return;
    }
    struct host_key key;
    make_key(&key, kind, domain->form, domain->name, strlen(domain->name));
    insert(hosts, &key, domain->port, rule);
    if (kind == RULE_ALLOW_DOMAIN && domain->port)
        insert(hosts, &key, POLICY_ANY_PORT, rule);
    if (domain->form == DOMAIN_NAME && strcmp(domain->name, "localhost") == 0)
        add_loopback(hosts, kind, domain->port, rule);
}

/* An allow on requests admits its host, and a deny of all its requests refuses it. */
static void add_url_rule(struct host_index *hosts, const struct rule *rule)
{
    AUTO_BUFFER struct buffer why = {0};
    const struct url_entry *entry = url_rule_parse(&hosts->arena, rule->kind, rule->text, &why);
    if (!entry)
        abort();
    *ARRAY_ADD(hosts->urls) = (struct url_rule){rule, entry};
    if (url_rule_allows(rule->kind))
        add_domain(hosts, RULE_ALLOW_DOMAIN, &entry->domain, rule);
    if (rule->kind == RULE_DENY_URL_READ && !*entry->glob && !entry->next && !entry->is_pattern)
        add_domain(hosts, RULE_DENY_DOMAIN, &entry->domain, rule);
}

void host_index_add(struct host_index *hosts, const struct rule *rule)
{
    if (rule->kind == RULE_ALLOW_PORT)
        add_loopback(hosts, RULE_ALLOW_DOMAIN, domain_parse_port(rule->text), rule);
    if (url_rule_is_kind(rule->kind))
        add_url_rule(hosts, rule);
    if (rule->kind != RULE_ALLOW_DOMAIN && rule->kind != RULE_DENY_DOMAIN &&
        rule->kind != RULE_DENY_ADDRESS)
        return;
    if (rule->kind == RULE_DENY_DOMAIN && domain_is_pattern(rule->text)) {
        // NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers.
        *ARRAY_ADD(hosts->patterns) = rule;
        return;
    }
    AUTO_BUFFER struct buffer why = {0};
    struct domain domain;
    if (domain_parse(rule->text, &domain, &why) < 0)
        abort();
    add_domain(hosts, rule->kind, &domain, rule);
}

void host_index_free(struct host_index *hosts)
{
    map_clear(&hosts->rules);
    free(hosts->patterns.items);
    free(hosts->urls.items);
    arena_free(&hosts->arena);
}

static const struct rule *find_pattern(const struct host_index *hosts, const char *host)
{
    for (size_t i = 0; i < hosts->patterns.count; i++) {
        if (fnmatch(hosts->patterns.items[i]->text, host, 0) == 0)
            return hosts->patterns.items[i];
    }
    return NULL;
}

static const struct rule *find_text(const struct host_index *hosts, enum rule_kind kind,
                                    enum domain_form form, const char *name, int port)
{
    struct host_key key;
    make_key(&key, kind, form, name, strlen(name));
    return find(hosts, &key, port);
}

static const struct rule *find_name(const struct host_index *hosts, enum rule_kind kind,
                                    const char *name, int port)
{
    const struct rule *rule = find_text(hosts, kind, DOMAIN_NAME, name, port);
    for (const char *dot = name; !rule && (dot = strchr(dot + 1, '.'));)
        rule = find_text(hosts, kind, DOMAIN_SUBDOMAINS, dot + 1, port);
    return rule ?: find_text(hosts, kind, DOMAIN_EVERYTHING, "", port);
}

bool policy_is_unlisted(struct verdict verdict)
{
    return verdict.rule == BUILTIN(HOST_NOT_LISTED);
}

struct verdict policy_check_name(const struct policy *policy, const char *name, int port)
{
    char normal[DOMAIN_MAX_NAME + 1];
    if (!domain_normalize(name, normal) || normal[0] == '.' || normal[strlen(normal) - 1] == '.' ||
        strstr(normal, ".."))
        return (struct verdict){false, BUILTIN(HOST_NOT_LISTED)};
    const struct rule *deny = find_name(&policy->hosts, RULE_DENY_DOMAIN, normal, port)
                                  ?: find_pattern(&policy->hosts, normal);
    if (deny)
        return (struct verdict){false, deny};
    const struct rule *allow = find_name(&policy->hosts, RULE_ALLOW_DOMAIN, normal, port);
    return (struct verdict){allow != NULL, allow ?: BUILTIN(HOST_NOT_LISTED)};
}

/* The narrowest listed block that holds an address. No IPv6 block holds an IPv4 address. */
static struct block_match find_block(const struct host_index *hosts, enum rule_kind kind,
                                     const struct in6_addr *address, int port)
{
    int widest = IN6_IS_ADDR_V4MAPPED(address) ? DOMAIN_IPV4_PREFIX : 0;
    for (int prefix = 128; prefix >= widest; prefix--) {
        if (!hosts->has_prefix[prefix])
            continue;
        struct block block = domain_block_of(address, (unsigned)prefix);
        struct host_key key;
        make_key(&key, kind, DOMAIN_BLOCK, &block, sizeof(block));
        const struct rule *rule = find(hosts, &key, port);
        if (rule)
            return (struct block_match){rule, block.prefix};
    }
    return (struct block_match){0};
}

/* The IPv4 address inside an IPv6 one, or else the address itself. */
static struct in6_addr unwrap(const struct in6_addr *address)
{
    if (IN6_IS_ADDR_LOOPBACK(address) || IN6_IS_ADDR_UNSPECIFIED(address))
        return *address;
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        if (!domain_block_holds(&wrappers[i].block, address))
            continue;
        struct in6_addr inner = {.s6_addr = {[10] = 0xff, 0xff}};
        for (size_t j = 0; j < 4; j++)
            inner.s6_addr[12 + j] = address->s6_addr[wrappers[i].offset + j] ^ wrappers[i].inverted;
        return inner;
    }
    return *address;
}

static const struct rule *find_denied(const struct host_index *hosts,
                                      const struct in6_addr *address, int port)
{
    struct in6_addr inner = unwrap(address);
    const struct rule *rule = find_block(hosts, RULE_DENY_DOMAIN, address, port).rule
                                  ?: find_block(hosts, RULE_DENY_DOMAIN, &inner, port).rule;
    if (rule || !hosts->patterns.count || !IN6_IS_ADDR_V4MAPPED(&inner))
        return rule;
    char text[INET_ADDRSTRLEN];
    return find_pattern(hosts, inet_ntop(AF_INET, &inner.s6_addr[12], text, sizeof(text)));
}

/* The rule that reserves an address, or NULL. A `listed` block at least as narrow lifts it. */
static const struct rule *find_reserved_as(const struct host_index *hosts,
                                           const struct in6_addr *address,
                                           struct block_match listed)
{
    struct block_match denied = find_block(hosts, RULE_DENY_ADDRESS, address, EVERY_PORT);
    if (denied.rule && (!listed.rule || listed.prefix < denied.prefix))
        return denied.rule;
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (domain_block_holds(&reserved[i].block, address) &&
            listed.prefix < reserved[i].block.prefix)
            return reserved[i].rule;
    }
    return NULL;
}

static const struct rule *find_reserved(const struct host_index *hosts,
                                        const struct in6_addr *address, struct block_match listed)
{
    const struct rule *rule = find_reserved_as(hosts, address, listed);
    struct in6_addr inner = unwrap(address);
    if (rule || listed.prefix == 128 || IN6_ARE_ADDR_EQUAL(&inner, address))
        return rule;
    return find_reserved_as(hosts, &inner, (struct block_match){0});
}

struct verdict policy_check_address(const struct policy *policy, const struct endpoint *endpoint)
{
    const struct host_index *hosts = &policy->hosts;
    const struct in6_addr *address = &endpoint->address;
    const struct rule *deny =
        find_denied(hosts, address, endpoint->port)
            ?: find_text(hosts, RULE_DENY_DOMAIN, DOMAIN_EVERYTHING, "", endpoint->port);
    if (deny)
        return (struct verdict){false, deny};
    struct block_match listed = find_block(hosts, RULE_ALLOW_DOMAIN, address, endpoint->port);
    const struct rule *allow =
        listed.rule ?: find_text(hosts, RULE_ALLOW_DOMAIN, DOMAIN_EVERYTHING, "", endpoint->port);
    if (!allow || find_reserved(hosts, address, listed))
        return (struct verdict){false, BUILTIN(HOST_NOT_LISTED)};
    return (struct verdict){true, allow};
}

struct verdict policy_check_resolved(const struct policy *policy, const struct in6_addr *address,
                                     const struct in6_addr *host_addresses, size_t count)
{
    const struct host_index *hosts = &policy->hosts;
    /* An address listed for one port is not exempt: the name would open all its other ports. */
    struct block_match listed = find_block(hosts, RULE_ALLOW_DOMAIN, address, EVERY_PORT);
    const struct rule *deny =
        find_denied(hosts, address, EVERY_PORT) ?: find_reserved(hosts, address, listed);
    if (deny)
        return (struct verdict){false, deny};
    if (listed.rule)
        return (struct verdict){true, listed.rule};
    struct in6_addr inner = unwrap(address);
    for (size_t i = 0; i < count; i++) {
        if (IN6_ARE_ADDR_EQUAL(address, &host_addresses[i]) ||
            IN6_ARE_ADDR_EQUAL(&inner, &host_addresses[i]))
            return (struct verdict){false, BUILTIN(HOST_ADDRESS)};
    }
    return (struct verdict){true, BUILTIN(ORDINARY_ADDRESS)};
}
