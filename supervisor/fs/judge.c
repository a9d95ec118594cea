#include "supervisor/fs/judge.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "supervisor/fs/deny_delete.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/procfs.h"
#include "supervisor/fs/scan.h"

#include <stdio.h>

static struct verdict allow(const struct rule *rule)
{
    return (struct verdict){true, rule};
}

static struct verdict deny(const struct rule *rule)
{
    return (struct verdict){false, rule};
}

static bool is_device(const struct entry *entry)
{
    return entry->exists && (S_ISCHR(entry->status.st_mode) || S_ISBLK(entry->status.st_mode));
}

static bool is_own_pty(struct session *session, struct entry *entry)
{
    return is_device(entry) && entry_pin(entry) >= 0 &&
           terminals_own(&session->files->terminals, entry);
}

bool judge_is_device_path(const struct policy *policy, const char *path)
{
    return path_is_within(path, "/dev") && !path_is_within(path, "/dev/shm") &&
           !policy_switches(policy)->files_disabled;
}

static bool names_devices(struct verdict verdict)
{
    return verdict.allow && verdict.rule->path && path_is_within(verdict.rule->path, "/dev");
}

static bool is_kernel_path(const char *path)
{
    return path && (path_is_within(path, "/proc") || path_is_within(path, "/sys"));
}

/*
 * Writing here can kill or limit other processes (cgroups, oom_score_adj) or have the kernel start
 * a program (core_pattern), so a grant of "/" is not enough.
 */
static struct verdict judge_kernel_file(const struct session *session, const char *path,
                                        struct verdict verdict)
{
    enum procfs_owner owner = procfs_owner_of(session, path);
    if (owner != OWNER_NO_PROCESS)
        return owner == OWNER_IN_RUN ? verdict : deny(BUILTIN(OUTSIDE_PROCESS_FILE));
    if (is_kernel_path(verdict.rule->path) || policy_switches(session->policy)->files_disabled)
        return verdict;
    return deny(BUILTIN(KERNEL_FILE));
}

/* The rules for a name, whatever file it has. */
static struct verdict judge_name(struct session *session, const struct entry *entry,
                                 enum access access)
{
    struct verdict verdict = policy_check_path(session->policy, access, entry->path);
    if (!verdict.allow || access == ACCESS_READ)
        return verdict;
    if (is_kernel_path(entry->path))
        return judge_kernel_file(session, entry->path, verdict);
    if (verdict.rule->kind != RULE_SCRATCH)
        return verdict;
    enum scratch_owner owner =
        scratch_owner_of(&session->files->scratch, verdict.rule->path, entry);
    if (owner == SCRATCH_RUN)
        return verdict;
    return deny(owner == SCRATCH_FULL ? BUILTIN(SCRATCH_CAP) : BUILTIN(FOREIGN_SCRATCH));
}

/* The rules for a file's contents and attributes, which all of its names share. */
static struct verdict judge_file(struct session *session, const struct entry *entry,
                                 enum access access)
{
    struct verdict verdict = judge_name(session, entry, access);
    if (!verdict.allow) {
        aliases_note_denied(session, entry, access, verdict.rule);
        return verdict;
    }
    if (!entry->exists)
        return verdict;
    if (access != ACCESS_READ && report_is_log(session->report, &entry->status))
        return deny(BUILTIN(AUDIT_LOG));
    const struct rule *rule = aliases_deny(session, entry, access);
    return rule ? deny(rule) : verdict;
}

/* Other terminals and raw disks would undo the other rules, so a grant of "/" is not enough. */
static struct verdict judge_device(struct session *session, const struct entry *entry,
                                   enum access access, struct verdict verdict)
{
    if (!verdict.allow || names_devices(verdict))
        return verdict;
    if (access != ACCESS_READ)
        return deny(BUILTIN(DEVICE_WRITE));
    verdict = policy_check_path(session->policy, ACCESS_WRITE, entry->path);
    return names_devices(verdict) ? verdict : deny(BUILTIN(DEVICE_READ));
}

struct verdict judge_open(struct command *command, struct entry *entry, enum access access)
{
    struct session *session = command->session;
    if (entry_is_anonymous(entry))
        return allow(BUILTIN(OWN_DESCRIPTOR));
    struct verdict verdict = judge_file(session, entry, access);
    bool is_folder = entry->exists && S_ISDIR(entry->status.st_mode);
    if (!is_folder && judge_is_device_path(session->policy, entry->path))
        verdict = judge_device(session, entry, access, verdict);
    if (verdict.allow)
        return verdict;

    if ((entry->exists &&
         inherited_allows(&command->inherited, &entry->status, entry->through_procfs, access) &&
         !report_is_log(session->report, &entry->status)) ||
        is_own_pty(session, entry))
        return allow(BUILTIN(OWN_DESCRIPTOR));
    if (access == ACCESS_WRITE && verdict.rule->kind == RULE_IMPLICIT &&
        procfs_is_runs_own(session, entry))
        return allow(BUILTIN(OWN_PROCESS));
    return verdict;
}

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

struct move {
    const struct policy *policy;
    const char *from;
    const char *to;
    struct change *change;
    struct verdict verdict;
};

static int judge_moved_item(const struct scan_item *item, void *context)
{
    struct move *move = context;
    AUTO_FREE char *from = text_format("%s%s", move->from, item->relative);
    AUTO_FREE char *to = text_format("%s%s", move->to, item->relative);
    char **blamed = &from;
    struct verdict verdict = policy_check_path(move->policy, ACCESS_DELETE, from);
    if (verdict.allow)
        verdict = judge_exposure(move->policy, from, to);
    if (verdict.allow) {
        verdict = policy_check_path(move->policy, access_to_make(DTTOIF(item->type)), to);
        blamed = &to;
    }
    if (verdict.allow)
        return item->type == DT_DIR && policy_same_below(move->policy, from, to) ? SCAN_SKIP : 0;
    move->verdict = verdict;
    move->change->event.subject = move->change->blamed = TAKE(*blamed);
    return -EACCES;
}

static struct verdict judge_contents(struct session *session, struct change *change,
                                     const struct entry *from, const struct entry *to,
                                     struct verdict verdict)
{
    struct move move = {session->policy, from->path, to->path, change,
                        deny(BUILTIN(UNLISTABLE_FOLDER))};
    return scan_tree(from->parent, from->name, judge_moved_item, &move) < 0 ? move.verdict
                                                                            : verdict;
}

/* Whether the file at `from` may have the name `to`. The verdict on `from` itself is passed in. */
static struct verdict judge_new_name(struct session *session, struct change *change,
                                     const struct entry *from, const struct entry *to,
                                     struct verdict verdict)
{
    change->event.subject = from->path;
    if (!verdict.allow || !(verdict = judge_exposure(session->policy, from->path, to->path)).allow)
        return verdict;
    change->event.subject = to->path;
    verdict = judge_name(session, to, access_to_make(from->status.st_mode));
    if (verdict.allow && change->op == OP_RENAME && S_ISDIR(from->status.st_mode) &&
        !policy_same_below(session->policy, from->path, to->path))
        return judge_contents(session, change, from, to, verdict);
    return verdict;
}

static struct verdict judge_move(struct session *session, struct change *change,
                                 const struct entry *from, const struct entry *to)
{
    enum access access = deny_delete_is_save(session, change) ? ACCESS_WRITE : ACCESS_DELETE;
    struct verdict verdict =
        judge_new_name(session, change, from, to, judge_name(session, from, access));
    const struct rule *keeps =
        verdict.allow ? deny_delete_forbids_replacing(session, change) : NULL;
    return keeps ? deny(keeps) : verdict;
}

static struct verdict judge_by_rules(struct command *command, struct change *change)
{
    struct session *session = command->session;
    struct entry *entry = change->entry;
    struct verdict verdict;
    switch (change->op) {
    case OP_MKDIR:
        return judge_name(session, entry, ACCESS_MKDIR);
    case OP_MKNOD:
    case OP_SYMLINK:
        return judge_name(session, entry, access_to_make(change->mode));
    case OP_DELETE:
        return judge_name(session, entry, ACCESS_DELETE);
    case OP_LINK:
        return judge_new_name(session, change, entry, change->to,
                              judge_file(session, entry, ACCESS_WRITE));
    case OP_RENAME:
        verdict = judge_move(session, change, entry, change->to);
        if (verdict.allow && (change->flags & RENAME_EXCHANGE))
            return judge_move(session, change, change->to, entry);
        return verdict;
    case OP_ATTRIB:
        return is_own_pty(session, entry) ? allow(BUILTIN(OWN_DESCRIPTOR))
                                          : judge_file(session, entry, ACCESS_WRITE);
    default:
        return judge_open(command, entry, ACCESS_WRITE);
    }
}

/* The grant of /dev/null must not let root's run remove it, or take it from other users. */
static bool is_granted_device(const struct session *session, const struct entry *entry)
{
    return entry && is_device(entry) && judge_is_device_path(session->policy, entry->path);
}

struct verdict judge_change(struct command *command, struct change *change)
{
    const struct session *session = command->session;
    struct verdict verdict = judge_by_rules(command, change);
    if (verdict.allow && verdict.rule != BUILTIN(OWN_DESCRIPTOR) && !change->sets_times &&
        (is_granted_device(session, change->entry) || is_granted_device(session, change->to)))
        return deny(BUILTIN(DEVICE_CHANGE));
    return verdict;
}
