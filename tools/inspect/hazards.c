#include "tools/inspect/hazards.h"

#include "policy/base/arena.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

enum {
    MAX_WARNINGS_PER_RULE = 3,
};

struct place {
    const char *path; /* may start with "~", "$CONFIG" or "$RUNTIME"; a folder ends in "/" */
    const char *danger;
};

static const char at_login[] = "what is there runs at a later login";
static const char by_shell[] = "a later shell runs what is there";
static const char by_tool[] = "its tool later runs what is there, outside the sandbox";
static const char by_system[] = "the system runs what is there";
static const char starts_programs[] = "it starts programs outside the sandbox";

static const struct place files[] = {
    {"~/.ssh/authorized_keys", "a key there lets its owner log in"},
    {"~/.ssh/config", by_tool},
    {"$CONFIG/systemd/user/", at_login},
    {"~/.local/share/systemd/user/", at_login},
    {"$RUNTIME/systemd/user/", by_system},
    {"$CONFIG/autostart/", at_login},
    {"$CONFIG/environment.d/", at_login},
    {"~/.local/share/applications/", by_tool},
    {"~/.local/share/dbus-1/services/", by_tool},
    {"~/.local/share/bash-completion/completions/", by_shell},
    {"~/.bashrc", by_shell},
    {"~/.profile", by_shell},
    {"~/.zshrc", by_shell},
    {"$CONFIG/fish/conf.d/", by_shell},
    {"~/.gitconfig", by_tool},
    {"$CONFIG/git/config", by_tool},
    {"$CONFIG/nvim/", by_tool},
    {"~/.vim/", by_tool},
    {"~/.claude/settings.json", by_tool},
    {"~/.claude.json", by_tool},
    {"~/.npmrc", by_tool},
    {"~/.npm/_npx/", by_tool},
    {"~/.local/bin/", by_shell},
    {"~/.local/lib/", by_tool},
    {"~/.cache/uv/", by_tool},
    {"~/.cache/pre-commit/", by_tool},
    {"~/.cargo/config.toml", by_tool},
    {"~/.cargo/bin/", by_shell},
    {"~/.cargo/registry/src/", by_tool},
    {"~/.rustup/toolchains/", by_tool},
    {"~/go/bin/", by_shell},
    {"~/go/pkg/mod/", by_tool},
    {"~/.gradle/init.d/", by_tool},
    {"~/.m2/settings.xml", by_tool},
    {"~/.m2/repository/", by_tool},
    {"/etc/ld.so.preload", by_system},
    {"/etc/profile.d/", at_login},
    {"/etc/cron.d/", by_system},
    {"/etc/systemd/system/", by_system},
    {"/var/spool/cron/", by_system},
};

static const struct place sockets[] = {
    {"/var/run/docker.sock", "Docker starts programs as root, outside the sandbox"},
    {"$RUNTIME/docker.sock", starts_programs},
    {"~/.docker/desktop/docker.sock", starts_programs},
    {"/run/containerd/containerd.sock", starts_programs},
    {"/run/podman/podman.sock", starts_programs},
    {"$RUNTIME/podman/podman.sock", starts_programs},
    {"/run/dbus/system_bus_socket", starts_programs},
    {"$RUNTIME/bus", starts_programs},
    {"/run/systemd/private", starts_programs},
    {"$RUNTIME/systemd/private", starts_programs},
    {"/tmp/.X11-unix/X0", "a client of the display can type into other windows"},
};

/* Variables whose value, up to any comma, is a socket. */
static const struct place socket_variables[] = {
    {"TMUX", starts_programs},
    {"SSH_AUTH_SOCK", "the agent logs in to other machines with your keys"},
};

struct search {
    struct dry_run *dry_run;
    struct buffer *warnings;
    ARRAY(struct verdict) found; /* one for each place */
};

static size_t count_blames(const struct search *search, const struct rule *rule)
{
    size_t count = 0;
    for (size_t i = 0; i < search->found.count; i++)
        count += search->found.items[i].rule == rule;
    return count;
}

static void warn(struct search *search, const struct explanation *explanation, const char *deed,
                 const char *danger)
{
    const struct rule *rule = explanation->verdict.rule;
    size_t earlier = count_blames(search, rule);
    *ARRAY_ADD(search->found) = explanation->verdict;
    if (earlier > MAX_WARNINGS_PER_RULE)
        return;
    buffer_format(search->warnings, "%s (%s) lets the run ", rule->text, rule->source);
    if (earlier == MAX_WARNINGS_PER_RULE)
        buffer_format(search->warnings, "%s more places of that kind; narrow it", deed);
    else
        buffer_format(search->warnings, "%s %s: %s", deed, explanation->target.data, danger);
    buffer_add_char(search->warnings, '\0');
}

static void check_file(struct search *search, const char *path, const char *danger)
{
    AUTO_EXPLANATION struct explanation explanation = {0};
    if (path && dry_run_file(search->dry_run, ACCESS_WRITE, path, &explanation) == 0 &&
        explanation.verdict.allow && !explanation.lacks_permission)
        warn(search, &explanation, "write", danger);
}

static void check_socket(struct search *search, const char *path, const char *danger)
{
    AUTO_EXPLANATION struct explanation explanation = {0};
    if (path && dry_run_socket(search->dry_run, path, &explanation) == 0 &&
        explanation.verdict.allow)
        warn(search, &explanation, "reach", danger);
}

/* NULL if there is no such place. */
static char *expand(const char *path, const char *home)
{
    const char *rest = strchr(path, '/');
    const char *config = getenv("XDG_CONFIG_HOME");
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (text_starts_with(path, "$RUNTIME"))
        return runtime ? text_format("%s%s", runtime, rest)
                       : text_format("/run/user/%u%s", getuid(), rest);
    if (text_starts_with(path, "$CONFIG") && config && config[0] == '/')
        return text_format("%s%s", config, rest);
    if (path[0] == '/')
        return copy_string(path);
    return home ? text_format("%s%s%s", home, path[0] == '~' ? "" : "/.config", rest) : NULL;
}

/* An empty entry of PATH stands for the working directory. */
static void check_search_path(struct search *search)
{
    const char *value = getenv("PATH");
    AUTO_FREE char *list = value ? copy_string(value) : NULL;
    for (char *rest = list, *entry; (entry = strsep(&rest, ":"));) {
        AUTO_FREE char *folder = text_format("%s/", *entry ? entry : ".");
        check_file(search, folder, "it is on PATH, so a program put there runs outside later");
    }
}

/* A program that runs cannot be opened to write, but it can be replaced. */
static void check_own_program(struct search *search)
{
    AUTO_FREE char *path = realpath("/proc/self/exe", NULL);
    AUTO_EXPLANATION struct explanation explanation = {0};
    if (path && dry_run_file(search->dry_run, ACCESS_DELETE, path, &explanation) == 0 &&
        explanation.verdict.allow && !explanation.lacks_permission)
        warn(search, &explanation, "replace", "that is stile itself, which confines the next run");
}

void hazards_find(struct dry_run *dry_run, struct buffer *warnings)
{
    const char *home = policy_home(dry_run->session.policy);
    struct search search = {dry_run, warnings};
    check_file(&search, home, "many programs later run what they find in the home directory");
    check_own_program(&search);
    check_search_path(&search);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = expand(files[i].path, home);
        check_file(&search, path, files[i].danger);
    }
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        AUTO_FREE char *path = expand(sockets[i].path, home);
        check_socket(&search, path, sockets[i].danger);
    }
    for (size_t i = 0; i < COUNT_OF(socket_variables); i++) {
        const char *value = getenv(socket_variables[i].path);
        AUTO_FREE char *path = value ? must(strndup(value, strcspn(value, ","))) : NULL;
        check_socket(&search, path, socket_variables[i].danger);
    }
    free(search.found.items);
}

/* Takes `place`, which may be NULL, and compares it as it is written and as it resolves. */
static bool overlaps(const char *path, char *place)
{
    AUTO_FREE char *written = place;
    if (!written || written[0] != '/')
        return false;
    for (char *end = strchr(written, '\0'); end > written + 1 && end[-1] == '/';)
        *--end = '\0';
    AUTO_FREE char *resolved = realpath(written, NULL);
    return path_is_within(path, written) || path_is_within(written, path) ||
           (resolved && (path_is_within(path, resolved) || path_is_within(resolved, path)));
}

static const char *hazards_of_socket(const char *path, const char *home)
{
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        if (overlaps(path, expand(sockets[i].path, home)))
            return sockets[i].danger;
    }
    for (size_t i = 0; i < COUNT_OF(socket_variables); i++) {
        const char *value = getenv(socket_variables[i].path);
        if (value && overlaps(path, must(strndup(value, strcspn(value, ",")))))
            return socket_variables[i].danger;
    }
    return NULL;
}

const char *hazards_of_grant(enum rule_kind kind, const char *path, const char *home)
{
    if (kind == RULE_ALLOW_SOCKET)
        return hazards_of_socket(path, home);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (overlaps(path, expand(files[i].path, home)))
            return files[i].danger;
    }
    AUTO_FREE char *list = getenv("PATH") ? copy_string(getenv("PATH")) : NULL;
    for (char *rest = list, *entry; (entry = strsep(&rest, ":"));) {
        if (overlaps(path, copy_string(entry)))
            return "it is on PATH, so a program put there runs outside later";
    }
    return overlaps(path, realpath("/proc/self/exe", NULL))
               ? "that is stile itself, which confines the next run"
               : NULL;
}
