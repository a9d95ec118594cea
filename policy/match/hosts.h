/* The domain and address lists of a policy, indexed. They share nothing with the path rules. */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/map.h"
#include "policy/policy.h"

/* A zeroed index is empty and ready. */
struct hosts {
    struct map rules;
    ARRAY(const struct rule *) patterns; /* denies such as "example.*", which no key can find */
    bool has_prefix[129];                /* the lengths that blocks have */
};

/* Indexes a rule whose text has been checked, if it is of a network kind. It must stay in place. */
void hosts_add(struct hosts *hosts, const struct rule *rule);
void hosts_free(struct hosts *hosts);
