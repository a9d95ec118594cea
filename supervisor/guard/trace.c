#include "supervisor/guard/trace.h"

#include "policy/base/text.h"
#include "policy/git/config.h"
#include "policy/git/control.h"
#include "supervisor/guard/layout.h"
#include "supervisor/guard/managers.h"

#include <fcntl.h>
#include <pwd.h>

enum {
    MAX_INCLUDE_DEPTH = 10, /* git's own */
    MAX_CONFIG_FILES = 1024,
};

struct trace {
    const struct inquiry *inquiry;
    struct leads *leads;
    const char *git_dir; /* NULL for the global settings alone */
    const char *file;    /* the configuration file being read, as it was named */
    int depth, file_count;
    struct map hooks_paths;
    struct map bases; /* where git may stand when it runs a hook */
    const char *base;
    const char *common_dir;
    struct map inputs; /* each path that a setting has git read, to its kinds of lead */
    struct managers managers;
    size_t hook_settings; /* how many have been read */
    unsigned doubts;      /* LEAD_UNKNOWN and LEAD_OVERSIZE */
};

static void add_way(const char *path, void *leads)
{
    leads_add(leads, path, LEAD_WAY);
}

static char *follow(const struct inquiry *inquiry, struct leads *leads, const char *base,
                    const char *text)
{
    return view_resolve(&inquiry->view, base, text, add_way, leads);
}

static void add_file(struct trace *trace, const char *path, enum lead lead)
{
    struct stat status;
    bool exists = view_stat(&trace->inquiry->view, path, &status) == 0;
    if (exists && S_ISCHR(status.st_mode))
        return;
    leads_add(trace->leads, path, lead);
    if (exists && S_ISREG(status.st_mode) &&
        (lead == LEAD_HOOK || !policy_switches(trace->inquiry->guard->policy)->allow_git_config))
        leads_add_file(trace->leads, &status);
}

static void add_hook(struct trace *trace, const char *folder, const char *name)
{
    AUTO_FREE char *hook = follow(trace->inquiry, trace->leads, folder, name);
    add_file(trace, hook, LEAD_HOOK);
    managers_read_hook(&trace->managers, &trace->inquiry->view, folder, name, hook);
}

/* The run may replace a hook of git-lfs's with another, but not write it through a hard link. */
static void add_listed_hook(struct trace *trace, const char *folder, const char *name)
{
    AUTO_FREE char *path = view_join(folder, name);
    struct stat status;
    if (!layout_is_lfs_hook(&trace->inquiry->view, path))
        add_hook(trace, folder, name);
    else if (view_stat(&trace->inquiry->view, path, &status) == 0)
        leads_add_file(trace->leads, &status);
}

static void add_hooks(struct trace *trace, const char *base, const char *text)
{
    AUTO_FREE char *folder = follow(trace->inquiry, trace->leads, base, text);
    if (path_is_within(base, folder)) {
        /* The project itself serves as the folder of hooks, and has to stay writable. */
        for (const char *const *name = git_hook_names; *name; name++)
            add_hook(trace, folder, *name);
        return;
    }
    if (strcmp(folder, "/dev/null") != 0)
        leads_add(trace->leads, folder, LEAD_HOOKS);
    AUTO_FD int fd = view_open(&trace->inquiry->view, folder, O_RDONLY | O_DIRECTORY);
    trace->doubts |= fd == -EACCES ? LEAD_UNKNOWN : 0;
    if (fd < 0)
        return;
    AUTO_DIR DIR *listing = must(fdopendir(take_fd(&fd)));
    for (const struct dirent *item; (item = readdir(listing));)
        if (item->d_name[0] != '.' && !layout_is_sample(item->d_name))
            add_listed_hook(trace, folder, item->d_name);
}

/* Expands "~" and "~user" in a path from a setting. NULL if git could not either. */
static char *expand(const struct trace *trace, const char *value)
{
    if (text_starts_with(value, ":(optional)"))
        value += strlen(":(optional)");
    if (value[0] != '~')
        return copy_string(value);
    const char *rest = strchrnul(value, '/');
    const char *home = policy_home(trace->inquiry->guard->policy);
    struct passwd user;
    char strings[4096];
    if (rest != value + 1) {
        AUTO_FREE char *name = must(strndup(value + 1, (size_t)(rest - value - 1)));
        struct passwd *found = NULL;
        (void)getpwnam_r(name, &user, strings, sizeof(strings), &found);
        home = found ? found->pw_dir : NULL;
    }
    return home ? text_format("%s%s", home, rest) : NULL;
}

static void add_config(struct trace *trace, const char *base, const char *text);

static bool guards_config(const struct trace *trace)
{
    return !policy_switches(trace->inquiry->guard->policy)->allow_git_config;
}

static void note_input(struct trace *trace, const char *path, int index)
{
    unsigned *kinds = map_insert(&trace->inputs, path, strlen(path), sizeof(*kinds));
    *kinds |= (unsigned)LEAD_FIRST_INPUT << index;
}

/* Versions of git differ in which of the prefixes they know, so the plain value counts too. */
static void trace_input(struct trace *trace, const char *key, const char *value)
{
    int index = git_input_key_index(key);
    if (index < 0 || !guards_config(trace))
        return;
    AUTO_FREE char *path = expand(trace, value);
    if (path)
        note_input(trace, path, index);
    if (value[0] == ':')
        note_input(trace, value, index);
}

static void pin_symlink(const char *path, void *context)
{
    struct trace *trace = context;
    struct stat status;
    if (view_stat(&trace->inquiry->view, path, &status) == 0 && S_ISLNK(status.st_mode))
        leads_add(trace->leads, path, LEAD_SETS_HOOKS);
}

/* Notes that hooks would be lost along with a configuration file. */
static void pin_config(struct trace *trace, const char *base, const char *text)
{
    if (!guards_config(trace))
        return;
    AUTO_FREE char *path = view_resolve(&trace->inquiry->view, base, text, pin_symlink, trace);
    leads_add(trace->leads, path, LEAD_SETS_HOOKS);
}

/* Every value counts, and every include whatever its condition: the run can change which wins. */
static int trace_setting(const char *key, const char *value, void *context)
{
    struct trace *trace = context;
    bool is_include = git_key_is_include(key);
    bool is_hooks = strcmp(key, "core.hookspath") == 0;
    bool is_template = strcmp(key, "init.templatedir") == 0;
    trace->hook_settings += git_key_sets_hooks(key);
    if (!value || !*value)
        return 0;
    if (text_starts_with(key, "hook.") && text_ends_with(key, ".command"))
        managers_read_text(&trace->managers, value);
    trace_input(trace, key, value);
    if (trace->git_dir && strcmp(key, "core.worktree") == 0) {
        AUTO_FREE char *worktree = follow(trace->inquiry, trace->leads, trace->git_dir, value);
        leads_add(trace->leads, worktree, LEAD_WORKTREE);
        map_insert(&trace->bases, worktree, strlen(worktree), 0);
    }
    AUTO_FREE char *path = is_include || is_hooks || is_template ? expand(trace, value) : NULL;
    if (path && is_hooks)
        map_insert(&trace->hooks_paths, path, strlen(path), 0);
    if (path && is_template && path[0] == '/' && !trace->git_dir) {
        AUTO_FREE char *hooks = view_join(path, "hooks");
        add_hooks(trace, "/", hooks);
        AUTO_FREE char *config = view_join(path, "config");
        add_config(trace, "/", config);
    }
    if (path && is_include) {
        AUTO_FREE char *named = view_parent(trace->file);
        AUTO_FREE char *folder = follow(trace->inquiry, trace->leads, "/", named);
        add_config(trace, folder, path);
    }
    return 0;
}

static void add_config(struct trace *trace, const char *base, const char *text)
{
    if (trace->depth > MAX_INCLUDE_DEPTH)
        return;
    if (++trace->file_count > MAX_CONFIG_FILES) {
        trace->doubts |= LEAD_UNKNOWN | LEAD_OVERSIZE;
        return;
    }
    AUTO_FREE char *named = text[0] == '/' ? copy_string(text) : view_join(base, text);
    AUTO_FREE char *path = follow(trace->inquiry, trace->leads, base, text);
    add_file(trace, path, LEAD_CONFIG);
    AUTO_BUFFER struct buffer contents = {0};
    int error = view_read(&trace->inquiry->view, path, &contents);
    if (error < 0) {
        if (!view_is_absent(error) && error != -EISDIR && error != -EINVAL)
            trace->doubts |= LEAD_UNKNOWN | (error == -EFBIG ? LEAD_OVERSIZE : 0);
        return;
    }
    const char *outer = trace->file;
    size_t hook_settings = trace->hook_settings;
    trace->file = named;
    trace->depth++;
    (void)git_config_read(buffer_text(&contents), contents.length, trace_setting, trace);
    trace->depth--;
    trace->file = outer;
    if (trace->hook_settings > hook_settings)
        pin_config(trace, base, text);
}

static void add_global_configs(struct trace *trace)
{
    static const char *const variables[] = {"GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"};
    const char *home = policy_home(trace->inquiry->guard->policy);
    const char *config_home = getenv("XDG_CONFIG_HOME");
    add_config(trace, "/", "/etc/gitconfig");
    if (home) {
        add_config(trace, home, ".gitconfig");
        add_config(trace, home, ".config/git/config");
    }
    if (config_home && config_home[0] == '/') {
        AUTO_FREE char *path = view_join(config_home, "git/config");
        add_config(trace, "/", path);
    }
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *path = getenv(variables[i]);
        if (path && path[0] == '/')
            add_config(trace, "/", path);
    }
}

static void add_hooks_path(const void *path, size_t length, void *value, void *context)
{
    (void)length, (void)value;
    struct trace *trace = context;
    if (trace->git_dir || *(const char *)path == '/')
        add_hooks(trace, trace->base, path);
}

static void add_input(const void *path, size_t length, void *kinds, void *context)
{
    (void)length;
    struct trace *trace = context;
    if (!trace->git_dir && *(const char *)path != '/')
        return;
    AUTO_FREE char *file = follow(trace->inquiry, trace->leads, trace->base, path);
    leads_add(trace->leads, file, *(unsigned *)kinds);
}

static void add_managers_in(const void *base, size_t length, void *value, void *context)
{
    (void)length, (void)value;
    struct trace *trace = context;
    bool is_worktree = trace->git_dir && strcmp(base, trace->git_dir) != 0;
    managers_add_leads(trace->inquiry, &trace->managers, trace->common_dir,
                       is_worktree ? base : NULL, trace->leads);
}

static void add_paths_from(const void *base, size_t length, void *value, void *context)
{
    (void)length, (void)value;
    struct trace *trace = context;
    trace->base = base;
    map_each(&trace->hooks_paths, add_hooks_path, trace);
    map_each(&trace->inputs, add_input, trace);
}

static void finish(struct trace *trace)
{
    map_each(&trace->bases, add_paths_from, trace);
    map_each(&trace->bases, add_managers_in, trace);
    map_clear(&trace->managers.names);
    map_clear(&trace->inputs);
    map_clear(&trace->bases);
    map_clear(&trace->hooks_paths);
}

void trace_global(const struct inquiry *inquiry, struct leads *leads)
{
    struct trace trace = {.inquiry = inquiry, .leads = leads};
    map_insert(&trace.bases, "/", 1, 0);
    add_global_configs(&trace);
    finish(&trace);
}

char *trace_pointer(const struct inquiry *inquiry, const char *folder, const char *text,
                    struct leads *leads)
{
    char *target = follow(inquiry, leads, folder, text);
    leads_add(leads, target, LEAD_GIT_DIR);
    return target;
}

char *trace_git_dir(const struct inquiry *inquiry, const char *folder, struct leads *leads)
{
    AUTO_FREE char *named = view_join(folder, ".git");
    struct stat status;
    if (view_stat(&inquiry->view, named, &status) < 0)
        return NULL;
    if (S_ISDIR(status.st_mode))
        return TAKE(named);
    AUTO_FREE char *real = follow(inquiry, leads, folder, ".git");
    AUTO_BUFFER struct buffer contents = {0};
    int error = view_read(&inquiry->view, real, &contents);
    if (error == -EACCES && status.st_uid == geteuid())
        leads_add(leads, folder, LEAD_UNKNOWN);
    if (error < 0)
        return S_ISLNK(status.st_mode) ? trace_pointer(inquiry, folder, ".git", leads) : NULL;
    /* A pointer file under another name has no guard by its name. */
    if (S_ISLNK(status.st_mode))
        leads_add(leads, real, LEAD_HOOK);
    AUTO_FREE char *text = git_pointer_text(&contents, "gitdir: ");
    return text ? trace_pointer(inquiry, folder, text, leads) : NULL;
}

char *trace_common_dir(const struct inquiry *inquiry, const char *git_dir, struct leads *leads)
{
    AUTO_FREE char *file = view_resolve(&inquiry->view, git_dir, "commondir", NULL, NULL);
    AUTO_BUFFER struct buffer contents = {0};
    (void)view_read(&inquiry->view, file, &contents);
    AUTO_FREE char *text = git_pointer_text(&contents, "");
    AUTO_FREE char *owner = layout_worktree_owner(git_dir);
    if (text) {
        AUTO_FREE char *common = follow(inquiry, leads, git_dir, text);
        if (!owner || strcmp(owner, common) != 0)
            leads_add(leads, common, LEAD_GIT_DIR);
        return TAKE(common);
    }
    /* Git writes `commondir` last, so a worktree is judged by the one that it is going to get. */
    if (owner && layout_standing(inquiry, owner) == STANDING_GIT_DIR)
        return TAKE(owner);
    return copy_string(git_dir);
}

void trace_repository(const struct inquiry *inquiry, const char *git_dir, const char *worktree,
                      struct leads *leads)
{
    struct trace trace = {.inquiry = inquiry, .leads = leads, .git_dir = git_dir};
    AUTO_FREE char *common = trace_common_dir(inquiry, git_dir, leads);
    add_global_configs(&trace);
    /* What is amiss in the user's own files is no repository's fault. */
    trace.doubts = 0;
    trace.file_count = 0;
    map_insert(&trace.bases, git_dir, strlen(git_dir), 0);
    if (worktree)
        map_insert(&trace.bases, worktree, strlen(worktree), 0);
    add_config(&trace, common, "config");
    size_t hook_settings = trace.hook_settings;
    add_config(&trace, git_dir, "config.worktree");
    /* The main config says whether git reads the worktree's. */
    if (trace.hook_settings > hook_settings)
        pin_config(&trace, common, "config");
    trace.common_dir = common;
    add_hooks(&trace, common, "hooks");
    unsigned doubts = trace.doubts;
    finish(&trace);

    /* Git leaves another user's repository alone, and the run cannot have hidden its settings. */
    struct stat status;
    if (doubts && (view_stat(&inquiry->view, common, &status) < 0 || status.st_uid == geteuid()))
        leads_add(leads, worktree ? worktree : git_dir, doubts);
}

bool trace_root(const struct inquiry *inquiry, const char *folder, struct leads *leads)
{
    AUTO_FREE char *dot_git = view_join(folder, ".git");
    struct stat status;
    int error = view_stat(&inquiry->view, dot_git, &status);
    if (error < 0 && error != -ENOENT)
        return false;
    AUTO_FREE char *git_dir = error == 0 ? trace_git_dir(inquiry, folder, leads) : NULL;
    if (git_dir)
        trace_repository(inquiry, git_dir, folder, leads);
    if (!layout_is_complete(&inquiry->view, folder, NULL))
        return error == 0;
    trace_repository(inquiry, folder, NULL, leads);
    return true;
}
