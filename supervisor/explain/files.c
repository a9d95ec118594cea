/* Dry runs of file calls. For a missing folder the mkdir is judged, and then assumed done. */
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/verdict/blank.h"
#include "supervisor/explain/explain.h"
#include "supervisor/fs/judge.h"
#include "supervisor/fs/masked.h"
#include "supervisor/fs/procfs.h"
#include "supervisor/fs/resolve.h"
#include "supervisor/fs/scan.h"
#include "supervisor/guard/guard.h"

#include <fcntl.h>
#include <stdio.h>

/* The name of the new file by which a write to a folder is judged. */
static const char sample_name[] = "any-new-file";

struct dry_call {
    struct call call;
    struct explanation *explanation;
    bool in_own_scratch; /* the folders made so far include a new one in /tmp or the like */
    bool met_hidden_link;
};

static void replace(struct buffer *buffer, const char *text)
{
    buffer_truncate(buffer, 0);
    buffer_add(buffer, text);
}

static bool conclude(struct dry_call *dry, const struct entry *entry, struct verdict verdict)
{
    dry->explanation->verdict = verdict;
    replace(&dry->explanation->target, entry->path);
    return verdict.allow;
}

static int look_up(struct dry_call *dry, const char *path, enum last_step last, struct entry *entry)
{
    AUTO_PATH_ARG struct path_arg arg;
    path_arg_set(&dry->call, &arg, path);
    AUTO_BUFFER struct buffer hidden = {0};
    int error = resolve_entry(&dry->call, &arg, &(struct lookup){last, .hidden = &hidden}, entry);
    dry->met_hidden_link = hidden.length > 0;
    if (dry->met_hidden_link)
        conclude(dry, &(struct entry){.path = hidden.data},
                 (struct verdict){false, BUILTIN(ISOLATED)});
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

static bool judge(struct dry_call *dry, struct change *change)
{
    struct entry *entry = change->entry;
    struct verdict verdict = judge_change(dry->call.command, change);
    /* A real run would own this entry, having just made the folder that holds it. */
    if (dry->in_own_scratch && verdict.rule == BUILTIN(FOREIGN_SCRATCH))
        verdict = policy_check_path(dry->call.session->policy, ACCESS_WRITE, entry->path);
    if (!verdict.allow)
        return conclude(dry, entry, verdict);
    dry->in_own_scratch |= change->op == OP_MKDIR && verdict.rule->kind == RULE_SCRATCH;

    enum observer_answer answer = guard_check(&dry->call, change);
    guard_finish(&dry->call, change, -EACCES);
    if (answer == OBSERVER_ACT)
        verdict = (struct verdict){false, BUILTIN(GIT_CONTENTS_UNKNOWN)};
    if (answer == OBSERVER_REFUSE) {
        verdict = change->event.verdict;
        replace(&dry->explanation->subject, change->event.subject ?: "");
        if (change->event.detail)
            explanation_note(dry->explanation, "%s", change->event.detail);
    }
    return conclude(dry, entry, verdict);
}

static bool judge_mkdir(struct dry_call *dry, struct entry *entry)
{
    return judge(dry, &(struct change){OP_MKDIR, entry, .mode = S_IFDIR | S_IRWXU});
}

/* Resolves the longest start of a path that can be, and points `rest` at what follows it. */
static int look_up_start(struct dry_call *dry, const char *path, enum last_step last,
                         struct entry *entry, const char **rest)
{
    AUTO_FREE char *start = copy_string(path);
    int error = look_up(dry, start, last, entry);
    for (char *slash; error == -ENOENT && (slash = strrchr(start, '/')) && slash != start;) {
        *slash = '\0';
        error = look_up(dry, start, LAST_FOLLOW, entry);
    }
    *rest = path + strlen(start);
    return error;
}

/*
 * Resolves a path through folders that are missing. With `makes`, each is judged on the way, and a
 * refusal is left in the explanation.
 */
static int find(struct dry_call *dry, const char *path, enum last_step last, bool makes,
                struct entry *entry)
{
    const char *rest;
    int error = look_up_start(dry, path, last, entry, &rest);
    if (error < 0)
        return error;
    dry->explanation->lacks_permission =
        makes && !entry->exists && faccessat(entry->parent, ".", W_OK, AT_EACCESS) < 0;
    while (*(rest += strspn(rest, "/"))) {
        AUTO_FREE char *name = must(strndup(rest, strcspn(rest, "/")));
        rest += strlen(name);
        if (strcmp(name, "..") == 0 || strlen(name) > NAME_MAX)
            return name[0] == '.' ? -ENOENT : -ENAMETOOLONG;
        if (strcmp(name, ".") == 0)
            continue;
        makes = makes && judge_mkdir(dry, entry);
        descend(entry, name);
    }
    return 0;
}

/* Landlock keeps a run from the files of an outside process that only a debugger may read. */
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

static void explain_read(struct dry_call *dry, struct entry *entry)
{
    struct session *session = dry->call.session;
    if (masked_find(session->masked_files, entry)) {
        conclude(dry, entry, (struct verdict){true, BUILTIN(MASKED_FILE)});
        explanation_note(dry->explanation, "the run reads a copy, with stand-ins for its secrets");
    } else if (is_private_to_outsider(session, entry)) {
        conclude(dry, entry, (struct verdict){false, BUILTIN(OUTSIDE_PROCESS_FILE)});
    } else {
        struct file_facts file = {entry->path, entry->exists ? entry->status.st_mode : S_IFREG};
        struct verdict verdict = verdict_blank(
            session->policy, judge_open(dry->call.command, entry, ACCESS_READ), &file, NULL);
        if (conclude(dry, entry, verdict) && verdict_is_blank(verdict))
            explanation_note(dry->explanation, "the run reads an empty file, and git is refused");
    }
}

static void explain_write(struct dry_call *dry, struct entry *entry, bool is_folder)
{
    struct explanation *explanation = dry->explanation;
    if (entry->exists)
        explanation->lacks_permission = faccessat(AT_FDCWD, entry->path, W_OK, AT_EACCESS) < 0;
    if (explanation->verdict.rule && !explanation->verdict.allow) {
        /* The rule for the file itself says more than that for a folder on the way. */
        struct verdict own =
            policy_check_path(dry->call.session->policy, ACCESS_WRITE, entry->path);
        if (!own.allow)
            conclude(dry, entry, own);
        return;
    }
    if (entry->exists && !S_ISREG(entry->status.st_mode) && !is_folder) {
        conclude(dry, entry, judge_open(dry->call.command, entry, ACCESS_WRITE));
        return;
    }
    if (is_folder && !entry->exists && !judge_mkdir(dry, entry))
        return;
    AUTO_FREE char *asked = copy_string(entry->path);
    if (is_folder) {
        descend(entry, sample_name);
        explanation_note(explanation, "this is the verdict on a new file in the folder");
    }
    mode_t mode = entry->exists ? 0 : S_IFREG | S_IRUSR | S_IWUSR;
    judge(dry, &(struct change){OP_WRITE, entry, NULL, mode, O_WRONLY | O_CREAT | O_TRUNC, true});
    replace(&explanation->target, asked);
}

struct dry_removal {
    struct dry_call *dry;
    const char *folder;
    size_t entries;
    bool has_skipped;
};

/* A live run must not learn the names in a folder that it cannot list. */
static bool may_list(const struct dry_call *dry, const char *folder)
{
    const struct session *session = dry->call.command->session;
    return session->is_dry_run || !session->supervised_reads ||
           policy_check_path(dry->call.session->policy, ACCESS_READ, folder).allow;
}

static int judge_inside(const struct scan_item *item, void *context)
{
    struct dry_removal *removal = context;
    if (!removal->dry->call.command->session->is_dry_run &&
        ++removal->entries > EXPLAIN_MAX_ENTRIES)
        return -E2BIG;
    AUTO_FREE char *path = text_format("%s%s", removal->folder, item->relative);
    struct entry entry = {.parent = item->parent, .object = -1, .path = path, .exists = true};
    if (fstatat(item->parent, item->name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0)
        return SCAN_SKIP;
    (void)snprintf(entry.name, sizeof(entry.name), "%s", item->name);
    bool allow = judge(removal->dry, &(struct change){OP_DELETE, &entry});
    scope_close(&entry.object);
    if (!allow || item->type != DT_DIR || may_list(removal->dry, path))
        return allow ? 0 : -EACCES;
    removal->has_skipped = true;
    return SCAN_SKIP;
}

static void explain_delete(struct dry_call *dry, struct entry *entry)
{
    if (!judge(dry, &(struct change){OP_DELETE, entry}) || !S_ISDIR(entry->status.st_mode))
        return;
    struct verdict verdict = dry->explanation->verdict;
    struct dry_removal removal = {dry, entry->path, .has_skipped = !may_list(dry, entry->path)};
    int error =
        removal.has_skipped ? 0 : scan_tree(entry->parent, entry->name, judge_inside, &removal);
    if (!dry->explanation->verdict.allow)
        return;
    if (removal.has_skipped)
        explanation_note(dry->explanation, "the folders that the run cannot list were not checked");
    if (error == -E2BIG)
        explanation_note(dry->explanation, "only its first %d entries were checked",
                         EXPLAIN_MAX_ENTRIES);
    else if (error < 0)
        explanation_note(dry->explanation, "not all that it holds could be checked: %s",
                         strerror(-error));
    conclude(dry, entry, verdict);
}

static int find_to_delete(struct dry_call *dry, const char *path, struct entry *entry)
{
    int error = find(dry, path, LAST_NAME, false, entry);
    if (error < 0 || !entry_is_dots(entry))
        return error;
    AUTO_BUFFER struct buffer real = {0};
    entry_release(entry);
    *entry = ENTRY_NONE;
    return explain_resolve(&dry->call, path, &real) ?: look_up(dry, real.data, LAST_NAME, entry);
}

int explain_file(struct call *call, enum access access, const char *path,
                 struct explanation *explanation)
{
    struct dry_call dry = {*call, explanation};
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    int error = access == ACCESS_DELETE
                    ? find_to_delete(&dry, path, &entry)
                    : find(&dry, path, LAST_FOLLOW, access == ACCESS_WRITE, &entry);
    if (error < 0)
        return dry.met_hidden_link ? 0 : error;
    bool is_folder = entry.exists ? S_ISDIR(entry.status.st_mode) : text_ends_with(path, "/");
    if (access == ACCESS_WRITE) {
        explain_write(&dry, &entry, is_folder);
        return 0;
    }
    if (!entry.exists)
        explanation_note(explanation, "it does not exist now");
    else if (access == ACCESS_READ)
        explanation->lacks_permission = entry.path[0] == '/' && eaccess(entry.path, R_OK) < 0;
    else if (entry.parent >= 0)
        explanation->lacks_permission = faccessat(entry.parent, ".", W_OK, AT_EACCESS) < 0;
    if (access == ACCESS_DELETE)
        explain_delete(&dry, &entry);
    else
        explain_read(&dry, &entry);
    if (access == ACCESS_READ && is_folder && !explanation->verdict.allow)
        explanation_note(explanation,
                         "where the kernel checks reads, the names in it can still be listed");
    return 0;
}

int explain_resolve(struct call *call, const char *path, struct buffer *resolved)
{
    struct explanation unused = {0};
    struct dry_call dry = {*call, &unused};
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    int error = find(&dry, path, LAST_FOLLOW, false, &entry);
    buffer_free(&unused.target);
    if (error == 0)
        buffer_add(resolved, entry.path);
    return error;
}
