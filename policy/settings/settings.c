/* Reads settings in stile's own format, which is srt's, by the table of keys. */
#include "policy/presets/presets.h"
#include "policy/settings/reading.h"

enum {
    MAX_UNKNOWN_KEYS = 1000,
};

// NOLINTBEGIN(misc-no-recursion): sections nest as the table of keys does, three deep.

static int read_path(struct reading *reading, const struct key *key, const struct json *item)
{
    if (item->type != JSON_OBJECT)
        return reading_expect(reading, key->name, item, JSON_STRING,
                              "a list of paths in double quotes")
                   ?: reading_add_rule(reading, key, key->detail, item, false);
    int error = reading_section(reading, SECTION_PATH, item);
    if (error < 0)
        return error;
    const struct json *path = json_member(item, "path");
    if (!path)
        return reading_fail(reading, item->place, "this entry of %s needs a \"path\"", key->name);
    return reading_add_rule(reading, key, key->detail, path,
                            json_is_true(json_member(item, "literal")));
}

static int read_credential(struct reading *reading, const struct key *key, const struct json *item)
{
    bool is_file = key->detail == SECTION_FILE;
    const char *form = is_file ? "entries like {\"path\": \"~/.netrc\", \"mode\": \"deny\"}"
                               : "entries like {\"name\": \"API_TOKEN\", \"mode\": \"deny\"}";
    int error = reading_expect(reading, key->name, item, JSON_OBJECT, form)
                    ?: reading_section(reading, key->detail, item);
    if (error < 0)
        return error;
    const struct json *subject = json_member(item, is_file ? "path" : "name");
    const struct json *mode = json_member(item, "mode");
    if (!subject || !mode)
        return reading_fail(reading, item->place, "this entry is incomplete; %s takes %s",
                            key->name, form);
    if (strcmp(mode->text, "mask") == 0)
        return (reading->dialect ? reading->dialect->read_mask : reading_mask)(reading, key->detail,
                                                                               item);
    if (strcmp(mode->text, "deny") != 0)
        return reading_fail(reading, mode->place,
                            "unknown mode \"%.80s\"; write \"deny\" or \"mask\"", mode->text);
    return reading_add_rule(reading, key, is_file ? RULE_SECRET : RULE_DENY_VARIABLE, subject,
                            json_is_true(json_member(item, "literal")));
}

static int read_preset(struct reading *reading, const struct json *item)
{
    if (reading->dialect)
        return reading_fail(reading, item->place,
                            "Claude Code's settings cannot name a preset; use --preset, or 'stile "
                            "setup claude --preset'");
    const struct preset *preset = preset_find(item->text);
    if (!preset)
        return reading_fail(reading, item->place,
                            "there is no preset \"%.80s\"; write one that --preset takes",
                            item->text);
    reading->builder->switches.presets |= 1U << (preset - presets);
    return 0;
}

static int read_item(struct reading *reading, const struct key *key, const struct json *item)
{
    if (item->type == JSON_NULL && key->type != KEY_STRINGS)
        return 0;
    if (key->type == KEY_PATHS)
        return read_path(reading, key, item);
    if (key->type == KEY_CREDENTIALS)
        return read_credential(reading, key, item);
    if (key->type == KEY_WORDS && url_rule_is_kind(key->detail) && item->type == JSON_OBJECT)
        return reading_request_rule(reading, key, item);
    int error = 0;
    if (key->type != KEY_PORTS)
        error = reading_expect(reading, key->name, item, JSON_STRING, "a list of strings");
    else if (item->type != JSON_STRING)
        error = reading_expect(reading, key->name, item, JSON_NUMBER, "a list of port numbers");
    if (error < 0 || key->type == KEY_STRINGS)
        return error;
    return key->type == KEY_PRESETS ? read_preset(reading, item)
                                    : reading_add_rule(reading, key, key->detail, item, false);
}

static int read_list(struct reading *reading, const struct key *key, const struct json *list)
{
    READING_FOREACH(item, list) {
        int error = read_item(reading, key, item);
        if (reading->dialect && key->type != KEY_STRINGS)
            error = reading->dialect->tolerate(reading, error);
        if (error < 0)
            return error;
    }
    return 0;
}

static int read_reason(struct reading *reading, const struct key *key, const struct json *member)
{
    int error = reading_expect(reading, key->name, member, JSON_STRING, "a string for each entry");
    if (!error && strlen(member->text) > POLICY_MAX_RULE_LENGTH)
        return reading_fail(reading, member->place, "this reason is longer than %d bytes",
                            POLICY_MAX_RULE_LENGTH);
    if (!error && builder_add_reason(reading->builder, member->key, member->text) < 0)
        return reading_locate(reading, key->name, member->key_place);
    return error;
}

static int read_muting(struct reading *reading, const struct key *key, const struct json *member)
{
    struct policy_builder *builder = reading->builder;
    const char *command = arena_string(&builder->arena, member->key);
    READING_FOREACH(item, member) {
        if (item->type == JSON_NULL)
            continue;
        if (reading_expect(reading, key->name, item, JSON_STRING,
                           "a list of strings for each command") < 0)
            return -EINVAL;
        if (builder_count_rule(builder) < 0)
            return reading_locate(reading, key->name, item->place);
        const char *target = arena_string(&builder->arena, item->text);
        *ARRAY_ADD(builder->mutings) = (struct muting){command, target};
    }
    return 0;
}

/* Reads an object whose keys the user chooses. */
static int read_pairs(struct reading *reading, const struct key *key, const struct json *object)
{
    int error = reading_expect(reading, key->name, object, JSON_OBJECT, NULL);
    for (const struct json *member = object->first; !error && member; member = member->next) {
        if (member->type != JSON_NULL && !json_is_remark(member->key))
            error = (key->type == KEY_REASONS ? read_reason : read_muting)(reading, key, member);
    }
    return error;
}

static int read_switch(struct reading *reading, const struct key *key, const struct json *value)
{
    struct policy_builder *builder = reading->builder;
    int error =
        reading_expect(reading, key->name, value, JSON_BOOLEAN, "true or false, without quotes");
    if (error < 0)
        return error;
    if (key->type == KEY_ALL_SOCKETS) {
        builder->all_sockets_by = json_is_true(value) ? reading_source(reading, value) : NULL;
        return 0;
    }
    bool *field = (bool *)((char *)&builder->switches + key->detail);
    /* Like a deny, downloadOnly holds against every later file. */
    *field = json_is_true(value) || (*field && field == &builder->switches.download_only);
    builder->switches.has_report_reads |= field == &builder->switches.report_reads;
    if (field == &builder->switches.files_disabled)
        builder->disabled_by = reading_source(reading, value);
    return 0;
}

static int read_limit(struct reading *reading, const struct key *key, const struct json *value)
{
    const char *text = value->type == JSON_NUMBER || value->type == JSON_STRING ? value->text : "";
    int error = limit_parse(key->detail, text, &reading->builder->limits[key->detail]);
    if (error == -ERANGE)
        return reading_fail(reading, value->place, "%s is too large; leave it out for no limit",
                            key->name);
    return error < 0 ? reading_fail(reading, value->place, "%s takes %s", key->name,
                                    limit_form(key->detail))
                     : 0;
}

static int read_default(struct reading *reading, const struct key *key, const struct json *value)
{
    const char *text = value->type == JSON_STRING ? value->text : "";
    if (key->section != SECTION_FILESYSTEM && strcmp(text, "deny") == 0)
        return 0;
    if (key->section != SECTION_FILESYSTEM)
        return reading_fail(
            reading, value->place,
            "here default takes only \"deny\"; \"allow\" goes under \"filesystem\"");
    bool allow = strcmp(text, "allow") == 0;
    if (!allow && strcmp(text, "deny") != 0)
        return reading_fail(reading, value->place, "default takes \"allow\" or \"deny\"");
    reading->builder->default_allow_by = allow ? reading_source(reading, value) : NULL;
    return 0;
}

static int refuse_unsupported(struct reading *reading, const struct key *key,
                              const struct json *value)
{
    if ((value->type == JSON_BOOLEAN && !json_is_true(value)) ||
        (value->type == JSON_ARRAY && !value->first))
        return 0;
    return reading_fail(
        reading, value->key_place,
        "stile does not implement %s%s%s, and will not run with less protection than was "
        "asked for; remove it",
        keys_section_name(key->section), key->section == SECTION_REQUEST ? "'s " : ".", key->name);
}

static int read_value(struct reading *reading, const struct key *key, const struct json *value)
{
    switch (key->type) {
    case KEY_SECTION:
        return reading_expect(reading, key->name, value, JSON_OBJECT, NULL)
                   ?: reading_section(reading, key->detail, value);
    case KEY_PATHS:
    case KEY_WORDS:
    case KEY_PORTS:
    case KEY_CREDENTIALS:
    case KEY_STRINGS:
    case KEY_PRESETS:
        return read_list(reading, key, value);
    case KEY_SWITCH:
    case KEY_ALL_SOCKETS:
        return read_switch(reading, key, value);
    case KEY_LIMIT:
        return read_limit(reading, key, value);
    case KEY_DEFAULT:
        return read_default(reading, key, value);
    case KEY_REASONS:
    case KEY_MUTINGS:
        return read_pairs(reading, key, value);
    case KEY_PROXY_PORT:
        return reading_proxy_port(reading, key, value);
    case KEY_PARENT_PROXY:
        return reading_parent_proxy(reading, key, value);
    case KEY_TLS:
        return reading_tls(reading, key, value);
    case KEY_STRING:
        return reading_expect(reading, key->name, value, JSON_STRING, NULL);
    case KEY_BOOLEAN:
        return reading_expect(reading, key->name, value, JSON_BOOLEAN, NULL);
    case KEY_IGNORED:
        return 0;
    case KEY_UNSUPPORTED:
        return refuse_unsupported(reading, key, value);
    case KEY_CLAUDE:
        return reading_fail(reading, value->key_place,
                            "\"%s\" is misplaced; put it at the top level", key->name);
    }
    abort();
}

static int read_unknown(struct reading *reading, enum section section, const struct json *member)
{
    struct json_place place = member->key_place;
    if (++reading->unknown_keys > MAX_UNKNOWN_KEYS)
        return reading_fail(reading, place,
                            "there are more than %d unknown keys; is this the right file?",
                            MAX_UNKNOWN_KEYS);
    const struct key *guess = keys_guess(section, member->key);
    if (guess && guess->section != section && guess->section == SECTION_TOP && reading->dialect)
        return reading_fail(reading, place,
                            "\"%.80s\" is misplaced; put \"%s\" directly under \"sandbox\"",
                            member->key, guess->name);
    if (guess)
        return reading_refuse_typo(reading, member, guess->name,
                                   guess->section == section ? NULL
                                                             : keys_section_name(guess->section));
    if (keys_sounds_restricting(member->key))
        return reading_fail(reading, place,
                            "unknown key \"%.80s\" looks like a restriction, which stile could not "
                            "enforce; correct or remove it",
                            member->key);
    JSON_FOREACH(stray, member, JSON_OBJECT) {
        if (keys_find_rules(stray->key))
            return reading_fail(reading, place,
                                "unknown key \"%.80s\" holds \"%s\", which would be lost; rules "
                                "go under a top-level \"filesystem\" or \"network\"",
                                member->key, stray->key);
    }
    builder_warn(reading->builder, "%s:%u:%u: unknown key \"%.80s\" has no effect", reading->name,
                 place.line, place.column, member->key);
    return 0;
}

static int read_member(struct reading *reading, enum section section, const struct key *key,
                       const struct json *member)
{
    if (key && (member->type == JSON_NULL || !reading->admits(reading, key, member)))
        return 0;
    if (key)
        return read_value(reading, key, member);
    int error = read_unknown(reading, section, member);
    if (error < 0 && reading->dialect)
        return reading->dialect->tolerate_unknown(reading, keys_guess(section, member->key), member,
                                                  error);
    return error;
}

int reading_section(struct reading *reading, enum section section, const struct json *object)
{
    const struct reading_dialect *dialect = reading->dialect;
    int error = 0;
    for (const struct json *member = object->first; !error && member; member = member->next) {
        if (json_is_remark(member->key))
            continue;
        const struct key *key = keys_find(section, member->key);
        int result = dialect ? dialect->read_member(reading, section, member) : 0;
        error = result > 0 ? 0 : result ?: read_member(reading, section, key, member);
        /* A bad field spoils its whole entry, so that error is left to read_list. */
        if (dialect && (!key || section <= SECTION_CREDENTIALS))
            error = dialect->tolerate(reading, error);
    }
    return error;
}

// NOLINTEND(misc-no-recursion)
