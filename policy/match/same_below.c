/* Whether a folder can be moved without changing the rules for anything in it. */
#include "policy/match/walk.h"

/* Whether the paths below two walks inherit the same rules. */
static bool same_inheritance(const struct rule_walk *a, const struct rule_walk *b)
{
    static const enum label compared[] = {AT_WRITE, AT_NO_WRITE, AT_NO_DELETE,
                                          AT_BLANK, AT_SOCKET,   AT_VISIBLE};
    for (size_t i = 0; i < COUNT_OF(compared); i++) {
        if (!a->passed[compared[i]] != !b->passed[compared[i]])
            return false;
    }
    return (a->passed[AT_WRITE] || a->passed[AT_SCRATCH] == b->passed[AT_SCRATCH]) &&
           a->passed[AT_STORE] == b->passed[AT_STORE] && !secret_of(a) == !secret_of(b) &&
           !a->hidden == !b->hidden && a->hidden_depth == b->hidden_depth;
}

bool policy_same_below(const struct policy *policy, const char *from, const char *to)
{
    AUTO_WALK struct rule_walk a;
    AUTO_WALK struct rule_walk b;
    walk_path(&a, policy, from);
    walk_path(&b, policy, to);
    if (a.passed[AT_PRIVATE] || b.passed[AT_PRIVATE])
        return a.passed[AT_PRIVATE] && b.passed[AT_PRIVATE];
    return same_inheritance(&a, &b) && cursor_same_future(&a.cursor, &b.cursor);
}
