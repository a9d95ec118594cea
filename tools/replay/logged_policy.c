#include "tools/replay/logged_policy.h"

#include "policy/rules/builder.h"
#include "policy/rules/logged.h"
#include "tools/records/record.h"
#include "tools/records/scan.h"

/* The strings of the builder's clauses point into the text that is scanned. */
struct reading {
    struct line_scan scan;
    struct policy_builder *builder;
    struct clause clause; /* the one being read */
    const char *kind;
    uint32_t absent;
};

typedef bool member_reader(struct reading *reading, const char *key);

static bool read_object(struct reading *reading, member_reader *read_member)
{
    struct line_scan *scan = &reading->scan;
    if (!line_take(scan, '{'))
        return false;
    if (line_take(scan, '}'))
        return true;
    do {
        const char *key = line_string(scan);
        if (!key || !line_take(scan, ':') || !read_member(reading, key))
            return false;
    } while (line_take(scan, ','));
    return line_take(scan, '}');
}

static bool *flag_in(void *structure, const struct logged_flag *flag)
{
    return (bool *)((char *)structure + flag->offset);
}

/* Skips a member that is not in the table. */
static bool read_flag(struct reading *reading, const char *key, const struct logged_flag *flag,
                      void *structure)
{
    while (flag->name && strcmp(flag->name, key) != 0)
        flag++;
    if (!flag->name)
        return line_skip(&reading->scan);
    const char *word = line_word(&reading->scan);
    *flag_in(structure, flag) = word && word[0] == 't';
    return word && (word[0] == 't' || word[0] == 'f');
}

static bool read_count(struct reading *reading, uint32_t *count)
{
    const char *word = line_word(&reading->scan);
    char *end = NULL;
    unsigned long value = word ? strtoul(word, &end, 10) : 0;
    *count = (uint32_t)value;
    return end == reading->scan.at && value <= UINT32_MAX;
}

static bool read_switch(struct reading *reading, const char *key)
{
    return read_flag(reading, key, logged_switches, &reading->builder->switches);
}

static bool read_clause_member(struct reading *reading, const char *key)
{
    struct clause *clause = &reading->clause;
    const struct {
        const char *key;
        const char **value;
    } texts[] = {{"kind", &reading->kind},
                 {"text", &clause->rule.text},
                 {"source", &clause->rule.source},
                 {"path", &clause->rule.path},
                 {"pattern", &clause->pattern}};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (strcmp(key, texts[i].key) == 0)
            return (*texts[i].value = line_string(&reading->scan));
    }
    if (strcmp(key, "absent") == 0)
        return read_count(reading, &reading->absent);
    if (strcmp(key, "weight") == 0)
        return read_count(reading, &clause->weight);
    return read_flag(reading, key, logged_clause_flags, clause);
}

static bool is_sound_path(const char *path)
{
    return record_path_is_resolved(path) && !paths_has_long_name(path);
}

/* A log is input like any other, and the matcher relies on what the builder would have checked. */
static bool add_path_clause(struct reading *reading)
{
    struct clause *clause = &reading->clause;
    const char *path = clause->rule.path, *pattern = clause->pattern;
    bool is_abstract = !path && clause->rule.kind == RULE_ALLOW_SOCKET && pattern;
    if (!is_abstract && (!path || !is_sound_path(path) ||
                         (pattern && (!pattern[0] || !pattern[1] || !is_sound_path(pattern)))))
        return false;
    clause->depth = path ? paths_depth(path) : 0;
    clause->existing = clause->depth - reading->absent;
    *ARRAY_ADD(reading->builder->clauses) = *clause;
    return reading->absent <= clause->depth;
}

static bool read_clause(struct reading *reading)
{
    struct rule *rule = &reading->clause.rule;
    reading->clause = (struct clause){0};
    reading->kind = NULL;
    reading->absent = 0;
    if (!read_object(reading, read_clause_member) || !reading->kind || !rule->text || !rule->source)
        return false;
    rule->kind = RULE_IMPLICIT + 1;
    while (rule->kind < RULE_KIND_COUNT && strcmp(logged_kind_name(rule->kind), reading->kind) != 0)
        rule->kind++;
    if (rule->kind == RULE_KIND_COUNT) {
        builder_fail(reading->builder, "\"%s\" is no kind of rule; use a newer stile",
                     reading->kind);
        return false;
    }
    if (rule->kind == RULE_ALLOW_VARIABLE || rule->kind == RULE_DENY_VARIABLE)
        return true; /* they judge no call */
    if (rule->kind <= RULE_PRIVATE || rule->kind == RULE_ALLOW_SOCKET)
        return add_path_clause(reading);
    struct rule_spec spec = {rule->kind, rule->text, rule->source, .built_in = true};
    return builder_add(reading->builder, &spec) == 0;
}

static bool read_missing_store(struct reading *reading)
{
    struct policy_builder *builder = reading->builder;
    const char *text = line_string(&reading->scan);
    if (!text || !text_starts_with(text, "~/") || !builder->home)
        return false;
    AUTO_FREE char *path = text_format("%s%s", builder->home, text + 1);
    struct rule rule = {RULE_DENY_READ, text, PROFILE_SOURCE, arena_string(&builder->arena, path),
                        .is_missing = true};
    reading->clause = (struct clause){rule, .optional = true, .is_store = true};
    reading->absent = 0;
    return add_path_clause(reading);
}

static bool read_list(struct reading *reading, bool (*read_item)(struct reading *reading))
{
    struct line_scan *scan = &reading->scan;
    if (!line_take(scan, '['))
        return false;
    if (line_take(scan, ']'))
        return true;
    do {
        if (!read_item(reading))
            return false;
    } while (line_take(scan, ','));
    return line_take(scan, ']');
}

static bool read_policy_member(struct reading *reading, const char *key)
{
    if (strcmp(key, "switches") == 0)
        return read_object(reading, read_switch);
    if (strcmp(key, "rules") == 0)
        return read_list(reading, read_clause);
    if (strcmp(key, "missing_stores") == 0)
        return read_list(reading, read_missing_store);
    return line_skip(&reading->scan);
}

static void add_policy(struct policy_builder *builder, const struct policy *added)
{
    struct policy_switches more = added->switches;
    bool requires_match = builder->switches.require_host_match && more.require_host_match;
    for (const struct logged_flag *flag = logged_switches; flag->name; flag++)
        *flag_in(&builder->switches, flag) |= *flag_in(&more, flag);
    builder->switches.require_host_match = requires_match;
    for (size_t i = 0; i < added->clause_count; i++)
        *ARRAY_ADD(builder->clauses) = added->clauses[i];
}

int logged_policy_compile(const struct logged_policy *logged, struct policy **policy,
                          struct buffer *why)
{
    AUTO_FREE char *text = copy_string(logged->json);
    struct policy_builder *builder = policy_builder_new(logged->cwd, NULL);
    builder->home = logged->home; /* it was resolved on the machine that wrote the log */
    builder->switches = (struct policy_switches){0};
    struct reading reading = {{text}, builder};
    int error = read_object(&reading, read_policy_member) ? 0 : -EINVAL;
    if (error == 0 && logged->added)
        add_policy(builder, logged->added);
    if (error == 0)
        error = policy_compile(builder, policy);
    if (error < 0)
        buffer_add(why, builder->error.length ? builder->error.data : "they are damaged");
    policy_builder_free(builder);
    return error;
}
