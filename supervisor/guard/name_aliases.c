#include "supervisor/guard/name_aliases.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/presets/presets.h"

enum {
    /* How deep a protected folder is searched for symlinks. Those in home can be very large. */
    PROJECT_LEVELS = 16,
    OTHER_LEVELS = 2,
};

/* If two protected paths resolve to one place, the kind that is listed later here wins. */
enum alias_kind {
    ALIAS_ON_THE_WAY,
    ALIAS_ABOVE_NAMES, /* the target of a folder such as .claude */
    ALIAS_OF_NAME,
};

struct alias {
    enum alias_kind kind;
    char path[];
};

struct alias_source {
    struct guard *guard;
    const char *named;
};

/* The search of the working directory, a folder above it, or home. */
struct alias_search {
    struct guard *guard;
    const char *holder;
    int levels;
    struct map modes;    /* each path that was looked at, to its mode; 0 if it is missing */
    struct map searched; /* the resolved folders that were listed */
};

static const struct tree_view present;

static void add(struct map *map, const void *key, size_t key_size, const char *named,
                enum alias_kind kind)
{
    struct alias *alias = map_find(map, key, key_size);
    if (alias && alias->kind >= kind)
        return;
    map_remove(map, key, key_size);
    size_t size = strlen(named) + 1;
    alias = map_insert(map, key, key_size, sizeof(*alias) + size);
    alias->kind = kind;
    memcpy(alias->path, named, size);
}

static void add_path(const struct alias_source *source, const char *path, enum alias_kind kind)
{
    /* People disable a file by linking it to /dev/null. That must not protect the device. */
    if (path_is_within(path, "/dev") && !text_starts_with(path, "/dev/shm/"))
        return;
    AUTO_BUFFER struct buffer folded = {0};
    protected_fold(&folded, path, strlen(path));
    add(&source->guard->aliases, folded.data, folded.length, source->named, kind);
}

static void add_step(const char *path, void *source)
{
    add_path(source, path, ALIAS_ON_THE_WAY);
}

/* Resolves `text` from `folder`, records the result as an alias of `named`, and returns it. */
static char *learn_link(struct guard *guard, const char *named, const char *folder,
                        const char *text, enum alias_kind kind)
{
    struct alias_source source = {guard, named};
    char *target = tree_view_resolve(&present, folder, text, add_step, &source);
    /* A clone could link a protected name to the project, and make all of it read-only. */
    bool holds_project =
        path_is_within(named, target) && path_is_within(policy_cwd(guard_policy(guard)), target);
    add_path(&source, target, holds_project && kind == ALIAS_OF_NAME ? ALIAS_ON_THE_WAY : kind);
    return target;
}

static bool is_skipped(const char *name)
{
    return !strcmp(name, ".") || !strcmp(name, "..") || !strcmp(name, ".git") ||
           !strcmp(name, "node_modules");
}

/* `folder` is where the protected path `named` really is. NOLINTNEXTLINE(misc-no-recursion) */
static void learn_contents(struct alias_search *search, const char *named, const char *folder,
                           int levels)
{
    if (!path_is_within(folder, search->holder) && levels > OTHER_LEVELS)
        levels = OTHER_LEVELS;
    if (!levels || path_is_within(policy_cwd(guard_policy(search->guard)), folder))
        return;
    int *done = map_insert(&search->searched, folder, strlen(folder), sizeof(*done));
    if (*done >= levels)
        return;
    *done = levels;
    AUTO_DIR DIR *listing = opendir(folder);
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        if (item->d_type == DT_REG || is_skipped(item->d_name))
            continue;
        AUTO_FREE char *inner = tree_view_join(named, item->d_name);
        AUTO_FREE char *path = tree_view_join(folder, item->d_name);
        struct stat status;
        if (item->d_type != DT_DIR && tree_view_stat(&present, path, &status) == 0 &&
            S_ISLNK(status.st_mode)) {
            free(path);
            path = learn_link(search->guard, inner, folder, item->d_name, ALIAS_OF_NAME);
        }
        learn_contents(search, inner, path, levels - 1);
    }
}

/* Looks at a protected name, or its part up to a slash. Returns whether that exists. */
static bool learn_name(struct alias_search *search, const char *name, enum alias_kind kind)
{
    const mode_t *known = map_find(&search->modes, name, strlen(name));
    if (known && (!*known || kind != ALIAS_OF_NAME))
        return *known;
    mode_t *mode = map_insert(&search->modes, name, strlen(name), sizeof(*mode));
    AUTO_FREE char *named = tree_view_join(search->holder, name);
    struct stat status;
    if (tree_view_stat(&present, named, &status) < 0)
        return false;
    *mode = status.st_mode;
    if (S_ISREG(status.st_mode) && status.st_nlink > 1) {
        struct identity key = identity_of(&status);
        add(&search->guard->linked, &key, sizeof(key), named, ALIAS_OF_NAME);
    }
    AUTO_FREE char *place = NULL;
    if (S_ISLNK(status.st_mode))
        place = learn_link(search->guard, named, search->holder, name, kind);
    else if (S_ISDIR(status.st_mode) && kind == ALIAS_OF_NAME)
        place = tree_view_resolve(&present, search->holder, name, NULL, NULL);
    if (place && kind == ALIAS_OF_NAME)
        learn_contents(search, named, place, search->levels);
    return true;
}

/* The last component of `pattern` holds a star, and the folder that it is in exists. */
static void learn_matches(struct alias_search *search, const char *pattern)
{
    const char *last = strrchr(pattern, '/') + 1;
    int length = (int)(last - pattern);
    AUTO_FREE char *folder = text_format("%s/%.*s", search->holder, length, pattern);
    AUTO_DIR DIR *listing = opendir(folder);
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        if (!protected_folds_to(item->d_name, strlen(item->d_name), last))
            continue;
        AUTO_FREE char *name = text_format("%.*s%s", length, pattern, item->d_name);
        learn_name(search, name, ALIAS_OF_NAME);
    }
}

static void learn_pattern(struct alias_search *search, const char *pattern)
{
    for (const char *slash = pattern; (slash = strchr(slash + 1, '/'));) {
        AUTO_FREE char *above = must(strndup(pattern, (size_t)(slash - pattern)));
        if (!learn_name(search, above, ALIAS_ABOVE_NAMES))
            return;
    }
    if (strchr(pattern, '*'))
        learn_matches(search, pattern);
    else
        learn_name(search, pattern, ALIAS_OF_NAME);
}

static void learn_folder(struct guard *guard, const char *folder, bool is_home)
{
    struct alias_search search = {guard, folder, is_home ? OTHER_LEVELS : PROJECT_LEVELS};
    for (const struct protected_name *name = protected_names; name->pattern; name++) {
        if (protected_applies(name, is_home))
            learn_pattern(&search, name->pattern);
    }
    map_clear(&search.modes);
    map_clear(&search.searched);
}

/* Follows the user's own values. A preset's lead to its cache, which nothing outside reads. */
static void learn_variables(struct guard *guard, const char *home)
{
    static const char *const moves[][2] = {
        {"XDG_CONFIG_HOME", ".config"},
        {"CODEX_HOME", ".codex"},
        {"CURSOR_CONFIG_DIR", ".cursor"},
        {"PI_CODING_AGENT_DIR", ".pi/agent"},
        {"OPENCODE_CONFIG_DIR", ".config/opencode"},
        {"OPENCODE_CONFIG", ".config/opencode/opencode.json"},
    };
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        const char *value = preset_getenv(moves[i][0]);
        AUTO_FREE char *named = tree_view_join(home, moves[i][1]);
        if (value && value[0] == '/' && strcmp(value, named) != 0)
            free(learn_link(guard, named, "/", value, ALIAS_ABOVE_NAMES));
    }
}

void name_aliases_search(struct guard *guard)
{
    const char *home = policy_home(guard_policy(guard));
    if (home) {
        learn_folder(guard, home, true);
        learn_variables(guard, home);
    }
    AUTO_BUFFER struct buffer folder = {0};
    for (buffer_add(&folder, policy_cwd(guard_policy(guard))); folder.length > 1; path_pop(&folder))
        if (!home || strcmp(folder.data, home) != 0)
            learn_folder(guard, folder.data, false);
}

void name_aliases_free(struct guard *guard)
{
    map_clear(&guard->aliases);
    map_clear(&guard->linked);
}

char *name_aliases_by_path(const struct guard *guard, const char *path, bool or_through)
{
    if (!guard->aliases.count)
        return NULL;
    AUTO_BUFFER struct buffer folded = {0};
    protected_fold(&folded, path, strlen(path));
    for (size_t end = folded.length; end > 0;) {
        const struct alias *alias = map_find(&guard->aliases, folded.data, end);
        if (alias && (alias->kind != ALIAS_ON_THE_WAY || (or_through && end == folded.length)))
            return text_format("%s%s", alias->path, folded.data + end);
        while (end > 0 && folded.data[--end] != '/')
            continue;
    }
    return NULL;
}

const char *name_aliases_by_file(const struct guard *guard, const struct stat *status)
{
    struct identity key = identity_of(status);
    const struct alias *alias = map_find(&guard->linked, &key, sizeof(key));
    return alias ? alias->path : NULL;
}
