/* The rule that hides the undo store from every run, since it can hold a copy of any file. */
#pragma once

#include "policy/policy.h"

/* Adds nothing unless the store exists, since a read deny makes a run slower to start. */
int policy_hide_undo_store(struct policy_builder *builder, const char *state_folder);

/* For a session, during which the store may come to exist. */
int policy_hide_future_undo_store(struct policy_builder *builder, const char *state_folder);

bool policy_is_undo_store_rule(const struct rule *rule);
