#include "tools/inspect/hazards.h"

#include "policy/base/map.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

enum {
    MAX_WARNINGS_PER_RULE = 3,
};

struct hazard {
    const char *path; /* as expand takes it; a folder ends in "/" */
    const char *danger;
};

static const char at_login[] = "what is there runs at a later login";
static const char by_shell[] = "a later shell runs what is there";
static const char by_tool[] = "its tool later runs what is there, outside the sandbox";
static const char by_system[] = "the system runs what is there";
static const char starts_programs[] = "it starts programs outside the sandbox";
static const char on_path[] = "it is on PATH, so a program put there runs outside later";
static const char is_stile[] = "that is stile itself, which confines the next run";

static const struct hazard files[] = {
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

static const struct hazard sockets[] = {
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
    {"$TMUX", starts_programs},
    {"$SSH_AUTH_SOCK", "the agent logs in to other machines with your keys"},
};

struct hazard_search {
    struct dry_run *dry_run;
    struct buffer *warnings;
    struct map counts; /* from the address of a rule to how many places it opens */
};

static void warn(struct hazard_search *search, const struct explanation *explanation,
                 const char *operation, const char *danger)
{
    const struct rule *rule = explanation->verdict.rule;
    uintptr_t key = (uintptr_t)rule;
    size_t *count = map_insert(&search->counts, &key, sizeof(key), sizeof(*count));
    size_t earlier = (*count)++;
    if (earlier > MAX_WARNINGS_PER_RULE)
        return;
    buffer_format(search->warnings, "%s (%s) lets the run ", rule->text, rule->source);
    if (earlier == MAX_WARNINGS_PER_RULE)
        buffer_format(search->warnings, "%s more places of that kind; narrow it", operation);
    else
        buffer_format(search->warnings, "%s %s: %s", operation, explanation->target.data, danger);
    buffer_add_char(search->warnings, '\0');
}

static void check_file(struct hazard_search *search, enum access access, const char *path,
                       const char *danger)
{
    AUTO_EXPLANATION struct explanation explanation = {0};
    if (path && dry_run_file(search->dry_run, access, path, &explanation) == 0 &&
        explanation.verdict.allow && !explanation.lacks_permission)
        warn(search, &explanation, access == ACCESS_WRITE ? "write" : "replace", danger);
}

static void check_socket(struct hazard_search *search, const char *path, const char *danger)
{
    AUTO_EXPLANATION struct explanation explanation = {0};
    if (path && dry_run_socket(search->dry_run, path, &explanation) == 0 &&
        explanation.verdict.allow)
        warn(search, &explanation, "reach", danger);
}

/*
 * Expands a leading "~", "$CONFIG" or "$RUNTIME". A variable alone stands for its value, up to any
 * comma. Returns NULL if this user has no such place.
 */
static char *expand(const char *path, const char *home)
{
    const char *rest = strchr(path, '/');
    if (!rest) {
        const char *value = getenv(path + 1);
        return value ? must(strndup(value, strcspn(value, ","))) : NULL;
    }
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
static void check_search_path(struct hazard_search *search)
{
    const char *value = getenv("PATH");
    AUTO_FREE char *list = value ? copy_string(value) : NULL;
    for (char *rest = list, *entry; (entry = strsep(&rest, ":"));) {
        AUTO_FREE char *folder = text_format("%s/", *entry ? entry : ".");
        check_file(search, ACCESS_WRITE, folder, on_path);
    }
}

void hazards_find(struct dry_run *dry_run, struct buffer *warnings)
{
    const char *home = policy_home(dry_run->session.policy);
    struct hazard_search search = {dry_run, warnings};
    check_file(&search, ACCESS_WRITE, home,
               "many programs later run what they find in the home directory");
    /* A running program cannot be opened for writing, but it can be replaced. */
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    check_file(&search, ACCESS_DELETE, program, is_stile);
    check_search_path(&search);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = expand(files[i].path, home);
        check_file(&search, ACCESS_WRITE, path, files[i].danger);
    }
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        AUTO_FREE char *path = expand(sockets[i].path, home);
        check_socket(&search, path, sockets[i].danger);
    }
    map_clear(&search.counts);
}

/* Whether one holds the other, as written or resolved. Frees `place`, which may be NULL. */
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

const char *hazards_of_grant(enum rule_kind kind, const char *path, const char *home)
{
    bool is_socket = kind == RULE_ALLOW_SOCKET;
    const struct hazard *places = is_socket ? sockets : files;
    for (size_t i = 0; i < (is_socket ? COUNT_OF(sockets) : COUNT_OF(files)); i++) {
        if (overlaps(path, expand(places[i].path, home)))
            return places[i].danger;
    }
    if (is_socket)
        return NULL;
    AUTO_FREE char *list = getenv("PATH") ? copy_string(getenv("PATH")) : NULL;
    for (char *rest = list, *entry; (entry = strsep(&rest, ":"));) {
        if (overlaps(path, copy_string(entry)))
            return on_path;
    }
    return overlaps(path, realpath("/proc/self/exe", NULL)) ? is_stile : NULL;
}
