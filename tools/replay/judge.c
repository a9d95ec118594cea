/*
 * The order of the questions follows supervisor/fs/judge.c and supervisor/guard/names.c.
 * A log names built-in rules by their text, which is part of its format.
 */
#include "tools/replay/judge.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/names/protected.h"
#include "tools/replay/network.h"

#define BUILT_IN(what)                       \
    {                                        \
        .text = (what), .source = "built-in" \
    }

static const struct rule foreign_scratch = BUILT_IN("temporary files that the run did not make");
static const struct rule device = BUILT_IN("devices need a rule of their own");
static const struct rule kernel_file = BUILT_IN("/proc and /sys need a rule of their own");
static const struct rule protected_name = BUILT_IN("protected name");

struct hearing {
    const struct policy *policy;
    const struct effect *effect;
    const struct record *record;
    enum replay_doubt doubt;
};

const char *replay_doubt_text(enum replay_doubt doubt)
{
    static const char *const texts[] = {
        [REPLAY_CERTAIN] = "",
        [REPLAY_GIT] = "the guard on git's control files reads their contents",
        [REPLAY_MAKER] = "a protected name depends on the program that made its folder",
        [REPLAY_CONTENTS] = "a moved folder is judged by all that was in it",
        [REPLAY_ALIAS] = "a deny held through a hard link or an address that is not logged",
        [REPLAY_STATE] = "the run's processes, sockets or traffic decided",
        [REPLAY_ANSWER] = "the answer to a question decided",
    };
    return texts[doubt];
}

static bool was_built_in(const struct record *record, const char *text)
{
    return record_is_built_in(record) && strcmp(record->rule, text) == 0;
}

static struct verdict deny(const struct rule *rule)
{
    return (struct verdict){false, rule};
}

/* Files. */

static bool is_kernel_path(const char *path)
{
    return path && (path_is_within(path, "/proc") || path_is_within(path, "/sys"));
}

static bool owns_scratch(const struct hearing *hearing, const struct rule *rule, const char *path)
{
    const struct record *record = hearing->record;
    if (record->allow && strcmp(record->rule, rule->text) == 0)
        return true;
    const char *below = path + strlen(rule->path);
    size_t length = (size_t)(strchrnul(below + (*below != '\0'), '/') - path);
    bool exists = path == record->to ? record->replaces || record->exchange : record->type != NULL;
    if (!path[length] && (!exists || record->unlinked))
        return !was_built_in(record, foreign_scratch.text);
    return effect_is_new(hearing->effect, path, length);
}

static struct verdict judge_name(const struct hearing *hearing, enum access access,
                                 const char *path)
{
    struct verdict verdict = policy_check_path(hearing->policy, access, path);
    if (!verdict.allow || access == ACCESS_READ)
        return verdict;
    if (is_kernel_path(path) && !is_kernel_path(verdict.rule->path) &&
        !policy_switches(hearing->policy)->files_disabled && !hearing->record->allow)
        return deny(&kernel_file);
    if (verdict.rule->kind == RULE_SCRATCH && !owns_scratch(hearing, verdict.rule, path))
        return deny(&foreign_scratch);
    return verdict;
}

static bool names_devices(struct verdict verdict)
{
    return verdict.allow && verdict.rule->path && path_is_within(verdict.rule->path, "/dev");
}

static struct verdict judge_open(const struct hearing *hearing, enum access access)
{
    const struct record *record = hearing->record;
    bool is_folder = record_has_type(record, "folder");
    AUTO_FREE char *nameless =
        is_folder && access == ACCESS_WRITE ? text_format("%s/#0", record->path) : NULL;
    struct verdict verdict = judge_name(hearing, access, nameless ?: record->path);
    if (!verdict.allow || is_folder || !path_is_within(record->path, "/dev") ||
        path_is_within(record->path, "/dev/shm") ||
        policy_switches(hearing->policy)->files_disabled || names_devices(verdict))
        return verdict;
    verdict = policy_check_path(hearing->policy, ACCESS_WRITE, record->path);
    return names_devices(verdict) ? verdict : deny(&device);
}

static struct verdict judge_new_name(const struct hearing *hearing, enum access leaving,
                                     const char *from, const char *to)
{
    struct verdict verdict = judge_name(hearing, leaving, from);
    if (!verdict.allow)
        return verdict;
    verdict = policy_check_path(hearing->policy, ACCESS_READ, from);
    if (!verdict.allow && policy_check_path(hearing->policy, ACCESS_READ, to).allow)
        return verdict;
    bool is_link = from == hearing->record->path && record_has_type(hearing->record, "symlink");
    return judge_name(hearing, is_link ? ACCESS_SYMLINK : ACCESS_WRITE, to);
}

/* Of a folder's contents, a log names only the entry that a refusal fell on. */
static struct verdict judge_blamed(const struct hearing *hearing, struct verdict verdict)
{
    const struct record *record = hearing->record;
    const char *blamed = record->detail;
    const char *folder = path_is_within(blamed, record->path) ? record->path : record->to;
    if (!record_path_is_resolved(blamed) || !path_is_within(blamed, folder))
        return verdict;
    AUTO_FREE char *from = text_format("%s%s", record->path, blamed + strlen(folder));
    AUTO_FREE char *to = text_format("%s%s", record->to, blamed + strlen(folder));
    return judge_new_name(hearing, ACCESS_DELETE, from, to);
}

/* Under denyDelete, a file of the run's own may be saved over another: supervisor/fs/deny_delete.c.
 */
static struct verdict judge_rename(struct hearing *hearing)
{
    const struct record *record = hearing->record;
    struct verdict target = policy_check_path(hearing->policy, ACCESS_DELETE, record->to);
    bool is_kept = !target.allow && target.rule->kind == RULE_DENY_DELETE;
    bool is_file = record_has_type(record, "file") && !record->exchange;
    bool saves = is_kept && is_file && effect_was_free(hearing->effect, record->path);
    struct verdict verdict =
        judge_new_name(hearing, saves ? ACCESS_WRITE : ACCESS_DELETE, record->path, record->to);
    if (verdict.allow && is_kept && record->replaces && !is_file)
        return target;
    if (verdict.allow && record->exchange)
        verdict = judge_new_name(hearing, ACCESS_DELETE, record->to, record->path);
    if (!verdict.allow || !(record_has_type(record, "folder") || record->to_folder) ||
        policy_same_below(hearing->policy, record->path, record->to))
        return verdict;
    hearing->doubt = REPLAY_CONTENTS;
    return record->detail ? judge_blamed(hearing, verdict) : verdict;
}

static struct verdict judge_by_rules(struct hearing *hearing)
{
    const struct record *record = hearing->record;
    switch (record->op) {
    case RECORD_READ:
        return judge_open(hearing, ACCESS_READ);
    case RECORD_WRITE:
        return judge_open(hearing, ACCESS_WRITE);
    case RECORD_MKDIR:
        return judge_name(hearing, ACCESS_MKDIR, record->path);
    case RECORD_SYMLINK:
        return judge_name(hearing, ACCESS_SYMLINK, record->path);
    case RECORD_DELETE:
        return judge_name(hearing, ACCESS_DELETE, record->path);
    case RECORD_LINK:
        return judge_new_name(hearing, ACCESS_WRITE, record->path, record->to);
    case RECORD_RENAME:
        return judge_rename(hearing);
    default:
        return judge_name(hearing, ACCESS_WRITE, record->path);
    }
}

/* Protected names. */

static bool passes_name(struct hearing *hearing, const char *path, bool removes,
                        const struct protected_match *match)
{
    const struct policy *policy = hearing->policy;
    const struct record *record = hearing->record;
    AUTO_FREE char *holder = must(strndup(path, match->start > 1 ? match->start - 1 : 1));
    bool is_anchor = path_is_within(policy_cwd(policy), holder) ||
                     strcmp(holder, policy_home(policy) ?: "") == 0;
    if ((removes && !is_anchor) || protected_is_lifted(policy, path, match) ||
        policy_check_path(policy, ACCESS_READ, holder).rule->kind == RULE_PRIVATE)
        return true;
    if (match->name->kind == PROTECTED_GITMODULES && record->allow && !record->flagged) {
        hearing->doubt = REPLAY_MAKER;
        return true;
    }
    AUTO_FREE char *repository = text_format("%s/.git", holder);
    bool may_be_new = record->flagged || effect_is_new(hearing->effect, holder, strlen(holder)) ||
                      effect_is_new(hearing->effect, repository, strlen(repository));
    if (!may_be_new || policy_switches(policy)->strict)
        return false;
    if (!record->flagged)
        hearing->doubt = REPLAY_MAKER;
    return true;
}

/* Whether a path passes, and in `*is_named` whether it holds a protected name at all. */
static bool passes_names(struct hearing *hearing, const char *path, bool removes, bool *is_named)
{
    const struct record *record = hearing->record;
    bool is_link = record->op == RECORD_SYMLINK ||
                   (record->op != RECORD_ATTRIB && record_has_type(record, "symlink"));
    for (struct protected_match match = {0};
         path && protected_next(path, policy_home(hearing->policy), &match);) {
        if (match.is_partial && !is_link)
            continue;
        *is_named = true;
        if (!passes_name(hearing, path, removes, &match))
            return false;
    }
    return true;
}

static bool is_git_control(const char *path)
{
    static const char *const endings[] = {"/config", "/config.worktree", "/index", "/commondir"};
    const char *git = path ? strstr(path, ".git/") : NULL;
    for (size_t i = 0; git && i < COUNT_OF(endings); i++) {
        if (text_ends_with(git, endings[i]))
            return true;
    }
    return git && strstr(git, "/hooks/") && !text_ends_with(git, ".sample");
}

static struct verdict judge_by_guards(struct hearing *hearing, struct verdict verdict)
{
    const struct record *record = hearing->record;
    bool removes = record->op == RECORD_DELETE || record->op == RECORD_RENAME;
    bool is_named = false;
    if (!passes_names(hearing, record->path, removes, &is_named) ||
        !passes_names(hearing, record->to, false, &is_named))
        return deny(&protected_name);
    bool lifts_config = policy_switches(hearing->policy)->allow_git_config;
    if (was_built_in(record, "git config") && lifts_config)
        return verdict;
    if (!is_named && (record->flagged || was_built_in(record, protected_name.text)))
        hearing->doubt = REPLAY_CONTENTS;
    else if (is_git_control(record->to ?: record->path) ||
             (record_is_built_in(record) && strstr(record->rule, "git ")))
        hearing->doubt = REPLAY_GIT;
    return verdict;
}

static struct verdict judge_file(struct hearing *hearing)
{
    struct verdict verdict = judge_by_rules(hearing);
    if (!verdict.allow || hearing->record->op == RECORD_READ ||
        policy_switches(hearing->policy)->files_disabled)
        return verdict;
    return judge_by_guards(hearing, verdict);
}

/* What no setting decided. */

static bool was_allowed_by_state(const struct record *record)
{
    return record->allow && record_is_built_in(record) &&
           (text_starts_with(record->rule, "the run's own ") ||
            text_ends_with(record->rule, " of the run"));
}

static bool was_refused_by_state(const struct record *record)
{
    const char *const replayable[] = {
        foreign_scratch.text,      device.text,
        kernel_file.text,          protected_name.text,
        replay_loopback_only.text, "an address of this host",
    };
    const char *rule = record->rule;
    if (record->allow || !record_is_built_in(record))
        return !record->allow && strcmp(record->source, "--audit") == 0;
    for (size_t i = 0; i < COUNT_OF(replayable); i++) {
        if (strcmp(rule, replayable[i]) == 0)
            return record->op == RECORD_CONNECT && !record->address;
    }
    return rule[0] != '/' && !text_starts_with(rule, "not in allow") && !strstr(rule, "git ") &&
           !(record->address && text_ends_with(rule, " address"));
}

/* A deny that still stands but does not cover the call reached it in a way that is not logged. */
static bool deny_still_stands(const struct hearing *hearing, struct verdict verdict)
{
    const struct record *record = hearing->record;
    bool is_read = record->op == RECORD_READ;
    if (is_read && verdict.rule->kind != RULE_IMPLICIT)
        return false;
    for (size_t i = 0; i < policy_rule_count(hearing->policy); i++) {
        const struct rule *rule = policy_rule(hearing->policy, i);
        bool fits = is_read ? rule->kind == RULE_DENY_READ || rule->kind == RULE_SECRET
                    : record_is_change(record)
                        ? rule->kind == RULE_DENY_WRITE ||
                              (rule->kind == RULE_DENY_DELETE && record->replaces)
                        : rule->kind == RULE_DENY_ADDRESS || rule->kind == RULE_DENY_DOMAIN;
        if (fits && strcmp(rule->text, record->rule) == 0)
            return true;
    }
    return false;
}

static bool can_be_judged(const struct record *record)
{
    if (record->op == RECORD_SIGNAL || record->op == RECORD_UNKNOWN ||
        was_refused_by_state(record) || was_allowed_by_state(record))
        return false;
    if (record->to && !record_path_is_resolved(record->to))
        return false;
    return !record->path || record_path_is_resolved(record->path) ||
           (record->op == RECORD_CONNECT && record->path[0] == '@');
}

struct replayed replay_judge(const struct policy *policy, const struct effect *effect,
                             const struct record *record)
{
    struct replayed logged = {record->allow, record->rule, record->source};
    if (record->op == RECORD_START || record->op == RECORD_EXIT || record_is_probe(record))
        return logged;
    if (!can_be_judged(record)) {
        logged.doubt = record->allow ? REPLAY_CERTAIN : REPLAY_STATE;
        return logged;
    }
    struct hearing hearing = {policy, effect, record};
    struct verdict verdict = record_is_change(record) || record->op == RECORD_READ
                                 ? judge_file(&hearing)
                                 : replay_network(policy, record);
    if (strcmp(record->source, "answer") == 0 && policy_is_unlisted(verdict))
        logged.doubt = REPLAY_ANSWER;
    else if (verdict.allow && hearing.doubt)
        logged.doubt = hearing.doubt;
    else if (verdict.allow && !record->allow && deny_still_stands(&hearing, verdict))
        logged.doubt = REPLAY_ALIAS;
    return logged.doubt
               ? logged
               : (struct replayed){verdict.allow, verdict.rule->text, verdict.rule->source};
}
