/* Verdicts on paths: one walk down the automaton, noting the rules that it passes. */
#include "policy/builtin/rules.h"
#include "policy/match/walk.h"

/*
 * The allow glob under a label that overrides every read deny in force, or NULL. It must start at
 * or below the denies that matched earlier, and have at least as many literal bytes in this name as
 * each deny glob that matches here.
 */
static const struct clause *reopening_glob(const struct rule_walk *walk, enum label label)
{
    const struct cursor *cursor = &walk->cursor;
    if (!(cursor->mark_bits & LABEL(label)) || (cursor->mark_bits & LABEL(AT_HIDDEN)))
        return NULL;
    const struct clause *best = NULL;
    uint32_t deny_weight = 0;
    for (size_t i = 0; i < cursor_count(cursor); i++) {
        uint32_t node = cursor_node(cursor, i);
        const struct clause *deny = automaton_marked(cursor->automaton, node, AT_HIDDEN_GLOB);
        const struct clause *allow = automaton_marked(cursor->automaton, node, label);
        if (deny && deny->weight > deny_weight)
            deny_weight = deny->weight;
        if (allow && allow->depth >= walk->earlier_depth && (!best || allow->weight > best->weight))
            best = allow;
    }
    return best && best->weight >= deny_weight ? best : NULL;
}

static void note_read_rules(struct rule_walk *walk)
{
    const struct clause *deny = here(walk, AT_HIDDEN) ?: here(walk, AT_HIDDEN_GLOB);
    if (deny) {
        walk->hidden = deny;
        walk->hidden_depth = walk->depth;
    }
    if (!walk->hidden)
        return;
    const struct clause *allow = here(walk, AT_OPEN) ?: reopening_glob(walk, AT_OPEN_GLOB);
    if (allow) {
        walk->opened = allow;
        walk->hidden = NULL;
        walk->hidden_depth = 0;
    }
}

static struct verdict judge_read(const struct rule_walk *walk);
static struct verdict judge_change(const struct rule_walk *walk, enum access access);

static void note_marked_rules(struct rule_walk *walk)
{
    const struct clause *outer = walk->passed[AT_PRIVATE];
    uint32_t bits = walk->cursor.mark_bits & (LABEL(COUNT_OF(walk->passed)) - 1);
    for (; bits; bits &= bits - 1) {
        unsigned label = (unsigned)__builtin_ctz(bits);
        walk->passed[label] = cursor_marked(&walk->cursor, label);
    }
    note_read_rules(walk);
    const struct clause *own = here(walk, AT_PRIVATE);
    if (own && own->rule.is_throwaway &&
        (outer || !judge_read(walk).allow || !judge_change(walk, ACCESS_DELETE).allow))
        walk->passed[AT_PRIVATE] = outer;
}

static inline void note_rules(struct rule_walk *walk)
{
    walk->earlier_depth = walk->hidden_depth;
    if (walk->cursor.mark_bits & INHERITED_LABELS)
        note_marked_rules(walk);
}

/* Returns the part of the path that is left to walk. */
static const char *walk_start(struct rule_walk *walk, const struct policy *policy, const char *path)
{
    const struct hash_entry *folder = folders_find(&policy->folders, path);
    if (folder) {
        const struct saved_walk *saved = folder->value;
        cursor_resume(&walk->cursor, &policy->paths, &saved->cursor);
        memcpy(&walk->depth, saved->notes, NOTES_SIZE);
        return path + folder->length;
    }
    memset(&walk->depth, 0, NOTES_SIZE);
    cursor_start(&walk->cursor, &policy->paths);
    note_rules(walk);
    return path;
}

void walk_path(struct rule_walk *walk, const struct policy *policy, const char *path)
{
    path = walk_start(walk, policy, path);
    for (struct span name; glob_next_component(&path, &name);) {
        walk->depth++;
        if (!cursor_count(&walk->cursor))
            break;
        cursor_step(&walk->cursor, name);
        note_rules(walk);
    }
}

static struct verdict judge_read(const struct rule_walk *walk)
{
    if (secret_of(walk))
        return denied_by(secret_of(walk));
    if (!walk->hidden)
        return walk->opened ? allowed_by(walk->opened)
                            : (struct verdict){true, BUILTIN(NO_READ_RULE)};
    const struct clause *allow = reopening_glob(walk, ONLY_OPEN_GLOB);
    return allow ? allowed_by(allow) : denied_by(walk->hidden);
}

static struct verdict judge_change(const struct rule_walk *walk, enum access access)
{
    if (access == ACCESS_WRITE && here(walk, ONLY_DEVICE))
        return allowed_by(here(walk, ONLY_DEVICE));
    const struct clause *deny = walk->passed[AT_NO_WRITE];
    if (!deny && access == ACCESS_DELETE)
        deny = walk->passed[AT_NO_DELETE];
    if (!deny && access == ACCESS_SYMLINK)
        deny = here(walk, ABOVE_NO_CHANGE);
    if (deny)
        return denied_by(deny);

    const struct clause *grant = walk->passed[AT_WRITE] ?: here(walk, ONLY_WRITE);
    if (!grant && access == ACCESS_MKDIR)
        grant = here(walk, ABOVE_GRANT);
    if (!grant && !here(walk, AT_SCRATCH))
        grant = walk->passed[AT_SCRATCH];
    const struct clause *store = walk->passed[AT_STORE];
    if (grant && store && grant->depth < store->depth) {
        grant = here(walk, ONLY_WRITE) ?: access == ACCESS_MKDIR ? here(walk, ABOVE_GRANT) : NULL;
        if (!grant || grant->depth < store->depth)
            return (struct verdict){false, BUILTIN(CREDENTIAL_STORE)};
    }
    return grant ? allowed_by(grant) : (struct verdict){false, BUILTIN(NOT_WRITABLE)};
}

/* For a path that no deny hides. The names in the root are the same on every machine. */
static struct verdict judge_isolated_read(const struct rule_walk *walk)
{
    const struct clause *grant = walk->passed[AT_VISIBLE] ?: here(walk, ONLY_OPEN_GLOB);
    if (!grant && !here(walk, AT_SCRATCH))
        grant = walk->passed[AT_SCRATCH];
    if (grant)
        return allowed_by(grant);
    return walk->depth ? (struct verdict){false, BUILTIN(ISOLATED)}
                       : (struct verdict){true, BUILTIN(NO_READ_RULE)};
}

struct verdict policy_check_path(const struct policy *policy, enum access access, const char *path)
{
    AUTO_WALK struct rule_walk walk;
    walk_path(&walk, policy, path);
    if (walk.passed[AT_PRIVATE])
        return allowed_by(walk.passed[AT_PRIVATE]);
    if (access == ACCESS_READ && walk.passed[AT_BLANK])
        return denied_by(walk.passed[AT_BLANK]);
    if (access != ACCESS_READ && access != ACCESS_LIST)
        return judge_change(&walk, access);
    struct verdict verdict = judge_read(&walk);
    return verdict.allow && policy->switches.isolate ? judge_isolated_read(&walk) : verdict;
}

bool policy_may_create_in(const struct policy *policy, const char *folder)
{
    AUTO_WALK struct rule_walk walk;
    walk_path(&walk, policy, folder);
    if (walk.passed[AT_PRIVATE])
        return true;
    return !walk.passed[AT_NO_WRITE] &&
           (walk.passed[AT_WRITE] || walk.passed[AT_SCRATCH] || here(&walk, FOLDER_TO_CREATE_IN));
}

enum coverage policy_read_coverage(const struct policy *policy, const char *path)
{
    CLEANUP(cursor_free) struct cursor cursor;
    cursor_start(&cursor, &policy->paths);
    uint32_t passed = 0;
    bool hidden = false;
    for (struct span name;; cursor_step(&cursor, name)) {
        passed |= cursor.mark_bits;
        hidden |= (cursor.mark_bits & LABEL(AT_HIDDEN)) != 0;
        hidden &= !(cursor.mark_bits & (LABEL(AT_OPEN) | LABEL(FOLDER_OF_OPEN_GLOB)));
        if (!glob_next_component(&path, &name))
            break;
    }
    if (passed & LABEL(AT_PRIVATE))
        return COVERS_ALL;
    bool secret = passed & (LABEL(AT_SECRET) | LABEL(AT_BLANK));
    if (!secret && !hidden)
        return cursor.mark_bits & LABEL(ABOVE_HIDDEN) ? COVERS_PART : COVERS_ALL;
    uint32_t openings = LABEL(ABOVE_PRIVATE) | (secret ? 0 : LABEL(ABOVE_OPEN));
    return cursor.mark_bits & openings ? COVERS_PART : COVERS_NOTHING;
}
