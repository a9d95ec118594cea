#include "policy/verdict/names.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/names/protected.h"

enum operation {
    OPERATION_WRITE, /* makes or changes a file */
    OPERATION_TOUCH, /* makes a folder, or changes attributes */
    OPERATION_REMOVE,
};

void verdict_names_free(struct name_check *check)
{
    free(check->name);
    free(check->alias);
}

static bool holds(struct name_check *check, const char *folder, enum name_fact fact)
{
    return check->lookups->holds(check, folder, fact);
}

static char *alias_of(struct name_check *check, const char *path, bool or_through)
{
    return check->lookups->path_alias ? check->lookups->path_alias(check, path, or_through) : NULL;
}

static bool is_home(const struct policy *policy, const char *folder)
{
    return strcmp(policy_home(policy) ?: "", folder) == 0;
}

/* The working directory, the folders above it, and home: programs are sure to read names there. */
static bool is_protected_root(const struct policy *policy, const char *folder)
{
    return path_is_within(policy_cwd(policy), folder) || is_home(policy, folder);
}

static char *holder_of(const char *path, const struct protected_match *match)
{
    return must(strndup(path, match->start > 1 ? match->start - 1 : 1));
}

static int refuse(struct name_check *check, const char *path, const struct protected_match *match,
                  bool in_old_folder)
{
    check->rule = BUILTIN(PROTECTED_NAME);
    check->name = must(strndup(path + match->start, match->end - match->start));
    check->in_old_folder = in_old_folder;
    return -EACCES;
}

/* Whether the exception for new folders applies to this name in this place. */
static bool has_exception(const struct policy *policy, const char *holder,
                          const struct protected_match *match)
{
    if (policy_switches(policy)->strict || is_home(policy, holder))
        return false;
    return !is_protected_root(policy, holder) ||
           (match->name->kind != PROTECTED_AGENT && strcmp(holder, policy_cwd(policy)) == 0);
}

/* Whether a folder such as .codex is really the one in home, which a link or variable has moved. */
static bool is_moved_from_home(struct name_check *check, const char *path,
                               const struct protected_match *match)
{
    const char *home = policy_home(check->call.policy);
    if (!match->name->not_in_home || !home)
        return false;
    AUTO_FREE char *folder = must(strndup(path, match->end));
    AUTO_FREE char *alias = alias_of(check, folder, false);
    AUTO_FREE char *own = text_format("%s/%s", home[1] ? home : "", match->name->pattern);
    return alias && strcmp(alias, own) == 0;
}

static int check_match(struct name_check *check, const char *path,
                       const struct protected_match *match, enum operation operation)
{
    const struct policy *policy = check->call.policy;
    AUTO_FREE char *holder = holder_of(path, match);
    bool is_root = is_protected_root(policy, holder);
    check->met_name = true;
    if ((operation == OPERATION_REMOVE && !is_root) || protected_is_lifted(policy, path, match) ||
        is_moved_from_home(check, path, match))
        return 0;
    if (match->name->kind == PROTECTED_GITMODULES && holds(check, holder, NAME_CALLER_IS_GIT))
        return 0;
    bool in_tmpdir = holds(check, holder, NAME_IN_TMPDIR);
    bool is_new = holds(check, holder, NAME_FOLDER_IS_NEW);
    if (is_new && has_exception(policy, holder, match) &&
        (operation == OPERATION_REMOVE || holds(check, holder, NAME_CALLER_MADE_FOLDER))) {
        check->is_flagged |= operation == OPERATION_WRITE && !in_tmpdir;
        return 0;
    }
    if (!in_tmpdir)
        return refuse(check, path, match, !is_new && !is_root);
    if (is_new && check->lookups->note_tampered)
        check->lookups->note_tampered(check);
    return 0;
}

/* A symlink that takes the place of `.claude` stands for every name below that. */
static int check_path(struct name_check *check, const char *path, enum operation operation,
                      bool is_symlink)
{
    const char *home = policy_home(check->call.policy);
    for (struct protected_match match = {0}; protected_next(path, home, &match);) {
        bool redirects = is_symlink || (match.name->has_pointer && operation == OPERATION_WRITE);
        if ((!match.is_partial || redirects) && check_match(check, path, &match, operation) < 0)
            return -EACCES;
    }
    return 0;
}

static int check_alias(struct name_check *check, const char *alias, enum operation operation,
                       bool is_symlink)
{
    int error = alias ? check_path(check, alias, operation, is_symlink) : 0;
    if (error < 0)
        check->alias = copy_string(alias);
    return error;
}

/* Judges a path under its own name, and under the protected symlink that leads to it, if any. */
static int check_names(struct name_check *check, const char *path, enum operation operation,
                       bool is_symlink)
{
    /* A symlink in the place of the working directory would bring the names in its target. */
    if (is_symlink && operation == OPERATION_WRITE && is_protected_root(check->call.policy, path)) {
        check->rule = BUILTIN(PROTECTED_ROOT);
        return -EACCES;
    }
    int error = check_path(check, path, operation, is_symlink);
    if (error < 0)
        return error;
    AUTO_FREE char *alias = alias_of(check, path, is_symlink);
    return check_alias(check, alias, operation, is_symlink);
}

/* The same, and first under the protected hard link to the file, if any. */
static int check_file(struct name_check *check, const struct file_facts *file,
                      enum operation operation, bool is_symlink)
{
    bool may_be_linked = file->type && operation != OPERATION_REMOVE && check->lookups->file_alias;
    const char *alias = may_be_linked ? check->lookups->file_alias(check, file) : NULL;
    int error = check_alias(check, alias, operation, false);
    if (error < 0 || file->is_unlinked || file->path[0] != '/')
        return error;
    return check_names(check, file->path, operation, is_symlink);
}

/* Judges a protected name that is moved together with the folder that holds it. */
static int check_moved_match(struct name_check *check, const char *path,
                             const struct protected_match *match)
{
    const struct policy *policy = check->call.policy;
    AUTO_FREE char *holder = holder_of(path, match);
    bool is_root = is_protected_root(policy, holder);
    if ((!check->leaves_tmpdir && !is_root) || protected_is_lifted(policy, path, match))
        return 0;
    AUTO_FREE char *before =
        text_format("%s%s", check->moved->path, holder + strlen(check->moved_to->path));
    if (!holds(check, before, NAME_FOLDER_IS_NEW))
        return refuse(check, path, match, !is_root);
    if (holds(check, before, NAME_FOLDER_IS_TAMPERED) || is_root ||
        (policy_switches(policy)->strict && match->name->kind != PROTECTED_GITMODULES))
        return refuse(check, path, match, false);
    check->is_flagged = true;
    return 0;
}

int verdict_moved_name(struct name_check *check, const char *relative, mode_t type)
{
    const char *home = policy_home(check->call.policy);
    AUTO_FREE char *from = text_format("%s%s", check->moved->path, relative);
    AUTO_FREE char *path = text_format("%s%s", check->moved_to->path, relative);
    int error = check_names(check, from, OPERATION_REMOVE, S_ISLNK(type));
    for (struct protected_match match = {0}; error == 0 && protected_next(path, home, &match);) {
        if (match.is_partial && !S_ISLNK(type) && !(match.name->has_pointer && !S_ISDIR(type)))
            continue;
        error = match.start > strlen(check->moved_to->path)
                    ? check_moved_match(check, path, &match)
                    : check_match(check, path, &match, OPERATION_WRITE);
    }
    AUTO_FREE char *alias = alias_of(check, path, S_ISLNK(type));
    return error ?: check_alias(check, alias, OPERATION_WRITE, S_ISLNK(type));
}

/* Whether a name can be protected below this folder that would not be below any other. */
static bool protects_contents(struct name_check *check, const char *folder)
{
    const char *home = policy_home(check->call.policy);
    for (struct protected_match match = {0}; protected_next(folder, home, &match);)
        if (match.is_partial)
            return true;
    AUTO_FREE char *alias = alias_of(check, folder, true);
    return alias || is_protected_root(check->call.policy, folder) ||
           (home && path_is_within(home, folder));
}

static int check_move(struct name_check *check, const struct file_facts *from,
                      const struct file_facts *to)
{
    bool is_symlink = S_ISLNK(from->type);
    int error =
        check_names(check, from->path, OPERATION_REMOVE, is_symlink)
            ?: check_names(check, to->path, OPERATION_WRITE, is_symlink || S_ISLNK(to->type));
    if (error < 0 || !S_ISDIR(from->type))
        return error;

    check->moved = from;
    check->moved_to = to;
    check->leaves_tmpdir =
        holds(check, from->path, NAME_IN_TMPDIR) && !holds(check, to->path, NAME_IN_TMPDIR);
    bool needs_walk = check->leaves_tmpdir || protects_contents(check, from->path) ||
                      protects_contents(check, to->path);
    if (!needs_walk || check->lookups->walk(check) >= 0)
        return 0;
    check->rule = check->rule ?: BUILTIN(NAMES_UNSEARCHABLE);
    return -EACCES;
}

int verdict_names(struct name_check *check)
{
    const struct file_facts *file = &check->call.file, *to = &check->call.to;
    switch (check->call.op) {
    case FILE_RENAME:
        return check_move(check, file, to)
                   ?: check->call.exchanges ? check_move(check, to, file)
                                            : 0;
    case FILE_LINK:
        return check_file(check, file, OPERATION_TOUCH, false)
                   ?: check_file(check, to, OPERATION_WRITE, S_ISLNK(file->type));
    case FILE_DELETE:
        return check_file(check, file, OPERATION_REMOVE, S_ISLNK(file->type));
    case FILE_MKDIR:
    case FILE_ATTRIB:
        return check_file(check, file, OPERATION_TOUCH, false);
    default:
        return check_file(check, file, OPERATION_WRITE, check->call.op == FILE_SYMLINK);
    }
}
