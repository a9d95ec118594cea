/* Verdicts on the names of Unix sockets. */
#include "policy/builtin/rules.h"
#include "policy/match/walk.h"

static const struct clause *find_abstract_socket(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        if (clause->rule.kind != RULE_ALLOW_SOCKET || clause->rule.path)
            continue;
        struct span pattern = {clause->pattern, strlen(clause->pattern)};
        if (clause->rule.is_glob ? glob_match(pattern, (struct span){name, strlen(name)}, false)
                                 : strcmp(pattern.data, name) == 0)
            return clause;
    }
    return NULL;
}

struct verdict policy_check_socket(const struct policy *policy, const char *path)
{
    const struct clause *clause;
    if (path[0] == '@') {
        clause = find_abstract_socket(policy, path);
    } else {
        AUTO_WALK struct rule_walk walk;
        walk_path(&walk, policy, path);
        clause = walk.passed[AT_SOCKET] ?: here(&walk, ONLY_SOCKET);
    }
    return clause ? allowed_by(clause) : (struct verdict){false, BUILTIN(SOCKET_NOT_LISTED)};
}
