/* Takes the facts for policy/verdict/network.h from a record of the log. */
#include "tools/replay/network.h"

#include "policy/builtin/rules.h"
#include "policy/verdict/network.h"
#include "policy/verdict/requests.h"

static void list_names(void *source, const struct in6_addr *ip, struct buffer *names)
{
    (void)ip;
    const struct record *record = source;
    if (record->host)
        buffer_append(names, record->host, strlen(record->host) + 1);
}

/* A log shows that an address was the machine's own only where it was refused for that. */
static int list_own_addresses(void *source, struct buffer *addresses)
{
    const struct record *record = source;
    struct in6_addr ip;
    if (builtin_from_log(record->rule, record->source) == BUILTIN_HOST_ADDRESS &&
        ip_parse(record->address, &ip))
        buffer_append(addresses, &ip, sizeof(ip));
    return 0;
}

static struct verdict judge_name(const struct policy *policy, const struct record *record)
{
    struct endpoint to = {.port = (uint16_t)record->port};
    return ip_parse(record->host, &to.address)
               ? policy_check_address(policy, &to)
               : policy_check_name(policy, record->host, record->port);
}

static struct verdict judge_connect(const struct policy *policy, struct record record)
{
    struct endpoint to = {.port = (uint16_t)record.port};
    if (record.path)
        return verdict_unix_socket(policy, record.path);
    /* The relay refuses a name that the client sent, whatever the address. */
    if (record.host && !record.allow && record.detail)
        return judge_name(policy, &record);

    struct network_facts facts = {
        .lists = policy,
        .is_synthetic = !record.address || !ip_parse(record.address, &to.address),
        .source = &record,
        .names_of = list_names,
        .own_addresses = list_own_addresses,
    };
    struct net_destination found = verdict_destination(&facts, &to);
    free(found.host);
    return found.verdict;
}

static struct verdict judge_bind(const struct policy *policy, const struct record *record)
{
    struct endpoint own = {.port = (uint16_t)record->port};
    ip_parse(record->address ?: "::", &own.address);
    struct verdict verdict = verdict_bind(policy, &own, record->port && !record->error, false);
    /* A bind is also refused if the socket cannot be tied to loopback, which no log shows. */
    verdict.allow &= record->allow || verdict.rule != BUILTIN(LOOPBACK_ONLY);
    return verdict;
}

/* A refusal with a detail may be of bytes that the relay could not read, and still could not. */
static struct verdict judge_traffic(const struct policy *policy, const struct record *record)
{
    struct verdict verdict = judge_connect(policy, *record);
    if (!verdict.allow || record->allow || !record->detail || record->path ||
        record_rule_id(record) == BUILTIN_HOST_NOT_LISTED)
        return verdict;
    struct request_place place = {record->host, (uint16_t)record->port, NULL, record->address};
    struct verdict unseen = verdict_unseen(policy, &place);
    return unseen.allow ? verdict : unseen;
}

/* A log holds no query. It gives a GET a detail if a body or a header made that a write. */
static struct verdict judge_request(const struct policy *policy, const struct record *record)
{
    if (!record->host)
        return (struct verdict){record->allow, BUILTIN(NOT_A_HOST_NAME)};
    if (!record->allow && record->routine) {
        struct verdict named = judge_name(policy, record);
        if (!named.allow)
            return named;
    }
    struct request request = {{record->host, (uint16_t)record->port},
                              record->method,
                              record->url_path,
                              record->detail != NULL};
    if (!record->url_path) /* a CONNECT */
        return verdict_unseen(policy, &request.place);
    struct verdict verdict = verdict_request(policy, &request);
    bool query_decided = !record->allow && record_rule_id(record) == BUILTIN_DOWNLOAD_ONLY &&
                         verdict.rule == BUILTIN(DOWNLOAD_ONLY);
    verdict.allow &= !query_decided;
    return verdict;
}

struct verdict replay_network(const struct policy *policy, const struct record *record)
{
    if (record->op == RECORD_RESOLVE)
        return policy_check_name(policy, record->host, POLICY_ANY_PORT);
    if (record->op == RECORD_REQUEST)
        return judge_request(policy, record);
    return record->op == RECORD_CONNECT ? judge_traffic(policy, record)
                                        : judge_bind(policy, record);
}
