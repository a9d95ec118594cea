/*
 * A walk down the automaton along one path, with the rules that it has passed. Private to match/.
 */
#pragma once

#include "policy/match/compiled.h"
#include "policy/match/cursor.h"

struct rule_walk {
    struct cursor cursor;
    uint32_t depth;
    /* The deepest match under each label up to AT_SECRET_GLOB. */
    const struct clause *passed[AT_SECRET_GLOB + 1];
    const struct clause *hidden; /* the read deny in force */
    const struct clause *opened; /* the allow that overrode the last read deny */
    uint32_t hidden_depth;       /* where `hidden` matched */
    uint32_t earlier_depth;      /* the same, before the latest step */
};

enum {
    NOTES_SIZE = sizeof(struct rule_walk) - offsetof(struct rule_walk, depth),
};

struct saved_walk {
    struct saved_cursor cursor;
    char notes[NOTES_SIZE]; /* all of the walk that follows its cursor */
};

void walk_path(struct rule_walk *walk, const struct policy *policy, const char *path);

#define AUTO_WALK CLEANUP(walk_free)

static inline void walk_free(struct rule_walk *walk)
{
    cursor_free(&walk->cursor);
}

static inline const struct clause *here(const struct rule_walk *walk, enum label label)
{
    return walk->cursor.mark_bits & LABEL(label) ? cursor_marked(&walk->cursor, label) : NULL;
}

static inline struct verdict allowed_by(const struct clause *clause)
{
    return (struct verdict){true, clause->stored};
}

static inline struct verdict denied_by(const struct clause *clause)
{
    return (struct verdict){false, clause->stored};
}

static inline const struct clause *secret_of(const struct rule_walk *walk)
{
    return walk->passed[AT_SECRET] ?: walk->passed[AT_SECRET_GLOB];
}
