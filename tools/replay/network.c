/* The order of the questions follows supervisor/net/decide/route.c and bind.c. */
#include "tools/replay/network.h"

#include "policy/base/text.h"

const struct rule replay_loopback_only = {.text = "servers listen on loopback only",
                                          .source = "built-in"};
static const struct rule any_address = {.text = "allowLocalBinding", .source = "settings"};

static struct verdict judge_connect(const struct policy *policy, const struct record *record)
{
    struct endpoint to = {.port = (uint16_t)record->port};
    if (record->path)
        return policy_check_socket(policy, record->path);
    /* What the relay refuses is a name on the wire, whatever the address. */
    if (record->host && !record->allow && record->detail)
        return record_parse_address(record->host, &to.address)
                   ? policy_check_address(policy, &to)
                   : policy_check_name(policy, record->host, record->port);
    if (!record_parse_address(record->address, &to.address))
        return policy_check_name(policy, record->host ?: "", record->port);

    struct verdict verdict = policy_check_address(policy, &to);
    bool is_star = verdict.allow && verdict.rule->text[0] == '*';
    if (!is_star && (verdict.allow || verdict.rule->kind != RULE_IMPLICIT))
        return verdict;
    if (record->host)
        verdict = policy_check_name(policy, record->host, record->port);
    if (!verdict.allow)
        return verdict;
    bool is_own = strcmp(record->rule, "an address of this host") == 0;
    struct verdict resolved = policy_check_resolved(policy, &to.address, &to.address, is_own);
    return resolved.allow ? verdict : resolved;
}

static struct verdict judge_bind(const struct policy *policy, const struct record *record)
{
    if (policy_switches(policy)->allow_local_binding)
        return (struct verdict){true, &any_address};
    const char *address = record->address ?: "::";
    bool stays_inside = text_starts_with(address, "127.") || !strcmp(address, "0.0.0.0") ||
                        !strcmp(address, "::1") || !strcmp(address, "::");
    bool passes = record->allow && (stays_inside || !record->port || record->error);
    return (struct verdict){passes, &replay_loopback_only};
}

struct verdict replay_network(const struct policy *policy, const struct record *record)
{
    if (record->op == RECORD_RESOLVE)
        return policy_check_name(policy, record->host, POLICY_ANY_PORT);
    return (record->op == RECORD_CONNECT ? judge_connect : judge_bind)(policy, record);
}
