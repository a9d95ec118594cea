/* Reads the credentials to be masked, and puts stand-ins wherever the run would find them. */
#pragma once

#include "supervisor/core/session.h"

enum {
    MASKS_MAX_FILE_SIZE = 1 << 20,
};

/*
 * Call it in the keeper, before anything is logged or forked. Sets the session's `masks` and
 * `masked_files` if there is anything to mask. Overwrites the real values in this process's
 * environment and arguments, which procfs shows. If further rules are needed, it adds them and
 * replaces the policy. If it fails, it says why and frees the policy.
 */
int masks_load(struct session *session, char **argv, struct policy_builder *builder,
               struct policy **policy);

/* Replaces masked values by their stand-ins, in place. A variable keeps its name. */
void masks_hide_in_words(const struct masks *masks, char **words, bool are_variables);
