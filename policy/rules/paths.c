/* Turns a path as people write it into clauses: a literal, absolute start, and then any pattern. */
#include "policy/base/pasted.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/builder.h"
#include "policy/rules/links.h"

struct spelling {
    struct buffer start;   /* may still hold "." and ".." */
    struct buffer pattern; /* empty unless it is a glob */
    uint32_t weight;
    bool ends_in_any; /* a trailing "**" was taken off */
};

static void spelling_free(struct spelling *spelling)
{
    buffer_free(&spelling->start);
    buffer_free(&spelling->pattern);
}

uint32_t paths_depth(const char *path)
{
    uint32_t depth = 0;
    for (struct slice name; glob_next_component(&path, &name);)
        depth++;
    return depth;
}

void paths_append(struct buffer *path, const char *more)
{
    for (struct slice name; glob_next_component(&more, &name);) {
        if (glob_is_run(name, '.', 2))
            path_pop(path);
        else if (!glob_is_run(name, '.', 1))
            path_push(path, name.data, name.length);
    }
}

static bool is_allow(enum rule_kind kind)
{
    return kind != RULE_DENY_WRITE && kind != RULE_DENY_DELETE && kind != RULE_DENY_READ &&
           kind != RULE_SECRET;
}

/* Finds the folder that a path starts from, and moves `*rest` past the word for it. */
static int find_base(struct policy_builder *builder, const struct draft *draft, const char **rest,
                     const char **base)
{
    static const char *const home_words[] = {"~", "$HOME", "${HOME}"};
    const char *text = draft->text;
    size_t first = strcspn(text, "/");
    for (size_t i = 0; i < COUNT_OF(home_words); i++) {
        if (first != strlen(home_words[i]) || !text_starts_with(text, home_words[i]))
            continue;
        if (!builder->home)
            return builder_fail(
                builder, "\"%s\" needs a home directory; set HOME to an absolute path", text);
        *rest = text + first;
        *base = builder->home;
        return 0;
    }
    if (!draft->literal && (text[0] == '~' || text[0] == '$'))
        return builder_fail(builder,
                            "in \"%s\", only \"~/\" and \"$HOME/\" are expanded; write the "
                            "path out, or start it with \"./\" if that is its name",
                            text);
    *rest = text;
    *base = text[0] == '/' ? "/" : builder->base ?: builder->cwd;
    return 0;
}

int paths_make_absolute(struct policy_builder *builder, const char *text, const char **path)
{
    const char *rest = "";
    const char *base = "/";
    if (!*text)
        return builder_fail(builder, "the path is empty; fill it in or remove it");
    int error = find_base(builder, &(struct draft){.text = text}, &rest, &base);
    if (error < 0)
        return error;
    AUTO_BUFFER struct buffer absolute = {0};
    buffer_add(&absolute, base);
    for (struct slice name; glob_next_component(&rest, &name);) {
        if (!glob_is_run(name, '.', 1))
            path_push(&absolute, name.data, name.length);
    }
    *path = arena_string(&builder->arena, absolute.data);
    return 0;
}

static void add_to_pattern(struct spelling *spelling, struct slice name)
{
    if (spelling->ends_in_any)
        buffer_add(&spelling->pattern, "/**");
    spelling->ends_in_any = false;
    buffer_add_char(&spelling->pattern, '/');
    buffer_append(&spelling->pattern, name.data, name.length);
    spelling->weight = (uint32_t)glob_outline(name).literal;
}

/* Takes in one component of a glob. Returns what is wrong with it, or NULL. */
static const char *add_glob_component(struct spelling *spelling, struct slice name, bool is_last)
{
    if (glob_is_run(name, '.', 1))
        return NULL;
    if (glob_is_run(name, '.', 2))
        return "\"..\" cannot follow a wildcard; write the path without it";
    if (memmem(name.data, name.length, "[:", 2) && memmem(name.data, name.length, ":]", 2))
        return "named classes are not supported; write a range such as \"[0-9]\"";
    /* "**.pem" crosses folders, and so does a last "build**". */
    size_t stars = strspn(name.data, "*");
    spelling->ends_in_any |= stars > 1;
    if (stars > 1 && stars == name.length)
        return NULL;
    if (stars > 1)
        name = (struct slice){name.data + stars - 1, name.length - stars + 1};
    const char *pair = memmem(name.data, name.length, "**", 2);
    if (pair && (!is_last || pair + 2 != name.data + name.length))
        return "\"**\" cannot stand inside a name; write \"*\", or \"/**/\" to cross folders";
    add_to_pattern(spelling, name);
    spelling->ends_in_any = pair != NULL;
    return NULL;
}

static int parse(struct policy_builder *builder, const struct draft *draft, struct spelling *out)
{
    const char *rest = "";
    const char *base = "/";
    int error = find_base(builder, draft, &rest, &base);
    if (error < 0)
        return error;
    buffer_add(&out->start, base);
    bool in_glob = false;
    for (struct slice name; glob_next_component(&rest, &name);) {
        const char *fault = NULL;
        if (name.length > AUTOMATON_MAX_NAME)
            return builder_fail(builder, "a name in \"%.60s...\" is longer than %d bytes",
                                draft->text, AUTOMATON_MAX_NAME);
        in_glob = in_glob || (!draft->literal && glob_outline(name).has_wildcard);
        if (in_glob)
            fault = add_glob_component(out, name, !rest[strspn(rest, "/")]);
        else
            path_push(&out->start, name.data, name.length);
        if (fault)
            return builder_fail(builder, "in \"%s\", %s", draft->text, fault);
    }
    return 0;
}

/* Warns of spellings that are valid names, but that other tools read as something else. */
static void warn_of_spelling(struct policy_builder *builder, const struct draft *draft)
{
    const char *text = draft->text;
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
    unsigned invisible = pasted_find_invisible(text);
    if (invisible)
        builder_warn(builder, "%s: in \"%s\", the invisible U+%04X is part of the name; retype it",
                     draft->source, text, invisible);
    if (doubt)
        builder_warn(builder, "%s: in \"%s\", %s", draft->source, text, doubt);
}

struct placing {
    struct policy_builder *builder;
    struct clause model;
    size_t first; /* the index of the rule's first clause */
    bool climbs;  /* it has "..", so past a link its text does not say where it goes */
    bool ends_in_link;
};

bool paths_has_long_name(const char *path)
{
    if (strlen(path) <= AUTOMATON_MAX_NAME)
        return false;
    for (struct slice name; glob_next_component(&path, &name);) {
        if (name.length > AUTOMATON_MAX_NAME)
            return true;
    }
    return false;
}

static void place(struct placing *placing, const char *path, uint32_t settled)
{
    struct policy_builder *builder = placing->builder;
    /* A link's target may hold a name that no file can have. */
    if (paths_has_long_name(path))
        return;
    struct clause clause = placing->model;
    clause.rule.path = path;
    clause.depth = paths_depth(path);
    clause.settled = settled < clause.depth ? settled : clause.depth;
    *ARRAY_ADD(builder->clauses) = clause;
    builder->components += clause.depth + (clause.pattern ? paths_depth(clause.pattern) : 0);
    builder->path_bytes += strlen(path) + (clause.pattern ? strlen(clause.pattern) : 0);
}

/* A deny holds at every link on the way, so none can be replaced; an allow only as written. */
static void place_at_link(const char *path, bool ends_in_link, void *context)
{
    struct placing *placing = context;
    bool is_first = placing->builder->clauses.count == placing->first;
    if (is_allow(placing->model.rule.kind) && (!is_first || placing->climbs))
        return;
    placing->ends_in_link |= is_first && ends_in_link;
    place(placing, arena_string(&placing->builder->arena, path), UINT32_MAX);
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

/* Whether an allow stands. One that does is kept from being led elsewhere before a later run. */
static bool hold_in_place(const struct placing *placing, const struct destination *end)
{
    struct policy_builder *builder = placing->builder;
    const struct rule *rule = &placing->model.rule;
    bool is_inside = builder->fence && path_is_within(end->path, builder->fence);
    /* Inside, a link could still lead an allow onto a file that is denied to reads. */
    if (end->met_fenced_link) {
        if (!is_inside || rule->kind != RULE_ALLOW_WRITE)
            builder_warn(builder,
                         "%s: \"%s\" has no effect, since it passes through a link that the "
                         "project controls; name the place that it leads to",
                         rule->source, rule->text);
        builder->clauses.count = placing->first;
        return false;
    }
    if (is_inside && strcmp(end->path, builder->fence) != 0)
        return true;
    for (size_t i = placing->first; i < builder->clauses.count; i++) {
        builder->clauses.items[i].anchored = true;
        builder->clauses.items[i].rule.advice = "a symlink on its path would move it in later runs";
    }
    return true;
}

/* Whether a grant is stile's own, or one such as "." that follows the user from folder to folder.
 */
static bool is_implied(const struct policy_builder *builder, const struct draft *draft,
                       const char *path)
{
    if (draft->kind != RULE_ALLOW_WRITE && draft->kind != RULE_ALLOW_READ)
        return false;
    return draft->built_in ||
           (!strchr("/~$", draft->text[0]) && path_is_within(builder->base ?: builder->cwd, path));
}

int paths_add(struct policy_builder *builder, const struct draft *draft)
{
    CLEANUP(spelling_free) struct spelling spelling = {0};
    int error = parse(builder, draft, &spelling);
    if (error < 0)
        return error;
    if (!draft->literal)
        warn_of_spelling(builder, draft);

    struct placing placing = {builder, builder_clause(builder, draft), builder->clauses.count};
    placing.climbs =
        strstr(spelling.start.data, "/../") || text_ends_with(spelling.start.data, "/..");
    if (spelling.pattern.length) {
        placing.model.rule.is_glob = true;
        placing.model.pattern = arena_string(&builder->arena, spelling.pattern.data);
        placing.model.weight = spelling.weight;
        placing.model.exact = is_allow(draft->kind) && !spelling.ends_in_any;
    }
    struct destination end = links_follow(builder, spelling.start.data, place_at_link, &placing);
    /* A link to a file is replaced as the file itself would be. */
    if (placing.ends_in_link && end.settled < paths_depth(end.path) &&
        builder->clauses.count > placing.first)
        builder->clauses.items[placing.first].settled--;
    place(&placing, end.path, end.settled);
    for (size_t i = placing.first; i < builder->clauses.count; i++)
        builder->clauses.items[i].is_implied = is_implied(builder, draft, end.path);
    if (is_allow(draft->kind) && draft->kind != RULE_PRIVATE && draft->kind != RULE_SCRATCH &&
        !hold_in_place(&placing, &end))
        return 0;

    if (builder->components > POLICY_MAX_COMPONENTS || builder->path_bytes > POLICY_MAX_PATH_BYTES)
        return builder_fail(builder,
                            "the paths add up to more than %d components or %d MiB; cover "
                            "them with fewer",
                            POLICY_MAX_COMPONENTS, POLICY_MAX_PATH_BYTES >> 20);
    if (draft->kind == RULE_ALLOW_SOCKET && builder->clauses.count > placing.first)
        warn_of_sockets(builder, &builder->clauses.items[builder->clauses.count - 1]);
    return 0;
}
