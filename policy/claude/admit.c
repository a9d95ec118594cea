/* Which scope may set which of stile's keys. A key that is not known to tighten needs trust. */
#include "policy/base/quote.h"
#include "policy/claude/internal.h"

bool claude_is_untrusted(const struct claude *claude)
{
    return claude->scope == SCOPE_PROJECT && !claude->project.trusted;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as JSON_MAX_DEPTH.
static void describe(struct buffer *out, const struct json *value)
{
    if (value->type != JSON_ARRAY && value->type != JSON_OBJECT) {
        (value->type == JSON_STRING ? quote_json : buffer_add)(out, value->text ?: "null");
        return;
    }
    buffer_add_char(out, value->type == JSON_ARRAY ? '[' : '{');
    for (const struct json *item = value->first; item; item = item->next) {
        if (value->type == JSON_OBJECT) {
            quote_json(out, item->key);
            buffer_add(out, ": ");
        }
        describe(out, item);
        buffer_add(out, item->next ? ", " : "");
    }
    buffer_add_char(out, value->type == JSON_ARRAY ? ']' : '}');
}

void claude_omit(struct reading *reading, const char *key, const struct json *value)
{
    struct claude *claude = reading->builder->claude;
    READING_FOREACH(item, value) {
        if (item->type == JSON_NULL)
            continue;
        AUTO_BUFFER struct buffer text = {0};
        describe(&text, item);
        *ARRAY_ADD(claude->project.omissions) = (struct claude_omission){
            key, arena_string(&claude->arena, text.data), reading_source(reading, item)};
    }
}

static bool is_named(const struct key *key, const char *name)
{
    return strcmp(key->name, name) == 0;
}

static bool only_tightens(const struct key *key, const struct json *value)
{
    switch (key->type) {
    case KEY_SECTION:
    case KEY_CREDENTIALS:
    case KEY_STRING:
    case KEY_STRINGS:
    case KEY_BOOLEAN:
    case KEY_IGNORED:
    case KEY_UNSUPPORTED:
    case KEY_CLAUDE:
        return true;
    case KEY_PATHS:
    case KEY_WORDS:
        return key->detail == RULE_DENY_WRITE || key->detail == RULE_DENY_DELETE ||
               key->detail == RULE_DENY_READ || key->detail == RULE_BLANK_READ ||
               key->detail == RULE_DENY_DOMAIN || key->detail == RULE_DENY_ADDRESS ||
               key->detail == RULE_DENY_VARIABLE || url_rule_denies(key->detail);
    case KEY_SWITCH:
    case KEY_ALL_SOCKETS:
        return json_is_true(value) ==
               (is_named(key, "requireHostMatch") || is_named(key, "strictAllowlist") ||
                is_named(key, "downloadOnly"));
    case KEY_DEFAULT:
        return !json_is_text(value, "allow");
    default:
        return false;
    }
}

static bool is_proxy(const struct key *key)
{
    return key->type == KEY_PROXY_PORT || key->type == KEY_PARENT_PROXY;
}

static bool is_never_from_project(const struct key *key)
{
    return key->type == KEY_TLS || is_named(key, "disabled") || is_named(key, "strictAllowlist") ||
           is_named(key, "allowPlaintextInject");
}

/* Whether a value would undo what managed settings have laid down for files or for hosts. */
static bool escapes_management(const struct claude *claude, const struct key *key,
                               const struct json *value)
{
    if (claude->scope == SCOPE_MANAGED || only_tightens(key, value))
        return false;
    if (is_named(key, "disabled"))
        return claude->files_are_managed;
    if (key->type == KEY_PORTS)
        return claude->ports_are_managed;
    if (is_proxy(key) && claude->scope == SCOPE_PROJECT && claude->hosts_are_managed)
        return true;
    return claude->locks[LOCK_DOMAINS] && (is_proxy(key) || is_named(key, "requireHostMatch"));
}

static bool reaches_more_hosts(const struct key *key, const struct json *value)
{
    return is_proxy(key) || key->type == KEY_PORTS || is_named(key, "allowedDomains") ||
           (key->type == KEY_WORDS && url_rule_is_kind(key->detail) &&
            !url_rule_denies(key->detail)) ||
           (is_named(key, "requireHostMatch") && !json_is_true(value));
}

static bool warn_no_effect(struct reading *reading, const char *what, const struct json *value,
                           const char *why)
{
    builder_warn(reading->builder, "%s: %s has no effect: %s", reading_source(reading, value), what,
                 why);
    return false;
}

bool claude_admits(struct reading *reading, const struct key *key, const struct json *value)
{
    const struct claude *claude = reading->builder->claude;
    if (!claude)
        return true;
    if (claude->scope == SCOPE_PROJECT && is_never_from_project(key))
        return !json_is_text(value, "false") &&
               warn_no_effect(reading, key->name, value, "a project's file cannot set it");
    if (escapes_management(claude, key, value))
        return warn_no_effect(reading, key->name, value, "the managed settings rule it out");
    if (claude->scope == SCOPE_PROJECT && claude->hosts_are_strict &&
        reaches_more_hosts(key, value))
        return warn_no_effect(reading, key->name, value,
                              "strictAllowlist lets no project add a host");
    if (!claude_is_untrusted(claude) || only_tightens(key, value))
        return true;
    claude_omit(reading, key->name, value);
    return false;
}

int claude_warn_skipped(struct policy_builder *builder)
{
    builder_warn(builder, "left out: %s", policy_builder_error(builder));
    return 0;
}

int claude_tolerate(struct reading *reading, int error)
{
    struct policy_builder *builder = reading->builder;
    struct claude *claude = builder->claude;
    if (!claude || claude->scope != SCOPE_PROJECT)
        return error;
    if (builder->used.rules > CLAUDE_MAX_PROJECT_RULES)
        return builder_fail(builder, "%s: what follows a project's first %d rules", reading->name,
                            CLAUDE_MAX_PROJECT_RULES);
    claude->project_faults += error < 0;
    if (claude->project_faults > CLAUDE_MAX_PROJECT_FAULTS)
        return builder_fail(builder, "%s: what follows a project's first %d faults", reading->name,
                            CLAUDE_MAX_PROJECT_FAULTS);
    return error < 0 ? claude_warn_skipped(reading->builder) : 0;
}

int claude_tolerate_typo(struct reading *reading, const struct key *guess,
                         const struct json *member, int error)
{
    bool only_loosens = guess && guess->type != KEY_TLS && !only_tightens(guess, member);
    return only_loosens ? claude_warn_skipped(reading->builder) : error;
}
