/* Turns a path as people write it into clauses: a literal, absolute start, and then any pattern. */
#include "policy/base/utf8.h"
#include "policy/rules/builder.h"

#include <fcntl.h>

struct parsed_path {
    struct buffer start;   /* may still hold "." and ".." */
    struct buffer pattern; /* empty unless it is a glob */
    uint32_t weight;
    bool ends_in_any; /* a trailing "**" was taken off */
};

static void parsed_path_free(struct parsed_path *parsed)
{
    buffer_free(&parsed->start);
    buffer_free(&parsed->pattern);
}

uint32_t paths_depth(const char *path)
{
    uint32_t depth = 0;
    for (struct span name; glob_next_component(&path, &name);)
        depth++;
    return depth;
}

char *paths_normalize(const char *path)
{
    struct buffer normal = {0};
    buffer_add(&normal, "/");
    for (struct span name; glob_next_component(&path, &name);) {
        if (glob_is_run(name, '.', 2))
            path_pop(&normal);
        else if (!glob_is_run(name, '.', 1))
            path_push(&normal, name.data, name.length);
    }
    return buffer_take(&normal);
}

static bool is_allow(enum rule_kind kind)
{
    return kind != RULE_DENY_WRITE && kind != RULE_DENY_DELETE && kind != RULE_DENY_READ &&
           kind != RULE_SECRET && kind != RULE_BLANK_READ;
}

/* Adds the folder that a path starts from to `base`, and sets `*rest` to what follows it. */
static int find_base(struct policy_builder *builder, const struct rule_spec *spec,
                     const char **rest, struct buffer *base)
{
    static const char *const home_words[] = {"~", "$HOME", "${HOME}"};
    const char *text = spec->text;
    size_t first = strcspn(text, "/");
    for (size_t i = 0; i < COUNT_OF(home_words); i++) {
        if (first != strlen(home_words[i]) || !text_starts_with(text, home_words[i]))
            continue;
        if (!builder->home)
            return builder_fail(
                builder, "\"%s\" needs a home directory; set HOME to an absolute path", text);
        *rest = text + first;
        buffer_add(base, builder->home);
        return 0;
    }
    if (!spec->literal && (text[0] == '~' || text[0] == '$'))
        return builder_fail(builder,
                            "in \"%s\", only \"~/\" and \"$HOME/\" are expanded; write the "
                            "path out, or start it with \"./\" if that is its name",
                            text);
    *rest = text;
    buffer_add(base, text[0] == '/' ? "/" : builder->base ?: builder->cwd);
    return 0;
}

int paths_make_absolute(struct policy_builder *builder, const char *text, const char **path)
{
    const char *rest = "";
    AUTO_BUFFER struct buffer absolute = {0};
    if (!*text)
        return builder_fail(builder, "the path is empty; fill it in or remove it");
    int error = find_base(builder, &(struct rule_spec){.text = text}, &rest, &absolute);
    if (error < 0)
        return error;
    for (struct span name; glob_next_component(&rest, &name);) {
        if (!glob_is_run(name, '.', 1))
            path_push(&absolute, name.data, name.length);
    }
    *path = arena_string(&builder->arena, absolute.data);
    return 0;
}

static void add_to_pattern(struct parsed_path *parsed, struct span name)
{
    if (parsed->ends_in_any)
        buffer_add(&parsed->pattern, "/**");
    parsed->ends_in_any = false;
    buffer_add_char(&parsed->pattern, '/');
    buffer_append(&parsed->pattern, name.data, name.length);
    parsed->weight = (uint32_t)glob_outline(name).literal;
}

/* Adds one component of a glob. Returns what is wrong with it, or NULL. */
static const char *add_glob_component(struct parsed_path *parsed, struct span name, bool is_last)
{
    if (glob_is_run(name, '.', 1))
        return NULL;
    if (glob_is_run(name, '.', 2))
        return "\"..\" cannot follow a wildcard; write the path without it";
    if (memmem(name.data, name.length, "[:", 2) && memmem(name.data, name.length, ":]", 2))
        return "named classes are not supported; write a range such as \"[0-9]\"";
    /* "**.pem" crosses folders, and so does a last "build**". */
    size_t stars = strspn(name.data, "*");
    parsed->ends_in_any |= stars > 1;
    if (stars > 1 && stars == name.length)
        return NULL;
    if (stars > 1)
        name = (struct span){name.data + stars - 1, name.length - stars + 1};
    const char *pair = memmem(name.data, name.length, "**", 2);
    if (pair && (!is_last || pair + 2 != name.data + name.length))
        return "\"**\" cannot stand inside a name; write \"*\", or \"/**/\" to cross folders";
    add_to_pattern(parsed, name);
    parsed->ends_in_any = pair != NULL;
    return NULL;
}

static int parse(struct policy_builder *builder, const struct rule_spec *spec,
                 struct parsed_path *out)
{
    const char *rest = "";
    int error = find_base(builder, spec, &rest, &out->start);
    if (error < 0)
        return error;
    bool in_glob = false;
    for (struct span name; glob_next_component(&rest, &name);) {
        const char *fault = NULL;
        if (name.length > AUTOMATON_MAX_NAME)
            return builder_fail(builder, "a name in \"%.60s...\" is longer than %d bytes",
                                spec->text, AUTOMATON_MAX_NAME);
        in_glob = in_glob || (!spec->literal && glob_outline(name).has_wildcard);
        if (in_glob)
            fault = add_glob_component(out, name, !rest[strspn(rest, "/")]);
        else
            path_push(&out->start, name.data, name.length);
        if (fault)
            return builder_fail(builder, "in \"%s\", %s", spec->text, fault);
    }
    return 0;
}

/* Warns of spellings that are valid names, but that other tools read as something else. */
static void warn_of_spelling(struct policy_builder *builder, const struct rule_spec *spec)
{
    const char *text = spec->text;
    const char *brace = strchr(text, '{');
    const char *comma = brace ? strchr(brace, ',') : NULL;
    const char *doubt = NULL;
    if (comma && strchr(comma, '}'))
        doubt = "braces are not expanded; give each choice an entry of its own";
    else if (text[0] == '!')
        doubt = "\"!\" does not negate; use the opposite list";
    else if (strchr(text, '\\'))
        doubt = "a backslash is part of the name; separate folders with \"/\"";
    else if (text[0] == ' ' || text_ends_with(text, " "))
        doubt = "the outer space is part of the name";
    else if (strstr(text, ", ") || strstr(text, ",~/") || strstr(text, ",/"))
        doubt = "the comma is part of the name; give each path an entry of its own";
    unsigned invisible = utf8_find_invisible(text);
    if (invisible)
        builder_warn(builder, "%s: in \"%s\", the invisible U+%04X is part of the name; retype it",
                     spec->source, text, invisible);
    if (doubt)
        builder_warn(builder, "%s: in \"%s\", %s", spec->source, text, doubt);
}

struct placement {
    struct policy_builder *builder;
    struct clause model;
    size_t first; /* the index of the rule's first clause */
    bool climbs;  /* it has "..", which cannot be resolved as text after a link */
    bool ends_in_link;
};

bool paths_has_long_name(const char *path)
{
    if (strlen(path) <= AUTOMATON_MAX_NAME)
        return false;
    for (struct span name; glob_next_component(&path, &name);) {
        if (name.length > AUTOMATON_MAX_NAME)
            return true;
    }
    return false;
}

static void place(struct placement *placement, const char *path, uint32_t existing)
{
    struct policy_builder *builder = placement->builder;
    /* A link's target may hold a name that no file can have. */
    if (paths_has_long_name(path))
        return;
    struct clause clause = placement->model;
    clause.rule.path = path;
    clause.depth = paths_depth(path);
    clause.existing = existing < clause.depth ? existing : clause.depth;
    *ARRAY_ADD(builder->clauses) = clause;
    builder->used.components += clause.depth + (clause.pattern ? paths_depth(clause.pattern) : 0);
    builder->used.path_bytes += strlen(path) + (clause.pattern ? strlen(clause.pattern) : 0);
}

/* A deny covers every link on the way, so none can be replaced. An allow covers only the first. */
static void place_at_link(const char *path, bool ends_in_link, void *context)
{
    struct placement *placement = context;
    bool is_first = placement->builder->clauses.count == placement->first;
    if (is_allow(placement->model.rule.kind) && (!is_first || placement->climbs))
        return;
    placement->ends_in_link |= is_first && ends_in_link;
    place(placement, arena_string(&placement->builder->arena, path), UINT32_MAX);
}

static void warn_of_sockets(struct policy_builder *builder, const struct clause *clause)
{
    static const char *const powerful[] = {
        "docker.sock", "containerd.sock", "podman.sock", "system_bus_socket", "bus", "private",
    };
    static const char *const folders[] = {"/run/docker.sock", "/run/dbus", "/run/systemd",
                                          "/run/user"};
    const char *path = clause->rule.path;
    bool risky = path_is_within(path, "/run/systemd") && !strstr(path, "/journal");
    risky |= path_is_within(path, "/run/user") && paths_depth(path) == 3;
    for (size_t i = 0; i < COUNT_OF(powerful); i++)
        risky |= strcmp(path_last_name(path), powerful[i]) == 0;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        risky |= path_is_within(folders[i], path);
    if (risky)
        builder_warn(builder,
                     "%s: \"%s\" can reach Docker, D-Bus or systemd, which start programs "
                     "outside the sandbox",
                     clause->rule.source, clause->rule.text);
}

/* Bars symlinks on an allow's path, which would redirect later runs. False if it is dropped. */
static bool anchor_allow(const struct placement *placement, const struct link_end *end)
{
    struct policy_builder *builder = placement->builder;
    const struct rule *rule = &placement->model.rule;
    bool is_inside = builder->untrusted_root && path_is_within(end->path, builder->untrusted_root);
    /* Even a link that stays inside the project could point an allow at a hidden file. */
    if (end->met_untrusted_link) {
        if (!is_inside || rule->kind != RULE_ALLOW_WRITE)
            builder_warn(builder,
                         "%s: \"%s\" has no effect, since it passes through a link that the "
                         "project controls; name the place that it leads to",
                         rule->source, rule->text);
        builder->clauses.count = placement->first;
        return false;
    }
    if (is_inside && strcmp(end->path, builder->untrusted_root) != 0)
        return true;
    for (size_t i = placement->first; i < builder->clauses.count; i++) {
        builder->clauses.items[i].anchored = true;
        builder->clauses.items[i].rule.advice = "a symlink on its path would move it in later runs";
    }
    return true;
}

/* Whether a grant is built in, or one such as "." that depends on the working directory. */
static bool is_implied(const struct policy_builder *builder, const struct rule_spec *spec,
                       const char *path)
{
    if (spec->kind != RULE_ALLOW_WRITE && spec->kind != RULE_ALLOW_READ)
        return false;
    return spec->built_in ||
           (!strchr("/~$", spec->text[0]) && path_is_within(builder->base ?: builder->cwd, path));
}

/* Whether the system would refuse this user the first missing folder or file of a path. */
static bool cannot_be_made(const struct link_end *end)
{
    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, end->path);
    for (uint32_t depth = paths_depth(end->path); depth > end->existing; depth--)
        path_pop(&folder);
    return faccessat(AT_FDCWD, folder.data, W_OK, AT_EACCESS) < 0 &&
           (errno == EACCES || errno == EROFS);
}

int paths_add(struct policy_builder *builder, const struct rule_spec *spec)
{
    CLEANUP(parsed_path_free) struct parsed_path parsed = {0};
    int error = parse(builder, spec, &parsed);
    if (error < 0)
        return error;
    if (!spec->literal)
        warn_of_spelling(builder, spec);

    struct placement placement = {builder, builder_clause(builder, spec), builder->clauses.count};
    placement.climbs =
        strstr(parsed.start.data, "/../") || text_ends_with(parsed.start.data, "/..");
    if (parsed.pattern.length) {
        placement.model.rule.is_glob = true;
        placement.model.pattern = arena_string(&builder->arena, parsed.pattern.data);
        placement.model.weight = parsed.weight;
        placement.model.exact = is_allow(spec->kind) && !parsed.ends_in_any;
    }
    struct link_end end = links_follow(builder, parsed.start.data, place_at_link, &placement);
    /* A link to a file can be replaced like the file, so it does not count as a folder. */
    if (placement.ends_in_link && end.existing < paths_depth(end.path) &&
        builder->clauses.count > placement.first)
        builder->clauses.items[placement.first].existing--;
    placement.model.stays_missing =
        !end.exists && !placement.model.pattern &&
        (spec->kind == RULE_ALLOW_READ || (spec->kind == RULE_ALLOW_WRITE && cannot_be_made(&end)));
    place(&placement, end.path, end.existing);
    for (size_t i = placement.first; i < builder->clauses.count; i++)
        builder->clauses.items[i].is_implied = is_implied(builder, spec, end.path);
    if (is_allow(spec->kind) && spec->kind != RULE_PRIVATE && spec->kind != RULE_SCRATCH &&
        !anchor_allow(&placement, &end))
        return 0;

    if (builder->used.components > POLICY_MAX_COMPONENTS ||
        builder->used.path_bytes > POLICY_MAX_PATH_BYTES)
        return builder_fail(builder,
                            "the paths add up to more than %d components or %d MiB; cover "
                            "them with fewer",
                            POLICY_MAX_COMPONENTS, POLICY_MAX_PATH_BYTES >> 20);
    if (spec->kind == RULE_ALLOW_SOCKET && builder->clauses.count > placement.first)
        warn_of_sockets(builder, &builder->clauses.items[builder->clauses.count - 1]);
    return 0;
}
