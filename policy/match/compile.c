/* Lays the path rules into the automaton, and decides how reads can be enforced. */
#include "policy/match/compiled.h"
#include "policy/match/cursor.h"
#include "policy/match/effort.h"
#include "policy/match/labels.h"

/* The labels that one clause leaves, as bits. */
struct trail {
    uint32_t root;
    uint32_t above;  /* on each proper prefix that is literal */
    uint32_t folder; /* at the end of a glob's literal prefix */
    uint32_t end;
    bool creates;
};

static struct trail opening_trail(const struct clause *clause)
{
    if (!clause->pattern)
        return (struct trail){.above = LABEL(ABOVE_OPEN), .end = LABEL(AT_OPEN)};
    return (struct trail){.above = LABEL(ABOVE_OPEN),
                          .folder = LABEL(FOLDER_OF_OPEN_GLOB),
                          .end = LABEL(clause->exact ? ONLY_OPEN_GLOB : AT_OPEN_GLOB)};
}

static struct trail grant_trail(const struct clause *clause)
{
    struct trail trail = clause->keeps_hidden ? (struct trail){0} : opening_trail(clause);
    if (clause->rule.is_device) {
        trail.end |= LABEL(ONLY_DEVICE);
        return trail;
    }
    trail.above |= LABEL(ABOVE_GRANT);
    trail.end |= LABEL(clause->exact ? ONLY_WRITE : AT_WRITE);
    trail.creates = true;
    return trail;
}

static struct trail deny_trail(uint32_t above, enum label end)
{
    return (struct trail){.root = AUTOMATON_FOLDED_ROOT, .above = above, .end = LABEL(end)};
}

static struct trail trail_of(const struct clause *clause)
{
    bool glob = clause->pattern;
    uint32_t above_hidden = glob ? 0 : LABEL(ABOVE_HIDDEN);
    switch (clause->rule.kind) {
    case RULE_ALLOW_WRITE:
        return grant_trail(clause);
    case RULE_ALLOW_READ:
        return opening_trail(clause);
    case RULE_DENY_WRITE:
        return deny_trail(LABEL(ABOVE_NO_CHANGE), AT_NO_WRITE);
    case RULE_DENY_DELETE:
        return deny_trail(LABEL(ABOVE_NO_CHANGE), AT_NO_DELETE);
    case RULE_DENY_READ:
        return deny_trail(above_hidden, glob ? AT_HIDDEN_GLOB : AT_HIDDEN);
    case RULE_SECRET:
        return deny_trail(above_hidden, glob ? AT_SECRET_GLOB : AT_SECRET);
    case RULE_SCRATCH:
        return (struct trail){.end = LABEL(AT_SCRATCH)};
    case RULE_PRIVATE:
        return (struct trail){.above = LABEL(ABOVE_PRIVATE), .end = LABEL(AT_PRIVATE)};
    case RULE_ALLOW_SOCKET:
        return (struct trail){.end = LABEL(clause->exact ? ONLY_SOCKET : AT_SOCKET)};
    default:
        abort();
    }
}

static void mark(struct automaton *paths, uint32_t node, uint32_t bits, const struct clause *clause)
{
    for (; bits; bits &= bits - 1)
        automaton_mark(paths, node, (unsigned)__builtin_ctz(bits), clause);
}

static void lay(struct automaton *paths, const struct clause *clause, struct trail trail)
{
    uint32_t creates = trail.creates ? LABEL(FOLDER_TO_CREATE_IN) : 0;
    uint32_t node = trail.root;
    struct slice name;
    const char *rest = clause->rule.path;
    for (uint32_t depth = 0; glob_next_component(&rest, &name); depth++) {
        mark(paths, node, trail.above | (depth >= clause->settled ? creates : 0), clause);
        node = automaton_add_name(paths, node, name);
    }
    if (clause->pattern) {
        mark(paths, node, trail.above | trail.folder, clause);
        for (rest = clause->pattern; glob_next_component(&rest, &name);) {
            mark(paths, node, creates, clause);
            node = automaton_add_pattern(paths, node, name);
        }
    }
    mark(paths, node, trail.end, clause);
}

static bool hides(const struct clause *clause)
{
    const struct rule *rule = &clause->rule;
    return rule->path && (rule->kind == RULE_DENY_READ || rule->kind == RULE_SECRET);
}

/* Whether the run can make entries in a path or in any folder on the way to it. */
static bool meets_grant(const struct automaton *grants, const char *path)
{
    const uint32_t wanted = LABEL(AT_WRITE) | LABEL(AT_SCRATCH) | LABEL(FOLDER_TO_CREATE_IN);
    CLEANUP(cursor_free) struct cursor cursor;
    cursor_start(&cursor, grants);
    for (struct slice name; !(cursor.mark_bits & wanted) && glob_next_component(&path, &name);)
        cursor_step(&cursor, name);
    return cursor.mark_bits & wanted;
}

/* A deny that inodes cannot stand for. Grants are folded here, as the denies that they meet are. */
static const struct rule *find_moving_deny(const struct policy *policy)
{
    AUTO_AUTOMATON struct automaton grants;
    automaton_init(&grants);
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        enum rule_kind kind = clause->rule.kind;
        if (clause->rule.path && (kind == RULE_ALLOW_WRITE || kind == RULE_SCRATCH)) {
            struct trail trail = trail_of(clause);
            lay(&grants, clause,
                (struct trail){AUTOMATON_FOLDED_ROOT, .end = trail.end, .creates = trail.creates});
        }
    }
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        if (hides(clause) && (clause->pattern || meets_grant(&grants, clause->rule.path)))
            return &clause->rule;
    }
    return NULL;
}

struct literal_view {
    bool needs_reopening; /* it would be hidden, but for the rules that reopen this very path */
    bool denied;
};

/* What the literal rules say of reading a rule's path. Trying each glob on each rule would not
 * scale. */
static struct literal_view view_literally(const struct automaton *paths, const char *path)
{
    const struct node *nodes = paths->nodes.items;
    uint32_t live[] = {AUTOMATON_EXACT_ROOT, AUTOMATON_FOLDED_ROOT};
    size_t count = COUNT_OF(live);
    uint32_t bits = nodes[live[0]].mark_bits | nodes[live[1]].mark_bits;
    uint32_t passed = bits;
    bool hidden = bits & LABEL(AT_HIDDEN);
    for (struct slice name; glob_next_component(&path, &name); passed |= bits) {
        hidden &= !(bits & LABEL(AT_OPEN));
        size_t kept = 0;
        bits = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t child = automaton_find_name(paths, live[i], name);
            if (child) {
                live[kept++] = child;
                bits |= nodes[child].mark_bits;
            }
        }
        count = kept;
        hidden |= (bits & LABEL(AT_HIDDEN)) != 0;
    }
    bool denied = passed & LABEL(AT_SECRET) || (hidden && !(bits & LABEL(AT_OPEN)));
    return (struct literal_view){hidden, denied && !(passed & LABEL(AT_PRIVATE))};
}

/* A rule that reopens something in a denied folder, and names no folder that is there now. */
static const struct rule *find_moving_allow(const struct policy *policy)
{
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        const struct rule *rule = &clause->rule;
        bool opens = rule->kind == RULE_ALLOW_READ ||
                     (rule->kind == RULE_ALLOW_WRITE && !rule->is_device && !clause->keeps_hidden);
        bool missing = clause->settled < clause->depth;
        if (!opens || !rule->path || (!missing && !clause->pattern))
            continue;
        struct literal_view view = view_literally(&policy->paths, rule->path);
        if ((missing && view.needs_reopening) || (clause->pattern && view.denied))
            return rule;
    }
    return NULL;
}

void files_compile(struct policy *policy)
{
    bool any_hidden = false;
    bool any_glob = false;
    automaton_init(&policy->paths);
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        if (!clause->rule.path)
            continue;
        struct trail trail = trail_of(clause);
        if (clause->anchored) {
            trail.above |= LABEL(ABOVE_NO_CHANGE);
            trail.end |= clause->pattern ? 0 : LABEL(ABOVE_NO_CHANGE);
        }
        trail.end |= clause->is_store ? LABEL(AT_STORE) : 0;
        lay(&policy->paths, clause, trail);
        any_hidden |= hides(clause);
        any_glob |= clause->pattern != NULL;
    }
    if (any_hidden) {
        const struct rule *rule = find_moving_deny(policy);
        policy->dynamic_read_rule = rule ? rule : find_moving_allow(policy);
    }
    /* With too many globs, even this one walk would be slow. */
    policy->effort = any_glob ? effort_of_step(&policy->paths) : 0;
    if (policy->effort <= EFFORT_LIMIT)
        files_walk_to_cwd(policy);
}

const struct rule *files_find_excess(const struct policy *policy)
{
    const struct rule *costliest = NULL;
    uint64_t most = 0;
    for (size_t i = 0; policy->effort > EFFORT_LIMIT && i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        const char *rest = clause->rule.path ? clause->pattern : NULL;
        uint64_t effort = 0;
        for (struct slice name; rest && glob_next_component(&rest, &name);)
            effort += effort_of_pattern(name);
        if (effort > most) {
            most = effort;
            costliest = &clause->rule;
        }
    }
    return costliest;
}
