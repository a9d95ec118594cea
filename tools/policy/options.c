#include "tools/policy/options.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "policy/rules/builder.h"
#include "policy/rules/isolation.h"
#include "tools/claude/places.h"
#include "tools/claude/wrapped.h"
#include "tools/cli/folders.h"
#include "tools/cli/preset_option.h"
#include "tools/cli/project.h"

#include <sys/stat.h>

static int take_settings(void *target, const struct option_spec *spec, const char *value)
{
    struct policy_options *options = target;
    if (!*value) {
        complain("%s needs a file or JSON, not an empty word", spec->name);
        return -EINVAL;
    }
    *ARRAY_ADD(options->settings) = value;
    return 0;
}

static int take_rule(void *target, const struct option_spec *spec, const char *value)
{
    struct policy_options *options = target;
    *ARRAY_ADD(options->rules) = (struct policy_argument){spec, value};
    return 0;
}

const struct option_spec policy_option_specs[] = {
    {'s', "--settings", "FILE|JSON", "use these settings, not the default profile", take_settings},
    {0, "--claude", NULL, "use Claude Code's settings, from all its scopes",
     OPTION_FLAG(struct policy_options, claude)},
    {0, "--project", NULL, "take the repository's top as the project, not this folder",
     OPTION_FLAG(struct policy_options, project)},
    {0, "--isolate", NULL, "hide the user's files, the environment and other runs",
     OPTION_FLAG(struct policy_options, isolate)},
    {0, "--preset", "NAME", "add a tool's hosts and a cache: auto, npm, pip, ...",
     preset_option_take, offsetof(struct policy_options, presets)},
    {0, "--allow-write", "PATH", "let the run change PATH", take_rule, RULE_ALLOW_WRITE},
    {0, "--add-dir", "PATH", "the same", take_rule, RULE_ALLOW_WRITE},
    {0, "--deny-write", "PATH", "keep PATH unchanged, whatever is allowed", take_rule,
     RULE_DENY_WRITE},
    {0, "--deny-delete", "PATH", "keep PATH from being removed or moved", take_rule,
     RULE_DENY_DELETE},
    {0, "--throwaway", "PATH", "guard nothing in a new PATH, and remove it at the end", take_rule,
     RULE_PRIVATE},
    {0, "--allow-read", "PATH", "reopen PATH inside a read deny", take_rule, RULE_ALLOW_READ},
    {0, "--deny-read", "PATH", "make PATH unreadable", take_rule, RULE_DENY_READ},
    {0, "--blank-read", "PATH", "make PATH read as an empty file", take_rule, RULE_BLANK_READ},
    {0, "--audit-reads", "PATH", "have --audit log allowed reads of PATH too", take_rule,
     RULE_AUDIT_READ},
    {0, "--allow-domain", "HOST", "let the run reach HOST[:PORT] or *.HOST", take_rule,
     RULE_ALLOW_DOMAIN},
    {0, "--deny-domain", "HOST", "refuse HOST, whatever is allowed", take_rule, RULE_DENY_DOMAIN},
    {0, "--allow-url-read", "URL", "allow GET and HEAD on HOST[:PORT][/PATH]", take_rule,
     RULE_ALLOW_URL_READ},
    {0, "--allow-url-write", "URL", "allow every method there", take_rule, RULE_ALLOW_URL_WRITE},
    {0, "--deny-url-read", "URL", "refuse every request there", take_rule, RULE_DENY_URL_READ},
    {0, "--deny-url-write", "URL", "refuse all but GET and HEAD there", take_rule,
     RULE_DENY_URL_WRITE},
    {0, "--download-only", NULL, "let allowed hosts be read, but not written",
     OPTION_FLAG(struct policy_options, download_only)},
    {0, "--download-post", "URL", "count a POST to HOST[:PORT]/PATH as a download", take_rule,
     RULE_DOWNLOAD_POST},
    {0, "--allow-socket", "PATH", "let the run reach the Unix socket PATH or @NAME", take_rule,
     RULE_ALLOW_SOCKET},
    {0, "--allow-protected", "NAME", "lift the guard on an editor, shell or agent file", take_rule,
     RULE_ALLOW_PROTECTED},
    {0, "--clear-env", NULL, "pass on no variable but PATH, TERM and the locale",
     OPTION_FLAG(struct policy_options, clear_env)},
    {0, "--env", "NAME[=VALUE]", "pass that variable on, or set it", take_rule,
     RULE_ALLOW_VARIABLE},
    {0, "--deny-env", "PATTERN", "remove the variables that match, such as '*_TOKEN'", take_rule,
     RULE_DENY_VARIABLE},
    {0, "--strict", NULL, "guard those files in new folders too",
     OPTION_FLAG(struct policy_options, strict)},
    {0},
};

void policy_options_free(struct policy_options *options)
{
    free(options->settings.items);
    free(options->rules.items);
    free(options->variables.list.items);
    policy_builder_free(options->builder);
}

static bool is_json(const char *value)
{
    return value[strspn(value, " \t\r\n")] == '{';
}

/* A relative path starts at `here` or, if that is NULL, at the builder's working directory. */
static int add_settings(struct policy_builder *builder, const char *value, const char *here)
{
    if (is_json(value))
        return policy_add_settings(builder, "--settings", value, strlen(value));
    AUTO_FREE char *path = here && value[0] != '/' ? text_format("%s/%s", here, value) : NULL;
    return policy_add_settings_file(builder, path ?: value);
}

/* Skips the file only if it is missing. One that cannot be read may hold denies, so that fails. */
static int add_user_settings(struct policy_builder *builder)
{
    AUTO_FREE char *path = folders_user_settings();
    struct stat status;
    if (!path || (lstat(path, &status) < 0 && (errno == ENOENT || errno == ENOTDIR)))
        return 0;
    return policy_add_settings_file(builder, path);
}

bool policy_options_use_default(const struct policy_options *options)
{
    return !options->settings.count && !options->claude && !options->adds_only;
}

/* Protected names cover Claude Code's settings only in a .claude folder. This covers the rest. */
static int guard_claude_settings(struct policy_builder *builder)
{
    int error = policy_add_literal(builder, RULE_DENY_WRITE, CLAUDE_MANAGED_FOLDER, "built-in");
    const char *folder = getenv("CLAUDE_CONFIG_DIR");
    if (error < 0 || !folder || folder[0] != '/')
        return error;
    AUTO_FREE char *path = text_format("%s/settings.json", folder);
    return policy_add_literal(builder, RULE_DENY_WRITE, path, "built-in");
}

static int add_presets(struct policy_options *options)
{
    if (!(policy_builder_switches(options->builder)->presets |= options->presets))
        return 0;
    bool is_under_claude = options->claude && getenv("CLAUDE_PID");
    AUTO_FREE char *caches = is_under_claude ? places_cache() : folders_cache();
    int error = preset_add_chosen(options->builder, caches, &options->variables);
    if (!error)
        wrapped_add_hooks(options->builder, &options->variables);
    return error;
}

/* Returns whether the default profile applies, or a negative errno. */
static int add_all_settings(struct policy_options *options, const struct claude_places *places,
                            const char *here)
{
    struct policy_builder *builder = options->builder;
    bool is_default = policy_options_use_default(options);
    int error = is_default ? add_user_settings(builder) : 0;
    if (!error && (options->claude || !options->adds_only))
        error = options->claude ? claude_begin(builder, places, CLAUDE_TRUST_AS_RECORDED)
                                : guard_claude_settings(builder);
    for (size_t i = 0; !error && i < options->settings.count; i++)
        error = add_settings(builder, options->settings.items[i], here);
    if (!error && !is_default && !options->claude &&
        policy_builder_switches(builder)->default_profile) {
        is_default = true;
        error = add_user_settings(builder);
    }
    return error < 0 ? error : is_default;
}

/* Replaces the builder with one for the repository's top. False if that is where it is already. */
static bool move_to_top(struct policy_options *options)
{
    struct policy_builder *old = options->builder;
    AUTO_FREE char *top = project_find(old->cwd, true);
    if (strcmp(top, old->cwd) == 0)
        return false;
    options->builder = policy_builder_new(top, old->home);
    options->builder->start = arena_string(&options->builder->arena, old->cwd);
    policy_builder_free(old);
    return true;
}

/*
 * As add_all_settings. Relative paths start at the project, so the key "project" takes two passes.
 */
static int add_project_settings(struct policy_options *options, const struct claude_places *places,
                                const char *here)
{
    if (options->project && options->claude)
        return builder_fail(options->builder, "--project cannot be used with --claude, whose "
                                              "project is the one that Claude Code has");
    if (options->project)
        (void)move_to_top(options);
    bool is_elsewhere = strcmp(options->builder->cwd, here) != 0;
    int result = add_all_settings(options, places, is_elsewhere ? here : NULL);
    if (result < 0 || options->project || options->claude || !options->builder->switches.project ||
        !move_to_top(options))
        return result;
    for (size_t i = 0; i < options->settings.count; i++) {
        const char *name = options->settings.items[i];
        struct stat status;
        if (!is_json(name) && stat(name, &status) == 0 && !S_ISREG(status.st_mode))
            return builder_fail(options->builder,
                                "%s cannot be read twice, as the key \"project\" "
                                "needs; add --project",
                                name);
    }
    return add_all_settings(options, places, here);
}

static int add_everything(struct policy_options *options, const struct claude_places *places,
                          const char *here)
{
    AUTO_FREE char *config = folders_config();
    AUTO_FREE char *state = folders_state();
    int is_default = add_project_settings(options, places, here);
    int error = is_default < 0 ? is_default : 0;
    struct policy_builder *builder = options->builder;
    builder->switches.project |= options->project;
    builder->switches.isolate |= options->isolate;
    builder->switches.download_only |= options->download_only;
    builder->switches.clear_env |= options->clear_env;
    for (size_t i = 0; !error && i < options->rules.count; i++) {
        const struct policy_argument *rule = &options->rules.items[i];
        /* A path in a flag means what it does in the shell, but "**" covers the whole project. */
        builder->base = text_starts_with(rule->value, "**") ? NULL : builder->start;
        error = policy_add_rule(builder, (enum rule_kind)rule->spec->detail, rule->value,
                                rule->spec->name);
    }
    builder->base = NULL;
    if (!error)
        error = add_presets(options);
    if (!error && options->claude)
        error = claude_finish(builder);
    if (!error)
        error = preset_add_download_posts(builder);
    if (!error && is_default)
        error = policy_add_default_profile(builder);
    preset_replace_hidden_logins(builder, &options->variables);
    policy_builder_switches(builder)->strict |= options->strict;
    if (!error && !options->adds_only)
        error = policy_add_builtins(builder, config, state);
    return error ?: isolation_add_rules(builder);
}

void policy_options_wipe_passwords(struct policy_options *options)
{
    for (size_t i = 0; i < options->settings.count; i++) {
        char *value = (char *)options->settings.items[i];
        if (is_json(value) && strstr(value, "parentProxy") && strchr(value, '@'))
            memset(value, '*', strlen(value));
    }
}

int policy_options_load(struct policy_options *options)
{
    int error = policy_options_load_for(options, NULL, NULL);
    policy_options_wipe_passwords(options);
    return error;
}

int policy_options_load_for(struct policy_options *options, const char *cwd, const char *home)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    if (!here) {
        int error = last_error();
        complain("cannot find the working directory: %s", strerror(-error));
        return error;
    }
    bool is_elsewhere = cwd && strcmp(cwd, here) != 0;
    AUTO_PLACES struct claude_places places = {0};
    if (options->claude && places_find(&places, is_elsewhere ? cwd : NULL) < 0)
        return -EINVAL;
    options->builder = policy_builder_new(cwd ?: here, home ?: folders_home());
    int error = add_everything(options, &places, here);
    if (error < 0) {
        complain("%s", policy_builder_error(options->builder));
        return error;
    }
    const char *warning;
    for (size_t i = 0; (warning = policy_builder_warning(options->builder, i)); i++)
        complain("warning: %s", warning);
    return 0;
}
