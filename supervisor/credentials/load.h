/* From the settings' masks to real values, and stand-ins wherever the run would find those. */
#pragma once

#include "supervisor/core/session.h"

enum {
    MASKS_MAX_FILE_SIZE = 1 << 20,
};

/*
 * In the keeper, before anything is recorded or forked. Sets run->masks and run->masked_files if
 * there is anything to mask, and overwrites the real values in this process's environment and in
 * the command's words, which procfs shows. If that takes further rules, it adds them and replaces
 * the policy. If it fails, it says why and frees the policy.
 */
int masks_load(struct session *session, char **argv, struct policy_builder *builder,
               struct policy **policy);
