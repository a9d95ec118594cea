#include "policy/presets/presets.h"

#include "policy/base/json.h"
#include "policy/rules/builder.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

enum {
    MAX_LABEL = 40, /* of the working directory's name, in the name of its cache */
};

const struct preset *preset_find(const char *name)
{
    for (const struct preset *preset = presets; preset->name; preset++) {
        if (strcmp(preset->name, name) == 0)
            return preset;
    }
    return NULL;
}

static const struct json *parse(struct arena *arena, const struct preset *preset)
{
    const struct json *root;
    if (!preset->json)
        return NULL;
    if (json_parse(arena, preset->json, strlen(preset->json), &root, &(struct json_fault){0}) < 0)
        abort();
    return root;
}

bool preset_covers_host(const struct preset *preset, const char *host)
{
    AUTO_ARENA struct arena arena = {0};
    char name[DOMAIN_MAX_NAME + 1];
    if (!domain_normalize(host, name))
        return false;
    JSON_FOREACH(item, json_member(parse(&arena, preset), "hosts"), JSON_ARRAY) {
        if (strcmp(item->text, name) == 0)
            return true;
    }
    return false;
}

bool preset_covers_path(const struct preset *preset, const char *path, const char *home)
{
    if (preset->covers)
        return preset->covers(path, home);
    AUTO_ARENA struct arena arena = {0};
    JSON_FOREACH(item, home ? json_member(parse(&arena, preset), "replaces") : NULL, JSON_ARRAY) {
        AUTO_FREE char *replaced = text_format("%s%s", home[1] ? home : "", item->text + 1);
        if (path_is_within(path, replaced))
            return true;
    }
    return false;
}

const struct preset *preset_for_host(const char *host, const char *project)
{
    (void)project;
    for (const struct preset *preset = presets; preset->name; preset++) {
        if (preset_covers_host(preset, host))
            return preset;
    }
    return NULL;
}

const struct preset *preset_for_path(const char *path, const char *home, const char *project)
{
    (void)project;
    for (const struct preset *preset = presets; preset->name; preset++) {
        if (preset_covers_path(preset, path, home))
            return preset;
    }
    return NULL;
}

/* The directory's name, reduced to characters that any tool accepts, and a hash of its path. */
static char *name_cache(const char *cwd)
{
    AUTO_BUFFER struct buffer name = {0};
    for (const char *at = path_last_name(cwd); *at && name.length < MAX_LABEL; at++)
        buffer_add_char(&name, isalnum((unsigned char)*at) ? *at : (char)'_');
    buffer_format(&name, "-%016" PRIx64, text_hash(cwd));
    return buffer_take(&name);
}

static int make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
    struct stat status;
    if ((mkdir(path, S_IRWXU) < 0 && errno != EEXIST) || lstat(path, &status) < 0)
        return last_error();
    return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

/* A run could replace its cache with a symlink, so the last component is never resolved. */
static int add_cache(struct policy_builder *builder, const struct preset *preset,
                     const char *caches, const char *source, const char **cache)
{
    if (!caches)
        return builder_fail(builder, "%s needs a place for its cache; set HOME", source);
    AUTO_FREE char *group = text_format("%s/%s", caches, preset->group);
    AUTO_FREE char *name = name_cache(builder->cwd);
    AUTO_FREE char *path = text_format("%s/%s", group, name);
    int error = make_folders(path);
    AUTO_FREE char *resolved = error < 0 ? NULL : realpath(group, NULL);
    if (!resolved)
        return builder_fail(builder,
                            "%s: cannot use %s as a cache: %s; remove what is in the way, or set "
                            "XDG_CACHE_HOME",
                            source, path, strerror(-(error ?: last_error())));
    AUTO_FREE char *granted = text_format("%s/%s", resolved, name);
    struct rule_spec spec = {RULE_ALLOW_WRITE, granted, source};
    *cache = builder_add_resolved(builder, &spec, granted)->rule.path;
    return 0;
}

/* Makes what the tool needs and no run may make. If that fails, the tool's refusal will say so. */
static void prepare_folders(const struct json *root, const char *cache, const char *home)
{
    const struct json *link = json_member(root, "link");
    AUTO_FD int folder = link ? open(cache, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (folder >= 0)
        (void)!symlinkat(".", folder, link->text);
    const struct json *name = json_member(root, "configFolder");
    const char *base = getenv("XDG_CONFIG_HOME");
    bool is_moved = base && base[0] == '/';
    if (!name || (!is_moved && !home))
        return;
    AUTO_FREE char *path =
        text_format("%s%s/%s", is_moved ? base : home, is_moved ? "" : "/.config", name->text);
    (void)make_folders(path);
}

static void list_variables(struct policy_builder *builder, const struct json *object, bool appends,
                           const char *cache, const char *source, struct preset_variables *out)
{
    struct arena *arena = &builder->arena;
    JSON_FOREACH(item, object, JSON_OBJECT) {
        const char *text = item->text;
        const char *word = strstr(text, "$CACHE");
        AUTO_FREE char *value =
            word ? text_format("%.*s%s%s", (int)(word - text), text, cache, word + strlen("$CACHE"))
                 : NULL;
        *ARRAY_ADD(out->list) = (struct preset_variable){arena_string(arena, item->key),
                                                         arena_string(arena, value ?: text),
                                                         arena_string(arena, source), appends};
    }
}

static int add_preset(struct policy_builder *builder, const struct preset *preset,
                      const char *caches, struct preset_variables *variables)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_FREE char *source = text_format("--preset %s", preset->name);
    if (preset->add)
        return preset->add(builder, source, variables);
    const struct json *root = parse(&arena, preset);
    const char *cache = "";
    int error = add_cache(builder, preset, caches, source, &cache);
    JSON_FOREACH(host, json_member(root, "hosts"), JSON_ARRAY)
        error = error ?: policy_add_rule(builder, RULE_ALLOW_DOMAIN, host->text, source);
    if (error < 0)
        return error;
    if (json_first(json_member(root, "options"), JSON_OBJECT) && strpbrk(cache, " \t\n*?["))
        return builder_fail(builder,
                            "%s: the tool would split or expand the path %s; set XDG_CACHE_HOME "
                            "to one without spaces or wildcards",
                            source, cache);
    prepare_folders(root, cache, builder->home);
    JSON_FOREACH(item, json_member(root, "unreported"), JSON_ARRAY)
        *ARRAY_ADD(builder->mutings) =
            (struct muting){"*", arena_string(&builder->arena, item->text)};
    list_variables(builder, json_member(root, "variables"), false, cache, source, variables);
    list_variables(builder, json_member(root, "options"), true, cache, source, variables);
    return 0;
}

int preset_add_chosen(struct policy_builder *builder, const char *caches,
                      struct preset_variables *variables)
{
    const char *last_group = "";
    int error = 0;
    for (const struct preset *preset = presets; !error && preset->name; preset++) {
        if (!(builder->switches.presets & preset_bit(preset)) ||
            strcmp(preset->group, last_group) == 0)
            continue;
        last_group = preset->group;
        error = add_preset(builder, preset, caches, variables);
    }
    return error;
}

struct replaced_variable {
    char *name;
    char *value; /* or NULL if it was not set */
};

/* Like the environment itself, this belongs to the process. */
static ARRAY(struct replaced_variable) replaced_variables;

const char *preset_getenv(const char *name)
{
    for (size_t i = 0; i < replaced_variables.count; i++) {
        if (strcmp(replaced_variables.items[i].name, name) == 0)
            return replaced_variables.items[i].value;
    }
    return getenv(name);
}

void preset_set_variables(const struct preset_variables *variables)
{
    for (size_t i = 0; i < variables->list.count; i++) {
        const struct preset_variable *variable = &variables->list.items[i];
        const char *own = getenv(variable->name);
        *ARRAY_ADD(replaced_variables) =
            (struct replaced_variable){copy_string(variable->name), own ? copy_string(own) : NULL};
        const char *before = variable->appends ? own : NULL;
        AUTO_FREE char *value =
            text_format("%s%s%s", before ?: "", before ? " " : "", variable->value);
        if (setenv(variable->name, value, 1) < 0)
            abort(); /* out of memory */
    }
}
