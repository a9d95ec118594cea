/*
 * One copy of each distinct rule. The verdicts of a policy that is compiled with a store point into
 * the store, so they stay valid when that policy has been replaced and freed.
 */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/map.h"
#include "policy/policy.h"

/* A zeroed store is empty and ready. Callers bring their own lock and cap. */
struct rule_store {
    struct map rules;
    struct arena texts;
};

/* The stored rule that equals `rule`. It is added first if there is none. */
const struct rule *rule_store_keep(struct rule_store *store, const struct rule *rule);
void rule_store_free(struct rule_store *store);
