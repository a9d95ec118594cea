/*
 * Claude Code accepts entries that stile cannot express exactly. Such an allow is left out, and
 * such a deny is widened to the nearest one that stile can express.
 */
#include "policy/claude/internal.h"

#include <ctype.h>

/* The most that one of a project's rules may use of the builder's limits. */
enum {
    RULE_COMPONENTS = POLICY_MAX_COMPONENTS / CLAUDE_MAX_PROJECT_RULES,
    RULE_BYTES = POLICY_MAX_PATH_BYTES / CLAUDE_MAX_PROJECT_RULES,
};

/* Adds a rule, or leaves the builder as it was. */
static int try_rule(struct policy_builder *builder, const struct rule_spec *spec, const char *text)
{
    size_t clauses = builder->clauses.count;
    struct builder_usage before = builder->used;
    struct rule_spec respelled = *spec;
    respelled.text = text;
    int error = builder_add(builder, &respelled);
    /* A command can plant links that make one rule huge. That must not crowd out the next ones. */
    bool is_huge = builder->claude->scope == SCOPE_PROJECT &&
                   (builder->used.components - before.components > RULE_COMPONENTS ||
                    builder->used.path_bytes - before.path_bytes > RULE_BYTES);
    if (is_huge)
        builder_warn(builder,
                     "left out: %s: with its links, \"%.80s\" has more than %d components or %d "
                     "bytes",
                     spec->source, text, RULE_COMPONENTS, RULE_BYTES);
    if (is_huge || error < 0) {
        builder->clauses.count = clauses;
        before.rules = is_huge ? builder->used.rules : before.rules; /* a huge rule still counts */
        builder->used = before;
    }
    return is_huge ? 0 : error;
}

/* The host in an entry, without scheme, user, port or path. A non-ASCII label becomes "xn--*". */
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

static int deny_host(struct policy_builder *builder, const struct rule_spec *spec)
{
    AUTO_BUFFER struct buffer host = {0};
    widen_host(spec->text, &host);
    struct rule_spec wider = *spec;
    wider.kind = RULE_DENY_DOMAIN;
    wider.text = buffer_text(&host);
    if (strcasecmp(wider.text, spec->text) != 0)
        builder_warn(builder, "%s: \"%.80s\" is not a host, and is taken as \"%.80s\"",
                     spec->source, spec->text, wider.text);
    if (!domain_is_pattern(wider.text)) {
        if (try_rule(builder, &wider, wider.text) < 0)
            builder_warn(builder, "%s: \"%.80s\" matches no host", spec->source, wider.text);
        return 0;
    }
    int error = builder_count_rule(builder);
    if (error == 0)
        *ARRAY_ADD(builder->clauses) = builder_clause(builder, &wider);
    return error;
}

/* Treats "$X" and "~x" as plain names, and cuts an unsupported glob short with a star. */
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

static int deny_path(struct policy_builder *builder, const struct rule_spec *spec)
{
    AUTO_BUFFER struct buffer path = {0};
    if (strlen(spec->text) > POLICY_MAX_RULE_LENGTH)
        return -EINVAL;
    widen_path(spec->text, &path);
    if (strcmp(path.data, spec->text) == 0 || try_rule(builder, spec, path.data) < 0)
        return -EINVAL;
    builder_warn(builder, "%s: stile has no pattern like \"%.80s\", and takes it as \"%.80s\"",
                 spec->source, spec->text, path.data);
    return 0;
}

static void warn_of_start(struct policy_builder *builder, const struct rule_spec *spec)
{
    if (builder->claude->scope == SCOPE_USER && spec->optional && !spec->shown &&
        spec->text[0] == '*')
        builder_warn(builder,
                     "%s: in your own settings, \"%.80s\" starts in %s and not in the project; "
                     "start it with \"~/\", or write a Read() or Edit() rule under permissions",
                     spec->source, spec->text, builder->base);
}

int claude_add_rule(struct policy_builder *builder, const struct rule_spec *spec)
{
    warn_of_start(builder, spec);
    if (try_rule(builder, spec, spec->text) == 0)
        return 0;
    if (builder->used.rules >= POLICY_MAX_RULES)
        return -EINVAL;
    switch (*spec->text ? spec->kind : RULE_IMPLICIT) {
    case RULE_DENY_DOMAIN:
    case RULE_DENY_URL_READ:
    case RULE_DENY_URL_WRITE:
        return deny_host(builder, spec);
    case RULE_DENY_WRITE:
    case RULE_DENY_DELETE:
    case RULE_DENY_READ:
    case RULE_BLANK_READ:
    case RULE_SECRET:
        return deny_path(builder, spec);
    case RULE_ALLOW_URL_READ: /* these two also close the rest of their host */
    case RULE_ALLOW_URL_WRITE:
    case RULE_DENY_ADDRESS:
    case RULE_DENY_VARIABLE:
        return -EINVAL;
    default:
        if (builder->claude->scope == SCOPE_PROJECT)
            return -EINVAL; /* claude_tolerate skips it, and counts it as a fault */
        builder_warn(builder, "left out: %s: %s", spec->source, policy_builder_error(builder));
        return 0;
    }
}
