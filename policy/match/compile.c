/* Inserts the path rules into the automaton, and works out whether Landlock can judge reads. */
#include "policy/base/path.h"
#include "policy/match/compiled.h"
#include "policy/match/cursor.h"
#include "policy/match/lone_names.h"

/* The labels that one clause puts on the nodes of its path, as bit sets. */
struct label_plan {
    uint32_t root;
    uint32_t above;  /* on each proper prefix that is literal */
    uint32_t folder; /* at the end of a glob's literal prefix */
    uint32_t end;
    bool creates;
    bool has_inode; /* its literal path counts as existing */
};

static struct label_plan opening_labels(const struct clause *clause)
{
    if (!clause->pattern)
        return (struct label_plan){.above = LABEL(ABOVE_OPEN), .end = LABEL(AT_OPEN)};
    return (struct label_plan){.above = LABEL(ABOVE_OPEN),
                               .folder = LABEL(FOLDER_OF_OPEN_GLOB),
                               .end = LABEL(clause->exact ? ONLY_OPEN_GLOB : AT_OPEN_GLOB)};
}

static struct label_plan grant_labels(const struct clause *clause)
{
    struct label_plan labels =
        clause->keeps_hidden ? (struct label_plan){0} : opening_labels(clause);
    if (clause->rule.is_device) {
        labels.end |= LABEL(ONLY_DEVICE);
        return labels;
    }
    labels.above |= LABEL(ABOVE_GRANT);
    labels.end |= LABEL(clause->exact ? ONLY_WRITE : AT_WRITE);
    labels.creates = true;
    return labels;
}

static struct label_plan deny_labels(uint32_t above, enum label end)
{
    return (struct label_plan){.root = AUTOMATON_FOLDED_ROOT, .above = above, .end = LABEL(end)};
}

static struct label_plan labels_of(const struct clause *clause)
{
    bool glob = clause->pattern;
    uint32_t above_hidden = glob ? 0 : LABEL(ABOVE_HIDDEN);
    switch (clause->rule.kind) {
    case RULE_ALLOW_WRITE:
        return grant_labels(clause);
    case RULE_ALLOW_READ:
        return clause->keeps_hidden ? (struct label_plan){0} : opening_labels(clause);
    case RULE_DENY_WRITE:
        return deny_labels(LABEL(ABOVE_NO_CHANGE), AT_NO_WRITE);
    case RULE_DENY_DELETE:
        return deny_labels(LABEL(ABOVE_NO_CHANGE), AT_NO_DELETE);
    case RULE_DENY_READ:
        return deny_labels(above_hidden, glob ? AT_HIDDEN_GLOB : AT_HIDDEN);
    case RULE_SECRET:
        return deny_labels(above_hidden, glob ? AT_SECRET_GLOB : AT_SECRET);
    case RULE_BLANK_READ:
        return (struct label_plan){.root = AUTOMATON_FOLDED_ROOT,
                                   .above = above_hidden | LABEL(ABOVE_NO_CHANGE),
                                   .end = LABEL(AT_BLANK) | LABEL(AT_NO_WRITE)};
    case RULE_SCRATCH:
        return (struct label_plan){.end = LABEL(AT_SCRATCH)};
    case RULE_PRIVATE:
        return (struct label_plan){.above = LABEL(ABOVE_PRIVATE), .end = LABEL(AT_PRIVATE)};
    case RULE_ALLOW_SOCKET:
        return (struct label_plan){.end = LABEL(clause->exact ? ONLY_SOCKET : AT_SOCKET)};
    default:
        abort();
    }
}

static void mark(struct automaton *paths, uint32_t node, uint32_t bits, const struct clause *clause)
{
    for (; bits; bits &= bits - 1)
        automaton_mark(paths, node, (unsigned)__builtin_ctz(bits), clause);
}

/* The literal path that was inserted last. */
struct trail {
    const char *path;
    struct label_plan labels;
    uint32_t node;
};

/*
 * The hundreds of credential stores mostly share their folders. This skips the folders of `*path`
 * that the trail has labelled already, and returns the node that they lead to.
 */
static uint32_t skip_shared(const struct automaton *paths, const struct trail *trail,
                            struct label_plan labels, const char **path)
{
    if (!trail->path || labels.creates || labels.root != trail->labels.root ||
        labels.above != trail->labels.above)
        return labels.root;
    size_t shared = 0;
    for (size_t i = 0; trail->path[i] && trail->path[i] == (*path)[i]; i++)
        shared = trail->path[i] == '/' ? i : shared;
    *path += shared;
    uint32_t node = trail->node;
    const char *rest = trail->path + shared;
    for (struct span name; glob_next_component(&rest, &name);)
        node = paths->nodes.items[node].parent;
    return node;
}

static void insert_clause(struct automaton *paths, const struct clause *clause,
                          struct label_plan labels, struct trail *trail)
{
    uint32_t creates = labels.creates ? LABEL(FOLDER_TO_CREATE_IN) : 0;
    struct span name;
    const char *rest = clause->rule.path;
    uint32_t node = skip_shared(paths, trail, labels, &rest);
    for (uint32_t depth = 0; glob_next_component(&rest, &name); depth++) {
        mark(paths, node,
             labels.above | (depth >= clause->existing && !labels.has_inode ? creates : 0), clause);
        node = automaton_add_name(paths, node, name);
    }
    *trail = (struct trail){clause->rule.path, labels, node};
    if (clause->pattern) {
        mark(paths, node, labels.above | labels.folder, clause);
        for (rest = clause->pattern; glob_next_component(&rest, &name);) {
            mark(paths, node, creates, clause);
            node = automaton_add_pattern(paths, node, name);
        }
    }
    mark(paths, node, labels.end, clause);
}

static bool hides(const struct clause *clause)
{
    const struct rule *rule = &clause->rule;
    return rule->path && (rule->kind == RULE_DENY_READ || rule->kind == RULE_SECRET ||
                          rule->kind == RULE_BLANK_READ);
}

static bool is_visible(const struct clause *clause)
{
    enum rule_kind kind = clause->rule.kind;
    return (kind == RULE_ALLOW_READ || kind == RULE_ALLOW_WRITE) && !clause->exact;
}

/* Where the run can make entries. Case is ignored throughout. */
struct writable_places {
    struct automaton grants;
    bool has_inodes;   /* for the missing paths of grants, so that making those does not count */
    struct span apart; /* the start of the last path that no grant shares, with its slash */
};

static void find_writable_places(const struct policy *policy, struct writable_places *places)
{
    automaton_init(&places->grants);
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        enum rule_kind kind = clause->rule.kind;
        if (clause->rule.path && !clause->stays_missing &&
            (kind == RULE_ALLOW_WRITE || kind == RULE_SCRATCH)) {
            struct label_plan labels = labels_of(clause);
            insert_clause(&places->grants, clause,
                          (struct label_plan){AUTOMATON_FOLDED_ROOT, .end = labels.end,
                                              .creates = labels.creates,
                                              .has_inode = places->has_inodes},
                          &(struct trail){0});
        }
    }
}

/* Whether the run can make entries in a path or in any folder on the way to it. */
static bool meets_grant(struct writable_places *places, const char *path)
{
    const uint32_t wanted = LABEL(AT_WRITE) | LABEL(AT_SCRATCH) | LABEL(FOLDER_TO_CREATE_IN);
    if (places->apart.length && strncmp(path, places->apart.data, places->apart.length) == 0)
        return false;
    CLEANUP(cursor_free) struct cursor cursor;
    cursor_start(&cursor, &places->grants);
    const char *rest = path;
    for (struct span name; !(cursor.mark_bits & wanted) && glob_next_component(&rest, &name);) {
        cursor_step(&cursor, name);
        if (cursor_count(&cursor) == 0) {
            places->apart = (struct span){path, (size_t)(rest - path) + 1};
            return false;
        }
    }
    return cursor.mark_bits & wanted;
}

/* A read deny that is a glob, or whose inode a run could replace. */
static const struct rule *find_dynamic_deny(const struct policy *policy,
                                            struct writable_places *places)
{
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        if (clause->rule.kind == RULE_BLANK_READ) /* only the supervisor can open an empty file */
            return &clause->rule;
        if (hides(clause) && (clause->pattern || meets_grant(places, clause->rule.path)))
            return &clause->rule;
    }
    return NULL;
}

struct literal_view {
    bool needs_reopening; /* it is hidden unless a rule for this very path reopens it */
    bool denied;
};

/* Judges reading a rule's path by literal rules alone. Trying every glob would not scale. */
static struct literal_view view_literally(const struct automaton *paths, const char *path)
{
    const struct trie_node *nodes = paths->nodes.items;
    uint32_t live[] = {AUTOMATON_EXACT_ROOT, AUTOMATON_FOLDED_ROOT};
    size_t count = COUNT_OF(live);
    uint32_t bits = nodes[live[0]].mark_bits | nodes[live[1]].mark_bits;
    uint32_t passed = bits;
    bool hidden = bits & LABEL(AT_HIDDEN);
    for (struct span name; glob_next_component(&path, &name); passed |= bits) {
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

/*
 * An allow inside a denied folder that is a glob, a file or yet to be made: it has no lasting
 * inode.
 */
static const struct rule *find_dynamic_allow(const struct policy *policy,
                                             struct writable_places *places)
{
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        const struct rule *rule = &clause->rule;
        bool opens = rule->kind == RULE_ALLOW_READ ||
                     (rule->kind == RULE_ALLOW_WRITE && !rule->is_device && !clause->keeps_hidden);
        bool missing = clause->existing < clause->depth;
        if (!opens || !rule->path || (!missing && !clause->pattern))
            continue;
        if (clause->stays_missing && !meets_grant(places, rule->path))
            continue;
        struct literal_view view = view_literally(&policy->paths, rule->path);
        if ((missing && view.needs_reopening) || (clause->pattern && view.denied))
            return rule;
    }
    return NULL;
}

static const struct rule *find_dynamic_rule(const struct policy *policy)
{
    struct writable_places places = {0};
    find_writable_places(policy, &places);
    const struct rule *rule =
        find_dynamic_deny(policy, &places) ?: find_dynamic_allow(policy, &places);
    automaton_free(&places.grants);
    return rule;
}

/*
 * Gives the first missing name of a grant, or else its own, if its folder is not wholly readable.
 */
static bool find_top(const struct policy *policy, const struct clause *clause, struct buffer *top)
{
    const struct rule *rule = &clause->rule;
    if (rule->kind != RULE_ALLOW_WRITE || rule->is_device || clause->stays_missing ||
        (clause->existing >= clause->depth &&
         (clause->pattern || path_is_within(policy->cwd, rule->path) ||
          !strcmp(rule->path, "/dev"))))
        return false;
    buffer_add(top, rule->path);
    for (uint32_t depth = clause->depth; depth > clause->existing + 1; depth--)
        path_pop(top);
    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, top->data);
    path_pop(&folder);
    return folder.length <= 1 || policy_read_coverage(policy, folder.data) != COVERS_ALL;
}

/* Whether, given an inode for each name, no rule would be left that Landlock cannot enforce. */
static bool are_only_obstacles(const struct policy *policy, const struct lone_name *names,
                               size_t count)
{
    struct writable_places places = {.has_inodes = true};
    find_writable_places(policy, &places);
    bool is_clear = !policy->dynamic_read_rule ||
                    (!find_dynamic_deny(policy, &places) && !find_dynamic_allow(policy, &places));
    for (size_t i = 0; is_clear && i < count; i++) {
        AUTO_BUFFER struct buffer folder = {0};
        buffer_format(&folder, "%.*s", (int)names[i].length, names[i].grant);
        path_pop(&folder);
        is_clear = !meets_grant(&places, folder.data);
        places.apart.length = 0;
    }
    automaton_free(&places.grants);
    return is_clear;
}

size_t policy_lone_names(const struct policy *policy,
                         struct lone_name names[static LONE_NAMES_MOST])
{
    size_t count = 0;
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        AUTO_BUFFER struct buffer top = {0};
        if (!find_top(policy, clause, &top))
            continue;
        bool is_missing = clause->existing < clause->depth;
        bool is_readable = policy_read_coverage(policy, top.data) == COVERS_ALL;
        if (count == LONE_NAMES_MOST || (is_missing && !is_readable))
            return 0;
        if (is_readable)
            names[count++] = (struct lone_name){clause->rule.path, top.length, is_missing,
                                                !clause->pattern && !clause->rule.path[top.length]};
    }
    return count && are_only_obstacles(policy, names, count) ? count : 0;
}

void match_compile(struct policy *policy)
{
    bool any_hidden = false;
    bool any_glob = false;
    struct trail trail = {0};
    automaton_init(&policy->paths);
    ARRAY_RESERVE(policy->paths.nodes, 2 * policy->clause_count);
    for (size_t i = 0; i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        if (!clause->rule.path)
            continue;
        struct label_plan labels = labels_of(clause);
        if (clause->anchored) {
            labels.above |= LABEL(ABOVE_NO_CHANGE);
            labels.end |= clause->pattern ? 0 : LABEL(ABOVE_NO_CHANGE);
        }
        labels.end |= clause->is_store ? LABEL(AT_STORE) : 0;
        labels.end |= policy->switches.isolate && is_visible(clause) ? LABEL(AT_VISIBLE) : 0;
        insert_clause(&policy->paths, clause, labels, &trail);
        any_hidden |= hides(clause);
        any_glob |= clause->pattern != NULL;
    }
    if (any_hidden)
        policy->dynamic_read_rule = find_dynamic_rule(policy);
    /* With too many globs, even the walk to the working directory would be slow. */
    policy->effort = any_glob ? effort_of_step(&policy->paths) : 0;
    if (policy->effort <= EFFORT_LIMIT)
        match_walk_to_folders(policy);
}

const struct rule *match_find_excess(const struct policy *policy)
{
    const struct rule *costliest = NULL;
    uint64_t most = 0;
    for (size_t i = 0; policy->effort > EFFORT_LIMIT && i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        const char *rest = clause->rule.path ? clause->pattern : NULL;
        uint64_t effort = 0;
        for (struct span name; rest && glob_next_component(&rest, &name);)
            effort += effort_of_pattern(name);
        if (effort > most) {
            most = effort;
            costliest = &clause->rule;
        }
    }
    return costliest;
}
