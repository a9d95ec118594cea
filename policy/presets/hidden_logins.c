/* Lets gh and glab start, logged out, where their own folders are hidden. */
#include "policy/presets/internal.h"

/*
 * The stand-in does not exist. The preset's "replaces" has it, so a refusal there names the preset.
 */
static const struct {
    const char *preset, *variable, *folder, *stand_in;
} tools[] = {
    {"github", "GH_CONFIG_DIR", "gh", ".config/gh.logged-out"},
    {"gitlab", "GLAB_CONFIG_DIR", "glab-cli", ".config/glab-cli.logged-out"},
};

static bool is_opened(const struct policy_builder *builder, const char *store)
{
    for (size_t i = 0; i < builder->clauses.count; i++) {
        const struct rule *rule = &builder->clauses.items[i].rule;
        if ((rule->kind == RULE_ALLOW_READ || rule->kind == RULE_ALLOW_WRITE) && rule->path &&
            path_is_within(rule->path, store))
            return true;
    }
    return false;
}

/* A store has a path for each link on the way to it, and a grant on any of them opens it. */
static bool is_hidden(const struct policy_builder *builder, const char *folder)
{
    bool exists = false;
    for (size_t i = 0; i < builder->hidden_paths.count; i++) {
        const struct hidden_path *place = &builder->hidden_paths.items[i];
        if (place->is_missing || strcmp(path_last_name(place->text), folder) != 0)
            continue;
        if (is_opened(builder, place->path))
            return false;
        exists = true;
    }
    return exists;
}

void preset_replace_hidden_logins(struct policy_builder *builder,
                                  struct preset_variables *variables)
{
    if (!builder->home || builder->switches.files_disabled || builder->switches.isolate)
        return;
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (getenv(tools[i].variable) || !is_hidden(builder, tools[i].folder) ||
            (builder->switches.presets & preset_bit(preset_find(tools[i].preset))))
            continue;
        AUTO_FREE char *path = text_format("%s/%s", builder->home, tools[i].stand_in);
        *ARRAY_ADD(variables->list) = (struct preset_variable){
            tools[i].variable, arena_string(&builder->arena, path), PROFILE_SOURCE};
    }
}
