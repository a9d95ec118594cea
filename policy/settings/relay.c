/* Reads the keys of proxies, TLS termination and masks. */
#include "policy/settings/reading.h"

#include <sys/stat.h>

int reading_proxy_port(struct reading *reading, const struct key *key, const struct json *value)
{
    if (value->type != JSON_STRING &&
        reading_expect(reading, key->name, value, JSON_NUMBER, "a port number") < 0)
        return -EINVAL;
    int error = reading_add_rule(reading, key, RULE_ALLOW_PORT, value, false);
    int port = domain_parse_port(value->text);
    if (error == 0 && port > 0)
        *(int *)((char *)&reading->builder->relay + key->detail) = port;
    return error;
}

static void keep_text(struct reading *reading, const struct json *value, const char **field)
{
    if (value)
        *field = arena_string(&reading->builder->arena, value->text);
}

static bool has_credentials(const struct json *url)
{
    return url && strchr(url->text, '@');
}

/* Hides the settings file from the run, unless it is no regular file. */
static int hide_own_file(struct reading *reading, const struct json *cause)
{
    AUTO_FREE char *path = path_absolute(reading->builder->cwd, reading->name);
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    struct rule_spec spec = {RULE_SECRET, path, reading_source(reading, cause), .literal = true,
                             .built_in = true};
    spec.advice = "it holds a proxy's password";
    return builder_add(reading->builder, &spec);
}

int reading_parent_proxy(struct reading *reading, const struct key *key, const struct json *value)
{
    struct policy_relay *relay = &reading->builder->relay;
    const char *form = "an object like {\"https\": \"http://proxy.example.com:3128\"}";
    int error = reading_expect(reading, key->name, value, JSON_OBJECT, form)
                    ?: reading_section(reading, SECTION_PROXY, value);
    if (error < 0)
        return error;
    keep_text(reading, json_member(value, "http"), &relay->parent_http);
    keep_text(reading, json_member(value, "https"), &relay->parent_https);

    const struct json *list = json_member(value, "noProxy");
    AUTO_BUFFER struct buffer joined = {0};
    READING_FOREACH(item, list)
        buffer_format(&joined, joined.length ? ",%s" : "%s", item->text);
    if (list)
        relay->no_proxy = arena_string(&reading->builder->arena, buffer_text(&joined));
    if (has_credentials(json_member(value, "http")) || has_credentials(json_member(value, "https")))
        return hide_own_file(reading, value);
    return 0;
}

/* Checks the text of a value, and keeps it in the form that the policy holds. */
typedef int word_reader(struct policy_builder *builder, const char *text, const char **word);

static int read_domain(struct policy_builder *builder, const char *text, const char **word)
{
    struct domain domain;
    int error = builder_parse_domain(builder, text, &domain);
    if (error == 0)
        *word = arena_string(&builder->arena, text);
    return error;
}

static int read_word(struct reading *reading, const struct json *member, const struct json *item,
                     word_reader *read, const char **word)
{
    if (read(reading->builder, item->text, word) == 0)
        return 0;
    return reading_locate(reading, member->key, item->place);
}

/* Adds the items of a KEY_STRINGS member, which may be absent, to those of earlier files. */
static int add_words(struct reading *reading, const struct json *list, word_reader *read,
                     struct policy_words *words)
{
    const char *items[POLICY_MAX_WORDS] = {0};
    size_t count = 0;
    for (; count < words->count; count++)
        items[count] = words->items[count];
    READING_FOREACH(item, list) {
        if (count == POLICY_MAX_WORDS)
            return reading_fail(reading, item->place, "%s has more than %d entries; use fewer",
                                list->key, POLICY_MAX_WORDS);
        if (read_word(reading, list, item, read, &items[count++]) < 0)
            return -EINVAL;
    }
    words->items = arena_allocate(&reading->builder->arena, count * sizeof(*items));
    for (words->count = 0; words->count < count; words->count++)
        words->items[words->count] = items[words->count];
    return 0;
}

static int read_authority(struct reading *reading, const struct key *key, const struct json *value)
{
    struct policy_relay *relay = &reading->builder->relay;
    const struct json *cert = json_member(value, "caCertPath");
    const struct json *secret = json_member(value, "caKeyPath");
    if (!cert && !secret)
        return 0;
    if (!cert || !secret)
        return reading_fail(reading, value->place,
                            "caCertPath and caKeyPath go together; give both, or neither to have "
                            "a CA made for each run");
    return read_word(reading, cert, cert, paths_make_absolute, &relay->ca_cert_path)
               ?: read_word(reading, secret, secret, paths_make_absolute, &relay->ca_key_path)
                      ?: reading_add_rule(reading, key, RULE_SECRET, secret, true);
}

/* A run that could write these files would choose whom later runs trust. */
static int guard_trust(struct reading *reading, const struct key *key, const struct json *value)
{
    static const char *const names[] = {"caCertPath", "caKeyPath", "extraCaCertPaths"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct json *list = json_member(value, names[i]);
        READING_FOREACH(item, list)
            if (reading_add_rule(reading, key, RULE_DENY_WRITE, item, true) < 0)
                return -EINVAL;
    }
    return 0;
}

/* Claude Code skips a missing CA file. That is safe, since it then trusts fewer authorities. */
static void skip_missing_authorities(struct reading *reading, const struct json *value)
{
    struct policy_words *paths = &reading->builder->relay.extra_ca_paths;
    size_t kept = 0;
    for (size_t i = 0; i < paths->count; i++) {
        if (access(paths->items[i], F_OK) == 0)
            paths->items[kept++] = paths->items[i];
        else
            builder_warn(reading->builder, "left out: %s: extraCaCertPaths: %s: %s",
                         reading_source(reading, value), paths->items[i], strerror(errno));
    }
    paths->count = kept;
}

int reading_tls(struct reading *reading, const struct key *key, const struct json *value)
{
    struct policy_relay *relay = &reading->builder->relay;
    if (value->type == JSON_BOOLEAN) {
        relay->terminates_tls = json_is_true(value);
        return 0;
    }
    int error =
        reading_expect(reading, key->name, value, JSON_OBJECT, "an object, which may be empty");
    if (error < 0 || (error = reading_section(reading, SECTION_TLS, value)) < 0 ||
        (error = read_authority(reading, key, value)) < 0 ||
        (error = guard_trust(reading, key, value)) < 0)
        return error;
    relay->terminates_tls = true;
    error = add_words(reading, json_member(value, "excludeDomains"), read_domain,
                      &relay->excluded_domains)
                ?: add_words(reading, json_member(value, "extraCaCertPaths"), paths_make_absolute,
                             &relay->extra_ca_paths);
    if (error == 0 && reading->dialect)
        skip_missing_authorities(reading, value);
    return error;
}

static int read_no_match(struct reading *reading, const struct json *value,
                         enum policy_no_match *choice)
{
    static const char *const names[] = {
        [NO_MATCH_ERROR] = "error", [NO_MATCH_WARN] = "warn", [NO_MATCH_DENY] = "deny"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (json_is_text(value, names[i])) {
            *choice = (enum policy_no_match)i;
            return 0;
        }
    }
    return value ? reading_fail(reading, value->place,
                                "onExtractNoMatch takes \"error\", \"warn\" or \"deny\"")
                 : 0;
}

/* These go into a request's signature, which no swap of the stand-in can put right. */
static bool is_aws_key(const struct policy_mask *mask)
{
    const char *name = mask->variable;
    return name ? strcmp(name, "AWS_SECRET_ACCESS_KEY") == 0 ||
                      strcmp(name, "AWS_ACCESS_KEY_ID") == 0 ||
                      strcmp(name, "AWS_SESSION_TOKEN") == 0
                : text_ends_with(mask->path, "/.aws/credentials");
}

int reading_mask(struct reading *reading, enum section section, const struct json *entry)
{
    struct policy_builder *builder = reading->builder;
    struct policy_relay *relay = &builder->relay;
    if (relay->mask_count == POLICY_MAX_MASKS)
        return reading_fail(reading, entry->place, "there are more than %d masks; use fewer",
                            POLICY_MAX_MASKS);
    const struct json *hosts = json_member(entry, "injectHosts");
    const struct json *subject = json_member(entry, section == SECTION_FILE ? "path" : "name");
    struct policy_mask mask = {.has_hosts = hosts, .source = reading_source(reading, entry)};
    keep_text(reading, json_member(entry, "extract"), &mask.extract);
    int error = section == SECTION_FILE
                    ? read_word(reading, subject, subject, paths_make_absolute, &mask.path)
                    : read_word(reading, subject, subject, builder_keep_variable, &mask.variable);
    error = error ?: add_words(reading, hosts, read_domain, &mask.hosts);
    error =
        error ?: read_no_match(reading, json_member(entry, "onExtractNoMatch"), &mask.on_no_match);
    if (error < 0)
        return error;
    if (is_aws_key(&mask))
        builder_warn(builder,
                     "%s: %s is masked, but requests are not re-signed, so AWS will refuse them; "
                     "give the run a short-lived key instead",
                     mask.source, mask.variable ?: mask.path);
    if (!relay->masks)
        relay->masks = arena_allocate(&builder->arena, POLICY_MAX_MASKS * sizeof(mask));
    relay->masks[relay->mask_count++] = mask;
    return 0;
}
