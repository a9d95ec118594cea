#include "tools/inspect/listing.h"

#include "policy/base/text.h"
#include "policy/match/compiled.h"

const char *listing_kind_name(enum rule_kind kind)
{
    switch (kind) {
    case RULE_IMPLICIT:
        return "implicit";
    case RULE_ALLOW_WRITE:
        return "allowWrite";
    case RULE_DENY_WRITE:
        return "denyWrite";
    case RULE_DENY_DELETE:
        return "denyDelete";
    case RULE_ALLOW_READ:
        return "allowRead";
    case RULE_DENY_READ:
        return "denyRead";
    case RULE_SECRET:
        return "credentials.files";
    case RULE_SCRATCH:
        return "scratch";
    case RULE_PRIVATE:
        return "private";
    case RULE_ALLOW_PROTECTED:
        return "allowProtected";
    case RULE_ALLOW_DOMAIN:
        return "allowedDomains";
    case RULE_DENY_DOMAIN:
        return "deniedDomains";
    case RULE_DENY_ADDRESS:
        return "deniedResolvedAddresses";
    case RULE_ALLOW_SOCKET:
        return "allowUnixSockets";
    case RULE_ALLOW_PORT:
        return "allowLocalPorts";
    case RULE_DENY_VARIABLE:
        return "credentials.envVars";
    }
    abort();
}

char *listing_full_path(const struct policy *policy, size_t index)
{
    const struct clause *clause = &policy->clauses[index];
    const char *path = clause->rule.path;
    if (!path)
        return NULL;
    return text_format("%s%s", clause->pattern && !path[1] ? "" : path, clause->pattern ?: "");
}

bool listing_muting(const struct policy *policy, size_t index, const char **command,
                    const char **target)
{
    if (index >= policy->muting_count)
        return false;
    *command = policy->mutings[index].command;
    *target = policy->mutings[index].target;
    return true;
}
