/* The rules under `permissions` that bear on a command: Read, Edit, WebFetch and Bash. */
#include "policy/claude/internal.h"

#include <ctype.h>

/* Converts a gitignore pattern: a backslash quotes, and "**" is special only as a whole name. */
static void add_pattern(struct buffer *glob, const char *pattern)
{
    for (const char *at = pattern; *at; at++) {
        size_t stars = strspn(at, "*");
        if (stars) {
            bool alone = (at == pattern || at[-1] == '/') && (!at[stars] || at[stars] == '/');
            buffer_add(glob, alone && stars > 1 ? "**" : "*");
            at += stars - 1;
        } else if (*at == '\\' && at[1]) {
            at++;
            buffer_format(glob, strchr("*?[", *at) ? "[%c]" : "%c", *at);
        } else {
            buffer_add_char(glob, *at);
        }
    }
}

/* Whether it matches at any depth: a bare name does, and in a deny one before a double star. */
static bool matches_at_any_depth(const char *pattern, bool denies)
{
    size_t first = strcspn(pattern, "/");
    if (strspn(pattern, ".") == first && first <= 2)
        return false;
    const char *rest = pattern + first;
    return !rest[strspn(rest, "/")] || (denies && strcmp(rest, "/**") == 0);
}

/* Converts the path of a Read or Edit rule to a glob, and returns the folder that it starts in. */
static const char *respell(const struct policy_builder *builder, const char *pattern, bool denies,
                           struct buffer *glob)
{
    const char *base = builder->claude->places.root;
    size_t first = strcspn(pattern, "/");
    bool in_home = first && (strncmp(pattern, "~/", first + 1) == 0 || strcmp(pattern, "~") == 0 ||
                             text_starts_with(pattern, "$HOME/"));
    if (in_home || text_starts_with(pattern, "//")) {
        base = NULL;
    } else if (pattern[0] == '/') {
        base = builder->base;
        buffer_add(glob, ".");
    } else {
        buffer_add(glob, matches_at_any_depth(pattern, denies) ? "./**/" : "./");
    }
    add_pattern(glob, pattern);
    if (!denies && !text_ends_with(glob->data, "/**"))
        buffer_add(glob, "/**");
    return base;
}

static int add_from(struct reading *reading, const struct claude_key *key, const struct json *item,
                    struct rule_spec *spec, const char *base)
{
    struct policy_builder *builder = reading->builder;
    const char *usual = builder->base;
    spec->source = reading_source(reading, item);
    spec->shown = item->text;
    builder->base = base;
    int error = claude_add_rule(builder, spec);
    builder->base = usual;
    return error < 0 ? reading_locate(reading, key->name, item->place) : 0;
}

static int read_path(struct reading *reading, const struct claude_key *key, const struct json *item,
                     enum rule_kind kind, const char *pattern)
{
    const struct claude *claude = reading->builder->claude;
    if (pattern[0] == '!') {
        builder_warn(reading->builder, "%s: \"%s\" has no effect: stile does not negate patterns",
                     reading_source(reading, item), item->text);
        return 0;
    }
    AUTO_BUFFER struct buffer glob = {0};
    bool denies = kind != RULE_ALLOW_WRITE;
    const char *base = respell(reading->builder, pattern, denies, &glob);
    /* Such a grant adds nothing to that of the root, and must not reopen a denied file. */
    if (!denies && claude->root_is_writable && base == claude->places.root &&
        !strstr(glob.data, "/.."))
        return 0;
    if (!denies && claude_is_untrusted(claude)) {
        claude_omit(reading, "permissions.allow", item);
        return 0;
    }
    struct rule_spec spec = {kind, glob.data, .optional = true};
    const char *cwd = reading->builder->cwd;
    int error = add_from(reading, key, item, &spec, base);
    /* Claude Code starts this path in the working directory. Deny it there and in the root. */
    if (!error && denies && base && pattern[0] != '/' && strcmp(cwd, base) != 0)
        error = add_from(reading, key, item, &spec, cwd);
    return error;
}

static int read_domain(struct reading *reading, const struct claude_key *key,
                       const struct json *item, const char *host)
{
    struct rule_spec spec = {key->detail == LIST_DENY ? RULE_DENY_DOMAIN : RULE_ALLOW_DOMAIN, host};
    AUTO_BUFFER struct buffer why = {0};
    struct domain domain;
    const struct claude *claude = reading->builder->claude;
    /* The rule still applies to Claude Code's own WebFetch tool, so it needs no warning. */
    if (key->detail == LIST_ALLOW && claude->scope == SCOPE_PROJECT && claude->hosts_are_strict)
        return 0;
    if (key->detail == LIST_ALLOW && claude_is_untrusted(claude)) {
        claude_omit(reading, "permissions.allow", item);
        return 0;
    }
    if (key->detail == LIST_ALLOW && domain_parse(host, &domain, &why) < 0) {
        builder_warn(reading->builder, "%s: \"%s\" opens no host to commands: %s",
                     reading_source(reading, item), item->text, buffer_text(&why));
        return 0;
    }
    spec.source = reading_source(reading, item);
    if (claude_add_rule(reading->builder, &spec) < 0)
        return reading_locate(reading, key->name, item->place);
    return 0;
}

static char *trimmed(const char *text, size_t length)
{
    for (; length && *text == ' '; length--)
        text++;
    while (length && text[length - 1] == ' ')
        length--;
    return must(strndup(text, length));
}

static int read_parts(struct reading *reading, const struct claude_key *key,
                      const struct json *item, const char *tool, const char *inside)
{
    struct claude *claude = reading->builder->claude;
    bool denies = key->detail == LIST_DENY;
    if (strcmp(tool, "Bash") == 0 && key->detail != LIST_ALLOW)
        return claude_add_command(reading, denies ? &claude->modes.denied : &claude->modes.asked,
                                  *inside ? inside : "*", item);
    if (!*inside || key->detail == LIST_ASK ||
        (!denies && claude->locks[LOCK_PERMISSION_RULES] && claude->scope != SCOPE_MANAGED))
        return 0;
    if (strcmp(tool, "Edit") == 0)
        return read_path(reading, key, item, denies ? RULE_DENY_WRITE : RULE_ALLOW_WRITE, inside);
    if (strcmp(tool, "Read") == 0 && denies)
        return read_path(reading, key, item, RULE_DENY_READ, inside);
    if (strcmp(tool, "WebFetch") == 0 && text_starts_with(inside, "domain:")) {
        inside += strlen("domain:");
        return read_domain(reading, key, item, inside + strspn(inside, " "));
    }
    return 0;
}

/* The tools of MCP servers can be given with a star. */
static bool is_tool_name(const char *name)
{
    for (const char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("_-.:*", *at))
            return false;
    }
    return true;
}

int claude_read_rule(struct reading *reading, const struct claude_key *key, const struct json *item)
{
    static const char *const tools[] = {"Bash", "Edit", "Read", "WebFetch"};
    AUTO_FREE char *rule = trimmed(item->text, strlen(item->text));
    size_t name = strcspn(rule, "(");
    AUTO_FREE char *tool = trimmed(rule, name);
    bool is_whole = !rule[name] || text_ends_with(rule, ")");
    for (size_t i = 0; key->detail != LIST_ALLOW && i < COUNT_OF(tools); i++) {
        if (strcasecmp(tool, tools[i]) == 0 && (!is_whole || strcmp(tool, tools[i]) != 0))
            return reading_fail(reading, item->place,
                                "the rule \"%.80s\" would be lost; write it as \"%s(...)\"", rule,
                                tools[i]);
    }
    if (key->detail != LIST_ALLOW && (!is_whole || !is_tool_name(tool)))
        builder_warn(reading->builder,
                     "%s: \"%.80s\" has no effect, since it is not Tool or Tool(...); retype it",
                     reading_source(reading, item), item->text);
    if (!is_whole)
        return 0;
    AUTO_FREE char *inside =
        rule[name] ? trimmed(rule + name + 1, strlen(rule) - name - 2) : copy_string("");
    return read_parts(reading, key, item, tool, inside);
}

int claude_read_folder(struct reading *reading, const struct claude_key *key,
                       const struct json *item)
{
    struct rule_spec spec = {RULE_ALLOW_WRITE, item->text, .literal = true, .optional = true};
    return add_from(reading, key, item, &spec, reading->builder->claude->places.root);
}
