#include "supervisor/fs/judge.h"

#include "policy/builtin/rules.h"
#include "policy/git/program.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/deny_delete.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/procfs.h"
#include "supervisor/fs/scan.h"

#include <stdio.h>

static struct session *session_of(const struct file_check *check)
{
    return ((struct command *)check->context)->session;
}

static bool holds(struct file_check *check, const struct file_facts *file, enum file_fact fact)
{
    struct command *command = check->context;
    struct session *session = command->session;
    struct entry *entry = file->handle;
    switch (fact) {
    case FILE_IS_AUDIT_LOG:
        return report_is_log(session->report, &entry->status);
    case FILE_IS_INHERITED:
        return inherited_allows(&command->inherited, &entry->status, entry->through_procfs,
                                check->call.op == FILE_READ ? ACCESS_READ : ACCESS_WRITE);
    case FILE_IS_OWN_PTY:
        return entry_pin(entry) >= 0 && terminals_own(&session->files->terminals, entry);
    case FILE_IS_OF_PROCESS:
        return procfs_is_of_process(entry->path);
    case FILE_IS_OF_OWN_PROCESS:
        return procfs_is_of_run(session, entry->path);
    case FILE_ADJUSTS_OWN_PROCESS:
        return procfs_adjusts_process(entry->path) && procfs_is_of_run(session, entry->path);
    case FILE_HAS_NEW_NAME:
        return deny_delete_is_new(session->deny_delete, entry);
    }
    abort();
}

static enum scratch_owner scratch_owner(struct file_check *check, const struct file_facts *file,
                                        const struct rule *scratch)
{
    return scratch_owner_of(session_of(check), scratch->path, file->handle);
}

static const struct rule *alias_rule(struct file_check *check, enum access access)
{
    return denied_links_rule(session_of(check), check->call.file.handle, access);
}

static int visit(const struct scan_item *item, void *check)
{
    int result = verdict_moved_item(check, item->relative, DTTOIF(item->type));
    return result > 0 ? SCAN_SKIP : result;
}

static int walk(struct file_check *check)
{
    const struct entry *folder = check->moved->handle;
    return scan_tree(folder->parent, folder->name, visit, check);
}

static const struct file_lookups live = {holds, scratch_owner, alias_rule, walk};

static struct file_facts facts_of(struct entry *entry)
{
    return (struct file_facts){entry->path, entry->exists ? entry->status.st_mode & S_IFMT : 0,
                               entry->is_unlinked, entry};
}

struct file_call judge_describe(const struct policy *policy, const struct change *change)
{
    static const enum file_op ops[] = {
        [OP_WRITE] = FILE_WRITE,   [OP_MKDIR] = FILE_MKDIR,   [OP_DELETE] = FILE_DELETE,
        [OP_RENAME] = FILE_RENAME, [OP_LINK] = FILE_LINK,     [OP_SYMLINK] = FILE_SYMLINK,
        [OP_MKNOD] = FILE_MKNOD,   [OP_ATTRIB] = FILE_ATTRIB,
    };
    return (struct file_call){
        .policy = policy,
        .op = ops[change->op],
        .file = facts_of(change->entry),
        .to = change->to ? facts_of(change->to) : (struct file_facts){0},
        .exchanges = change->op == OP_RENAME && (change->flags & RENAME_EXCHANGE),
        .sets_times = change->sets_times,
    };
}

static struct verdict judge(struct file_check *check)
{
    const struct entry *entry = check->call.file.handle;
    if (entry_is_anonymous(entry))
        return (struct verdict){true, BUILTIN(OWN_DESCRIPTOR)};
    struct verdict verdict = STATS_POLICY(verdict_file(check));
    if (check->name_rule)
        denied_links_note(session_of(check), entry,
                          check->call.op == FILE_READ ? ACCESS_READ : ACCESS_WRITE,
                          check->name_rule);
    return verdict;
}

struct verdict judge_open(struct command *command, struct entry *entry, enum access access)
{
    enum file_op op = access == ACCESS_READ ? FILE_READ : FILE_OPEN_TO_WRITE;
    return judge(&(struct file_check){
        {session_policy(command->session), op, facts_of(entry)}, &live, command});
}

struct verdict judge_change(struct command *command, struct change *change)
{
    struct file_check check = {judge_describe(session_policy(command->session), change), &live,
                               command};
    check.call.is_by_git =
        command->session->deny_delete && git_program_is_git(call_exe(change->call));
    struct verdict verdict = judge(&check);
    change->event.subject = check.subject;
    change->blamed = check.blamed;
    return verdict;
}
