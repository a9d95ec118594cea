/*
 * Claude Code takes entries that stile cannot express exactly. Such an allow is left out, and such
 * a restriction becomes the nearest one that is stricter.
 */
#include "policy/base/text.h"
#include "policy/claude/scopes.h"

#include <ctype.h>

/* One rule's share of the room that a project's rules have. */
enum {
    RULE_COMPONENTS = POLICY_MAX_COMPONENTS / CLAUDE_MAX_PROJECT_RULES,
    RULE_BYTES = POLICY_MAX_PATH_BYTES / CLAUDE_MAX_PROJECT_RULES,
};

/* Adds a rule, or leaves the builder as it was. */
static int try_rule(struct policy_builder *builder, const struct draft *draft, const char *text)
{
    size_t clauses = builder->clauses.count;
    size_t rules = builder->written_rules;
    size_t components = builder->components;
    size_t path_bytes = builder->path_bytes;
    struct draft respelled = *draft;
    respelled.text = text;
    int error = builder_add(builder, &respelled);
    /* A command can plant links that make one rule huge. That must not crowd out the next ones. */
    bool is_huge = builder->claude->scope == SCOPE_PROJECT &&
                   (builder->components - components > RULE_COMPONENTS ||
                    builder->path_bytes - path_bytes > RULE_BYTES);
    if (is_huge)
        builder_warn(builder,
                     "left out: %s: with its links, \"%.80s\" has more than %d components or %d "
                     "bytes",
                     draft->source, text, RULE_COMPONENTS, RULE_BYTES);
    else if (error < 0)
        builder->written_rules = rules;
    if (is_huge || error < 0) {
        builder->clauses.count = clauses;
        builder->components = components;
        builder->path_bytes = path_bytes;
    }
    return is_huge ? 0 : error;
}

/* The host in an entry, without scheme, user, port or path. A label outside ASCII is any IDN. */
static void widen_host(const char *text, struct buffer *host)
{
    const char *scheme = strstr(text, "://");
    const char *at = scheme ? scheme + 3 : text + strspn(text, " ");
    const char *user = memrchr(at, '@', strcspn(at, "/?#"));
    at = user ? user + 1 : at;
    const char *end = at + strcspn(at, *at == '[' ? "/?# " : ":/?# ");
    buffer_add(host, *at == '.' ? "*" : "");
    while (at < end) {
        size_t start = host->length;
        bool is_ascii = true;
        for (; at < end && *at != '.'; at++) {
            is_ascii &= isascii(*at) != 0;
            buffer_add_char(host, (char)tolower((unsigned char)*at));
        }
        if (!is_ascii) {
            buffer_truncate(host, start);
            buffer_add(host, "xn--*");
        }
        if (at < end && ++at < end)
            buffer_add_char(host, '.');
    }
}

static int deny_host(struct policy_builder *builder, const struct draft *draft)
{
    AUTO_BUFFER struct buffer host = {0};
    widen_host(draft->text, &host);
    struct draft wider = *draft;
    wider.text = buffer_text(&host);
    if (strcasecmp(wider.text, draft->text) != 0)
        builder_warn(builder, "%s: \"%.80s\" is not a host, and is taken as \"%.80s\"",
                     draft->source, draft->text, wider.text);
    if (!domain_is_pattern(wider.text)) {
        if (try_rule(builder, draft, wider.text) < 0)
            builder_warn(builder, "%s: \"%.80s\" matches no host", draft->source, wider.text);
        return 0;
    }
    int error = builder_count_rule(builder);
    if (error == 0)
        *ARRAY_ADD(builder->clauses) = builder_clause(builder, &wider);
    return error;
}

/* Takes "$X" and "~x" as names, and ends a path with a star where stile cannot follow its glob. */
static void widen_path(const char *text, struct buffer *path)
{
    bool in_home = text_starts_with(text, "~/") || text_starts_with(text, "$HOME/") ||
                   text_starts_with(text, "${HOME}/");
    buffer_add(path, strchr("~$", *text) && !in_home ? "./" : "");
    const char *wildcard = strpbrk(text, "*?[");
    const char *cut = NULL;
    for (const char *at = wildcard; at && *at && !cut; at++) {
        bool has_class = *at == '[' && strstr(at, "[:");
        bool has_inner_stars = text_starts_with(at, "**") && at > text && !strchr("/*", at[-1]);
        if (text_starts_with(at, "/.."))
            cut = wildcard;
        else if (has_class || has_inner_stars)
            cut = at;
    }
    buffer_append(path, text, cut ? (size_t)(cut - text) : strlen(text));
    buffer_add(path, cut ? "*" : "");
}

static int deny_path(struct policy_builder *builder, const struct draft *draft)
{
    AUTO_BUFFER struct buffer path = {0};
    if (strlen(draft->text) > POLICY_MAX_RULE_LENGTH)
        return -EINVAL;
    widen_path(draft->text, &path);
    if (strcmp(path.data, draft->text) == 0 || try_rule(builder, draft, path.data) < 0)
        return -EINVAL;
    builder_warn(builder, "%s: stile has no pattern like \"%.80s\", and takes it as \"%.80s\"",
                 draft->source, draft->text, path.data);
    return 0;
}

static void warn_of_start(struct policy_builder *builder, const struct draft *draft)
{
    if (builder->claude->scope == SCOPE_USER && draft->optional && !draft->shown &&
        draft->text[0] == '*')
        builder_warn(builder,
                     "%s: in your own settings, \"%.80s\" starts in %s and not in the project; "
                     "start it with \"~/\", or write a Read() or Edit() rule under permissions",
                     draft->source, draft->text, builder->base);
}

int claude_add_rule(struct policy_builder *builder, const struct draft *draft)
{
    warn_of_start(builder, draft);
    if (try_rule(builder, draft, draft->text) == 0)
        return 0;
    if (builder->written_rules >= POLICY_MAX_RULES)
        return -EINVAL;
    switch (*draft->text ? draft->kind : RULE_IMPLICIT) {
    case RULE_DENY_DOMAIN:
        return deny_host(builder, draft);
    case RULE_DENY_WRITE:
    case RULE_DENY_DELETE:
    case RULE_DENY_READ:
    case RULE_SECRET:
        return deny_path(builder, draft);
    case RULE_DENY_ADDRESS:
    case RULE_DENY_VARIABLE:
        return -EINVAL;
    default:
        if (builder->claude->scope == SCOPE_PROJECT)
            return -EINVAL; /* which is passed over too, and counts as one of its faults */
        builder_warn(builder, "left out: %s: %s", draft->source, policy_builder_error(builder));
        return 0;
    }
}
