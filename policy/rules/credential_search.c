/* Finds where the listed credential stores really are: through links, variables and other homes. */
#include "policy/rules/builder.h"
#include "policy/rules/credential_list.h"
#include "policy/rules/ssh_config.h"

#include <pwd.h>
#include <sys/stat.h>

#define RUNTIME_FOLDER "$XDG_RUNTIME_DIR"

struct store_search {
    struct policy_builder *builder;
    const char *account_home; /* if that is not the builder's home; else NULL */
    struct link_end start;    /* where the current store's path starts */
    const char *store;        /* while a link in a store is followed, that store; else NULL */
    struct hidden_path model; /* the template for the current store's entries */
};

/* The real location of a folder that the list names. */
struct store_base {
    const char *listed; /* such as "~" or "~/.config" */
    const char *path;
    const char *shown;
    bool hides_missing; /* stores that are not there yet get a rule too */
};

static bool is_in_a_home(const struct store_search *search, const char *path)
{
    const char *home = search->builder->home;
    return (home && home[1] && path_is_within(path, home)) ||
           (search->account_home && path_is_within(path, search->account_home));
}

/*
 * A history is often linked to /dev/null, and a config to a packaged file or to the system's root
 * certificates. Those stay readable, and so do the folders that hold them.
 */
static bool may_hide(const struct store_search *search, const char *path)
{
    static const char *const shared[] = {"/dev",
                                         "/proc",
                                         "/usr/bin",
                                         "/usr/lib",
                                         "/usr/lib64",
                                         "/usr/share",
                                         "/nix/store",
                                         "/gnu/store",
                                         "/bin",
                                         "/lib",
                                         "/lib64",
                                         "/etc/ssl/certs",
                                         "/etc/pki/ca-trust",
                                         "/etc/ca-certificates"};
    const char *home = search->builder->home;
    if (!path[1] || strcmp(path, "/tmp") == 0 || (home && path_is_within(home, path)))
        return false;
    if (is_in_a_home(search, path) || text_starts_with(path, "/dev/shm/"))
        return true;
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        if (path_is_within(path, shared[i]) || path_is_within(shared[i], path))
            return false;
    }
    return true;
}

/* `path` lives as long as the builder. */
static void add_place(struct store_search *search, const char *path)
{
    if (paths_has_long_name(path) || !may_hide(search, path))
        return;
    search->model.path = path;
    *ARRAY_ADD(search->builder->hidden_paths) = search->model;
}

static void add_link(const char *path, bool ends_in_link, void *context)
{
    (void)ends_in_link;
    struct store_search *search = context;
    if (!search->store || !path_is_within(path, search->store))
        add_place(search, arena_string(&search->builder->arena, path));
}

/* The files in ~/.ssh that hold nothing secret, and that checking a host or a signature needs. */
static bool is_public_name(const char *name)
{
    return text_starts_with(name, "known_hosts") || strcmp(name, "allowed_signers") == 0 ||
           text_ends_with(name, ".pub");
}

/*
 * A hard link is skipped, since its other name could be that of a secret. So is a symlink that
 * leads to another name in the store, unless it is a part of ssh's configuration.
 */
static void add_public_file(struct store_search *search, const char *store, const char *named,
                            bool is_config)
{
    struct arena *arena = &search->builder->arena;
    const char *path = links_follow(search->builder, named, NULL, NULL).path;
    bool is_renamed = strcmp(path_last_name(path), path_last_name(named)) != 0;
    struct stat status;
    AUTO_BUFFER struct buffer contents = {0};
    if ((is_renamed && !is_config && path_is_within(path, store)) || paths_has_long_name(path) ||
        lstat(path, &status) < 0 || status.st_nlink != 1 || !ssh_read_public(path, &contents))
        return;
    AUTO_FREE char *text = path_is_within(path, store)
                               ? text_format("%s%s", search->model.text, path + strlen(store))
                               : copy_string(path);
    *ARRAY_ADD(search->builder->hidden_paths) = (struct hidden_path){
        arena_string(arena, text), path, store, arena_string(arena, named), .is_public = true};
}

static void add_configured_file(const char *keyword, const char *value, void *context)
{
    struct store_search *search = context;
    if (value[0] == '/' && strcmp(keyword, "identityagent") != 0 &&
        strcmp(keyword, "controlpath") != 0)
        add_public_file(search, search->store, value, strcmp(keyword, "include") == 0);
}

/* Links to sockets and dangling links are locks or agents, and hold nothing to read. */
static void add_link_target(const struct store_search *search, const char *store, const char *link)
{
    struct store_search inner = *search;
    struct stat status;
    if (stat(link, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return;
    const char *target = links_follow(search->builder, link, NULL, NULL).path;
    if (path_is_within(target, store) || path_is_within(store, target))
        return;
    if (!inner.model.owner) {
        inner.model.owner = store;
        inner.model.entry = arena_string(&search->builder->arena, link);
    }
    /* Hide the links on the way too, or a run could break one to expose the file next time. */
    inner.store = store;
    links_follow(search->builder, link, add_link, &inner);
    add_place(&inner, target);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void search_folder(struct store_search *search, const char *store, const char *folder,
                          int levels)
{
    bool has_public = text_ends_with(search->model.text, "/.ssh");
    AUTO_DIR DIR *listing = opendir(folder);
    AUTO_BUFFER struct buffer path = {0};
    buffer_add(&path, folder);
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        if (!strcmp(item->d_name, ".") || !strcmp(item->d_name, ".."))
            continue;
        path_push(&path, item->d_name, strlen(item->d_name));
        struct stat status;
        unsigned type = item->d_type == DT_UNKNOWN && lstat(path.data, &status) == 0
                            ? IFTODT(status.st_mode)
                            : item->d_type;
        if (has_public && is_public_name(item->d_name))
            add_public_file(search, store, path.data, false);
        if (type == DT_LNK)
            add_link_target(search, store, path.data);
        else if (type == DT_DIR && levels > 1)
            search_folder(search, store, path.data, levels - 1);
        path_pop(&path);
    }
}

/* Hides the store at `path` below `search->start`, and returns whether it exists. */
static bool add_store(struct store_search *search, const char *path, bool hides_missing,
                      bool is_large)
{
    struct policy_builder *builder = search->builder;
    size_t first = builder->hidden_paths.count;
    struct link_end end = links_follow_from(builder, &search->start, path, add_link, search);
    add_place(search, end.path);
    if (!end.exists && !hides_missing)
        builder->hidden_paths.count = first;
    for (size_t i = first; i < builder->hidden_paths.count; i++)
        builder->hidden_paths.items[i].is_missing = !end.exists;
    if (end.exists && end.existing == paths_depth(end.path) && may_hide(search, end.path))
        search_folder(search, end.path, end.path, is_large ? 1 : 2);
    if (end.exists && strcmp(search->model.text, "~/.ssh") == 0) {
        struct store_search inner = *search;
        inner.store = end.path;
        ssh_config_read(builder->home, add_configured_file, &inner);
    }
    return end.exists;
}

/* Whether a grant on an agent's folder opens its login. Claude Code's commands need none. */
static bool follows_its_folder(const struct policy_builder *builder,
                               const struct listed_store *store)
{
    return store->in_agent_folder && !(builder->claude && path_is_within(store->path, "~/.claude"));
}

static const char *join(struct policy_builder *builder, const char *start, const char *rest)
{
    size_t length = strcmp(start, "/") == 0 && *rest ? 0 : strlen(start);
    size_t more = strlen(rest);
    char *text = arena_allocate(&builder->arena, length + more + 1);
    memcpy(mempcpy(text, start, length), rest, more + 1);
    return text;
}

static void add_listed(struct store_search *search, const struct store_base *base,
                       const struct listed_store *store)
{
    struct policy_builder *builder = search->builder;
    size_t skipped = strlen(base->listed);
    const char *rest = store->path + skipped;
    bool is_as_listed = strcmp(base->shown, base->listed) == 0;
    search->model =
        (struct hidden_path){is_as_listed ? store->path : join(builder, base->shown, rest)};
    if (follows_its_folder(builder, store)) {
        size_t length = store->folder_length > skipped ? store->folder_length - skipped : 0;
        const char *folder = arena_bytes(&builder->arena, rest, length);
        search->model.owner = links_follow_from(builder, &search->start, folder, NULL, NULL).path;
        search->model.entry = join(builder, search->model.owner, rest + length);
    }
    /* The cache is often writable, and a deny there would move all reads to the supervisor. */
    bool hides_missing = base->hides_missing && !path_is_within(store->path, "~/.cache");
    add_store(search, rest, hides_missing, store->is_large);
}

static void add_base(struct store_search *search, const struct store_base *base)
{
    static const char *const crowded[] = {"~", "~/.config", "~/.local/share", "~/snap",
                                          "~/.var/app"};
    struct policy_builder *builder = search->builder;
    search->start = links_follow(builder, base->path, NULL, NULL);
    if (!search->start.exists && !base->hides_missing)
        return;
    for (size_t i = 0; i < COUNT_OF(crowded); i++) {
        if (credential_list_is_within(crowded[i], base->listed))
            links_list(builder, join(builder, base->path, crowded[i] + strlen(base->listed)));
    }
    const struct credential_list *list = credential_list();
    for (size_t i = 0; i < list->stores.count; i++) {
        const struct listed_store *store = &list->stores.items[i];
        if (credential_list_is_within(store->path, base->listed))
            add_listed(search, base, store);
    }
}

/* Hides what a variable points at. Returns false if that should be a store and is missing. */
static bool add_moved(struct store_search *search, const struct listed_variable *variable,
                      const char *value)
{
    struct policy_builder *builder = search->builder;
    const char *home = builder->home;
    AUTO_FREE char *spelled =
        home && text_starts_with(value, "~/")
            ? text_format("%s%s%s", home, value + 1, variable->suffix)
            : text_format("%s/%s%s", value[0] == '/' ? "" : builder->cwd, value, variable->suffix);
    AUTO_FREE char *shown = text_format("$%s%s", variable->name, variable->suffix);
    const char *path = links_follow(builder, spelled, NULL, NULL).path;
    /* Elsewhere the run may write, and a deny there would move all reads to the supervisor. */
    bool hides_missing = home && path_is_within(path, home) && !path_is_within(path, builder->cwd);
    if (!*variable->replaces) {
        search->model = (struct hidden_path){arena_string(&builder->arena, shown)};
        search->start = links_follow(builder, "/", NULL, NULL);
        return add_store(search, spelled, hides_missing, false);
    }
    if (!home || strcmp(path, join(builder, home, variable->replaces + 1)) != 0)
        add_base(search, &(struct store_base){variable->replaces, path, shown, hides_missing});
    return true;
}

static void add_variable(struct store_search *search, const struct listed_variable *variable)
{
    const char *value = credential_list_value(variable);
    if (!value || add_moved(search, variable, value) || !strchr(value, ':'))
        return;
    /* KUBECONFIG is a list. */
    AUTO_FREE char *list = copy_string(value);
    for (char *rest = list, *item; (item = strsep(&rest, ":"));) {
        if (*item)
            add_moved(search, variable, item);
    }
}

static const char *find_account_home(struct policy_builder *builder)
{
    struct passwd entry;
    struct passwd *user = NULL;
    char strings[16 << 10];
    if (getpwuid_r(getuid(), &entry, strings, sizeof(strings), &user) != 0 || !user ||
        user->pw_dir[0] != '/')
        return NULL;
    const char *home = links_follow(builder, user->pw_dir, NULL, NULL).path;
    return !home[1] || (builder->home && strcmp(home, builder->home) == 0) ? NULL : home;
}

void credentials_find(struct policy_builder *builder)
{
    struct store_search search = {builder, find_account_home(builder)};
    builder->hidden_paths.count = 0;
    if (builder->home)
        add_base(&search, &(struct store_base){"~", builder->home, "~", .hides_missing = true});
    if (search.account_home)
        add_base(&search, &(struct store_base){"~", search.account_home, search.account_home});

    const char *runtime = credential_list_value(&(struct listed_variable){"XDG_RUNTIME_DIR"});
    AUTO_FREE char *usual = text_format("/run/user/%u", getuid());
    add_base(&search, &(struct store_base){RUNTIME_FOLDER, usual, usual});
    if (runtime && strcmp(runtime, usual) != 0)
        add_base(&search, &(struct store_base){RUNTIME_FOLDER, runtime, RUNTIME_FOLDER});
    add_base(&search, &(struct store_base){"", "/", ""});

    const struct credential_list *list = credential_list();
    for (size_t i = 0; i < list->variables.count; i++)
        add_variable(&search, &list->variables.items[i]);
    /* The cached listings go stale if stile now makes folders of its own. */
    map_clear(&builder->link_cache);
}
