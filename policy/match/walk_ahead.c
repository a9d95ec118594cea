/* Walks to the rules' folders while a policy is compiled: see folders.h. */
#include "policy/match/walk.h"

enum {
    FOLDERS_EFFORT = 8 * EFFORT_LIMIT, /* for the walks to all of the rules' folders */
};

/*
 * Makes the folders on a path known, up to the last that a slash follows, for as long as `*steps`
 * lasts. The path is changed meanwhile.
 */
static void walk_to_folders(struct policy *policy, char *path, size_t *steps)
{
    const struct hash_entry *known = folders_find(&policy->folders, path);
    for (char *end = known ? path + known->length + 1 : path; *steps && (end = strchr(end, '/'));
         *end++ = '/') {
        size_t length = (size_t)(end - path);
        if (length >= FOLDERS_MAX_LENGTH)
            return;
        --*steps;
        *end = '\0';
        AUTO_WALK struct rule_walk walk;
        walk_path(&walk, policy, path);
        struct saved_cursor cursor;
        if (!cursor_save(&walk.cursor, &policy->arena, &cursor))
            return;
        struct saved_walk *saved = arena_allocate(&policy->arena, sizeof(*saved));
        saved->cursor = cursor;
        memcpy(saved->notes, &walk.depth, NOTES_SIZE);
        folders_add(&policy->folders, &policy->arena, path, length, saved);
    }
}

/* A folder that is left out only costs its verdicts the walk from the nearest known one. */
void match_walk_to_folders(struct policy *policy)
{
    AUTO_BUFFER struct buffer path = {0};
    size_t steps = FOLDERS_MAX_LENGTH;
    buffer_format(&path, "%s/", policy->cwd);
    walk_to_folders(policy, path.data, &steps);

    size_t room = FOLDERS_MAX_COUNT - policy->folders.walks.count;
    steps = policy->effort > FOLDERS_EFFORT / room ? FOLDERS_EFFORT / policy->effort : room;
    for (size_t i = 0; steps && i < policy->clause_count; i++) {
        const struct clause *clause = &policy->clauses[i];
        /* The default profile has hundreds of stores, and runs seldom come near them. */
        if (!clause->rule.path || clause->is_store)
            continue;
        buffer_truncate(&path, 0);
        buffer_add(&path, clause->rule.path);
        if (clause->pattern || clause->existing == clause->depth)
            buffer_add_char(&path, '/');
        walk_to_folders(policy, path.data, &steps);
    }
}
