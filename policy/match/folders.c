#include "policy/match/folders.h"

#include <string.h>

void folders_add(struct folder_index *index, struct arena *arena, const char *path, size_t length,
                 struct saved_walk *walk)
{
    hash_table_add(&index->walks, arena, path, length, 0)->value = walk;
    index->longest = length > index->longest ? length : index->longest;
}

const struct hash_entry *folders_find(const struct folder_index *index, const char *path)
{
    size_t length = strnlen(path, index->longest + 1);
    for (const char *slash; (slash = memrchr(path, '/', length));) {
        length = (size_t)(slash - path);
        const struct hash_entry *folder = hash_table_find(&index->walks, path, length, 0);
        if (folder)
            return folder;
    }
    return NULL;
}
