/* Reads one file in Claude Code's format. */
#include "policy/base/utf8.h"
#include "policy/claude/internal.h"

// NOLINTBEGIN(misc-no-recursion): objects nest as the table of keys does, two deep.

static int read_object(struct reading *reading, const char *parent, const struct json *object);

static void read_mode(struct reading *reading, const struct claude_key *key,
                      const struct json *value)
{
    struct claude *claude = reading->builder->claude;
    bool *field = (bool *)((char *)&claude->modes + key->detail);
    bool wanted = json_is_true(value);
    bool is_main = field == &claude->modes.enabled;
    if (is_main)
        claude->modes.own_sandbox_by = wanted ? reading_source(reading, value) : NULL;
    if (field == &claude->modes.allow_unsandboxed && claude->scope == SCOPE_USER)
        claude->retries_are_refused = !wanted;
    if (field == &claude->modes.allow_unsandboxed && claude->scope == SCOPE_PROJECT && wanted &&
        claude->retries_are_refused) {
        builder_warn(reading->builder, "%s: %s has no effect: your own settings make it false",
                     reading_source(reading, value), key->name);
        return;
    }
    if (claude_is_untrusted(claude) && *field != wanted) {
        /* An untrusted project may switch stile on, but not switch the user's prompts off. */
        if (is_main && wanted) {
            claude->modes.auto_allow = false;
        } else if (is_main || wanted) {
            claude_omit(reading, key->name, value);
            return;
        }
    }
    *field = wanted;
}

static int block_reads(struct reading *reading, const struct json *value)
{
    static const char *const folders[] = {"~",      "/home",      "/root", "/mnt",
                                          "/media", "/run/media", "/srv"};
    struct rule_spec spec = {RULE_DENY_READ, NULL, reading_source(reading, value),
                             .shown = value->key};
    struct policy_builder *builder = reading->builder;
    int error = 0;
    for (size_t i = !builder->home; !builder->claude->blocks_reads && i < COUNT_OF(folders); i++) {
        spec.text = folders[i];
        error = error ?: builder_add(builder, &spec);
    }
    builder->claude->blocks_reads = true;
    return error;
}

static int read_boolean(struct reading *reading, const struct claude_key *key,
                        const struct json *value)
{
    int error =
        reading_expect(reading, key->name, value, JSON_BOOLEAN, "true or false, without quotes");
    if (error < 0)
        return error;
    if (key->type == CLAUDE_MODE)
        read_mode(reading, key, value);
    else if (json_is_true(value) && key->type == CLAUDE_BLOCK_READS)
        return block_reads(reading, value);
    else if (json_is_true(value) && reading->builder->claude->scope != SCOPE_MANAGED)
        builder_warn(reading->builder, "%s: %s has no effect outside managed settings",
                     reading_source(reading, value), key->name);
    return 0;
}

int claude_add_command(struct reading *reading, claude_rules *rules, const char *pattern,
                       const struct json *item)
{
    struct policy_builder *builder = reading->builder;
    if (strlen(pattern) > POLICY_MAX_RULE_LENGTH)
        return reading_fail(reading, item->place, "this entry is longer than %d bytes",
                            POLICY_MAX_RULE_LENGTH);
    if (builder_count_rule(builder) < 0)
        return reading_fail(reading, item->place, "%s", policy_builder_error(builder));
    unsigned invisible = utf8_find_invisible(pattern);
    if (invisible)
        builder_warn(builder, "%s: \"%.80s\" matches only with the invisible U+%04X; retype it",
                     reading_source(reading, item), item->text, invisible);
    *ARRAY_ADD(*rules) = (struct claude_rule){arena_string(&builder->arena, pattern),
                                              arena_string(&builder->arena, item->text),
                                              reading_source(reading, item)};
    return 0;
}

static int read_excluded(struct reading *reading, const struct json *item)
{
    const char *text = item->text;
    if (*text && !strpbrk(text, " */"))
        builder_warn(reading->builder,
                     "%s: in excludedCommands, \"%.80s\" matches no command with arguments; for "
                     "those, write \"%.80s *\"",
                     reading_source(reading, item), text, text);
    return claude_add_command(reading, &reading->builder->claude->modes.excluded, text, item);
}

static int read_item(struct reading *reading, const struct claude_key *key, const struct json *item)
{
    struct claude *claude = reading->builder->claude;
    if (item->type == JSON_NULL)
        return 0;
    if (key->type == CLAUDE_PATHS || key->type == CLAUDE_HOSTS)
        return claude_read_entry(reading, key, item);
    int error = reading_expect(reading, key->name, item, JSON_STRING, "a list of strings");
    if (error < 0)
        return error;
    if (key->type == CLAUDE_RULES)
        return claude_read_rule(reading, key, item);
    const char *lock = claude->locks[LOCK_EXCLUDED];
    if (key->type == CLAUDE_EXCLUDED && lock && claude->scope != SCOPE_MANAGED) {
        builder_warn(reading->builder, "%s: left out \"%.80s\", since %s takes only managed ones",
                     reading_source(reading, item), item->text, lock);
        return 0;
    }
    if (claude_is_untrusted(claude)) {
        claude_omit(reading, key->name, item);
        return 0;
    }
    if (key->type == CLAUDE_FOLDERS)
        return claude_read_folder(reading, key, item);
    return read_excluded(reading, item);
}

static int read_value(struct reading *reading, const struct claude_key *key,
                      const struct json *value)
{
    int error = 0;
    switch (key->type) {
    case CLAUDE_SANDBOX:
        return reading_expect(reading, key->name, value, JSON_OBJECT, NULL)
                   ?: reading_section(reading, SECTION_TOP, value);
    case CLAUDE_PERMISSIONS:
        return reading_expect(reading, key->name, value, JSON_OBJECT, NULL)
                   ?: read_object(reading, key->name, value);
    case CLAUDE_MODE:
    case CLAUDE_LOCK:
    case CLAUDE_BLOCK_READS:
        return read_boolean(reading, key, value);
    case CLAUDE_EXCLUDED:
    case CLAUDE_RULES:
    case CLAUDE_PATHS:
    case CLAUDE_HOSTS:
    case CLAUDE_FOLDERS:
        READING_FOREACH(item, value)
            error = error ?: claude_tolerate(reading, read_item(reading, key, item));
        return error;
    case CLAUDE_IGNORED:
        return 0;
    }
    abort();
}

static bool only_loosens(const struct claude_key *key, const struct json *value)
{
    switch (key->type) {
    case CLAUDE_EXCLUDED:
    case CLAUDE_FOLDERS:
        return true;
    case CLAUDE_RULES:
    case CLAUDE_PATHS:
        return key->detail == LIST_ALLOW;
    case CLAUDE_MODE: /* stile is enabled unless that very key says otherwise */
        return json_is_true(value) || key->detail == offsetof(struct claude_modes, enabled);
    default:
        return false;
    }
}

/* Returns 1 if it handled the key, and 0 if that is neither in the table nor a typo for one. */
static int read_member(struct reading *reading, const char *parent, const struct json *member)
{
    const struct claude_key *key = claude_keys_find(parent, member->key);
    if (key)
        return member->type == JSON_NULL ? 1 : read_value(reading, key, member) ?: 1;
    if (!(key = claude_keys_guess(parent, member->key)))
        return 0;
    int error = reading_refuse_typo(reading, member, key->name,
                                    strcmp(key->parent, parent) == 0 ? NULL : key->parent);
    return only_loosens(key, member) ? claude_warn_skipped(reading->builder) ?: 1 : error;
}

static int refuse_stray(struct reading *reading, const struct json *member)
{
    const char *dot = strrchr(member->key, '.');
    const struct key *stray = keys_find_rules(dot ? dot + 1 : member->key);
    if (!stray)
        return 0;
    int error = reading_fail(reading, member->key_place,
                             "\"%.80s\" is misplaced in Claude Code's settings; put \"%s\" "
                             "under \"sandbox%s%s\"",
                             member->key, stray->name, stray->section == SECTION_TOP ? "" : ".",
                             keys_section_name(stray->section));
    return claude_tolerate_typo(reading, stray, member, error);
}

/* Reads an object outside `sandbox`. Unknown keys there are Claude Code's, and are skipped. */
static int read_object(struct reading *reading, const char *parent, const struct json *object)
{
    int error = 0;
    for (const struct json *member = object->first; !error && member; member = member->next) {
        if (json_is_remark(member->key))
            continue;
        int found = read_member(reading, parent, member) ?: refuse_stray(reading, member);
        error = claude_tolerate(reading, found < 0 ? found : 0);
    }
    return error;
}

// NOLINTEND(misc-no-recursion)

static int read_in_sandbox(struct reading *reading, enum section section, const struct json *member)
{
    AUTO_FREE char *parent =
        text_format("sandbox%s%s", section == SECTION_TOP ? "" : ".", keys_section_name(section));
    if (keys_find(section, member->key) && !claude_keys_find(parent, member->key))
        return 0;
    return read_member(reading, parent, member);
}

static const struct reading_dialect dialect = {read_in_sandbox, claude_add_rule, claude_read_mask,
                                               claude_tolerate, claude_tolerate_typo};

bool claude_is_format(const struct json *top)
{
    const struct json *schema = json_member(top, "$schema");
    for (const struct json *member = top->first; member; member = member->next) {
        const struct key *key = keys_find(SECTION_TOP, member->key);
        if (key && key->type == KEY_CLAUDE)
            return true;
    }
    return schema && schema->text && strstr(schema->text, "claude-code");
}

int claude_read(struct reading *reading, const struct json *top)
{
    struct policy_builder *builder = reading->builder;
    int error = claude_prepare(builder, builder->cwd);
    if (error < 0)
        return error;
    const struct claude *claude = builder->claude;
    reading->dialect = &dialect;
    builder->base = claude->scope == SCOPE_USER ? claude->places.user_folder : claude->places.root;
    error = read_object(reading, "", top);
    builder->base = NULL;
    if (claude->scope == SCOPE_GIVEN) /* such a file may be used alone, with no claude_finish */
        claude_keep_closed(builder);
    return error;
}
