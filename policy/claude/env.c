/* A project's `env`, which Claude Code hands to stile along with every command. */
#include "policy/claude/internal.h"

#include <fcntl.h>
#include <pwd.h>

static const char *const proxy_variables[] = {"http_proxy",    "HTTP_PROXY",   "https_proxy",
                                              "HTTPS_PROXY",   "no_proxy",     "NO_PROXY",
                                              "SSL_CERT_FILE", "SSL_CERT_DIR", NULL};

static bool is_among(const char *name, const char *const *names)
{
    for (; *names; names++) {
        if (strcasecmp(name, *names) == 0)
            return true;
    }
    return false;
}

/* Whether the environment holds this value. Claude Code joins a list's items with commas. */
static bool is_in_force(const struct json *variable)
{
    const char *present = getenv(variable->key);
    const struct json *first = variable;
    while (first && first->type == JSON_ARRAY)
        first = first->first;
    if (!present || !first || !first->text || !text_starts_with(present, first->text))
        return false;
    char next = present[strlen(first->text)];
    return !next || (next == ',' && first != variable);
}

bool claude_was_set_before(const char *name)
{
    const char *value = getenv(name) ?: "";
    const struct passwd *user = strcmp(name, "HOME") == 0 ? getpwuid(getuid()) : NULL;
    if (user && strcmp(user->pw_dir, value) == 0)
        return true;
    AUTO_FREE char *path =
        text_format("/proc/%ld/environ", strtol(getenv("CLAUDE_PID") ?: "0", NULL, 10));
    AUTO_FREE char *wanted = text_format("%s=%s", name, value);
    AUTO_BUFFER struct buffer all = {0};
    (void)buffer_read_file(&all, AT_FDCWD, path, POLICY_MAX_SETTINGS_SIZE);
    for (size_t at = 0; at < all.length; at += strlen(all.data + at) + 1) {
        if (strcmp(all.data + at, wanted) == 0)
            return true;
    }
    return false;
}

static int refuse_variables(struct policy_builder *builder, const struct claude_file *file,
                            const char *const *names)
{
    JSON_FOREACH(member, json_member(file->top, "env"), JSON_OBJECT) {
        if (is_among(member->key, names) && is_in_force(member) &&
            !claude_was_set_before(member->key))
            return reading_fail(&(struct reading){builder, file->path}, member->key_place,
                                "a project cannot set %s, which tells stile where its settings "
                                "and records are; remove it",
                                member->key);
    }
    return 0;
}

/*
 * These variables say where the user's own settings are, so even a trusted project may not set
 * them. Claude Code 2.1.358 takes none of them from a project. If another release does, stile
 * cannot find the real settings, and must stop.
 */
int claude_check_env(struct policy_builder *builder, const struct claude_file *file,
                     enum claude_scope scope)
{
    static const char *const homes[] = {"HOME", "CLAUDE_CONFIG_DIR", NULL};
    static const char *const places[] = {"XDG_STATE_HOME", "CLAUDE_PID", "CLAUDE_CODE_SESSION_ID",
                                         NULL};
    int error = refuse_variables(builder, file, homes);
    return error || scope != SCOPE_PROJECT ? error : refuse_variables(builder, file, places);
}

void claude_unset_proxies(struct policy_builder *builder, const struct claude_file *file)
{
    struct reading reading = {builder, file->path};
    JSON_FOREACH(member, json_member(file->top, "env"), JSON_OBJECT) {
        if (!is_among(member->key, proxy_variables))
            continue;
        claude_omit(&reading, arena_string(&builder->arena, member->key), member);
        if (member->type != JSON_STRING || is_in_force(member))
            unsetenv(member->key);
    }
}

void claude_unset_any_proxies(const struct buffer *text)
{
    const char *bytes = buffer_text(text);
    if (strlen(bytes) == text->length && !strstr(bytes, "\"env\"") && !strstr(bytes, "\\u"))
        return;
    for (const char *const *name = proxy_variables; *name; name++) {
        if (!claude_was_set_before(*name))
            unsetenv(*name);
    }
}
