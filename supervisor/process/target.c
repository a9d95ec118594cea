#include "supervisor/process/target.h"

#include "arch/abi.h"
#include "policy/base/scope.h"
#include "policy/builtin/rules.h"
#include "supervisor/core/tree.h"
#include "supervisor/report/report.h"

#include <signal.h>

struct members {
    struct call *call;
    pid_t group;
    int (*act)(struct call *call, pid_t pid);
    int result;
};

bool target_signals_are_scoped(const struct call *call)
{
    return call->session->host->landlock_abi >= ARCH_LANDLOCK_SCOPES;
}

int target_refuse(struct call *call, pid_t target)
{
    report_event(call, &(struct event){
                           .op = OP_SIGNAL,
                           .verdict = {false, BUILTIN(OUTSIDE_PROCESS)},
                           .target = target,
                           .is_probe = call->number == __NR_kill && (int)call->args[1] == 0,
                       });
    return -EPERM;
}

int target_check(struct call *call, pid_t target)
{
    int inside = target == call->tid ? 1 : tree_contains(call->session, target);
    if (inside == 0)
        return target_refuse(call, target);
    return inside < 0 ? inside : 0;
}

/* A group's id is not reused while it has members, so a leader in the run made the group. */
bool target_group_is_own(struct call *call, pid_t group)
{
    return tree_contains(call->session, group) == 1;
}

static bool act_on_member(pid_t pid, void *context)
{
    struct members *members = context;
    if (members->group == TARGET_EVERY_GROUP || getpgid(pid) == members->group) {
        int result = members->act(members->call, pid);
        if (members->result != 0)
            members->result = result;
    }
    return false;
}

int target_each(struct call *call, pid_t group, int (*act)(struct call *call, pid_t pid))
{
    struct members members = {call, group, act, -ESRCH};
    tree_any(call->session, act_on_member, &members);
    if (members.result == -ESRCH && group > 1 && (killpg(group, 0) == 0 || errno == EPERM))
        return target_refuse(call, -group);
    return members.result;
}
