/*
 * Folders whose walk was done when the policy was compiled, so that a verdict can start from the
 * deepest one above its path. Each rule that keeps more nodes live in a folder also makes that
 * folder known, which is why more rules hardly slow a verdict down.
 */
#pragma once

#include "policy/match/hash_table.h"

enum {
    FOLDERS_MAX_LENGTH = 1024, /* of a known folder's path, and exclusive */
    FOLDERS_MAX_COUNT = 1 << 15,
};

struct saved_walk;

/* A zeroed index is empty and ready. All its memory is in the arena that folders_add is given. */
struct folder_index {
    struct hash_table walks; /* by the folder's path, with no last slash */
    size_t longest;
};

/* The folder must be within the two caps. */
void folders_add(struct folder_index *index, struct arena *arena, const char *path, size_t length,
                 struct saved_walk *walk);

/*
 * The deepest known folder that a slash follows in the path, with its walk as the value; or NULL.
 */
const struct hash_entry *folders_find(const struct folder_index *index, const char *path);
