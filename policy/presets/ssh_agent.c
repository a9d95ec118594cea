/* --preset ssh-agent: grants the sockets that SSH_AUTH_SOCK and IdentityAgent name. */
#include "policy/presets/agents.h"
#include "policy/rules/builder.h"
#include "policy/rules/ssh_config.h"

struct agent_search {
    struct policy_builder *builder;
    const char *source;
    size_t found;
    bool shares_connections;
};

static bool is_named_like_agent(const char *path)
{
    const char *name = path_last_name(path);
    return strcasestr(name, "agent") || strcasestr(name, "ssh") || strstr(path, "/.ssh/agent/");
}

static void note_link(const char *path, bool ends_in_link, void *context)
{
    (void)path;
    *(bool *)context |= ends_in_link;
}

static void grant(struct agent_search *search, const char *socket)
{
    struct policy_builder *builder = search->builder;
    if (!socket || socket[0] != '/')
        return;
    bool is_link = false;
    const char *path = links_follow(builder, socket, note_link, &is_link).path;
    if (paths_has_long_name(path))
        return;
    search->found++;
    /* Once an agent's socket in /tmp is gone, any run can put a link to another socket there. */
    if (is_link && !is_named_like_agent(path)) {
        builder_warn(builder,
                     "%s: %s is a link to %s, which is not named like an agent's socket; if it is "
                     "one, give it to --allow-socket",
                     search->source, socket, path);
        return;
    }
    struct rule_spec spec = {RULE_ALLOW_SOCKET, path, search->source};
    builder_add_resolved(builder, &spec, path)->exact = true;
}

static void note_setting(const char *keyword, const char *value, void *context)
{
    struct agent_search *search = context;
    if (strcmp(keyword, "identityagent") == 0)
        grant(search, value);
    search->shares_connections |= !strcmp(keyword, "controlpath") && strcmp(value, "none") != 0;
}

int ssh_agent_add(struct policy_builder *builder, const char *source, struct preset_variables *out)
{
    struct agent_search search = {builder, source};
    grant(&search, getenv("SSH_AUTH_SOCK"));
    if (builder->home)
        ssh_config_read(builder->home, note_setting, &search);
    if (!search.found)
        builder_warn(builder,
                     "%s: neither SSH_AUTH_SOCK nor IdentityAgent names an agent; start one with "
                     "'eval $(ssh-agent); ssh-add'",
                     source);
    /* A variable that stile sets is passed on even where the environment is cleared. */
    const char *socket = getenv("SSH_AUTH_SOCK");
    if (socket && (builder->switches.isolate || builder->switches.clear_env))
        *ARRAY_ADD(out->list) =
            (struct preset_variable){"SSH_AUTH_SOCK", arena_string(&builder->arena, socket),
                                     arena_string(&builder->arena, source)};
    /* ssh gives up if it cannot make its control socket, and a run must not share the host's. */
    if (search.shares_connections && !getenv("GIT_SSH")) {
        AUTO_FREE char *command =
            text_format("%s -o ControlPath=none", preset_getenv("GIT_SSH_COMMAND") ?: "ssh");
        *ARRAY_ADD(out->list) =
            (struct preset_variable){"GIT_SSH_COMMAND", arena_string(&builder->arena, command),
                                     arena_string(&builder->arena, source)};
    }
    return 0;
}

bool ssh_agent_covers(const char *path, const char *home)
{
    const char *socket = getenv("SSH_AUTH_SOCK");
    AUTO_FREE char *real = socket ? realpath(socket, NULL) : NULL;
    if (real && strcmp(real, path) == 0)
        return true;
    const char *name = path_last_name(path);
    if (!strcmp(name, "S.gpg-agent.ssh") || !strcmp(name, "agent.sock") ||
        (text_starts_with(name, "agent.") && strstr(path, "/ssh-")))
        return true;
    AUTO_FREE char *folder = home ? text_format("%s/.ssh", home) : NULL;
    return folder && path_is_within(path, folder) && !strstr(name, "known_hosts") &&
           !text_starts_with(name, "authorized_keys") && strcmp(name, "config") != 0;
}
