/* The check on rm and rmdir of critical paths. */
#include "policy/rules/builder.h"
#include "tools/claude/command_rules.h"

#include <fnmatch.h>
#include <limits.h>
#include <sys/stat.h>

enum {
    MAX_FOLDERS = 32,
};

void removals_free(struct removals *removals)
{
    arena_free(&removals->arena);
    free(removals->folders.items);
}

/* The absolute path, to be freed, that a word names from a folder; NULL if it cannot be known. */
static char *locate(const struct shell_context *context, const char *folder,
                    const struct shell_word *word)
{
    const char *const known[][2] = {
        {"~", context->home}, {"$HOME", context->home}, {"${HOME}", context->home},
        {"$PWD", folder},     {"${PWD}", folder},       {"$(pwd)", folder},
    };
    if (strlen(word->text) >= PATH_MAX)
        return NULL;
    if (!word->expansions)
        return text_format("%s/%s", word->text[0] == '/' ? "" : folder, word->text);
    size_t first = strcspn(word->text, "/");
    for (size_t i = 0; word->expansions == 1 && !word->fixed && i < COUNT_OF(known); i++) {
        if (known[i][1] && strlen(known[i][0]) == first &&
            text_starts_with(word->text, known[i][0]))
            return text_format("%s%s", known[i][1], word->text + first);
    }
    return NULL;
}

/* Whether a path, or a glob, names a folder or one above it. */
static bool reaches(const char *path, bool is_glob, const char *folder)
{
    if (!folder)
        return false;
    return is_glob ? fnmatch(path, folder, FNM_PATHNAME | FNM_LEADING_DIR) == 0
                   : path_is_within(folder, path);
}

static bool is_critical(const struct shell_context *context, const char *path, bool is_glob)
{
    return paths_depth(path) <= 1 || reaches(path, is_glob, context->home) ||
           reaches(path, is_glob, context->root);
}

/* Emptying a folder counts as removing it. Removing a link does not touch where it leads. */
static bool aims_at_critical(const struct shell_context *context, char *path, bool is_glob)
{
    char *last = strrchr(path, '/') + 1;
    while (is_glob && !*last && last > path + 1) {
        last[-1] = '\0';
        last = strrchr(path, '/') + 1;
    }
    if (is_glob && !last[strspn(last, "*")])
        *last = '\0';
    struct stat status;
    bool is_link = lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
    AUTO_FREE char *resolved = is_link ? NULL : realpath(path, NULL);
    AUTO_FREE char *normal = paths_normalize(path);
    return is_critical(context, normal, is_glob) ||
           (resolved && is_critical(context, resolved, false));
}

static void check_target(const struct removals *removals, const struct shell_word *word,
                         bool takes_folders)
{
    const char *const *folders = removals->certain ? &removals->certain : removals->folders.items;
    size_t count = removals->certain ? 1 : removals->folders.count;
    removals->review->is_doubtful |=
        takes_folders && !removals->certain && removals->may_be_unknown;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = locate(removals->context, folders[i], word);
        if (path)
            removals->review->removes_critical |=
                aims_at_critical(removals->context, path, word->is_glob);
        else
            removals->review->is_doubtful |= takes_folders || word->splits;
    }
}

static void check_removal(const struct removals *removals, const struct shell_command *command,
                          bool takes_folders)
{
    for (size_t i = 1; i < command->count; i++) {
        const char *text = command->words[i].text;
        takes_folders |=
            text[0] == '-' && (text[1] == '-' ? text[2] == 'r' : !!strpbrk(text, "rR"));
    }
    bool has_options = true;
    for (size_t i = 1; i < command->count; i++) {
        const struct shell_word *word = &command->words[i];
        if (has_options && word->text[0] == '-' && !word->expansions)
            has_options = strcmp(word->text, "--") != 0;
        else if (word->text[0])
            check_target(removals, word, takes_folders);
    }
}

/* Records and returns the folder that `cd word` reaches from another; NULL if it is unknown. */
static const char *add_folder(struct removals *removals, const char *from,
                              const struct shell_word *word)
{
    AUTO_FREE char *path = word->is_glob ? NULL : locate(removals->context, from, word);
    if (!path || strcmp(word->text, "-") == 0 || removals->folders.count == MAX_FOLDERS) {
        removals->may_be_unknown = true;
        return NULL;
    }
    AUTO_FREE char *normal = paths_normalize(path);
    return *ARRAY_ADD(removals->folders) = arena_string(&removals->arena, normal);
}

static void change_folder(struct removals *removals, const struct shell_command *command)
{
    static const struct shell_word home = {"~", .expansions = 1};
    const struct shell_word *word =
        command->count > 1 ? &command->words[command->count - 1] : &home;
    if (removals->certain) {
        removals->certain = add_folder(removals, removals->certain, word);
        return;
    }
    for (size_t i = 0, count = removals->folders.count; i < count; i++)
        (void)add_folder(removals, removals->folders.items[i], word);
}

void removals_check(struct removals *removals, const struct shell_command *command, bool is_chained)
{
    const char *program = path_last_name(command->words->text);
    if (!removals->folders.count)
        removals->certain = *ARRAY_ADD(removals->folders) = removals->context->cwd;
    if (strcmp(program, "cd") == 0 || strcmp(program, "pushd") == 0)
        change_folder(removals, command);
    else if (strcmp(program, "rm") == 0 || strcmp(program, "rmdir") == 0)
        check_removal(removals, command, program[2]);
    if (!is_chained)
        removals->certain = NULL;
}
