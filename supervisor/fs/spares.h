/*
 * Keeps reads in the kernel where the run can make a lone name (policy/match/lone_names.h). A
 * Landlock rule follows its inode. So empty folders and files get the read rule before the run, and
 * one is put in place when the run makes the name. A folder that it removes becomes a spare again.
 *
 * Spare folders lie in the state folder and are named after their one destination. Concurrent runs
 * share them, so each can read the folder whichever makes it. Spare files have no name, because a
 * run that denies the destination could otherwise open one beforehand.
 *
 * An inode without the rule is unreadable, so every failure here fails closed.
 */
#pragma once

#include "supervisor/fs/change.h"

/* Sets session->files->spares, if the run has lone names and spares can stand in for them. */
void spares_plan(struct session *session);

/* The folder that holds the spares, or -1. */
int spares_store(const struct session *session);

/* Whether spares stand in for all the entries that the run can add to this folder. */
bool spares_cover(const struct session *session, const char *folder);

/* Makes the spares, and gives them `rights` in the ruleset. */
int spares_make(struct session *session, int ruleset, uint64_t rights);

/* Makes a change that was allowed: with a spare if it is to a lone name, and else by its `act`. */
int spares_act(const struct change *change);

/* Both let go of the spares. The second first tells of each name that they did not serve. */
void spares_drop(struct session *session);
void spares_end(struct session *session);

/* Removes all spare folders, unless a run still uses them. */
void spares_sweep(const char *state_folder);
