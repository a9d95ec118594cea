/* Rehearses file calls. A folder that is missing is judged as made, and then taken to be there. */
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "supervisor/core/caller.h"
#include "supervisor/fs/judge.h"
#include "supervisor/fs/masked.h"
#include "supervisor/fs/procfs.h"
#include "supervisor/fs/resolve.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/guard.h"
#include "tools/dry_run/dry_run.h"

#include <fcntl.h>
#include <stdio.h>

#define BUILT_IN(...) (&(const struct rule){.source = "built-in", __VA_ARGS__})

static const struct rule *const checked_contents =
    BUILT_IN(.text = "git control file",
             .advice = "git can write it, as contents that run no program pass; for a config file, "
                       "filesystem.allowGitConfig lifts this");
static const struct rule *const masked_copy = BUILT_IN(.text = "a masked file");
static const struct rule *const own_folder =
    BUILT_IN(.text = "the working directory and the folders above it stay",
             .advice = "start the run in another folder");

/* Stands for any file in a folder. */
static const char sample_name[] = "any-new-file";

struct trial {
    struct caller caller;
    struct call call;
    struct explanation *explanation;
    bool in_own_scratch; /* the folders made so far include a new one in /tmp or the like */
};

static void trial_start(struct trial *trial, struct dry_run *dry_run,
                        struct explanation *explanation)
{
    *trial = (struct trial){.explanation = explanation};
    trial->call = (struct call){.session = &dry_run->session,
                                .command = &dry_run->command,
                                .tid = dry_run->caller,
                                .caller = &trial->caller};
}

static void replace(struct buffer *buffer, const char *text)
{
    buffer_truncate(buffer, 0);
    buffer_add(buffer, text);
}

static bool conclude(struct trial *trial, const struct entry *entry, struct verdict verdict)
{
    trial->explanation->verdict = verdict;
    replace(&trial->explanation->target, entry->path);
    return verdict.allow;
}

static int look_up(struct trial *trial, const char *path, enum last_step last, struct entry *entry)
{
    AUTO_PATH_ARG struct path_arg arg;
    path_arg_set(&trial->call, &arg, path);
    int error = resolve_entry(&trial->call, &arg, &(struct lookup){last}, entry);
    if (error < 0)
        return error;
    if (entry->borrows_parent) {
        entry->parent = fcntl(entry->parent, F_DUPFD_CLOEXEC, 0);
        entry->borrows_parent = false;
        if (entry->parent < 0)
            return last_error();
    }
    return entry->name_too_long ? -ENAMETOOLONG : 0;
}

/* Moves an entry on to a name below it, which is taken not to exist. */
static void descend(struct entry *entry, const char *name)
{
    AUTO_BUFFER struct buffer path = {0};
    buffer_add(&path, entry->path);
    path_push(&path, name, strlen(name));
    entry_release(entry);
    *entry = ENTRY_NONE;
    entry->path = buffer_take(&path);
    (void)snprintf(entry->name, sizeof(entry->name), "%s", name);
}

static bool judge(struct trial *trial, struct change *change)
{
    struct entry *entry = change->entry;
    struct verdict verdict = judge_change(trial->call.command, change);
    /* The folder that would make it the run's own was only imagined, so take the grant as it is. */
    if (trial->in_own_scratch && verdict.rule == BUILTIN(FOREIGN_SCRATCH))
        verdict = policy_check_path(trial->call.session->policy, ACCESS_WRITE, entry->path);
    if (!verdict.allow)
        return conclude(trial, entry, verdict);
    trial->in_own_scratch |= change->op == OP_MKDIR && verdict.rule->kind == RULE_SCRATCH;

    enum guard_answer answer = guard_check(&trial->call, change);
    guard_finish(&trial->call, change, -EACCES);
    if (answer == GUARD_ACT)
        verdict = (struct verdict){false, checked_contents};
    if (answer == GUARD_REFUSE) {
        verdict = change->event.verdict;
        replace(&trial->explanation->subject, change->event.subject ?: "");
        if (change->event.detail)
            explanation_note(trial->explanation, "%s", change->event.detail);
    }
    return conclude(trial, entry, verdict);
}

static bool judge_mkdir(struct trial *trial, struct entry *entry)
{
    return judge(trial, &(struct change){OP_MKDIR, entry, .mode = S_IFDIR | S_IRWXU});
}

/* Resolves the longest start of a path that can be, and points `rest` at what follows it. */
static int look_up_start(struct trial *trial, const char *path, enum last_step last,
                         struct entry *entry, const char **rest)
{
    AUTO_FREE char *start = copy_string(path);
    int error = look_up(trial, start, last, entry);
    for (char *slash; error == -ENOENT && (slash = strrchr(start, '/')) && slash != start;) {
        *slash = '\0';
        error = look_up(trial, start, LAST_FOLLOW, entry);
    }
    *rest = path + strlen(start);
    return error;
}

/*
 * Resolves a path through folders that are missing. With `makes`, each is judged on the way, and a
 * refusal stays in the ruling.
 */
static int find(struct trial *trial, const char *path, enum last_step last, bool makes,
                struct entry *entry)
{
    const char *rest;
    int error = look_up_start(trial, path, last, entry, &rest);
    if (error < 0)
        return error;
    trial->explanation->lacks_permission =
        makes && !entry->exists && faccessat(entry->parent, ".", W_OK, AT_EACCESS) < 0;
    while (*(rest += strspn(rest, "/"))) {
        AUTO_FREE char *name = must(strndup(rest, strcspn(rest, "/")));
        rest += strlen(name);
        if (strcmp(name, "..") == 0 || strlen(name) > NAME_MAX)
            return name[0] == '.' ? -ENOENT : -ENAMETOOLONG;
        if (strcmp(name, ".") == 0)
            continue;
        makes = makes && judge_mkdir(trial, entry);
        descend(entry, name);
    }
    return 0;
}

/* Landlock keeps a run from what only a debugger of the process could read. */
static bool is_private_to_outsider(const struct session *session, const struct entry *entry)
{
    static const char *const names[] = {"environ", "mem",   "auxv",      "maps",    "smaps",
                                        "io",      "stack", "numa_maps", "pagemap", "syscall"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(entry->name, names[i]) == 0)
            return procfs_is_of_process(entry->path) && !procfs_is_of_run(session, entry->path);
    }
    return false;
}

static void rule_on_read(struct trial *trial, struct entry *entry)
{
    struct session *session = trial->call.session;
    if (masked_find(session->masked_files, entry)) {
        conclude(trial, entry, (struct verdict){true, masked_copy});
        explanation_note(trial->explanation,
                         "the run reads a copy, with stand-ins for its secrets");
    } else if (is_private_to_outsider(session, entry)) {
        conclude(trial, entry, (struct verdict){false, BUILTIN(OUTSIDE_PROCESS_FILE)});
    } else {
        conclude(trial, entry, judge_open(trial->call.command, entry, ACCESS_READ));
    }
}

static void rule_on_write(struct trial *trial, struct entry *entry, bool is_folder)
{
    struct explanation *explanation = trial->explanation;
    if (entry->exists)
        explanation->lacks_permission = faccessat(AT_FDCWD, entry->path, W_OK, AT_EACCESS) < 0;
    if (explanation->verdict.rule && !explanation->verdict.allow) {
        /* The rule for the file itself says more than that for a folder on the way. */
        struct verdict own =
            policy_check_path(trial->call.session->policy, ACCESS_WRITE, entry->path);
        if (!own.allow)
            conclude(trial, entry, own);
        return;
    }
    if (entry->exists && !S_ISREG(entry->status.st_mode) && !is_folder) {
        conclude(trial, entry, judge_open(trial->call.command, entry, ACCESS_WRITE));
        return;
    }
    if (is_folder && !entry->exists && !judge_mkdir(trial, entry))
        return;
    AUTO_FREE char *asked = copy_string(entry->path);
    if (is_folder) {
        descend(entry, sample_name);
        explanation_note(explanation, "this is the verdict on a new file in the folder");
    }
    mode_t mode = entry->exists ? 0 : S_IFREG | S_IRUSR | S_IWUSR;
    judge(trial, &(struct change){OP_WRITE, entry, NULL, mode, O_WRONLY | O_CREAT | O_TRUNC, true});
    replace(&explanation->target, asked);
}

struct removal {
    struct trial *trial;
    const char *folder;
};

static int judge_inside(const struct scan_item *item, void *context)
{
    const struct removal *removal = context;
    AUTO_FREE char *path = text_format("%s%s", removal->folder, item->relative);
    struct entry entry = {.parent = item->parent, .object = -1, .path = path, .exists = true};
    if (fstatat(item->parent, item->name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0)
        return SCAN_SKIP;
    (void)snprintf(entry.name, sizeof(entry.name), "%s", item->name);
    bool allow = judge(removal->trial, &(struct change){OP_DELETE, &entry});
    scope_close(&entry.object);
    return allow ? 0 : -EACCES;
}

/* The supervisor's own Landlock domain has no right above a grant that holds the cwd. */
static bool is_out_of_reach(const struct policy *policy, const char *path)
{
    AUTO_BUFFER struct buffer parent = {0};
    buffer_add(&parent, path);
    path_pop(&parent);
    return path_is_within(policy_cwd(policy), path) && !policy_may_create_in(policy, parent.data);
}

static void rule_on_delete(struct trial *trial, struct entry *entry)
{
    if (!judge(trial, &(struct change){OP_DELETE, entry}) || !S_ISDIR(entry->status.st_mode))
        return;
    struct verdict verdict = trial->explanation->verdict;
    int error =
        scan_tree(entry->parent, entry->name, judge_inside, &(struct removal){trial, entry->path});
    if (!trial->explanation->verdict.allow)
        return;
    if (error < 0)
        explanation_note(trial->explanation, "not all that it holds could be checked: %s",
                         strerror(-error));
    if (is_out_of_reach(trial->call.session->policy, entry->path))
        verdict = (struct verdict){false, own_folder};
    conclude(trial, entry, verdict);
}

static int find_to_delete(struct trial *trial, const char *path, struct entry *entry)
{
    int error = find(trial, path, LAST_NAME, false, entry);
    if (error < 0 || !entry_is_dots(entry))
        return error;
    AUTO_FREE char *real = realpath(path, NULL);
    entry_release(entry);
    *entry = ENTRY_NONE;
    return real ? look_up(trial, real, LAST_NAME, entry) : last_error();
}

int dry_run_file(struct dry_run *dry_run, enum access access, const char *path,
                 struct explanation *explanation)
{
    struct trial trial;
    trial_start(&trial, dry_run, explanation);
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    int error = access == ACCESS_DELETE
                    ? find_to_delete(&trial, path, &entry)
                    : find(&trial, path, LAST_FOLLOW, access == ACCESS_WRITE, &entry);
    if (error < 0)
        return error;
    bool is_folder = entry.exists ? S_ISDIR(entry.status.st_mode) : text_ends_with(path, "/");
    if (access == ACCESS_WRITE) {
        rule_on_write(&trial, &entry, is_folder);
        return 0;
    }
    if (!entry.exists)
        explanation_note(explanation, "it does not exist now");
    else if (access == ACCESS_READ)
        explanation->lacks_permission = entry.path[0] == '/' && eaccess(entry.path, R_OK) < 0;
    else if (entry.parent >= 0)
        explanation->lacks_permission = faccessat(entry.parent, ".", W_OK, AT_EACCESS) < 0;
    if (access == ACCESS_DELETE)
        rule_on_delete(&trial, &entry);
    else
        rule_on_read(&trial, &entry);
    if (access == ACCESS_READ && is_folder && !explanation->verdict.allow)
        explanation_note(explanation,
                         "where the kernel checks reads, the names in it can still be listed");
    return 0;
}

int dry_run_resolve(struct dry_run *dry_run, const char *path, struct buffer *resolved)
{
    struct trial trial;
    trial_start(&trial, dry_run, &(struct explanation){0});
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    int error = find(&trial, path, LAST_FOLLOW, false, &entry);
    if (error == 0)
        buffer_add(resolved, entry.path);
    return error;
}
