#include "tools/suggest/safety.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/base/utf8.h"
#include "policy/builtin/rules.h"
#include "policy/names/protected.h"
#include "supervisor/fs/scan.h"
#include "tools/cli/folders.h"
#include "tools/inspect/hazards.h"
#include "tools/records/record.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

static const char *const system_folders[] = {
    "/bin",   "/boot",   "/dev", "/etc",  "/lib",          "/lib32",
    "/lib64", "/libx32", "/nix", "/proc", "/run/systemd",  "/run/udev",
    "/sbin",  "/snap",   "/sys", "/usr",  "/var/lib/dpkg", "/var/spool",
};

static const char *const shared_folders[] = {"/tmp", "/var/tmp", "/dev/shm", "/run"};

/* Parts of the names of sockets that start programs or use keys, wherever they lie. */
static const char *const dangerous_sockets[] = {
    "docker", "podman", "containerd", "systemd", "dbus",     "/bus",       "tmux",  "screen",
    "ssh",    "agent",  "keyring",    "X11",     "wayland",  "libvirt",    "lxd",   "incus",
    "snapd",  "nvim",   "emacs",      "vscode",  "buildkit", "crio",       "kitty", "wezterm",
    "zellij", "sway",   "hypr",       "/i3",     "_interop", "/run/user/",
};

/* Names that hold credentials, in whatever folder. */
static const char *const secret_names[] = {
    ".env", ".npmrc", ".netrc", ".ssh", ".aws", ".gnupg", "credentials", ".credentials", "id_",
};

/* Places in the home that a shell or a common tool takes commands from, even while missing. */
static const char *const start_up_places[] = {
    "bin",
    ".bashrc.d",
    ".zsh",
    ".oh-my-zsh",
    ".pam_environment",
    ".xprofile",
    ".xsession",
    ".emacs",
    ".emacs.d",
    ".gdbinit",
    ".lldbinit",
    ".Rprofile",
    ".ipython",
    ".pip",
    ".forward",
    ".tmux",
    ".cargo/env",
    ".docker/cli-plugins",
    ".config/pip",
    ".config/tmux",
    ".config/emacs",
    ".config/gdb",
    ".config/go/env",
    ".config/zsh",
    ".config/sway",
    ".config/i3",
    ".config/hypr",
    ".config/kitty",
    ".config/plasma-workspace",
    ".config/mimeapps.list",
    ".local/share/nvim",
};

/* Endings that mark a script or a settings file, among the dot files of a home. */
static const char *const start_up_endings[] = {
    "rc",   ".sh", ".bash", ".zsh", ".fish", ".lua",  ".vim",    ".el",      ".py",
    ".pth", ".so", ".conf", ".cfg", ".ini",  ".toml", "/config", ".desktop", ".service",
};

/* Servers that run what a client sends them, and ask for no password. */
static const struct {
    int first, last;
    const char *why;
} dangerous_ports[] = {
    {2375, 2376, "it would undo the sandbox: that is Docker's port"},
    {6000, 6063, "it would undo the sandbox: that is the port of an X display"},
    {9222, 9222, "it would undo the sandbox: that is the port of a browser's debugger"},
    {9229, 9229, "it would undo the sandbox: that is the port of node's debugger"},
};

static bool overlap(const char *one, const char *other)
{
    return one && other && (path_is_within(one, other) || path_is_within(other, one));
}

static const char *check_spelling(const char *path)
{
    if (path[0] == '@')
        return "anybody can take an abstract name";
    if (!record_path_is_resolved(path))
        return "it is no path in the file tree";
    if (strlen(path) >= POLICY_MAX_RULE_LENGTH)
        return "it is longer than a rule can be";
    for (const char *at = path; *at;) {
        size_t length = utf8_decode(at, &(uint32_t){0});
        if (!length || (*at == '/' && strcspn(at + 1, "/") > NAME_MAX))
            return "settings cannot spell it";
        at += length;
    }
    return NULL;
}

/* A rule also covers the target of a symlink on its path, and the run may have made the link. */
static bool passes_a_link(const char *path)
{
    AUTO_BUFFER struct buffer part = {0};
    struct stat status;
    for (buffer_add(&part, path); part.length > 1; path_pop(&part)) {
        if (lstat(part.data, &status) == 0 && S_ISLNK(status.st_mode))
            return true;
    }
    return false;
}

static bool is_protected(const char *path, const char *home)
{
    return protected_next(path, home, &(struct protected_match){0}) ||
           text_ends_with(path, "/.git") || strstr(path, "/.git/hooks") ||
           strstr(path, "/.git/config");
}

static bool holds_protected(const char *folder, const char *home)
{
    AUTO_DIR DIR *listing = opendir(folder);
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        AUTO_FREE char *path = text_format("%s/%s", folder, item->d_name);
        if (is_protected(path, home))
            return true;
    }
    return false;
}

static bool has_secret_name(const char *path)
{
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        for (size_t i = 0; i < COUNT_OF(secret_names); i++) {
            if (text_starts_with(slash + 1, secret_names[i]))
                return true;
        }
    }
    return text_ends_with(path, ".pem") || text_ends_with(path, ".key");
}

static const char *check_home(enum rule_kind kind, const char *path, const char *home)
{
    if (home && path_is_within(home, path))
        return "it is, or holds, the whole home directory";
    if (home && policy_touches_credentials(path, home))
        return "it is a credential store, lies in one or holds one";
    if (kind != RULE_ALLOW_READ && (is_protected(path, home) || holds_protected(path, home)))
        return "it is a protected name, or holds one";
    return has_secret_name(path) ? "its name is that of a credential" : NULL;
}

static bool is_start_up(const char *path, const char *home)
{
    if (!home || !path_is_within(path, home))
        return false;
    const char *below = path + (home[1] ? strlen(home) : 0);
    for (size_t i = 0; *below && i < COUNT_OF(start_up_places); i++) {
        AUTO_FREE char *place = text_format("/%s", start_up_places[i]);
        if (overlap(below, place))
            return true;
    }
    for (size_t i = 0; text_starts_with(below, "/.") && i < COUNT_OF(start_up_endings); i++) {
        if (text_ends_with(below, start_up_endings[i]))
            return true;
    }
    return false;
}

struct contents_check {
    enum rule_kind kind;
    const char *path;
    const char *homes[2];
    size_t entries;
    const char *reason;
};

static const char *check_program(const struct contents_check *search, const char *path)
{
    struct stat status;
    if (search->kind != RULE_ALLOW_WRITE)
        return NULL;
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return "it is or holds a program, which may be run outside the sandbox later";
    if (is_start_up(path, search->homes[0]) || is_start_up(path, search->homes[1]))
        return "by name it is or holds a tool's scripts or settings, which may start programs "
               "later";
    return NULL;
}

static int check_item(const struct scan_item *item, void *context)
{
    struct contents_check *search = context;
    AUTO_FREE char *path = text_format("%s%s", search->path, item->relative);
    search->reason = has_secret_name(item->relative) ? "it holds something named like a credential"
                                                     : check_program(search, path);
    return search->reason || ++search->entries > SAFETY_MAX_ENTRIES ? -ECANCELED : 0;
}

/* A grant covers a whole folder, though the run may only have tried to set its times. */
static const char *check_contents(struct contents_check *search)
{
    struct stat status;
    const char *reason = check_program(search, search->path);
    if (reason || lstat(search->path, &status) < 0 || !S_ISDIR(status.st_mode) ||
        scan_tree(AT_FDCWD, search->path, check_item, search) >= 0)
        return reason;
    return search->reason ?: "it is a folder that is too large or too closed to look through";
}

static const char *check_write(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(shared_folders); i++) {
        if (path_is_within(shared_folders[i], path))
            return "other programs share that folder; the run has its own in $TMPDIR";
    }
    for (size_t i = 0; !path_is_within(path, "/dev/shm") && i < COUNT_OF(system_folders); i++) {
        if (path_is_within(path, system_folders[i]))
            return "it belongs to the system";
    }
    AUTO_FREE char *config = folders_config();
    AUTO_FREE char *state = folders_state();
    AUTO_FREE char *cache = folders_cache();
    if (overlap(path, config) || overlap(path, state) || overlap(path, cache))
        return "it would cover stile's own files";
    return NULL;
}

static const char *check_socket(const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return "it is not a socket";
    for (size_t i = 0; i < COUNT_OF(dangerous_sockets); i++) {
        if (strstr(path, dangerous_sockets[i]))
            return "by its name, that socket starts programs or uses keys outside the sandbox";
    }
    return NULL;
}

bool safety_passes(enum rule_kind kind, const char *path, const char *home, struct buffer *why)
{
    AUTO_FREE char *own_home = folders_home() ? realpath(folders_home(), NULL) : NULL;
    const char *reason = check_spelling(path);
    if (!reason && !path[1])
        reason = "it is the whole file tree";
    reason = reason ?: check_home(kind, path, home) ?: check_home(kind, path, own_home);
    if (!reason && passes_a_link(path))
        reason = "it is, or passes through, a symlink, and a rule would cover where that leads";
    if (!reason && kind == RULE_ALLOW_READ &&
        (path_is_within(path, "/dev") || path_is_within(path, "/proc")))
        reason = "it belongs to the system";
    if (!reason && kind != RULE_ALLOW_READ) {
        const char *danger = hazards_of_grant(kind, path, home ?: own_home);
        if (danger) {
            buffer_format(why, "it would undo the sandbox: %s", danger);
            return false;
        }
        reason = kind == RULE_ALLOW_WRITE ? check_write(path) : check_socket(path);
    }
    reason = reason ?: check_contents(&(struct contents_check){kind, path, {home, own_home}});
    buffer_add(why, reason ?: "");
    return !reason;
}

bool safety_hides_whole_home(const char *deny, const char *home)
{
    AUTO_FREE char *text = copy_string(deny);
    for (char *end = strchr(text, '\0'); end > text && strchr("/*", end[-1]);)
        *--end = '\0';
    if (!strcmp(text, "~") || !strcmp(text, "$HOME") || !strcmp(text, "${HOME}"))
        return true;
    return deny[0] == '/' && (!text[0] || (home && path_is_within(home, text)));
}

const char *safety_check_port(int port)
{
    for (size_t i = 0; i < COUNT_OF(dangerous_ports); i++) {
        if (port >= dangerous_ports[i].first && port <= dangerous_ports[i].last)
            return dangerous_ports[i].why;
    }
    return NULL;
}

const char *safety_check_address(const struct endpoint *endpoint)
{
    const char *why = safety_check_port(endpoint->port);
    if (why)
        return why;
    struct policy_builder *builder = policy_builder_new("/", NULL);
    struct policy *policy = NULL;
    if (policy_compile(builder, &policy) < 0)
        abort();
    struct verdict verdict = policy_check_resolved(policy, &endpoint->address, NULL, 0);
    bool is_ordinary = verdict.allow || verdict.rule == BUILTIN(LOOPBACK);
    policy_free(policy);
    policy_builder_free(builder);
    return is_ordinary ? NULL : "it is a link-local, multicast or cloud metadata address";
}
