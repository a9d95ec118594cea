#include "policy/presets/caches.h"
#include "policy/presets/internal.h"

#include <fcntl.h>
#include <sys/stat.h>

static const char cache_word[] = "$CACHE";

const struct preset *preset_find(const char *name)
{
    for (const struct preset *preset = presets; preset->name; preset++) {
        if (strcmp(preset->name, name) == 0)
            return preset;
    }
    return NULL;
}

const struct json *preset_parse(struct arena *arena, const struct preset *preset)
{
    const struct json *root;
    if (!preset->json)
        return NULL;
    if (json_parse(arena, preset->json, strlen(preset->json), &root, &(struct json_fault){0}) < 0)
        abort();
    return root;
}

bool preset_list_has(const struct json *list, const char *text)
{
    JSON_FOREACH(item, list, JSON_ARRAY) {
        if (json_is_text(item, text))
            return true;
    }
    return false;
}

static bool lists_host(const struct preset *preset, const char *key, const char *host)
{
    AUTO_ARENA struct arena arena = {0};
    char name[DOMAIN_MAX_NAME + 1];
    return domain_normalize(host, name) &&
           preset_list_has(json_member(preset_parse(&arena, preset), key), name);
}

bool preset_covers_host(const struct preset *preset, const char *host)
{
    return lists_host(preset, "hosts", host);
}

bool preset_covers_path(const struct preset *preset, const char *path, const char *home)
{
    if (preset->covers)
        return preset->covers(path, home);
    AUTO_ARENA struct arena arena = {0};
    JSON_FOREACH(item, home ? json_member(preset_parse(&arena, preset), "replaces") : NULL,
                 JSON_ARRAY) {
        AUTO_FREE char *replaced = text_format("%s%s", home[1] ? home : "", item->text + 1);
        if (path_is_within(path, replaced))
            return true;
    }
    return false;
}

/* Of several that fit: one that the project calls for and that brings the first, or the first. */
static const struct preset *choose(uint32_t fitting, uint32_t called_for)
{
    fitting = (fitting & called_for) ?: fitting;
    const struct preset *first = fitting ? &presets[__builtin_ctz(fitting)] : NULL;
    for (const struct preset *preset = presets; first && preset->name; preset++) {
        if (preset != first && (called_for & preset_bit(preset)) &&
            (fitting & preset_bit(preset)) &&
            (preset_add_companions(preset_bit(preset), 0, NULL) & preset_bit(first)))
            return preset;
    }
    return first;
}

const struct preset *preset_for_host(const char *host, const char *project)
{
    uint32_t own = 0, shared = 0;
    for (const struct preset *preset = presets; preset->name; preset++) {
        own |= lists_host(preset, "hosts", host) ? preset_bit(preset) : 0;
        shared |= lists_host(preset, "sharedHosts", host) ? preset_bit(preset) : 0;
    }
    uint32_t called_for = project && (own | shared) ? preset_detect(project, NULL, NULL) : 0;
    return choose(own | (shared & called_for), called_for);
}

/*
 * Whether `path` is a missing folder, such as ~/.cache, on the way to one that a preset replaces.
 */
static bool needs_parent(const struct preset *preset, const char *path, const char *home)
{
    AUTO_ARENA struct arena arena = {0};
    JSON_FOREACH(item, json_member(preset_parse(&arena, preset), "replaces"), JSON_ARRAY) {
        AUTO_FREE char *replaced = text_format("%s%s", home && home[1] ? home : "", item->text + 1);
        if (home && path_is_within(replaced, path))
            return access(path, F_OK) < 0;
    }
    return false;
}

const struct preset *preset_for_path(const char *path, const char *home, const char *project)
{
    uint32_t own = 0, shared = 0;
    for (const struct preset *preset = presets; preset->name; preset++) {
        own |= preset_covers_path(preset, path, home) ? preset_bit(preset) : 0;
        shared |= needs_parent(preset, path, home) ? preset_bit(preset) : 0;
    }
    uint32_t called_for = project && (own | shared) ? preset_detect(project, home, NULL) : 0;
    return choose(own | (shared & called_for), called_for);
}

uint32_t preset_add_companions(uint32_t set, uint32_t barred, bool *moves_cache_home)
{
    for (uint32_t seen = 0, left; (left = set & ~seen);) {
        AUTO_ARENA struct arena arena = {0};
        const struct preset *preset = &presets[__builtin_ctz(left)];
        seen |= preset_bit(preset);
        JSON_FOREACH(item, json_member(preset_parse(&arena, preset), "with"), JSON_ARRAY) {
            if (!json_is_text(item, preset_cache_home.name))
                set |= preset_bit(preset_find(item->text)) & ~barred;
            else if (moves_cache_home)
                *moves_cache_home = true;
        }
    }
    return set;
}

/* A run could replace its cache with a symlink, so the last component is never resolved. */
static int add_cache(struct policy_builder *builder, const struct preset *preset,
                     const char *caches, const char *source, const char **cache)
{
    if (!caches)
        return builder_fail(builder, "%s needs a place for its cache; set HOME", source);
    AUTO_FREE char *group = text_format("%s/%s", caches, preset->group);
    AUTO_FREE char *name = caches_name(builder->cwd);
    AUTO_FREE char *path = text_format("%s/%s", group, name);
    int error = caches_make_folders(path);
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
    JSON_FOREACH(item, home ? json_member(root, "folders") : NULL, JSON_ARRAY) {
        AUTO_FREE char *usual = text_format("%s/%s", home, item->text);
        (void)caches_make_folders(usual);
    }
    JSON_FOREACH(item, home ? json_member(root, "emptyFiles") : NULL, JSON_ARRAY) {
        AUTO_FREE char *usual = text_format("%s/%s", home, item->text);
        (void)mknod(usual, S_IFREG | S_IRUSR | S_IWUSR, 0);
    }
    const struct json *name = json_member(root, "configFolder");
    const char *base = getenv("XDG_CONFIG_HOME");
    bool is_moved = base && base[0] == '/';
    if (!name || (!is_moved && !home))
        return;
    AUTO_FREE char *path =
        text_format("%s%s/%s", is_moved ? base : home, is_moved ? "" : "/.config", name->text);
    (void)caches_make_folders(path);
}

static bool is_listed(const struct preset_variables *variables, const char *name)
{
    for (size_t i = 0; i < variables->list.count; i++) {
        if (strcmp(variables->list.items[i].name, name) == 0)
            return true;
    }
    return false;
}

/* NULL if the text does not name the cache. */
static char *fill_in_cache(const char *text, const char *cache)
{
    const char *word = strstr(text, cache_word);
    return word
               ? text_format("%.*s%s%s", (int)(word - text), text, cache, word + strlen(cache_word))
               : NULL;
}

/* Of two presets that set a variable, the first in the table decides. */
static void list_variables(struct policy_builder *builder, const struct json *object, bool appends,
                           const char *cache, const char *source, struct preset_variables *out)
{
    struct arena *arena = &builder->arena;
    JSON_FOREACH(item, object, JSON_OBJECT) {
        if (is_listed(out, item->key))
            continue;
        const char *text = item->text;
        AUTO_FREE char *value = fill_in_cache(text, cache);
        *ARRAY_ADD(out->list) = (struct preset_variable){arena_string(arena, item->key),
                                                         arena_string(arena, value ?: text),
                                                         arena_string(arena, source), appends};
    }
}

static int add_preset(struct policy_builder *builder, const struct preset *preset,
                      const char *caches, struct preset_variables *variables)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_FREE char *source = preset == &preset_cache_home
                                 ? copy_string("presets")
                                 : text_format("--preset %s", preset->name);
    if (preset->add)
        return preset->add(builder, source, variables);
    const struct json *root = preset_parse(&arena, preset);
    const char *cache = cache_word;
    bool is_isolated = builder->switches.isolate;
    int error = is_isolated ? 0 : add_cache(builder, preset, caches, source, &cache);
    JSON_FOREACH(host, json_member(root, "hosts"), JSON_ARRAY)
        error = error ?: policy_add_rule(builder, RULE_ALLOW_DOMAIN, host->text, source);
    JSON_FOREACH(host, json_member(root, "sharedHosts"), JSON_ARRAY)
        error = error ?: policy_add_rule(builder, RULE_ALLOW_DOMAIN, host->text, source);
    if (error < 0)
        return error;
    if (json_first(json_member(root, "options"), JSON_OBJECT) && strpbrk(cache, " \t\n*?["))
        return builder_fail(builder,
                            "%s: the tool would split or expand the path %s; set XDG_CACHE_HOME "
                            "to one without spaces or wildcards",
                            source, cache);
    if (!is_isolated) {
        prepare_folders(root, cache, builder->home);
        preset_seed(builder, root, cache);
    }
    JSON_FOREACH(item, json_member(root, "unreported"), JSON_ARRAY) {
        bool is_in_home = item->text[0] == '~';
        AUTO_FREE char *part =
            text_format("%s%s", is_in_home ? builder->home ?: "~" : "", item->text + is_in_home);
        *ARRAY_ADD(builder->mutings) = (struct muting){"*", arena_string(&builder->arena, part)};
    }
    list_variables(builder, json_member(root, "variables"), false, cache, source, variables);
    list_variables(builder, json_member(root, "options"), !is_isolated, cache, source, variables);
    return 0;
}

/* `auto` leaves out github, since a run could write a manifest to reach it with your GH_TOKEN. */
static uint32_t expand(struct policy_builder *builder, bool *moves_cache_home)
{
    uint32_t automatic = preset_bit(preset_find("auto"));
    uint32_t set = preset_add_companions(builder->switches.presets, 0, moves_cache_home);
    if (!(set & automatic))
        return set;
    bool is_cut_short = false;
    uint32_t found = preset_detect(builder->cwd, builder->home, &is_cut_short);
    if (is_cut_short)
        builder_warn(builder,
                     "--preset auto looked at only %d names; name any preset that it missed",
                     PRESET_MAX_NAMES);
    return set | preset_add_companions(found, preset_bit(preset_find("github")), moves_cache_home);
}

int preset_add_chosen(struct policy_builder *builder, const char *caches,
                      struct preset_variables *variables)
{
    if (!builder->switches.presets)
        return 0;
    bool moves_cache_home = false, has_cache = false;
    uint32_t chosen = expand(builder, &moves_cache_home);
    const char *last_group = "";
    int error = 0;
    for (const struct preset *preset = presets; !error && preset->name; preset++) {
        bool is_added = strcmp(preset->group, last_group) == 0;
        if (is_added || !(chosen & preset_bit(preset)) || (!preset->json && !preset->add))
            continue;
        last_group = preset->group;
        has_cache |= preset->json != NULL;
        error = add_preset(builder, preset, caches, variables);
    }
    if (!error && moves_cache_home && !is_listed(variables, "XDG_CACHE_HOME"))
        error = add_preset(builder, &preset_cache_home, caches, variables);
    if (!error && has_cache && !builder->switches.isolate)
        caches_note_use(caches, builder->cwd);
    builder->switches.presets = chosen;
    return error;
}

int preset_add_download_posts(struct policy_builder *builder)
{
    int error = 0;
    for (const struct preset *preset = presets; builder->switches.download_only && preset->name;
         preset++) {
        AUTO_ARENA struct arena arena = {0};
        if (preset > presets && preset->json == preset[-1].json)
            continue;
        JSON_FOREACH(item, json_member(preset_parse(&arena, preset), "downloadPosts"), JSON_ARRAY) {
            struct rule_spec spec = {RULE_DOWNLOAD_POST, item->text, "--download-only",
                                     .built_in = true};
            error = error ?: builder_add_sourced(builder, &spec);
        }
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

void preset_place_caches(const char *folder)
{
    for (size_t i = 0; i < replaced_variables.count; i++) {
        const char *name = replaced_variables.items[i].name;
        AUTO_FREE char *value = fill_in_cache(getenv(name) ?: "", folder);
        if (value && setenv(name, value, 1) < 0)
            abort(); /* out of memory */
    }
}
