#include "bench/replay/naive.h"

#include "policy/base/scope.h"

#include <fnmatch.h>

struct path {
    char **parts; /* one allocation, with their text */
    size_t count;
};

struct naive_rule {
    struct plain_rule plain;
    struct path path;
    size_t literal; /* the components before the first pattern */
};

struct naive {
    size_t count;
    struct naive_rule rules[];
};

typedef bool rule_test(const struct naive_rule *rule, const struct path *path);

static struct path split(const char *start, const char *rest)
{
    size_t size = strlen(start) + strlen(rest) + 2;
    struct path path = {must(malloc(size * sizeof(char *) + size))};
    char *text = (char *)(path.parts + size);
    stpcpy(stpcpy(stpcpy(text, start), "/"), rest);
    for (char *part; (part = strsep(&text, "/"));) {
        if (*part)
            path.parts[path.count++] = part;
    }
    return path;
}

static void path_free(struct path *path)
{
    free(path->parts);
}

static bool is_deny(const struct naive_rule *rule)
{
    enum rule_kind kind = rule->plain.kind;
    return kind == RULE_DENY_WRITE || kind == RULE_DENY_DELETE || kind == RULE_DENY_READ ||
           kind == RULE_SECRET;
}

static bool is_glob(const struct naive_rule *rule)
{
    return rule->literal < rule->path.count;
}

/* Whether the rule's components from `at` to `end` match all of `parts`. Denies ignore case. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool fits(const struct naive_rule *rule, size_t at, size_t end, char **parts, size_t count)
{
    if (at == end)
        return !count;
    const char *wanted = rule->path.parts[at];
    if (at >= rule->literal && !strcmp(wanted, "**"))
        return fits(rule, at + 1, end, parts, count) ||
               (count && fits(rule, at, end, parts + 1, count - 1));
    if (!count)
        return false;
    int differs = at < rule->literal
                      ? (is_deny(rule) ? strcasecmp : strcmp)(wanted, *parts)
                      : fnmatch(wanted, *parts, FNM_NOESCAPE | (is_deny(rule) ? FNM_CASEFOLD : 0));
    return !differs && fits(rule, at + 1, end, parts + 1, count - 1);
}

/* Whether a rule matches the first `depth` components of a path, and holds for the whole. */
static bool holds_at(const struct naive_rule *rule, const struct path *path, size_t depth)
{
    return (!rule->plain.exact || depth == path->count) &&
           (is_glob(rule) ? depth >= rule->literal : depth == rule->literal) &&
           fits(rule, 0, rule->path.count, path->parts, depth);
}

static bool holds(const struct naive_rule *rule, const struct path *path)
{
    for (size_t depth = 0; depth <= path->count; depth++) {
        if (holds_at(rule, path, depth))
            return true;
    }
    return false;
}

static bool is_at(const struct naive_rule *rule, const struct path *path)
{
    return holds_at(rule, path, path->count);
}

static bool leads_to(const struct naive_rule *rule, const struct path *path)
{
    return path->count <= rule->literal && path->count < rule->path.count &&
           fits(rule, 0, path->count, path->parts, path->count);
}

static bool grants(const struct naive_rule *rule, const struct path *path)
{
    return !rule->plain.is_device && holds(rule, path);
}

static bool leads_to_grant(const struct naive_rule *rule, const struct path *path)
{
    return !rule->plain.is_device && leads_to(rule, path);
}

static bool grants_device(const struct naive_rule *rule, const struct path *path)
{
    return rule->plain.is_device && is_at(rule, path);
}

static bool anchors(const struct naive_rule *rule, const struct path *path)
{
    return rule->plain.anchored && (leads_to(rule, path) || (!is_glob(rule) && is_at(rule, path)));
}

static bool any(const struct naive *naive, enum rule_kind kind, const struct path *path,
                rule_test *test)
{
    for (size_t i = 0; i < naive->count; i++) {
        if (naive->rules[i].plain.kind == kind && test(&naive->rules[i], path))
            return true;
    }
    return false;
}

/* The number of literal characters in the last component of a glob. */
static size_t weight(const struct naive_rule *rule)
{
    size_t count = 0;
    for (const char *at = rule->path.parts[rule->path.count - 1]; *at; at++) {
        const char *close = *at == '[' ? strchr(at, ']') : NULL;
        count += !close && !strchr("*?", *at);
        at = close ? close : at;
    }
    return count;
}

/* Whether an allow that matches at `depth` beats every deny that matched from `since` on. */
static bool outranks(const struct naive *naive, const struct naive_rule *allow,
                     const struct path *path, size_t since, size_t depth)
{
    for (size_t i = 0; is_glob(allow) && i < naive->count; i++) {
        const struct naive_rule *deny = &naive->rules[i];
        for (size_t at = since; deny->plain.kind == RULE_DENY_READ && at <= depth; at++) {
            if (holds_at(deny, path, at) && at > allow->literal &&
                (at < depth || !is_glob(deny) || weight(deny) > weight(allow)))
                return false;
        }
    }
    return true;
}

static bool reopens(const struct plain_rule *rule)
{
    return rule->kind == RULE_ALLOW_READ || (rule->kind == RULE_ALLOW_WRITE && !rule->keeps_hidden);
}

static bool allows_read(const struct naive *naive, const struct path *path)
{
    size_t since = 0;
    bool hidden = false;
    for (size_t depth = 0; depth <= path->count; depth++) {
        bool reopened = false;
        for (size_t i = 0; i < naive->count; i++) {
            const struct naive_rule *rule = &naive->rules[i];
            if (!holds_at(rule, path, depth))
                continue;
            hidden |= rule->plain.kind == RULE_DENY_READ;
            reopened |= reopens(&rule->plain) && outranks(naive, rule, path, since, depth);
        }
        hidden &= !reopened;
        since = reopened ? depth + 1 : since;
    }
    return !hidden && !any(naive, RULE_SECRET, path, holds);
}

static bool misleads(const struct naive *naive, const struct path *link)
{
    return any(naive, RULE_DENY_WRITE, link, leads_to) ||
           any(naive, RULE_DENY_DELETE, link, leads_to) ||
           any(naive, RULE_ALLOW_WRITE, link, anchors) ||
           any(naive, RULE_ALLOW_READ, link, anchors) ||
           any(naive, RULE_ALLOW_SOCKET, link, anchors);
}

static bool allows_change(const struct naive *naive, enum access access, const struct path *path)
{
    if (access == ACCESS_WRITE && any(naive, RULE_ALLOW_WRITE, path, grants_device))
        return true;
    if (any(naive, RULE_DENY_WRITE, path, holds) ||
        (access == ACCESS_DELETE && any(naive, RULE_DENY_DELETE, path, holds)) ||
        (access == ACCESS_SYMLINK && misleads(naive, path)))
        return false;
    return any(naive, RULE_ALLOW_WRITE, path, grants) ||
           (access == ACCESS_MKDIR && any(naive, RULE_ALLOW_WRITE, path, leads_to_grant)) ||
           (any(naive, RULE_SCRATCH, path, holds) && !any(naive, RULE_SCRATCH, path, is_at));
}

static bool allows(const void *state, enum access access, const char *text)
{
    CLEANUP(path_free) struct path path = split(text, "");
    if (any(state, RULE_PRIVATE, &path, holds))
        return true;
    return access == ACCESS_READ ? allows_read(state, &path) : allows_change(state, access, &path);
}

bool naive_concerns(const void *state, size_t index, const char *text)
{
    const struct naive_rule *rule = &((const struct naive *)state)->rules[index];
    CLEANUP(path_free) struct path path = split(text, "");
    return holds(rule, &path) || leads_to(rule, &path);
}

static void *prepare(const struct plain_rule *rules, size_t count)
{
    struct naive *naive = must(malloc(sizeof(*naive) + count * sizeof(*naive->rules)));
    naive->count = count;
    for (size_t i = 0; i < count; i++) {
        CLEANUP(path_free) struct path start = split(rules[i].path, "");
        struct path whole = split(rules[i].path, rules[i].pattern ?: "");
        naive->rules[i] = (struct naive_rule){rules[i], whole, start.count};
    }
    return naive;
}

static void release(void *state)
{
    struct naive *naive = state;
    for (size_t i = 0; i < naive->count; i++)
        path_free(&naive->rules[i].path);
    free(naive);
}

const struct evaluator evaluator = {"naive", prepare, allows, release};
