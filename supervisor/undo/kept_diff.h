/* The file of --keep-diff. It is made before the run, so taking the run back leaves it. */
#pragma once

#include "policy/policy.h"

/* Opens the file, writes its heading and denies the run writes to it. Says why if it cannot. */
int kept_diff_open(const char *path, struct policy_builder *builder);
