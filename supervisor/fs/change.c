#include "supervisor/fs/change.h"

#include "policy/builtin/rules.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/audited_reads.h"
#include "supervisor/fs/deny_delete.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/judge.h"
#include "supervisor/fs/spares.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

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

/* Allowing the write would also allow reading, so `stile suggest` must know of a read deny. */
static const struct rule *find_read_deny(const struct policy *policy, const struct change *change)
{
    struct verdict verdict = policy_check_path(policy, ACCESS_READ, change->entry->path);
    if (verdict.allow && change->to)
        verdict = policy_check_path(policy, ACCESS_READ, change->to->path);
    return verdict.allow ? NULL : verdict.rule;
}

int change_refuse_publication(struct session *session, const struct publication *publication,
                              const struct rule *rule, const char *detail)
{
    struct event event = {
        .op = OP_WRITE, .verdict = {false, rule}, .path = publication->path, .detail = detail};
    (void)report_event_by(session, &publication->opener, &event);
    return -EACCES;
}

/* The error that the kernel would have given even outside the sandbox, or 0. */
static int inevitable_error(const struct change *change)
{
    int error = change->inevitable ? change->inevitable(change) : 0;
    const struct entry *named = change->to ?: change->entry;
    struct statfs filesystem;
    if (fstatfs(named->parent >= 0 ? named->parent : named->object, &filesystem) < 0)
        return error;
    if (!named->exists && filesystem.f_type == PROC_SUPER_MAGIC)
        return -ENOENT; /* as in `>/dev/fd/9` where 9 is not open */
    return error != -EXDEV && (filesystem.f_flags & ST_RDONLY) ? -EROFS : error;
}

static bool is_routine_refusal(const struct change *change)
{
    const struct files *files = change->call->session->files;
    for (size_t i = 0; i < files->observer_count; i++)
        if (files->observers[i].is_routine_refusal &&
            files->observers[i].is_routine_refusal(change))
            return true;
    return false;
}

/*
 * A call that would also have failed outside the sandbox gets that same error, and stays out of
 * the summary. Any other gets EACCES, or EXDEV for a hard link, so that tools copy instead.
 */
static int refuse(struct change *change)
{
    struct event *event = &change->event;
    if (change->publication)
        return change_refuse_publication(change->call->session, change->publication,
                                         event->verdict.rule, event->detail);
    change->is_refusal_taken = change->takes_refusal && change->takes_refusal(change);
    if (change->is_refusal_taken)
        return -EACCES;
    int error = inevitable_error(change);
    event->routine |= error < 0 || is_routine_refusal(change);
    event->created = false;
    event->facts.hidden_by = find_read_deny(session_policy(change->call->session), change);
    event->detail = event->detail ?: change->blamed;
    const struct files *files = change->call->session->files;
    if (!files->will_ask || !files->will_ask(change))
        report_event(change->call, event);
    if (error < 0)
        return error;
    return change->op == OP_LINK ? -EXDEV : -EACCES;
}

/* In a shared folder such as /tmp, the run may change only the entries that it made. */
static void note_shared_name(struct session *session, const struct entry *entry, bool is_gone)
{
    struct verdict verdict = policy_check_path(session_policy(session), ACCESS_WRITE, entry->path);
    scratch_update(session, verdict.rule, entry, is_gone);
}

/* A rename between two names of one file does nothing. */
static bool frees_name(const struct change *change)
{
    if (change->op != OP_RENAME)
        return change->op == OP_DELETE;
    return !(change->flags & (RENAME_EXCHANGE | RENAME_WHITEOUT)) &&
           !(change->to->exists &&
             identity_is(identity_of(&change->to->status), &change->entry->status));
}

/* Steps 4 to 6, except for the observers' part of the last. */
static int log_act_and_note(struct change *change)
{
    struct call *call = change->call;
    stats_enter(call->timing, STAGE_ACT);
    bool removes = change->op == OP_DELETE || change->op == OP_RENAME;
    if (removes)
        denied_links_note_removal(call->session, change->to ?: change->entry);

    int result = audited_reads_note_change(change) ?: report_intent(call, &change->event);
    if (result < 0)
        return result;
    result = spares_act(change);
    report_outcome(call, result);
    if (result < 0)
        return result;

    deny_delete_note(call->session, change);
    if (call->session->files->note_change)
        call->session->files->note_change(change);
    if (removes || !change->entry->exists)
        note_shared_name(call->session, change->entry, frees_name(change));
    if (change->to)
        note_shared_name(call->session, change->to, false);
    if ((change->mode & S_IXUSR) &&
        S_ISREG(change->entry->exists ? change->entry->status.st_mode : change->mode))
        scratch_note_program(call->session, (change->to ?: change->entry)->path);
    return result;
}

int change_apply(struct call *call, struct change *change)
{
    const struct change_interceptor *interceptor = call->session->files->interceptor;
    return interceptor ? interceptor->apply(call, change) : change_take_steps(call, change);
}

int change_take_steps(struct call *call, struct change *change)
{
    change->call = call;
    if (entry_is_anonymous(change->entry)) /* no rule covers a pipe or a memfd */
        return change->act(change);

    const struct publication *publication = change->publication;
    change->event = (struct event){
        .op = change->op,
        .path = change->entry->path,
        .to = change->to ? change->to->path : NULL,
        .created = change->op == OP_WRITE && !change->entry->exists,
        .flagged = publication && publication->is_flagged,
        .facts = facts_of(change),
        .has_mode = change->sets_mode,
        .mode = change->mode,
        .points_to = change->link_text,
    };
    change->event.verdict =
        publication ? publication->verdict : judge_change(call->command, change);
    AUTO_FREE __attribute__((unused)) char *blamed = change->blamed;
    if (change->takes_back && change->event.verdict.rule->kind == RULE_DENY_DELETE)
        change->event.verdict = (struct verdict){true, BUILTIN(KNOWN_VERSION)};
    if (!change->event.verdict.allow)
        return deny_delete_is_repack(change) ? deny_delete_skip(change) : refuse(change);
    change->event.subject = NULL;
    if (change->admission)
        change->event.verdict.rule = BUILTIN(KNOWN_VERSION);

    const struct files *files = call->session->files;
    enum observer_answer answer = OBSERVER_ALLOW;
    size_t asked = 0;
    for (; asked < files->observer_count && answer != OBSERVER_REFUSE && answer != OBSERVER_DONE;
         asked++) {
        answer = files->observers[asked].before(call, change);
        if (answer == OBSERVER_ACT) {
            change->act = files->observers[asked].act;
            change->is_taken_over = true;
        }
    }
    int result = answer == OBSERVER_REFUSE ? refuse(change)
                 : answer == OBSERVER_DONE ? 0
                                           : log_act_and_note(change);
    while (asked-- > 0)
        files->observers[asked].after(call, change, result);
    return result;
}
