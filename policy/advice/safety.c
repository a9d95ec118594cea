#include "policy/advice/safety.h"

#include "policy/advice/places.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/base/utf8.h"
#include "policy/builtin/rules.h"
#include "policy/names/protected.h"
#include "policy/rules/credential_list.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum {
    MAX_DEPTH = 64,      /* of a folder that is looked through */
    KEY_HEAD_SIZE = 128, /* holds the first line of a private key */
};

static const char *const own_folders[] = {"$CONFIG/stile", "$STATE/stile", "$CACHE/stile"};

/* Folders from which an interpreter loads code, wherever they lie. */
static const char *const code_folders[] = {"/__pycache__/", "/site-packages/", "/dist-packages/",
                                           "/node_modules/"};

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

/* Places in the home that a shell or a common tool takes commands or code from, even if missing. */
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
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/uv",
    ".local/share/virtualenvs",
    ".virtualenvs",
    ".asdf",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".sdkman",
    ".volta",
    ".cabal",
    ".stack",
    ".ivy2",
    ".sbt",
    ".mix",
    ".pub-cache",
    ".conan2",
    ".ccache",
    ".cache/ccache",
    ".cache/sccache",
    ".cache/bazel",
    ".cache/coursier",
    ".cache/Cypress",
    ".cache/deno",
    ".cache/electron",
    ".cache/node-gyp",
    ".cache/puppeteer",
    ".cache/pypoetry",
    ".cache/zig",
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

static const char is_store[] = "it is a credential store, lies in one or holds one";
static const char has_protected[] = "it is a protected name, or holds one";
static const char is_secret[] = "its name is that of a credential";
static const char has_secret[] = "it holds something named like a credential";
static const char has_link[] =
    "it is, or passes through, a symlink, and a rule would cover where that leads";
static const char start_up[] =
    "by name it is or holds a tool's scripts or settings, which may start programs later";
static const char has_key[] = "it holds a private key";
static const char has_code[] = "it holds code that an interpreter later runs, outside the sandbox";

bool safety_is_grave(const char *doubt)
{
    return doubt == is_store || doubt == has_protected || doubt == is_secret ||
           doubt == has_secret || doubt == has_key || doubt == has_code || doubt == has_link ||
           doubt == start_up;
}

static bool overlap(const char *one, const char *other)
{
    return one && other && (path_is_within(one, other) || path_is_within(other, one));
}

static const char *check_spelling(const char *path)
{
    if (!path[0])
        return "it is no path in the file tree";
    if (path[0] == '@')
        return "anybody can take an abstract name";
    AUTO_FREE char *closed = text_format("%s/", path[1] ? path : "");
    if (path[0] != '/' || strstr(closed, "//") || strstr(closed, "/./") || strstr(closed, "/../"))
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

/* By its name or its first line. O_NONBLOCK, since the run could swap a FIFO in. */
static bool is_private_key(const char *path)
{
    const char *name = path_last_name(path);
    if ((strstr(path, "/.ssh/") && text_starts_with(name, "id_") &&
         !text_ends_with(name, ".pub")) ||
        strstr(path, "/private-keys-v1.d") || strcmp(name, "secring.gpg") == 0)
        return true;
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return false;
    char head[KEY_HEAD_SIZE + 1] = "";
    AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd >= 0 && pread(fd, head, KEY_HEAD_SIZE, 0) > 0 &&
           text_starts_with(head, "-----BEGIN ") && strstr(head, "PRIVATE KEY");
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as MAX_DEPTH. */
static bool holds_private_key(const char *folder, unsigned depth, size_t *left)
{
    AUTO_DIR DIR *listing = depth < MAX_DEPTH ? opendir(folder) : NULL;
    for (const struct dirent *item; listing && *left && (item = readdir(listing));) {
        if (!strcmp(item->d_name, ".") || !strcmp(item->d_name, ".."))
            continue;
        --*left;
        AUTO_FREE char *path = text_format("%s/%s", folder, item->d_name);
        if (item->d_type == DT_DIR ? holds_private_key(path, depth + 1, left)
                                   : is_private_key(path))
            return true;
    }
    return false;
}

static const char *check_names(enum rule_kind kind, const char *path, const char *home)
{
    if (home && policy_touches_credentials(path, home))
        return is_store;
    if (kind != RULE_ALLOW_READ && (is_protected(path, home) || holds_protected(path, home)))
        return has_protected;
    return has_secret_name(path) ? is_secret : NULL;
}

/* What follows the home in a path, or "". */
static const char *below_home(const char *path, const char *home)
{
    return home && path_is_within(path, home) ? path + (home[1] ? strlen(home) : 0) : "";
}

static bool is_start_up_place(const char *path, const char *home)
{
    const char *below = below_home(path, home);
    for (size_t i = 0; *below && i < COUNT_OF(start_up_places); i++) {
        AUTO_FREE char *place = text_format("/%s", start_up_places[i]);
        if (overlap(below, place))
            return true;
    }
    return false;
}

bool safety_stem_hits_place(const char *stem, const char *home)
{
    AUTO_FREE char *start = text_format("%s.", stem);
    const char *below = below_home(start, home);
    bool hits = false;
    for (const struct place *place = places_that_run; place->path; place++) {
        AUTO_FREE char *path = places_expand(place->path, home);
        hits |= path && text_starts_with(path, start);
    }
    for (size_t i = 0; *below && i < COUNT_OF(start_up_places); i++)
        hits |= text_starts_with(start_up_places[i], below + 1);
    const struct credential_list *list = credential_list();
    for (size_t i = 0; i < list->stores.count; i++) {
        const char *store = list->stores.items[i].path;
        hits |= store[0] == '~' ? *below && text_starts_with(store + 1, below)
                                : text_starts_with(store, start);
    }
    return hits;
}

static bool has_start_up_name(const char *path, const char *home)
{
    const char *below = below_home(path, home);
    for (size_t i = 0; text_starts_with(below, "/.") && i < COUNT_OF(start_up_endings); i++) {
        if (text_ends_with(below, start_up_endings[i]))
            return true;
    }
    return false;
}

static const char too_large[] = "it is a folder that is too large or too closed to look through";

struct contents_check {
    enum rule_kind kind;
    const char *home;
    struct buffer path;
    size_t entries;
};

/* A grant covers a whole folder. NOLINTNEXTLINE(misc-no-recursion): as deep as MAX_DEPTH. */
static const char *check_contents(struct contents_check *search, unsigned depth)
{
    struct stat status;
    if (lstat(search->path.data, &status) < 0)
        return NULL;
    bool writes = search->kind == RULE_ALLOW_WRITE;
    if (writes && S_ISREG(status.st_mode) && (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return "it is or holds a program, which may be run outside the sandbox later";
    if (writes && has_start_up_name(search->path.data, search->home))
        return start_up;
    if (depth && has_secret_name(strrchr(search->path.data, '/')))
        return has_secret;
    /* Only what others cannot read is opened, which spares most files of a large folder. */
    if (depth && !(status.st_mode & S_IROTH) && is_private_key(search->path.data))
        return has_key;
    if (writes && S_ISDIR(status.st_mode) && safety_check_code(search->path.data))
        return has_code;
    if (!S_ISDIR(status.st_mode))
        return NULL;
    AUTO_DIR DIR *listing = depth < MAX_DEPTH ? opendir(search->path.data) : NULL;
    const char *reason = listing ? NULL : too_large;
    for (const struct dirent *item; !reason && (item = readdir(listing));) {
        if (!strcmp(item->d_name, ".") || !strcmp(item->d_name, ".."))
            continue;
        path_push(&search->path, item->d_name, strlen(item->d_name));
        reason =
            ++search->entries > SAFETY_MAX_ENTRIES ? too_large : check_contents(search, depth + 1);
        path_pop(&search->path);
    }
    return reason;
}

static bool is_of_system(enum rule_kind kind, const char *path)
{
    if (kind != RULE_ALLOW_WRITE)
        return kind == RULE_ALLOW_READ &&
               (path_is_within(path, "/dev") || path_is_within(path, "/proc"));
    for (size_t i = 0; !path_is_within(path, "/dev/shm") && i < COUNT_OF(system_folders); i++) {
        if (path_is_within(path, system_folders[i]))
            return true;
    }
    return false;
}

const char *safety_check_code(const char *path)
{
    AUTO_FREE char *closed = text_format("%s/", path);
    for (size_t i = 0; i < COUNT_OF(code_folders); i++) {
        if (strstr(closed, code_folders[i]))
            return "an interpreter later runs what is there, outside the sandbox";
    }
    return NULL;
}

static const char *forbid_write(const char *path, const char *home)
{
    for (size_t i = 0; i < COUNT_OF(shared_folders); i++) {
        if (path_is_within(shared_folders[i], path))
            return "other programs share that folder; the run has its own in $TMPDIR";
    }
    for (size_t i = 0; i < COUNT_OF(own_folders); i++) {
        if (places_overlap(path, own_folders[i], home))
            return "it would cover stile's own files";
    }
    return is_start_up_place(path, home) ? start_up : safety_check_code(path);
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

bool safety_forbids(enum rule_kind kind, const char *path, const char *home, struct buffer *why)
{
    if (path[0] != '/')
        return false;
    const char *reason = NULL;
    const char *danger = NULL;
    if (!path[1])
        reason = "it is the whole file tree";
    else if (home && path_is_within(home, path))
        reason = "it is, or holds, the whole home directory";
    else if (is_private_key(path))
        reason = "it is a private key";
    else if (kind == RULE_ALLOW_READ && holds_private_key(path, 0, &(size_t){SAFETY_MAX_ENTRIES}))
        reason = has_key;
    else if (kind != RULE_ALLOW_READ && (danger = places_danger(kind, path, home)))
        reason = "it would undo the sandbox: ";
    else if (kind == RULE_ALLOW_WRITE)
        reason = forbid_write(path, home);
    buffer_format(why, "%s%s", reason ?: "", danger ?: "");
    return reason;
}

const char *safety_doubt(enum rule_kind kind, const char *path, const char *home)
{
    const char *reason = check_spelling(path) ?: check_names(kind, path, home);
    if (reason)
        return reason;
    if (passes_a_link(path))
        return has_link;
    if (is_of_system(kind, path))
        return "it belongs to the system";
    if (kind == RULE_ALLOW_SOCKET)
        return check_socket(path);
    if (kind == RULE_ALLOW_WRITE && has_start_up_name(path, home))
        return start_up;
    struct contents_check search = {kind, home};
    buffer_add(&search.path, path);
    reason = check_contents(&search, 0);
    buffer_free(&search.path);
    return reason;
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
