#include "policy/rules/builder.h"

#include "policy/base/utf8.h"
#include "policy/git/hooks.h"
#include "policy/names/protected.h"
#include "policy/rules/variables.h"

/* The flag or advice that a refusal by each kind of rule offers. */
static const struct {
    const char *flag;
    const char *advice;
} remedies[RULE_KIND_COUNT] = {
    [RULE_DENY_WRITE] = {NULL, "a deny always wins; remove or narrow it"},
    [RULE_DENY_DELETE] = {NULL, "it may be edited, but not removed or moved away"},
    [RULE_DENY_READ] = {"--allow-read", NULL},
    [RULE_SECRET] = {NULL,
                     "a denied credential stays unreadable; remove it from credentials.files"},
    [RULE_BLANK_READ] = {NULL, "a blank file cannot be changed, and git may not read it"},
    [RULE_SCRATCH] = {"--allow-write", "only entries that the run made there can be changed"},
    [RULE_DENY_DOMAIN] = {NULL, "a deny always wins; remove or narrow it"},
    [RULE_DENY_URL_READ] = {NULL, "a deny always wins; remove or narrow it"},
    [RULE_DENY_URL_WRITE] = {NULL, "a deny always wins; remove or narrow it"},
    [RULE_DENY_ADDRESS] = {"--allow-domain",
                           "no name may lead there unless the address itself is listed"},
};

struct policy_builder *policy_builder_new(const char *cwd, const char *home)
{
    struct policy_builder *builder = NEW(struct policy_builder);
    builder->switches.require_host_match = true;
    builder->cwd = arena_string(&builder->arena, cwd);
    if (home && home[0] == '/')
        builder->home = links_follow(builder, home, NULL, NULL).path;
    return builder;
}

void policy_builder_free(struct policy_builder *builder)
{
    if (!builder)
        return;
    if (builder->claude)
        builder->free_claude(builder->claude);
    arena_free(&builder->arena);
    free(builder->clauses.items);
    free(builder->mutings.items);
    free(builder->hidden_paths.items);
    map_clear(&builder->reasons);
    map_clear(&builder->link_cache);
    buffer_free(&builder->error);
    free(builder);
}

const char *policy_builder_error(const struct policy_builder *builder)
{
    return buffer_text(&builder->error);
}

const char *policy_builder_warning(const struct policy_builder *builder, size_t index)
{
    return index < builder->warning_count ? builder->warnings[index] : NULL;
}

struct policy_switches *policy_builder_switches(struct policy_builder *builder)
{
    return &builder->switches;
}

int builder_fail(struct policy_builder *builder, const char *format, ...)
{
    struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&message, format, arguments);
    va_end(arguments);
    buffer_free(&builder->error);
    builder->error = message;
    return -EINVAL;
}

void builder_warn(struct policy_builder *builder, const char *format, ...)
{
    if (builder->warning_count == BUILDER_MAX_WARNINGS)
        builder->warnings[builder->warning_count++] = "further warnings are not shown";
    if (builder->warning_count > BUILDER_MAX_WARNINGS)
        return;
    AUTO_BUFFER struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&message, format, arguments);
    va_end(arguments);
    builder->warnings[builder->warning_count++] = arena_string(&builder->arena, message.data);
}

struct clause builder_clause(struct policy_builder *builder, const struct rule_spec *spec)
{
    struct rule rule = {
        .kind = spec->kind,
        .text = arena_string(&builder->arena, spec->shown ?: spec->text),
        .source = arena_string(&builder->arena, spec->source),
        .is_throwaway = spec->kind == RULE_PRIVATE && !spec->built_in,
        .flag = remedies[spec->kind].flag,
        .advice = spec->advice ?: remedies[spec->kind].advice,
    };
    bool keeps_hidden =
        spec->kind == RULE_ALLOW_WRITE && builder->reads_locked_by && !spec->built_in;
    return (struct clause){.rule = rule,
                           .optional = spec->optional,
                           .keeps_hidden = keeps_hidden,
                           .managed = builder->adds_managed};
}

struct clause *builder_add_resolved(struct policy_builder *builder, const struct rule_spec *spec,
                                    const char *path)
{
    struct clause *clause = ARRAY_ADD(builder->clauses);
    *clause = builder_clause(builder, spec);
    clause->rule.path = arena_string(&builder->arena, path);
    clause->depth = clause->existing = paths_depth(path);
    return clause;
}

int builder_count_rule(struct policy_builder *builder)
{
    if (++builder->used.rules > POLICY_MAX_RULES)
        return builder_fail(builder, "there are more than %d rules; cover them with fewer",
                            POLICY_MAX_RULES);
    return 0;
}

int builder_parse_domain(struct policy_builder *builder, const char *text, struct domain *domain)
{
    AUTO_BUFFER struct buffer why = {0};
    if (domain_parse(text, domain, &why) < 0)
        return builder_fail(builder, "\"%s\" is not a host: %s", text, buffer_text(&why));
    return 0;
}

int builder_keep_variable(struct policy_builder *builder, const char *text, const char **name)
{
    if (!*text || strpbrk(text, "=*?$ \t\n"))
        return builder_fail(
            builder, "\"%s\" is not a variable's name; write one exact name, such as \"API_TOKEN\"",
            text);
    unsigned invisible = utf8_find_invisible(text);
    if (invisible)
        return builder_fail(builder, "\"%s\" holds the invisible U+%04X; retype it", text,
                            invisible);
    *name = arena_string(&builder->arena, text);
    return 0;
}

/* Builds a map key that is the same for all spellings of one entry. */
static void add_domain_key(struct buffer *key, const struct domain *domain)
{
    buffer_format(key, "%d %d %s ", (int)domain->form, domain->port, domain->name);
    buffer_append(key, &domain->block, sizeof(domain->block));
}

int builder_add_reason(struct policy_builder *builder, const char *entry, const char *reason)
{
    struct domain domain = {0};
    int error = builder_count_rule(builder) ?: builder_parse_domain(builder, entry, &domain);
    if (error < 0)
        return error;
    AUTO_BUFFER struct buffer key = {0};
    add_domain_key(&key, &domain);
    const char **slot = map_insert(&builder->reasons, key.data, key.length, sizeof(*slot));
    *slot = arena_string(&builder->arena, reason);
    return 0;
}

const char *builder_find_reason(const struct policy_builder *builder, const char *entry)
{
    AUTO_BUFFER struct buffer key = {0};
    struct domain domain;
    if (!builder->reasons.count || domain_parse(entry, &domain, &key) < 0)
        return NULL;
    add_domain_key(&key, &domain);
    const char **slot = map_find(&builder->reasons, key.data, key.length);
    return slot ? *slot : NULL;
}

/* Whether a word is a protected name, one spelling of it, or a folder above it. */
static bool is_protected_word(const char *word)
{
    if (strcmp(word, GIT_MANAGERS_WORD) == 0)
        return true;
    for (const struct protected_name *name = protected_names; name->pattern; name++) {
        if (protected_is_lifted_by(word, "", &(struct protected_match){name}))
            return true;
    }
    AUTO_FREE char *path = text_format("/home/%s", word);
    for (struct protected_match match = {0}; protected_next(path, "/home", &match);) {
        if (protected_is_lifted_by(word, path, &match))
            return true;
    }
    return false;
}

static int add_word(struct policy_builder *builder, const struct rule_spec *spec)
{
    const char *text = spec->text;
    struct clause clause = builder_clause(builder, spec);
    struct domain domain = {0};
    switch (spec->kind) {
    case RULE_ALLOW_DOMAIN:
    case RULE_DENY_DOMAIN:
    case RULE_DENY_ADDRESS:
        if (builder_parse_domain(builder, text, &domain) < 0)
            return -EINVAL;
        if (spec->kind == RULE_DENY_ADDRESS && (domain.form != DOMAIN_BLOCK || domain.port))
            return builder_fail(builder,
                                "\"%s\" is not an address or block, such as \"10.0.0.0/8\"; "
                                "names and ports belong in deniedDomains",
                                text);
        clause.rule.is_glob = domain.form == DOMAIN_EVERYTHING;
        break;
    case RULE_ALLOW_PORT:
        if (domain_parse_port(text) < 0)
            return builder_fail(builder, "%s is not a port; write a number from 1 to 65535", text);
        break;
    case RULE_DENY_VARIABLE:
    case RULE_ALLOW_VARIABLE:
        return variables_add(builder, spec);
    case RULE_ALLOW_PROTECTED:
        if (!is_protected_word(text))
            builder_warn(builder,
                         "%s: \"%s\" is not a protected name, so nothing is lifted; write the name "
                         "alone, such as \".vscode\"",
                         spec->source, text);
        break;
    case RULE_ALLOW_SOCKET:
        clause.pattern = clause.rule.text;
        clause.rule.is_glob =
            !spec->literal && glob_outline((struct span){text, strlen(text)}).has_wildcard;
        break;
    default:
        break;
    }
    *ARRAY_ADD(builder->clauses) = clause;
    return 0;
}

static bool is_locked_out(struct policy_builder *builder, const struct rule_spec *spec)
{
    bool opens_host = spec->kind == RULE_ALLOW_DOMAIN || url_rule_allows(spec->kind) ||
                      spec->kind == RULE_DOWNLOAD_POST;
    const char *lock = opens_host                      ? builder->domains_locked_by
                       : spec->kind == RULE_ALLOW_READ ? builder->reads_locked_by
                                                       : NULL;
    if (lock && !builder->told_of_lock)
        builder_warn(builder, "%s: left out \"%s\" and its like, since %s takes only managed ones",
                     spec->source, spec->text, lock);
    builder->told_of_lock |= lock != NULL;
    return lock;
}

int builder_add(struct policy_builder *builder, const struct rule_spec *spec)
{
    if (!spec->text[0])
        return builder_fail(builder, "an entry is empty; fill it in or remove it");
    if (!spec->built_in && strlen(spec->text) > POLICY_MAX_RULE_LENGTH)
        return builder_fail(builder, "an entry is longer than %d bytes", POLICY_MAX_RULE_LENGTH);
    if (!spec->built_in && builder_count_rule(builder) < 0)
        return -EINVAL;
    if (!spec->built_in && is_locked_out(builder, spec))
        return 0;
    if (spec->kind == RULE_IMPLICIT)
        abort();
    if (url_rule_is_kind(spec->kind))
        return requests_add(builder, spec);
    /* A throwaway place is a write grant too, and counts only where that grant has effect. */
    struct rule_spec grant = *spec;
    grant.kind = RULE_ALLOW_WRITE;
    if (spec->kind == RULE_PRIVATE && !spec->built_in && paths_add(builder, &grant) < 0)
        return -EINVAL;
    bool is_path = (spec->kind >= RULE_ALLOW_WRITE && spec->kind <= RULE_PRIVATE) ||
                   (spec->kind == RULE_ALLOW_SOCKET && spec->text[0] != '@');
    return is_path ? paths_add(builder, spec) : add_word(builder, spec);
}

int builder_add_sourced(struct policy_builder *builder, const struct rule_spec *spec)
{
    if (builder_add(builder, spec) < 0)
        return builder_fail(builder, "%s: %s", spec->source, policy_builder_error(builder));
    return 0;
}

int policy_add_rule(struct policy_builder *builder, enum rule_kind kind, const char *text,
                    const char *source)
{
    return builder_add_sourced(builder, &(struct rule_spec){kind, text, source});
}

int policy_add_literal(struct policy_builder *builder, enum rule_kind kind, const char *path,
                       const char *source)
{
    struct rule_spec spec = {kind, path, source, .literal = true, .built_in = true};
    if (kind == RULE_DENY_WRITE)
        spec.advice = "a run cannot change stile's own files";
    return builder_add_sourced(builder, &spec);
}

int policy_add_masked_file(struct policy_builder *builder, const char *path, const char *source)
{
    struct rule_spec spec = {RULE_SECRET, path, source, .literal = true, .built_in = true};
    spec.advice = "a masked file can only be read, and only if it could be masked at the start";
    int error = builder_add(builder, &spec);
    spec.kind = RULE_DENY_WRITE;
    return error ?: builder_add(builder, &spec);
}
