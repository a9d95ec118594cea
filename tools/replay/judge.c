/*
 * Looks up in a log the facts that policy/verdict/ asks for. Where the log lacks one, the answer
 * that favours the call is given and a doubt is noted. So a refusal is certain, and an allow is
 * certain if there is no doubt.
 */
#include "tools/replay/judge.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/program.h"
#include "policy/net/url_rule.h"
#include "policy/verdict/blank.h"
#include "policy/verdict/names.h"
#include "tools/replay/network.h"

#include <ctype.h>

struct logged_call {
    const struct policy *policy;
    const struct effect *effect;
    const struct record *record;
    enum builtin rule; /* that decided then */
    enum replay_doubt doubt;
};

const char *replay_doubt_text(enum replay_doubt doubt)
{
    static const char *const texts[] = {
        [REPLAY_CERTAIN] = "",
        [REPLAY_GIT] = "the guard on git's control files reads their contents",
        [REPLAY_CREATOR] = "a protected name depends on the program that made its folder",
        [REPLAY_CONTENTS] = "a moved folder is judged by all that was in it",
        [REPLAY_REPLACED] = "a rename may have replaced a symlink, which is not logged",
        [REPLAY_ALIAS] = "a deny held through a hard link or an address that is not logged",
        [REPLAY_STATE] = "the run's processes, sockets or traffic decided",
        [REPLAY_ANSWER] = "the answer to a question decided",
    };
    return texts[doubt];
}

static bool assume(struct logged_call *logged, enum replay_doubt doubt)
{
    logged->doubt = doubt;
    return true;
}

/* The other facts are false here: a call that one of them decided is not judged again. */
static bool file_holds(struct file_check *check, const struct file_facts *file, enum file_fact fact)
{
    struct logged_call *logged = check->context;
    if (fact == FILE_IS_OF_PROCESS)
        return text_starts_with(file->path, "/proc/") &&
               isdigit((uint8_t)file->path[strlen("/proc/")]);
    if (fact == FILE_IS_OF_OWN_PROCESS)
        return logged->record->allow || assume(logged, REPLAY_STATE);
    return fact == FILE_HAS_NEW_NAME && effect_was_free(logged->effect, file->path);
}

static enum scratch_owner scratch_owner(struct file_check *check, const struct file_facts *file,
                                        const struct rule *scratch)
{
    const struct logged_call *logged = check->context;
    const struct record *record = logged->record;
    size_t length = verdict_scratch_entry(scratch->path, file->path);
    bool is_free =
        record->op != RECORD_READ && !file->path[length] && (!file->type || file->is_unlinked);
    /* The logged rule is that of the last path that was checked. */
    bool was_own = record->allow &&
                   file->path == (record->to && !record->exchange ? record->to : record->path) &&
                   strcmp(record->rule, scratch->text) == 0 &&
                   strcmp(record->source, scratch->source) == 0;
    bool is_own = was_own || (is_free ? logged->rule != BUILTIN_FOREIGN_SCRATCH
                                      : effect_is_new(logged->effect, file->path, length));
    return is_own ? SCRATCH_RUN : SCRATCH_HOST;
}

/* Of a folder's contents, a log names only the entry that a refusal fell on. */
static int walk_files(struct file_check *check)
{
    struct logged_call *logged = check->context;
    const struct record *record = logged->record;
    const char *blamed = record->detail;
    logged->doubt = REPLAY_CONTENTS;
    if (!blamed || record->exchange || !record_path_is_resolved(blamed))
        return 0;
    const char *folder = path_is_within(blamed, record->path) ? record->path : record->to;
    return path_is_within(blamed, folder)
               ? verdict_moved_item(check, blamed + strlen(folder), S_IFREG)
               : 0;
}

static bool name_holds(struct name_check *check, const char *folder, enum name_fact fact)
{
    struct logged_call *logged = check->context;
    const struct record *record = logged->record;
    bool in_tmpdir =
        policy_check_path(logged->policy, ACCESS_READ, folder).rule->kind == RULE_PRIVATE;
    if (fact == NAME_IN_TMPDIR || in_tmpdir)
        return fact == NAME_IN_TMPDIR && in_tmpdir;
    if (fact == NAME_CALLER_IS_GIT)
        return !record->flagged && logged->rule != BUILTIN_PROTECTED_NAME &&
               assume(logged, REPLAY_CREATOR);
    if (fact == NAME_CALLER_MADE_FOLDER)
        return record->flagged || assume(logged, REPLAY_CREATOR);
    /* An older folder counts as new if it was empty when git made it a repository. */
    AUTO_FREE char *git = text_format("%s/.git", folder);
    return effect_is_new(logged->effect, folder, strlen(folder)) ||
           ((record->flagged || effect_is_new(logged->effect, git, strlen(git))) &&
            assume(logged, REPLAY_CREATOR));
}

static int walk_names(struct name_check *check)
{
    ((struct logged_call *)check->context)->doubt = REPLAY_CONTENTS;
    return 0;
}

static bool is_git_control(const char *path)
{
    static const char *const endings[] = {"/config", "/config.worktree", "/index", "/commondir"};
    const char *git = strstr(path, ".git/");
    for (size_t i = 0; git && i < COUNT_OF(endings); i++) {
        if (text_ends_with(git, endings[i]))
            return true;
    }
    return git && strstr(git, "/hooks/") && !text_ends_with(git, ".sample");
}

static bool is_git_rule(enum builtin id)
{
    return id >= BUILTIN_GIT_HOOKS && id <= BUILTIN_GUARD_CAP;
}

static struct verdict judge_file(struct logged_call *logged, struct file_call call)
{
    static const struct file_lookups files = {file_holds, scratch_owner, .walk = walk_files};
    static const struct name_lookups names = {name_holds, walk_names};
    const struct policy_switches *switches = policy_switches(logged->policy);
    struct file_check check = {call, &files, logged};
    struct verdict verdict = verdict_file(&check);
    free(check.blamed);
    if (call.op == FILE_READ)
        return verdict_blank(logged->policy, verdict, &call.file, logged->record->exe);
    if (!verdict.allow || call.op == FILE_OPEN_TO_WRITE || switches->files_disabled)
        return verdict;

    if (logged->rule == BUILTIN_KNOWN_VERSION)
        return (struct verdict){true, BUILTIN(KNOWN_VERSION)};
    AUTO_NAME_CHECK struct name_check name_check = {call, &names, logged};
    if (verdict_names(&name_check) < 0)
        return (struct verdict){false, name_check.rule};
    if (logged->rule == BUILTIN_GIT_CONFIG && switches->allow_git_config)
        return verdict;
    if (!name_check.met_name && (logged->record->flagged || logged->rule == BUILTIN_PROTECTED_NAME))
        logged->doubt = REPLAY_CONTENTS;
    else if (is_git_control(call.to.path ?: call.file.path) || is_git_rule(logged->rule))
        logged->doubt = REPLAY_GIT;
    return verdict;
}

static struct verdict judge_record(struct logged_call *logged)
{
    static const enum file_op ops[RECORD_SIGNAL + 1] = {
        [RECORD_WRITE] = FILE_WRITE,   [RECORD_MKDIR] = FILE_MKDIR,
        [RECORD_DELETE] = FILE_DELETE, [RECORD_RENAME] = FILE_RENAME,
        [RECORD_LINK] = FILE_LINK,     [RECORD_SYMLINK] = FILE_SYMLINK,
        [RECORD_MKNOD] = FILE_MKNOD,   [RECORD_ATTRIB] = FILE_ATTRIB,
        [RECORD_READ] = FILE_READ,
    };
    const struct record *record = logged->record;
    mode_t type = record_type(record);
    struct file_call call = {
        logged->policy, ops[record->op],  {record->path, type, record->unlinked},
        {record->to},   record->exchange, record->op == RECORD_ATTRIB};
    call.is_by_git = git_program_is_git(record->exe);
    /*
     * A log does not tell FIFOs from devices. No change to a device is allowed, so assume one only
     * after a refusal.
     */
    if (S_ISFIFO(type) && !record->allow)
        call.file.type = S_IFCHR;
    /* A write to a folder is an O_TMPFILE open, judged under the name that procfs shows. */
    AUTO_FREE char *nameless = NULL;
    if (call.op == FILE_WRITE && S_ISDIR(type))
        call.file = (struct file_facts){nameless = text_format("%s/#0", record->path)};
    if (call.op == FILE_WRITE && type && !S_ISREG(type))
        call.op = FILE_OPEN_TO_WRITE;
    if (!record->to || !(record->replaces || record->exchange))
        return judge_file(logged, call);

    call.to.type = record->to_folder || record->error == EISDIR ? S_IFDIR
                   : record->same                               ? type
                                  : effect_type(logged->effect, record->to);
    if (call.to.type)
        return judge_file(logged, call);
    /* The log does not tell whether `to` was a file or a symlink, so try both. */
    call.to.type = S_IFLNK;
    if (!judge_file(logged, call).allow)
        logged->doubt = REPLAY_REPLACED;
    call.to.type = S_IFREG;
    return judge_file(logged, call);
}

/* Whether the logged verdict came from the state of the run, which no setting changes. */
static bool was_decided_by_state(const struct logged_call *logged)
{
    const struct record *record = logged->record;
    if (record->op == RECORD_READ && strcmp(record->detail ?: "", "read masked") == 0)
        return true; /* the rules deny the real file, and the run got the stand-in */
    switch (logged->rule) {
    case BUILTIN_OWN_DESCRIPTOR:
    case BUILTIN_OWN_PROCESS:
    case BUILTIN_OWN_SERVER:
    case BUILTIN_OWN_SOCKET:
        return true;
    case BUILTIN_NOT_WRITABLE:
    case BUILTIN_CREDENTIAL_STORE:
    case BUILTIN_FOREIGN_SCRATCH:
    case BUILTIN_ISOLATED:
    case BUILTIN_DEVICE_WRITE:
    case BUILTIN_KERNEL_FILE:
    case BUILTIN_PROTECTED_NAME:
    case BUILTIN_SOCKET_NOT_LISTED:
    case BUILTIN_HOST_NOT_LISTED:
    case BUILTIN_URL_NOT_READABLE:
    case BUILTIN_URL_NOT_WRITABLE:
    case BUILTIN_AMBIGUOUS_PATH:
    case BUILTIN_DOWNLOAD_ONLY:
        return false;
    case BUILTIN_LOOPBACK_ONLY:
    case BUILTIN_HOST_ADDRESS:
        return !record->allow && record->op == RECORD_CONNECT && !record->address;
    case BUILTIN_ORDINARY_ADDRESS ... BUILTIN_METADATA:
        return !record->allow && !record->address;
    case BUILTIN_NONE: /* a built-in rule without an id is a path, or comes from a later release */
        return !record->allow &&
               (record_is_built_in(record) ? record->rule[0] != '/'
                                           : strcmp(record->source, "--audit") == 0);
    default:
        return !record->allow && !is_git_rule(logged->rule);
    }
}

/* Whether the logged deny is still in the settings. It then reached the call in an unlogged way. */
static bool deny_still_stands(const struct logged_call *logged, struct verdict verdict)
{
    const struct record *record = logged->record;
    bool is_read = record->op == RECORD_READ;
    if (is_read && verdict.rule->kind != RULE_IMPLICIT)
        return false;
    for (size_t i = 0; i < policy_rule_count(logged->policy); i++) {
        const struct rule *rule = policy_rule(logged->policy, i);
        bool fits = is_read ? rule->kind == RULE_DENY_READ || rule->kind == RULE_SECRET
                    : record_is_change(record)
                        ? rule->kind == RULE_DENY_WRITE
                        : rule->kind == RULE_DENY_ADDRESS || rule->kind == RULE_DENY_DOMAIN;
        fits |= rule->kind == RULE_BLANK_READ && record_is_change(record);
        fits |= url_rule_denies(rule->kind) && record->host;
        if (fits && strcmp(rule->text, record->rule) == 0)
            return true;
    }
    return false;
}

static bool can_be_judged(const struct logged_call *logged)
{
    const struct record *record = logged->record;
    if (record->op == RECORD_SIGNAL || record->op == RECORD_CALL || record->op == RECORD_UNKNOWN ||
        was_decided_by_state(logged))
        return false;
    if (record->to && !record_path_is_resolved(record->to))
        return false;
    return !record->path || record_path_is_resolved(record->path) ||
           (record->op == RECORD_CONNECT && record->path[0] == '@');
}

struct replayed replay_judge(const struct policy *policy, const struct effect *effect,
                             const struct record *record)
{
    struct replayed then = {record->allow, record->rule, record->source};
    if (record->op == RECORD_START || record->op == RECORD_EXIT || record_is_probe(record))
        return then;
    struct logged_call logged = {policy, effect, record, record_rule_id(record)};
    if (!can_be_judged(&logged)) {
        then.doubt = record->allow ? REPLAY_CERTAIN : REPLAY_STATE;
        return then;
    }
    struct verdict verdict = record_is_change(record) || record->op == RECORD_READ
                                 ? judge_record(&logged)
                                 : replay_network(policy, record);
    if (strcmp(record->source, "answer") == 0 && policy_is_unlisted(verdict))
        then.doubt = REPLAY_ANSWER;
    else if (verdict.allow && logged.doubt)
        then.doubt = logged.doubt;
    else if (verdict.allow && !record->allow && deny_still_stands(&logged, verdict))
        then.doubt = REPLAY_ALIAS;
    return then.doubt ? then
                      : (struct replayed){verdict.allow, verdict.rule->text, verdict.rule->source};
}
