#include "policy/verdict/files.h"

#include "policy/base/path.h"
#include "policy/builtin/rules.h"
#include "policy/verdict/history.h"
#include "policy/verdict/moves.h"

static struct verdict allow(const struct rule *rule)
{
    return (struct verdict){true, rule};
}

static struct verdict deny(const struct rule *rule)
{
    return (struct verdict){false, rule};
}

static bool holds(struct file_check *check, const struct file_facts *file, enum file_fact fact)
{
    return check->lookups->holds(check, file, fact);
}

bool verdict_is_device_path(const struct policy *policy, const char *path)
{
    return path_is_within(path, "/dev") && !path_is_within(path, "/dev/shm") &&
           !policy_switches(policy)->files_disabled;
}

size_t verdict_scratch_entry(const char *scratch_folder, const char *path)
{
    size_t length = strlen(scratch_folder);
    return path[length] ? (size_t)(strchrnul(path + length + 1, '/') - path) : length;
}

const struct rule *verdict_deny_delete_rule(const struct policy *policy, const char *path)
{
    struct verdict verdict = policy_check_path(policy, ACCESS_DELETE, path);
    return !verdict.allow && verdict.rule->kind == RULE_DENY_DELETE ? verdict.rule : NULL;
}

static bool is_device(const struct file_facts *file)
{
    return S_ISCHR(file->type) || S_ISBLK(file->type);
}

static bool is_own_pty(struct file_check *check, const struct file_facts *file)
{
    return is_device(file) && holds(check, file, FILE_IS_OWN_PTY);
}

static bool is_kernel_path(const char *path)
{
    return path && (path_is_within(path, "/proc") || path_is_within(path, "/sys"));
}

/*
 * A write in /proc or /sys can kill or limit other processes (cgroups, oom_score_adj) or have the
 * kernel start a program (core_pattern), so a grant of "/" is not enough. Reads come here only in
 * an isolated run.
 */
static struct verdict judge_kernel_file(struct file_check *check, const struct file_facts *file,
                                        enum access access, struct verdict grant)
{
    if (holds(check, file, FILE_IS_OF_PROCESS))
        return holds(check, file, FILE_IS_OF_OWN_PROCESS) ? grant
                                                          : deny(BUILTIN(OUTSIDE_PROCESS_FILE));
    if (access == ACCESS_READ || is_kernel_path(grant.rule->path) ||
        policy_switches(check->call.policy)->files_disabled)
        return grant;
    return deny(BUILTIN(KERNEL_FILE));
}

/* Another run's chdir and exec would follow it unjudged, and so would a grant of that name. */
static bool is_shared_symlink(const struct file_check *check, const struct file_facts *file,
                              enum access access, const struct rule *scratch)
{
    return access == ACCESS_SYMLINK && policy_switches(check->call.policy)->isolate &&
           !file->path[verdict_scratch_entry(scratch->path, file->path)];
}

struct verdict verdict_name(struct file_check *check, const struct file_facts *file,
                            enum access access)
{
    struct verdict verdict = policy_check_path(check->call.policy, access, file->path);
    if (verdict.rule->kind == RULE_DENY_DELETE && access == ACCESS_DELETE &&
        verdict_history_lets_go(&check->call, file, verdict.rule))
        verdict = policy_check_path(check->call.policy, ACCESS_WRITE, file->path);
    if (!verdict.allow || (access == ACCESS_READ && !policy_switches(check->call.policy)->isolate))
        return verdict;
    if (is_kernel_path(file->path))
        return judge_kernel_file(check, file, access, verdict);
    if (verdict.rule->kind != RULE_SCRATCH)
        return verdict;
    enum scratch_owner owner = check->lookups->scratch_owner(check, file, verdict.rule);
    if (owner == SCRATCH_RUN)
        return is_shared_symlink(check, file, access, verdict.rule) ? deny(BUILTIN(SHARED_SYMLINK))
                                                                    : verdict;
    if (access == ACCESS_READ)
        return deny(BUILTIN(ISOLATED));
    return deny(owner == SCRATCH_FULL ? BUILTIN(SCRATCH_CAP) : BUILTIN(FOREIGN_SCRATCH));
}

/* The rules for a file's contents and attributes, which all of its names share. */
static struct verdict judge_contents(struct file_check *check, enum access access)
{
    const struct file_facts *file = &check->call.file;
    struct verdict verdict = verdict_name(check, file, access);
    if (!verdict.allow)
        check->name_rule = verdict.rule;
    if (!verdict.allow || !file->type)
        return verdict;
    if (access != ACCESS_READ && holds(check, file, FILE_IS_AUDIT_LOG))
        return deny(BUILTIN(AUDIT_LOG));
    const struct rule *rule =
        check->lookups->alias_rule ? check->lookups->alias_rule(check, access) : NULL;
    return rule ? deny(rule) : verdict;
}

static bool names_devices(struct verdict verdict)
{
    return verdict.allow && verdict.rule->path && path_is_within(verdict.rule->path, "/dev");
}

/* Other terminals and raw disks would get around all other rules, so "/" does not grant them. */
static struct verdict judge_device(const struct file_call *call, enum access access,
                                   struct verdict verdict)
{
    if (!verdict.allow || names_devices(verdict))
        return verdict;
    if (access != ACCESS_READ)
        return deny(BUILTIN(DEVICE_WRITE));
    verdict = policy_check_path(call->policy, ACCESS_WRITE, call->file.path);
    return names_devices(verdict) ? verdict : deny(BUILTIN(DEVICE_READ));
}

static struct verdict judge_open(struct file_check *check, enum access access)
{
    const struct file_facts *file = &check->call.file;
    struct verdict verdict = judge_contents(check, access);
    if (!S_ISDIR(file->type) && verdict_is_device_path(check->call.policy, file->path))
        verdict = judge_device(&check->call, access, verdict);
    if (verdict.allow)
        return verdict;

    if ((file->type && holds(check, file, FILE_IS_INHERITED) &&
         !holds(check, file, FILE_IS_AUDIT_LOG)) ||
        is_own_pty(check, file))
        return allow(BUILTIN(OWN_DESCRIPTOR));
    if (access == ACCESS_WRITE && verdict.rule->kind == RULE_IMPLICIT &&
        holds(check, file, FILE_ADJUSTS_OWN_PROCESS))
        return allow(BUILTIN(OWN_PROCESS));
    return verdict;
}

static struct verdict judge_op(struct file_check *check)
{
    const struct file_facts *file = &check->call.file, *to = &check->call.to;
    struct verdict verdict;
    switch (check->call.op) {
    case FILE_READ:
        return judge_open(check, ACCESS_READ);
    case FILE_MKDIR:
        return verdict_name(check, file, ACCESS_MKDIR);
    case FILE_MKNOD:
        return verdict_name(check, file, ACCESS_WRITE);
    case FILE_SYMLINK:
        return verdict_name(check, file, ACCESS_SYMLINK);
    case FILE_DELETE:
        return verdict_name(check, file, ACCESS_DELETE);
    case FILE_LINK:
        return verdict_new_name(check, file, to, judge_contents(check, ACCESS_WRITE));
    case FILE_RENAME:
        verdict = verdict_move(check, file, to);
        return verdict.allow && check->call.exchanges ? verdict_move(check, to, file) : verdict;
    case FILE_ATTRIB:
        return is_own_pty(check, file) ? allow(BUILTIN(OWN_DESCRIPTOR))
                                       : judge_contents(check, ACCESS_WRITE);
    default:
        return judge_open(check, ACCESS_WRITE);
    }
}

/* The grant of /dev/null must not let root's run remove it, or take it from other users. */
static bool changes_device(const struct file_call *call, const struct file_facts *file)
{
    return is_device(file) && call->op != FILE_READ && call->op != FILE_OPEN_TO_WRITE &&
           !call->sets_times && verdict_is_device_path(call->policy, file->path);
}

/* The working directory and the folders above it can go only if a grant covers their parent. */
static bool removes_working_directory(const struct file_call *call, const struct file_facts *file)
{
    if (!S_ISDIR(file->type) || (call->op != FILE_DELETE && call->op != FILE_RENAME) ||
        !path_is_within(policy_cwd(call->policy), file->path))
        return false;
    AUTO_BUFFER struct buffer parent = {0};
    buffer_add(&parent, file->path);
    path_pop(&parent);
    return !policy_may_create_in(call->policy, parent.data);
}

static bool changes_kept_object(const struct file_call *call)
{
    bool alters = call->op == FILE_WRITE || call->op == FILE_LINK || call->op == FILE_RENAME;
    return alters && (verdict_history_holds(call->policy, &call->file) ||
                      verdict_history_holds(call->policy, &call->to));
}

struct verdict verdict_file(struct file_check *check)
{
    const struct file_call *call = &check->call;
    struct verdict verdict = judge_op(check);
    if (verdict.allow && verdict.rule != BUILTIN(OWN_DESCRIPTOR) &&
        (changes_device(call, &call->file) || changes_device(call, &call->to)))
        return deny(BUILTIN(DEVICE_CHANGE));
    if (verdict.allow && changes_kept_object(call))
        return deny(BUILTIN(KEPT_OBJECT));
    if (verdict.allow && (removes_working_directory(call, &call->file) ||
                          removes_working_directory(call, &call->to)))
        return deny(BUILTIN(WORKING_DIRECTORY));
    return verdict;
}
