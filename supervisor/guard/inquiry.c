#include "supervisor/guard/inquiry.h"

#include "policy/base/text.h"

const struct rule inquiry_cap_rule = {
    .text = "a cap of the git guard",
    .source = "built-in",
};

void inquiry_release(struct inquiry *inquiry)
{
    buffer_free(&inquiry->detail);
    buffer_free(&inquiry->subject);
    buffer_free(&inquiry->contents);
    map_clear(&inquiry->moved_roots);
}

void inquiry_restart(struct inquiry *inquiry)
{
    inquiry->rule = NULL;
    inquiry->must_act = inquiry->moves_leads = inquiry->needs_copies = false;
    buffer_truncate(&inquiry->subject, 0);
    map_clear(&inquiry->moved_roots);
}

int inquiry_refuse(struct inquiry *inquiry, const struct rule *rule, const char *detail)
{
    inquiry->rule = rule;
    buffer_truncate(&inquiry->detail, 0);
    if (detail)
        buffer_add(&inquiry->detail, detail);
    return -EACCES;
}

bool guard_in_tmpdir(const struct guard *guard, const char *path)
{
    return guard->tmpdir && path_is_within(path, guard->tmpdir);
}

bool guard_may_write(const struct guard *guard, const char *path)
{
    return policy_check_path(guard->policy, ACCESS_WRITE, path).allow;
}

bool guard_is_named(const char *path, const char *word)
{
    const char *name = path_last_name(path);
    return protected_folds_to(name, strlen(name), word);
}
