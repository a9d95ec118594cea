#include "policy/verdict/network.h"

#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/verdict/requests.h"

/* These would look names up without the DNS stub. When they are absent, libc uses port 53. */
static const char *const resolver_sockets[] = {
    "/run/nscd/socket",
    "/var/run/nscd/socket",
    "/run/systemd/resolve/io.systemd.Resolve",
    "/run/avahi-daemon/socket",
};

/* Where HTTP/3 and DNS over QUIC are served, Cloudflare's other ports for HTTPS included. */
static const uint16_t quic_ports[] = {80, 443, 853, 2053, 2083, 2087, 2096, 4433, 8443};

bool verdict_is_quic_port(uint16_t port)
{
    for (size_t i = 0; i < COUNT_OF(quic_ports); i++)
        if (quic_ports[i] == port)
            return true;
    return false;
}

/* The lists, and then the user's answers, on a name or (if that is NULL) on the address. */
static struct verdict check_host(const struct network_facts *facts, const char *name,
                                 const struct endpoint *to)
{
    struct verdict verdict = name ? policy_check_name(facts->lists, name, to->port)
                                  : policy_check_address(facts->lists, to);
    bool may_have_answer = facts->answer && policy_is_unlisted(verdict);
    return may_have_answer ? facts->answer(facts->source, name, to, verdict) : verdict;
}

struct verdict verdict_resolved(const struct network_facts *facts, const struct in6_addr *ip)
{
    AUTO_BUFFER struct buffer own = {0};
    if (facts->own_addresses(facts->source, &own) < 0)
        return (struct verdict){false, BUILTIN(ADDRESSES_UNKNOWN)};
    return policy_check_resolved(facts->lists, ip, (const void *)own.data,
                                 own.length / sizeof(*ip));
}

/*
 * An address that is itself allowed or denied needs no name. Any other needs one allowed name that
 * led to it. "*" allows an address that has no known name, but not one whose names are all refused.
 */
static struct net_destination judge_address(const struct network_facts *facts,
                                            const struct endpoint *to)
{
    struct verdict verdict = check_host(facts, NULL, to);
    bool is_listed =
        verdict.allow ? verdict.rule->text[0] != '*' : verdict.rule->kind != RULE_IMPLICIT;

    AUTO_BUFFER struct buffer names = {0};
    if (!ip_is_loopback(&to->address) || !is_listed)
        facts->names_of(facts->source, &to->address, &names);

    const char *chosen = NULL;
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        struct verdict named = check_host(facts, names.data + at, to);
        if (!named.allow && (chosen || ip_is_loopback(&to->address)))
            continue;
        chosen = names.data + at;
        if (!is_listed)
            verdict = named;
        if (named.allow)
            break;
    }
    if (!is_listed && verdict.allow) {
        struct verdict resolved = verdict_resolved(facts, &to->address);
        verdict = resolved.allow ? verdict : resolved;
    }
    return (struct net_destination){verdict, chosen ? copy_string(chosen) : NULL, is_listed};
}

static struct net_destination judge_synthetic(const struct network_facts *facts,
                                              const struct endpoint *to)
{
    AUTO_BUFFER struct buffer names = {0};
    facts->names_of(facts->source, &to->address, &names);
    char *name = buffer_take(&names);
    return (struct net_destination){check_host(facts, name, to), name};
}

struct net_destination verdict_destination(const struct network_facts *facts, struct endpoint *to)
{
    if (ip_is_wildcard(&to->address))
        to->address = ip_loopback_like(&to->address);
    if (to->port == DNS_PORT) /* a run gets no error for this: it is sent to the DNS stub */
        return (struct net_destination){{false, BUILTIN(OWN_RESOLVER)}};

    struct net_destination found =
        (facts->is_synthetic ? judge_synthetic : judge_address)(facts, to);
    if (!facts->port_owner || (found.verdict.allow && !facts->has_own_ports))
        return found;
    enum port_owner owner = facts->port_owner(facts, to);
    if (owner == PORT_OF_RUN)
        found.verdict = (struct verdict){true, BUILTIN(OWN_SERVER)};
    found.is_vacant = !found.verdict.allow && owner == PORT_VACANT;
    return found;
}

/* An answer never allows an address that names may not lead to, except for one loopback port. */
bool verdict_is_askable(const struct network_facts *facts, const struct endpoint *to)
{
    return facts->is_synthetic || ip_is_loopback(&to->address) ||
           verdict_resolved(facts, &to->address).allow;
}

static enum transport refuse(struct net_destination *destination, const struct rule *rule)
{
    destination->verdict = (struct verdict){false, rule};
    return TRANSPORT_DIRECT;
}

/*
 * The rule that needs to see the requests to an address, under any of its allowed names; or NULL.
 */
static const struct rule *find_restriction(const struct network_facts *facts,
                                           const struct policy *policy, const struct endpoint *to)
{
    char address[INET6_ADDRSTRLEN];
    struct request_place place = {.port = to->port, .address = ip_format(&to->address, address)};
    AUTO_BUFFER struct buffer names = {0};
    facts->names_of(facts->source, &to->address, &names);
    struct verdict verdict = {true};
    for (size_t at = 0; verdict.allow && at < names.length; at += strlen(names.data + at) + 1) {
        place.server = names.data + at;
        if (facts->is_synthetic || check_host(facts, place.server, to).allow)
            verdict = verdict_unseen(policy, &place);
    }
    place.server = NULL;
    if (!verdict.rule)
        verdict = verdict_unseen(policy, &place);
    bool is_free =
        verdict.allow || (facts->port_owner && facts->port_owner(facts, to) == PORT_OF_RUN);
    return is_free ? NULL : verdict.rule;
}

enum transport verdict_transport(const struct network_facts *facts, struct transport_facts known,
                                 const struct endpoint *to, struct net_destination *destination)
{
    if (facts->use == USE_STREAM && known.is_proxy)
        return refuse(destination, BUILTIN(PROXY_ITSELF));
    const struct rule *restriction =
        known.request_rules ? find_restriction(facts, known.request_rules, to) : NULL;
    destination->is_restricted = restriction != NULL;
    if (facts->use == USE_STREAM && ip_is_loopback(&to->address))
        return restriction || known.watches_own_proxy ? TRANSPORT_RELAY : TRANSPORT_DIRECT;
    /* The relay cannot reach a link-local address, since it is not told the interface. */
    if (ip_is_loopback(&to->address) || IN6_IS_ADDR_LINKLOCAL(&to->address))
        return restriction ? refuse(destination, restriction) : TRANSPORT_DIRECT;

    bool is_by_name = !destination->is_listed;
    destination->checks_names = is_by_name && known.require_host_match;
    bool needs_relay =
        destination->checks_names || known.relay_reads_requests || known.request_rules;
    if (facts->use != USE_STREAM) {
        if (facts->is_synthetic)
            return refuse(destination, BUILTIN(ONLY_STREAMS));
        bool hides_name = is_by_name && needs_relay && verdict_is_quic_port(to->port);
        if (hides_name)
            return refuse(destination, BUILTIN(NO_QUIC));
        return restriction ? refuse(destination, restriction) : TRANSPORT_DIRECT;
    }
    if (is_by_name && known.has_proxy)
        return known.is_proxy_unusable ? refuse(destination, BUILTIN(PROXY_UNUSABLE))
                                       : TRANSPORT_PROXY;
    if (facts->is_synthetic)
        return TRANSPORT_LOOKUP;
    return needs_relay ? TRANSPORT_RELAY : TRANSPORT_DIRECT;
}

struct verdict verdict_server(const struct network_facts *facts, const struct endpoint *server,
                              bool is_proxy)
{
    struct verdict verdict = policy_check_address(facts->lists, server);
    if (verdict.allow || policy_is_unlisted(verdict))
        verdict = verdict_resolved(facts, &server->address);
    return verdict.allow && is_proxy ? (struct verdict){false, BUILTIN(PROXY_ITSELF)} : verdict;
}

/*
 * The run may not take a port that stile itself sends to. If the host's server is down, or listens
 * on only one of 127.0.0.1 and ::1, the run would get the proxy's password or answer DNS queries.
 */
struct verdict verdict_bind(const struct policy *policy, const struct endpoint *own, bool serves,
                            bool is_proxy_port)
{
    if (is_proxy_port)
        return (struct verdict){false, BUILTIN(PROXY_PORT)};
    if (own->port == DNS_PORT)
        return (struct verdict){false, BUILTIN(NAME_SERVER_PORT)};
    if (policy_switches(policy)->allow_local_binding)
        return (struct verdict){true, BUILTIN(LOCAL_BINDING)};
    bool faces_outward = !ip_is_loopback(&own->address) && !ip_is_wildcard(&own->address);
    return (struct verdict){!serves || !faces_outward, BUILTIN(LOOPBACK_ONLY)};
}

bool verdict_is_resolver_socket(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(resolver_sockets); i++)
        if (strcmp(path, resolver_sockets[i]) == 0)
            return true;
    return false;
}

struct verdict verdict_unix_socket(const struct policy *policy, const char *path)
{
    if (text_ends_with(path, SESSION_SOCKET_SUFFIX))
        return (struct verdict){false, BUILTIN(SESSION_SOCKET)};
    return verdict_is_resolver_socket(path) ? (struct verdict){false, BUILTIN(OWN_RESOLVER)}
                                            : policy_check_socket(policy, path);
}
