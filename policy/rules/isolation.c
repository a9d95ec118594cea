#include "policy/rules/isolation.h"

#include "policy/rules/builder.h"
#include "policy/rules/variables.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

/* The file in /etc is often a link into /run. */
static const char *const system_places[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/proc",
    "/sys",
    "/snap",
    "/nix/store",
    "/gnu/store",
    "/var/cache/fontconfig",
    "/etc/resolv.conf",
};

/* What the programs in PREFIX/bin need from PREFIX. The rest of it may be a project. */
static const char *const prefix_parts[] = {"lib", "lib64", "libexec", "include", "pyvenv.cfg"};

/* A prefix with one of these holds nothing but a toolchain: conda, a JDK or Go. */
static const char *const toolchain_marks[] = {"conda-meta", "lib/jrt-fs.jar",
                                              "pkg/include/textflag.h"};

struct survey {
    struct policy_builder *builder;
    size_t grant_count;         /* the clauses from before the survey */
    ARRAY(const char *) closed; /* places that hold other runs' files, or the user's */
    struct map searched;        /* folders of programs */
};

static void survey_free(struct survey *survey)
{
    free(survey->closed.items);
    map_clear(&survey->searched);
}

static void close_place(struct survey *survey, const char *path)
{
    if (path && path[0] == '/')
        *ARRAY_ADD(survey->closed) = links_follow(survey->builder, path, NULL, NULL).path;
}

static bool holds_closed_place(const struct survey *survey, const char *path)
{
    for (size_t i = 0; i < survey->closed.count; i++) {
        if (path_is_within(survey->closed.items[i], path))
            return true;
    }
    return false;
}

static bool is_open(const struct survey *survey, const char *path)
{
    const struct policy_builder *builder = survey->builder;
    for (size_t i = survey->grant_count; i < builder->clauses.count; i++) {
        if (path_is_within(path, builder->clauses.items[i].rule.path))
            return true;
    }
    return false;
}

static bool is_writable(const struct survey *survey, const char *path)
{
    for (size_t i = 0; i < survey->grant_count; i++) {
        const struct rule *rule = &survey->builder->clauses.items[i].rule;
        if (rule->kind == RULE_ALLOW_WRITE && !rule->is_glob && path_is_within(path, rule->path))
            return true;
    }
    return false;
}

struct route {
    const struct survey *survey;
    bool is_writable;
};

static void note_link(const char *path, bool ends_in_link, void *context)
{
    (void)ends_in_link;
    struct route *route = context;
    route->is_writable |= is_writable(route->survey, path);
}

/* Where a path leads. NULL if nowhere, or if an earlier run could have chosen that with a link. */
static const char *resolve(const struct survey *survey, const char *path)
{
    struct route route = {survey};
    struct link_end end = links_follow(survey->builder, path, note_link, &route);
    return end.exists && !route.is_writable && !is_writable(survey, end.path) ? end.path : NULL;
}

static void open_place(struct survey *survey, const char *given)
{
    const char *path = resolve(survey, given);
    if (!path || holds_closed_place(survey, path) || is_open(survey, path))
        return;
    struct rule_spec spec = {RULE_ALLOW_READ, path, ISOLATION_SOURCE};
    struct clause *clause = builder_add_resolved(survey->builder, &spec, path);
    clause->keeps_hidden = clause->is_implied = true;
}

static void open_part(struct survey *survey, const char *folder, const char *name)
{
    AUTO_FREE char *path = text_format("%s/%s", folder, name);
    open_place(survey, path);
}

/* No program runs without /usr, so with a project in /usr/src only that branch stays closed. */
static void open_system(struct survey *survey)
{
    static const char essential[] = "/usr";
    for (size_t i = 0; i < COUNT_OF(system_places); i++)
        open_place(survey, system_places[i]);
    AUTO_DIR DIR *listing = is_open(survey, essential) ? NULL : opendir(essential);
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        if (item->d_name[0] != '.')
            open_part(survey, essential, item->d_name);
    }
}

static bool is_toolchain(const struct survey *survey, const char *prefix)
{
    for (size_t i = 0; i < COUNT_OF(toolchain_marks); i++) {
        AUTO_FREE char *mark = text_format("%s/%s", prefix, toolchain_marks[i]);
        if (resolve(survey, mark))
            return true;
    }
    return false;
}

/* Opens what lies beside a folder of programs, if that is laid out as an installation. */
static void open_prefix(struct survey *survey, const char *programs)
{
    const char *name = path_last_name(programs);
    AUTO_BUFFER struct buffer prefix = {0};
    buffer_add(&prefix, programs);
    path_pop(&prefix);
    const char *home = survey->builder->home;
    bool is_manager = strcmp(name, "shims") == 0; /* as of pyenv, rbenv or asdf */
    if ((strcmp(name, "bin") != 0 && strcmp(name, "sbin") != 0 && !is_manager) ||
        (home && path_is_within(home, prefix.data)))
        return;
    /* ~/.local/share is where programs keep the user's data. */
    bool holds_data = text_ends_with(prefix.data, "/.local");
    if (!holds_data && (is_manager || is_toolchain(survey, prefix.data)))
        open_place(survey, prefix.data);
    for (size_t i = 0; i < COUNT_OF(prefix_parts); i++)
        open_part(survey, prefix.data, prefix_parts[i]);
    if (!holds_data)
        open_part(survey, prefix.data, "share");
}

/* Returns whether the folder was closed until now. */
static bool open_programs(struct survey *survey, const char *folder)
{
    if (is_open(survey, folder) || map_find(&survey->searched, folder, strlen(folder)))
        return false;
    map_insert(&survey->searched, folder, strlen(folder), 0);
    if (holds_closed_place(survey, folder))
        return false;
    open_prefix(survey, folder);
    open_place(survey, folder);
    return true;
}

/* A program in an npm package loads the packages beside it. */
static void open_packages(struct survey *survey, const char *program)
{
    static const char name[] = "/node_modules/";
    const char *found = strstr(program, name);
    if (!found)
        return;
    AUTO_FREE char *folder = must(strndup(program, (size_t)(found - program) + strlen(name) - 1));
    open_place(survey, folder);
}

/* A venv's python is a link to the real one, and pipx links each program that it installs. */
static void open_linked_programs(struct survey *survey, const char *folder)
{
    AUTO_DIR DIR *listing = opendir(folder);
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        if (item->d_type != DT_LNK && item->d_type != DT_UNKNOWN)
            continue;
        AUTO_FREE char *link = text_format("%s/%s", folder, item->d_name);
        const char *target = resolve(survey, link);
        struct stat status;
        if (!target || is_open(survey, target) || stat(target, &status) < 0 ||
            !S_ISREG(status.st_mode) || !(status.st_mode & S_IXUSR))
            continue;
        AUTO_FREE char *above = must(strndup(target, (size_t)(strrchr(target, '/') - target)));
        open_packages(survey, target);
        if (text_ends_with(above, "/bin"))
            (void)open_programs(survey, above);
        open_place(survey, target);
    }
}

static void open_path(struct survey *survey)
{
    AUTO_FREE char *list = copy_string(variables_find(survey->builder, "PATH") ?: "");
    for (char *rest = list, *entry; (entry = strsep(&rest, ":"));) {
        const char *folder = entry[0] == '/' ? resolve(survey, entry) : NULL;
        if (folder && open_programs(survey, folder))
            open_linked_programs(survey, folder);
    }
}

int isolation_add_rules(struct policy_builder *builder)
{
    static const char *const shared_folders[] = {"/tmp", "/var/tmp", "/dev/shm"};
    if (!builder->switches.isolate)
        return 0;
    if (builder->switches.files_disabled || builder->default_allow_by)
        return builder_fail(builder,
                            "%s: a run that may change any file cannot be isolated; remove "
                            "filesystem.%s, or do without --isolate",
                            builder->default_allow_by ?: builder->disabled_by ?: "settings",
                            builder->default_allow_by ? "default" : "disabled");

    CLEANUP(survey_free) struct survey survey = {builder, builder->clauses.count};
    for (size_t i = 0; i < COUNT_OF(shared_folders); i++)
        close_place(&survey, shared_folders[i]);
    close_place(&survey, getenv("TMPDIR"));
    for (size_t i = 0; i < survey.closed.count; i++) {
        if (!is_writable(&survey, survey.closed.items[i]))
            continue;
        builder_warn(builder,
                     "all of %s is granted, and with it other runs' files there; to isolate the "
                     "run, give it a folder of its own",
                     survey.closed.items[i]);
        break;
    }
    close_place(&survey, builder->cwd);
    close_place(&survey, builder->home);
    close_place(&survey, builder->state_folder);
    open_system(&survey);
    open_path(&survey);
    /* Every JVM tries this one folder, which only one run can have, and does as well without. */
    *ARRAY_ADD(builder->mutings) = (struct muting){"*", "/tmp/hsperfdata_"};
    return 0;
}
