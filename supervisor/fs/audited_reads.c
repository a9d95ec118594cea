/* The patterns become the read denies of a policy of their own, and so match exactly as those do.
 */
#include "supervisor/fs/audited_reads.h"

#include "policy/base/complain.h"
#include "supervisor/core/options.h"

int audited_reads_load(struct session *session)
{
    const struct policy *policy = session->policy;
    struct policy_builder *builder = NULL;
    int error = 0;
    for (size_t i = 0; error == 0 && i < policy_rule_count(policy); i++) {
        const struct rule *rule = policy_rule(policy, i);
        if (rule->kind != RULE_AUDIT_READ)
            continue;
        if (session->options->audit_path) {
            builder = builder ?: policy_builder_new(policy_cwd(policy), policy_home(policy));
            error = policy_add_rule(builder, RULE_DENY_READ, rule->text, rule->source);
        } else if (strcmp(rule->source, "--audit-reads") == 0) {
            complain("--audit-reads needs a log; add --audit FILE");
            return -EINVAL;
        }
    }
    if (!builder)
        return 0;
    if (error < 0 || (error = policy_compile(builder, &session->audited_reads)) < 0)
        complain("%s", policy_builder_error(builder));
    policy_builder_free(builder);
    return error;
}

const struct rule *audited_reads_find(const struct session *session, const char *path)
{
    if (!session->audited_reads || path[0] != '/')
        return NULL;
    const struct rule *rule = policy_check_path(session->audited_reads, ACCESS_READ, path).rule;
    return rule->kind == RULE_DENY_READ ? rule : NULL;
}
