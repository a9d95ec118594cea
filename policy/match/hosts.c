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

/* The lists that name hosts. */
enum host_list {
    LIST_ALLOWED,
    LIST_DENIED,
    LIST_DENIED_ADDRESSES,
    LIST_COUNT,
};

/*
 * The first rules of each form that name one text or block, on one port or on EVERY_PORT. An
 * allowed name with a port is also indexed under POLICY_ANY_PORT.
 */
struct host_rules {
    const struct rule *first[DOMAIN_BLOCK + 1][LIST_COUNT];
    bool has_ports; /* under EVERY_PORT: whether the same text is indexed under another */
};

/* What a lookup has found so far in each list. */
struct host_match {
    const struct rule *in[LIST_COUNT];
};

static enum host_list list_of(enum rule_kind kind)
{
    return kind == RULE_ALLOW_DOMAIN  ? LIST_ALLOWED
           : kind == RULE_DENY_DOMAIN ? LIST_DENIED
                                      : LIST_DENIED_ADDRESSES;
}

static struct host_rules *rules_under(struct host_index *hosts, struct span key, int port)
{
    struct hash_entry *entry =
        hash_table_add(&hosts->rules, &hosts->arena, key.data, key.length, port);
    entry->value = entry->value ?: arena_allocate(&hosts->arena, sizeof(struct host_rules));
    return entry->value;
}

static void insert(struct host_index *hosts, enum rule_kind kind, enum domain_form form,
                   struct span key, int port, const struct rule *rule)
{
    rules_under(hosts, key, EVERY_PORT)->has_ports |= port != EVERY_PORT;
    const struct rule **slot = &rules_under(hosts, key, port)->first[form][list_of(kind)];
    if (!*slot)
        *slot = rule;
}

static inline void take_rules(struct host_match *match, const struct hash_entry *entry,
                              enum domain_form form)
{
    const struct host_rules *rules = entry ? entry->value : NULL;
    for (enum host_list list = 0; rules && list < LIST_COUNT; list++)
        match->in[list] = match->in[list] ?: rules->first[form][list];
}

/* Fills the gaps in a match with the rules under a key that hold for a port. */
static inline void find(const struct host_index *hosts, enum domain_form form, struct span key,
                        int port, struct host_match *match)
{
    const struct hash_entry *entry =
        hash_table_find(&hosts->rules, key.data, key.length, EVERY_PORT);
    if (entry && ((const struct host_rules *)entry->value)->has_ports)
        take_rules(match, hash_table_find(&hosts->rules, key.data, key.length, port), form);
    take_rules(match, entry, form);
}

static struct span block_key(const struct block *block)
{
    return (struct span){(const char *)block, sizeof(*block)};
}

static void add_block(struct host_index *hosts, enum rule_kind kind, const struct block *block,
                      int port, const struct rule *rule)
{
    insert(hosts, kind, DOMAIN_BLOCK, block_key(block), port, rule);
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
    struct span key = {domain->name, strlen(domain->name)};
    insert(hosts, kind, domain->form, key, domain->port, rule);
    if (kind == RULE_ALLOW_DOMAIN && domain->port)
        insert(hosts, kind, domain->form, key, POLICY_ANY_PORT, rule);
    if (domain->form == DOMAIN_NAME && strcmp(domain->name, "localhost") == 0)
        add_loopback(hosts, kind, domain->port, rule);
}

bool host_index_refuses_host(const struct url_rule *url)
{
    const struct url_entry *entry = url->entry;
    return url->rule->kind == RULE_DENY_URL_READ && !*entry->glob && !entry->next &&
           !entry->is_pattern;
}

/* An allow on requests admits its host. */
static void add_url_rule(struct host_index *hosts, const struct rule *rule)
{
    AUTO_BUFFER struct buffer why = {0};
    const struct url_entry *entry = url_rule_parse(&hosts->arena, rule->kind, rule->text, &why);
    if (!entry)
        abort();
    *ARRAY_ADD(hosts->urls) = (struct url_rule){rule, entry};
    if (url_rule_allows(rule->kind))
        add_domain(hosts, RULE_ALLOW_DOMAIN, &entry->domain, rule);
    if (host_index_refuses_host(&(struct url_rule){rule, entry}))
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

/* The rule "*" of a list. */
static const struct rule *find_everything(const struct host_index *hosts, enum host_list list,
                                          int port)
{
    struct host_match match = {0};
    find(hosts, DOMAIN_EVERYTHING, (struct span){"", 0}, port, &match);
    return match.in[list];
}

/*
 * In each list the name itself comes first, then its parents from the nearest, and then "*".
 * Returns false if the name has an empty label.
 */
static bool find_name(const struct host_index *hosts, const char *name, int port,
                      struct host_match *match)
{
    const char *end = name + strlen(name);
    for (const char *label = name; label <= end; label = strchrnul(label, '.') + 1) {
        if (label == end || *label == '.')
            return false;
        find(hosts, label == name ? DOMAIN_NAME : DOMAIN_SUBDOMAINS,
             (struct span){label, (size_t)(end - label)}, port, match);
    }
    find(hosts, DOMAIN_EVERYTHING, (struct span){"", 0}, port, match);
    return true;
}

bool policy_is_unlisted(struct verdict verdict)
{
    return verdict.rule == BUILTIN(HOST_NOT_LISTED);
}

struct verdict policy_check_name(const struct policy *policy, const char *name, int port)
{
    char normal[DOMAIN_MAX_NAME + 1];
    struct host_match match = {0};
    if (!domain_normalize(name, normal) || !find_name(&policy->hosts, normal, port, &match))
        return (struct verdict){false, BUILTIN(HOST_NOT_LISTED)};
    const struct rule *deny = match.in[LIST_DENIED] ?: find_pattern(&policy->hosts, normal);
    if (deny)
        return (struct verdict){false, deny};
    const struct rule *allow = match.in[LIST_ALLOWED];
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
        struct host_match match = {0};
        find(hosts, DOMAIN_BLOCK, block_key(&block), port, &match);
        const struct rule *rule = match.in[list_of(kind)];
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
    const struct rule *deny = find_denied(hosts, address, endpoint->port)
                                  ?: find_everything(hosts, LIST_DENIED, endpoint->port);
    if (deny)
        return (struct verdict){false, deny};
    struct block_match listed = find_block(hosts, RULE_ALLOW_DOMAIN, address, endpoint->port);
    const struct rule *allow = listed.rule ?: find_everything(hosts, LIST_ALLOWED, endpoint->port);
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
