/*
 * Package managers hard-link a project's packages from a store. A read deny extends to a file's
 * other names, but one that hides such a store as a whole must not hide the project's packages.
 */
#pragma once

#include "policy/policy.h"

/* Whether a path names a package store, or a folder into which packages are installed. */
bool verdict_is_package_folder(const char *path);

/* Whether `rule`, which denies `path`, is a denyRead that hides a package folder above it too. */
bool verdict_hides_packages(const struct policy *policy, const struct rule *rule, const char *path);
