/* An evaluator that tries every rule on every path, with fnmatch. It needs only the C library. */
#include "bench/replay/precedence.h"

#include <fnmatch.h>
#include <stdlib.h>

struct path {
    char **parts; /* one allocation, with their text */
    size_t count;
};

struct naive_rule {
    struct ranked_rule ranked;
    struct path path;
};

struct naive {
    bool is_isolated, has_throwaway;
    size_t count;
    struct naive_rule rules[];
};

struct naive_hosts {
    const struct host_rule *rules;
    size_t count;
};

static void *resize(void *old, size_t size)
{
    void *memory = realloc(old, size);
    if (!memory)
        abort();
    return memory;
}

static struct path split(const char *start, const char *rest)
{
    size_t size = strlen(start) + strlen(rest) + 2;
    struct path path = {resize(NULL, size * sizeof(char *) + size)};
    char *text = (char *)(path.parts + size);
    stpcpy(stpcpy(stpcpy(text, start), "/"), rest);
    for (char *part; (part = strsep(&text, "/"));) {
        if (*part)
            path.parts[path.count++] = part;
    }
    return path;
}

/* Whether the rule's components from `at` to `end` match all of `parts`. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool fits(const struct naive_rule *rule, size_t at, size_t end, char **parts, size_t count)
{
    if (at == end)
        return !count;
    const char *wanted = rule->path.parts[at];
    bool is_literal = at < rule->ranked.literal, folds = rule->ranked.is_deny;
    if (!is_literal && !strcmp(wanted, "**"))
        return fits(rule, at + 1, end, parts, count) ||
               (count && fits(rule, at, end, parts + 1, count - 1));
    if (!count)
        return false;
    int differs = is_literal ? (folds ? strcasecmp : strcmp)(wanted, *parts)
                             : fnmatch(wanted, *parts, FNM_NOESCAPE | (folds ? FNM_CASEFOLD : 0));
    return !differs && fits(rule, at + 1, end, parts + 1, count - 1);
}

static bool matches(const struct naive_rule *rule, const struct path *path, size_t depth)
{
    return (rule->ranked.is_glob ? depth >= rule->ranked.literal : depth == rule->ranked.literal) &&
           fits(rule, 0, rule->path.count, path->parts, depth);
}

static bool starts_with(const struct naive_rule *rule, const struct path *path)
{
    return path->count <= rule->ranked.literal &&
           fits(rule, 0, path->count, path->parts, path->count);
}

static bool allows(const void *state, enum access access, const char *text)
{
    const struct naive *naive = state;
    struct path path = split(text, "");
    struct findings found = {path.count, .is_isolated = naive->is_isolated};
    struct hit *hits = NULL;
    for (const struct naive_rule *rule = naive->rules; rule < naive->rules + naive->count; rule++) {
        if ((access == ACCESS_MKDIR || access == ACCESS_SYMLINK) && starts_with(rule, &path))
            precedence_note_below(&found.below, &rule->ranked, path.count);
        if (!naive->has_throwaway && !precedence_needs(&rule->ranked, access))
            continue;
        for (size_t depth = rule->ranked.literal; depth <= path.count; depth++) {
            if (matches(rule, &path, depth)) {
                found.hits = hits = resize(hits, (found.count + 1) * sizeof(*hits));
                hits[found.count++] = (struct hit){&rule->ranked, depth};
            }
        }
    }
    bool allow = precedence_allows(&found, access);
    free(hits);
    free(path.parts);
    return allow;
}

static void *prepare(const struct plain_rule *rules, size_t count)
{
    struct naive *naive = resize(NULL, sizeof(*naive) + count * sizeof(*naive->rules));
    *naive = (struct naive){.count = count};
    for (size_t i = 0; i < count; i++) {
        naive->rules[i] = (struct naive_rule){precedence_rank(&rules[i]),
                                              split(rules[i].path, rules[i].pattern ?: "")};
        naive->is_isolated |= rules[i].kind == RULE_IMPLICIT;
        naive->has_throwaway |= rules[i].is_throwaway;
    }
    return naive;
}

static void release(void *state)
{
    struct naive *naive = state;
    for (size_t i = 0; i < naive->count; i++)
        free(naive->rules[i].path.parts);
    free(naive);
}

static void *prepare_hosts(const struct host_rule *rules, size_t count)
{
    struct naive_hosts *hosts = resize(NULL, sizeof(*hosts));
    *hosts = (struct naive_hosts){rules, count};
    return hosts;
}

static bool allows_host(const void *state, const char *name, int port)
{
    const struct naive_hosts *hosts = state;
    bool allow = false;
    for (size_t i = 0; i < hosts->count; i++) {
        const struct host_rule *rule = &hosts->rules[i];
        bool has_port =
            !rule->port || rule->port == port || (rule->allow && port == POLICY_ANY_PORT);
        if (!has_port || fnmatch(rule->pattern, name, 0) != 0)
            continue;
        if (!rule->allow)
            return false;
        allow = true;
    }
    return allow;
}

const struct evaluator evaluator = {"naive", prepare, allows, release};
const struct host_evaluator host_evaluator = {prepare_hosts, allows_host, free};

/* For the matcher's property test: see naive.h. */
bool naive_concerns(const void *state, size_t index, const char *text);
bool naive_concerns(const void *state, size_t index, const char *text)
{
    const struct naive_rule *rule = &((const struct naive *)state)->rules[index];
    struct path path = split(text, "");
    bool concerns = starts_with(rule, &path);
    for (size_t depth = rule->ranked.plain.exact ? path.count : 0; depth <= path.count; depth++)
        concerns |= matches(rule, &path, depth);
    free(path.parts);
    return concerns;
}
