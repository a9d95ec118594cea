#include "supervisor/fs/change.h"

#include "supervisor/core/identity.h"
#include "supervisor/fs/deny_delete.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/judge.h"
#include "supervisor/guard/guard.h"
#include "supervisor/undo/undo.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

static bool is_on_read_only_mount(const struct entry *entry)
{
    struct statvfs filesystem;
    return fstatvfs(entry->parent >= 0 ? entry->parent : entry->object, &filesystem) == 0 &&
           (filesystem.f_flag & ST_RDONLY);
}

static bool is_in_procfs(const struct entry *entry)
{
    struct statfs filesystem;
    return fstatfs(entry->parent, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC;
}

static struct event_facts facts_of(const struct change *change)
{
    const struct entry *entry = change->entry;
    bool replaces = change->to && change->to->exists;
    return (struct event_facts){
        .type = entry->exists ? entry->status.st_mode & S_IFMT : 0,
        .is_unlinked = entry->is_unlinked,
        .replaces = replaces,
        .is_same = replaces && identity_is(identity_of(&entry->status), &change->to->status),
        .to_is_folder = replaces && S_ISDIR(change->to->status.st_mode),
        .exchanges = change->op == OP_RENAME && (change->flags & RENAME_EXCHANGE),
    };
}

/* A write grant reopens reading, which whoever derives one from the log must know. */
static const struct rule *find_read_deny(const struct policy *policy, const struct change *change)
{
    struct verdict verdict = policy_check_path(policy, ACCESS_READ, change->entry->path);
    if (verdict.allow && change->to)
        verdict = policy_check_path(policy, ACCESS_READ, change->to->path);
    return verdict.allow ? NULL : verdict.rule;
}

/* What would have failed outside fails here in the same way, and is nothing to tell the user. */
static int refuse(struct call *call, struct change *change, const struct change_steps *steps)
{
    int error = steps->inevitable ? steps->inevitable(change) : 0;
    const struct entry *named = change->to ? change->to : change->entry;
    if (error != -EXDEV && is_on_read_only_mount(named))
        error = -EROFS;
    if (!named->exists && is_in_procfs(named)) /* as in `>/dev/fd/9` where 9 is not open */
        error = -ENOENT;
    change->event.muted |= error < 0 || guard_is_routine_refusal(call, change);
    change->event.created = false;
    change->event.facts.hidden_by = find_read_deny(call->session->policy, change);
    if (!change->event.detail)
        change->event.detail = change->blamed;
    report_event(call, &change->event);
    if (error < 0)
        return error;
    return change->op == OP_LINK ? -EXDEV : -EACCES;
}

static void note_name(struct session *session, const struct entry *entry)
{
    struct verdict verdict = policy_check_path(session->policy, ACCESS_WRITE, entry->path);
    if (verdict.rule->kind == RULE_SCRATCH)
        scratch_update(&session->files->scratch, verdict.rule->path, entry);
}

static int act(struct call *call, struct change *change, const struct change_steps *steps,
               void *context, enum guard_answer answer)
{
    stats_enter(call->timing, STAGE_ACT);
    bool removes = change->op == OP_DELETE || change->op == OP_RENAME;
    if (removes)
        aliases_note_removal(call->session, change->to ? change->to : change->entry);

    int result = report_intent(call, &change->event);
    if (result < 0)
        return result;
    result = answer == GUARD_ACT ? guard_act(call, change) : steps->act(call, change, context);
    report_outcome(call, result);

    if (result >= 0)
        deny_delete_note(call->session, change);
    if (result >= 0 && (removes || !change->entry->exists))
        note_name(call->session, change->entry);
    if (result >= 0 && change->to)
        note_name(call->session, change->to);
    return result;
}

static int save_and_act(struct call *call, struct change *change, const struct change_steps *steps,
                        void *context, enum guard_answer answer)
{
    if (!call->session->undo)
        return act(call, change, steps, context, answer);
    if (undo_before(call->session, change, answer == GUARD_ACT) < 0)
        return refuse(call, change, steps);
    int result = act(call, change, steps, context, answer);
    undo_after(call->session, change, result);
    return result;
}

int change_apply(struct call *call, struct change *change, const struct change_steps *steps,
                 void *context)
{
    if (entry_is_anonymous(change->entry))
        return steps->act(call, change, context);

    change->event = (struct event){
        .op = change->op,
        .path = change->entry->path,
        .to = change->to ? change->to->path : NULL,
        .created = change->op == OP_WRITE && !change->entry->exists,
        .facts = facts_of(change),
    };
    change->event.verdict = judge_change(call->command, change);
    AUTO_FREE __attribute__((unused)) char *blamed = change->blamed;
    if (!change->event.verdict.allow)
        return refuse(call, change, steps);

    change->event.subject = NULL;
    enum guard_answer answer = guard_check(call, change);
    int result = answer == GUARD_REFUSE ? refuse(call, change, steps)
                                        : save_and_act(call, change, steps, context, answer);
    guard_finish(call, change, result);
    return result;
}
