/* Finds and reads Claude Code's settings for this user and this project. */
#pragma once

#include "policy/claude/claude.h"

#define AUTO_PLACES CLEANUP(places_free)

void places_free(struct claude_places *places);

/*
 * Without a `root`, the project is in $CLAUDE_PROJECT_DIR, or else in the working directory.
 * Like the next two, returns a negative errno after saying why.
 */
int places_find(struct claude_places *places, const char *root);

/* Fails if stile has no folder for its records. */
int places_need_state(const struct claude_places *places);

/* As folders_cache, but a project's `env` cannot move it, since a preset's cache is writable. */
char *places_cache(void);

/* Reads every scope into a new builder, which is the caller's to free even after a failure. */
int places_read(const struct claude_places *places, enum claude_trust trust,
                struct policy_builder **builder);

/* Replaces one of stile's records in one step. Prints nothing. */
int places_write_record(const char *path, const struct buffer *record);

#define AUTO_BUILDER CLEANUP(places_free_builder)

void places_free_builder(struct policy_builder **builder);
