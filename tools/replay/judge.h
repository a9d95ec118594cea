/* Puts a logged call to a policy, as the supervisor would have. Makes no system call. */
#pragma once

#include "tools/records/effect.h"

/* A fact that a verdict depends on and that a log does not hold. */
enum replay_doubt {
    REPLAY_CERTAIN,
    REPLAY_GIT,
    REPLAY_CREATOR,
    REPLAY_CONTENTS,
    REPLAY_REPLACED,
    REPLAY_ALIAS,
    REPLAY_STATE,
    REPLAY_ANSWER,
    REPLAY_DOUBTS,
};

/* With a doubt, `allow` is as logged. The strings live as long as the policy and the record. */
struct replayed {
    bool allow;
    const char *rule;
    const char *source;
    enum replay_doubt doubt;
};

/*
 * Judges one record. The policy has the run's working directory and its $TMPDIR, and the
 * records before this one have been applied to the effect.
 */
struct replayed replay_judge(const struct policy *policy, const struct effect *effect,
                             const struct record *record);

/* Why calls with this doubt cannot be replayed. */
const char *replay_doubt_text(enum replay_doubt doubt);
