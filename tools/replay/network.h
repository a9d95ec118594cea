/* The part of a replay that judges a logged resolve, connect or bind. */
#pragma once

#include "policy/policy.h"
#include "tools/records/record.h"

struct verdict replay_network(const struct policy *policy, const struct record *record);
