#include "policy/verdict/moves.h"

#include "policy/base/text.h"
#include "policy/builtin/rules.h"

static enum access access_to_make(mode_t type)
{
    return S_ISLNK(type) ? ACCESS_SYMLINK : ACCESS_WRITE;
}

/* A file that cannot be read must not get a name under which it can. */
static struct verdict judge_exposure(const struct policy *policy, const char *from, const char *to)
{
    struct verdict verdict = policy_check_path(policy, ACCESS_READ, from);
    verdict.allow = verdict.allow || !policy_check_path(policy, ACCESS_READ, to).allow;
    return verdict;
}

static bool is_private(const struct policy *policy, const char *path)
{
    return policy_check_path(policy, ACCESS_READ, path).rule->kind == RULE_PRIVATE;
}

int verdict_moved_item(struct file_check *check, const char *relative, mode_t type)
{
    const struct policy *policy = check->call.policy;
    AUTO_FREE char *from = text_format("%s%s", check->moved->path, relative);
    AUTO_FREE char *to = text_format("%s%s", check->moved_to->path, relative);
    char **blamed = &from;
    struct verdict verdict = policy_check_path(policy, ACCESS_DELETE, from);
    if (verdict.allow)
        verdict = judge_exposure(policy, from, to);
    if (verdict.allow) {
        verdict = policy_check_path(policy, access_to_make(type), to);
        blamed = &to;
    }
    /* What is in a throwaway place was never judged, and what enters one will be deleted. */
    if (verdict.allow && !is_private(policy, check->moved->path) &&
        !is_private(policy, check->moved_to->path) &&
        is_private(policy, from) != is_private(policy, to))
        verdict = (struct verdict){false, BUILTIN(THROWAWAY_MOVED)};
    if (verdict.allow)
        return S_ISDIR(type) && policy_same_below(policy, from, to);
    check->item_rule = verdict.rule;
    check->subject = check->blamed = TAKE(*blamed);
    return -EACCES;
}

struct verdict verdict_new_name(struct file_check *check, const struct file_facts *from,
                                const struct file_facts *to, struct verdict verdict)
{
    const struct policy *policy = check->call.policy;
    check->subject = from->path;
    if (!verdict.allow || !(verdict = judge_exposure(policy, from->path, to->path)).allow)
        return verdict;
    check->subject = to->path;
    verdict = verdict_name(check, to, access_to_make(from->type));
    if (!verdict.allow || check->call.op != FILE_RENAME || !S_ISDIR(from->type) ||
        policy_same_below(policy, from->path, to->path))
        return verdict;
    check->moved = from;
    check->moved_to = to;
    check->item_rule = BUILTIN(UNLISTABLE_FOLDER);
    return check->lookups->walk(check) < 0 ? (struct verdict){false, check->item_rule} : verdict;
}

/*
 * Editors save by writing a new file and renaming it over the old one. So under denyDelete, a file
 * that the run created may be renamed to another covered name, and a file may replace a file.
 * To replace anything else is to delete it.
 */
struct verdict verdict_move(struct file_check *check, const struct file_facts *from,
                            const struct file_facts *to)
{
    const struct policy *policy = check->call.policy;
    struct verdict verdict = verdict_name(check, from, ACCESS_DELETE);
    if (!verdict.allow && verdict.rule->kind == RULE_DENY_DELETE && !check->call.exchanges &&
        S_ISREG(from->type) && verdict_deny_delete_rule(policy, to->path) &&
        check->lookups->holds(check, from, FILE_HAS_NEW_NAME))
        verdict = verdict_name(check, from, ACCESS_WRITE);
    verdict = verdict_new_name(check, from, to, verdict);
    if (!verdict.allow || !to->type || (S_ISREG(from->type) && S_ISREG(to->type)))
        return verdict;
    const struct rule *rule = verdict_deny_delete_rule(policy, to->path);
    return rule ? (struct verdict){false, rule} : verdict;
}
