#include "policy/advice/places.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/presets/presets.h"

static const char at_login[] = "what is there runs at a later login";
static const char by_shell[] = "a later shell runs what is there";
static const char by_tool[] = "its tool later runs what is there, outside the sandbox";
static const char by_system[] = "the system runs what is there";
static const char starts_programs[] = "it starts programs outside the sandbox";
const char places_on_path[] = "it is on PATH, so a program put there runs outside later";
const char places_is_stile[] = "that is stile itself, which confines the next run";

const struct place places_that_run[] = {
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
    {0},
};

const struct place places_that_serve[] = {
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
    {0},
};

static const struct {
    const char *word;
    const char *variable;
    const char *usual; /* below the home */
} bases[] = {
    {"$CONFIG", "XDG_CONFIG_HOME", "/.config"},
    {"$STATE", "XDG_STATE_HOME", "/.local/state"},
    {"$CACHE", "XDG_CACHE_HOME", "/.cache"},
};

char *places_expand(const char *path, const char *home)
{
    const char *rest = strchr(path, '/');
    if (!rest) {
        const char *value = getenv(path + 1);
        return value ? must(strndup(value, strcspn(value, ","))) : NULL;
    }
    if (path[0] == '/')
        return copy_string(path);
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (text_starts_with(path, "$RUNTIME"))
        return runtime ? text_format("%s%s", runtime, rest)
                       : text_format("/run/user/%u%s", getuid(), rest);
    const char *usual = "";
    for (size_t i = 0; i < COUNT_OF(bases); i++) {
        if (!text_starts_with(path, bases[i].word))
            continue;
        const char *value = preset_getenv(bases[i].variable);
        if (value && value[0] == '/')
            return text_format("%s%s", value, rest);
        usual = bases[i].usual;
    }
    return home ? text_format("%s%s%s", home, usual, rest) : NULL;
}

/* Whether one holds the other, as written or resolved. Frees `place`, which may be NULL. */
static bool overlaps(const char *path, char *place)
{
    AUTO_FREE char *written = place;
    if (!written || written[0] != '/')
        return false;
    for (char *end = strchr(written, '\0'); end > written + 1 && end[-1] == '/';)
        *--end = '\0';
    /* Most places are missing, which realpath would take many calls to find. */
    AUTO_FREE char *resolved = access(written, F_OK) == 0 ? realpath(written, NULL) : NULL;
    return path_is_within(path, written) || path_is_within(written, path) ||
           (resolved && (path_is_within(path, resolved) || path_is_within(resolved, path)));
}

bool places_overlap(const char *path, const char *place, const char *home)
{
    return overlaps(path, places_expand(place, home));
}

const char *places_danger(enum rule_kind kind, const char *path, const char *home)
{
    bool is_socket = kind == RULE_ALLOW_SOCKET;
    const struct place *place = is_socket ? places_that_serve : places_that_run;
    for (; place->path; place++) {
        if (places_overlap(path, place->path, home))
            return place->danger;
    }
    if (is_socket)
        return NULL;
    AUTO_FREE char *list = copy_string(getenv("PATH") ?: "");
    for (char *rest = list, *entry; (entry = strsep(&rest, ":"));) {
        if (overlaps(path, copy_string(entry)))
            return places_on_path;
    }
    return overlaps(path, realpath("/proc/self/exe", NULL)) ? places_is_stile : NULL;
}
