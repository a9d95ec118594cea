/* The git settings that are known to run no program. Any other is assumed to run one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A list of strings that ends with NULL, and whether such a list has `word`. */
#define GIT_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
bool git_is_listed(const char *word, const char *const *list);

/* Takes a key and value from git_config_read. core.worktree is not listed: it depends on grants. */
bool git_setting_is_harmless(const char *key, const char *value);

enum {
    GIT_INPUT_KEY_COUNT = 8,
};

/*
 * Some harmless keys name an input file for git to read, which must be judged separately. Returns a
 * number below GIT_INPUT_KEY_COUNT for each of them, and -1 for any other key.
 */
int git_input_key_index(const char *key);

/* Whether a key defines, disables or moves hooks; and whether it includes another file. */
bool git_key_sets_hooks(const char *key);
bool git_key_is_include(const char *key);

/* Whether a merge strategy is git's own. Any other name makes git run git-merge-NAME. */
bool git_strategy_is_builtin(const char *name);

/* Whether `git am` itself hands a long option to `git apply`. Others can write to any file. */
bool git_apply_option_is_harmless(const char *option, size_t length);
