/* The check on rm and rmdir of critical paths. */
#include "policy/base/path.h"
#include "policy/base/text.h"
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
static char *locate(const struct command_setting *setting, const char *folder,
                    const struct shell_word *word)
{
    const char *const known[][2] = {
        {"~", setting->home}, {"$HOME", setting->home}, {"${HOME}", setting->home},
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

static char *normalize(const char *path)
{
    AUTO_BUFFER struct buffer normal = {0};
    buffer_add(&normal, "/");
    paths_append(&normal, path);
    return buffer_take(&normal);
}

/* Whether a path, or a glob, names a folder or one above it. */
static bool reaches(const char *path, bool is_glob, const char *folder)
{
    if (!folder)
        return false;
    return is_glob ? fnmatch(path, folder, FNM_PATHNAME | FNM_LEADING_DIR) == 0
                   : path_is_within(folder, path);
}

static bool is_critical(const struct command_setting *setting, const char *path, bool is_glob)
{
    return paths_depth(path) <= 1 || reaches(path, is_glob, setting->home) ||
           reaches(path, is_glob, setting->root);
}

/* Emptying a folder counts as removing it. Removing a link does not touch where it leads. */
static bool aims_at_critical(const struct command_setting *setting, char *path, bool is_glob)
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
    AUTO_FREE char *normal = normalize(path);
    return is_critical(setting, normal, is_glob) ||
           (resolved && is_critical(setting, resolved, false));
}

static void check_target(const struct removals *removals, const struct command_setting *setting,
                         const struct shell_word *word, bool takes_folders,
                         struct command_review *review)
{
    const char *const *folders = removals->sure ? &removals->sure : removals->folders.items;
    size_t count = removals->sure ? 1 : removals->folders.count;
    review->is_doubtful |= takes_folders && !removals->sure && removals->is_lost;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = locate(setting, folders[i], word);
        if (path)
            review->removes_critical |= aims_at_critical(setting, path, word->is_glob);
        else
            review->is_doubtful |= takes_folders || word->splits;
    }
}

static void check_removal(const struct removals *removals, const struct command_setting *setting,
                          const struct shell_command *command, bool takes_folders,
                          struct command_review *review)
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
            check_target(removals, setting, word, takes_folders, review);
    }
}

/* Returns the folder that a word leads to from another, and lists it; NULL if that is unknown. */
static const char *add_folder(struct removals *removals, const struct command_setting *setting,
                              const char *from, const struct shell_word *word)
{
    AUTO_FREE char *path = word->is_glob ? NULL : locate(setting, from, word);
    if (!path || strcmp(word->text, "-") == 0 || removals->folders.count == MAX_FOLDERS) {
        removals->is_lost = true;
        return NULL;
    }
    AUTO_FREE char *normal = normalize(path);
    return *ARRAY_ADD(removals->folders) = arena_string(&removals->arena, normal);
}

static void change_folder(struct removals *removals, const struct command_setting *setting,
                          const struct shell_command *command)
{
    static const struct shell_word home = {"~", .expansions = 1};
    const struct shell_word *word =
        command->count > 1 ? &command->words[command->count - 1] : &home;
    if (removals->sure) {
        removals->sure = add_folder(removals, setting, removals->sure, word);
        return;
    }
    for (size_t i = 0, count = removals->folders.count; i < count; i++)
        (void)add_folder(removals, setting, removals->folders.items[i], word);
}

void removals_check(struct removals *removals, const struct command_setting *setting,
                    const struct shell_command *command, bool is_chained,
                    struct command_review *review)
{
    const char *slash = strrchr(command->words->text, '/');
    const char *program = slash ? slash + 1 : command->words->text;
    if (!removals->folders.count)
        removals->sure = *ARRAY_ADD(removals->folders) = setting->cwd;
    if (strcmp(program, "cd") == 0 || strcmp(program, "pushd") == 0)
        change_folder(removals, setting, command);
    else if (strcmp(program, "rm") == 0 || strcmp(program, "rmdir") == 0)
        check_removal(removals, setting, command, program[2], review);
    if (!is_chained)
        removals->sure = NULL;
}
