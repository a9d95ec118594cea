/*
 * The input is a rule's path, a newline and a request's target. A deny must cover all that the
 * same allow does, and the entry that is advised for a target must allow that target.
 */
#include "policy/net/url.h"
#include "policy/base/text.h"
#include "policy/net/url_rule.h"
#include "policy/verdict/requests.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* 1 if a policy of this one rule allows the target, 0 if not, or -EINVAL for a bad rule. */
static int allows(enum rule_kind kind, const char *entry, const char *target)
{
    struct policy_builder *builder = policy_builder_new("/", NULL);
    struct policy *policy = NULL;
    struct request request = {{"a.test", 443}, "GET", target};
    int result = policy_add_rule(builder, kind, entry, "input") ?: policy_compile(builder, &policy)
                     ?: verdict_request(policy, &request).allow;
    policy_free(policy);
    policy_builder_free(builder);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    char *target = text;
    AUTO_FREE char *entry = text_format("a.test%s", strsep(&target, "\n"));
    if (!target)
        return 0;
    int by_allow = allows(RULE_ALLOW_URL_READ, entry, target);
    int by_deny = allows(RULE_DENY_URL_READ, entry, target);
    if (text[0] == '/' && by_allow == 1 && by_deny != 0)
        abort();
    (void)url_query_has(target, "service=");

    AUTO_BUFFER struct buffer advised = {0};
    if (url_rule_spell(&advised, "a.test", 443, target) &&
        allows(RULE_ALLOW_URL_READ, advised.data, target) != 1)
        abort();
    return 0;
}
