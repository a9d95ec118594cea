/* Puts judged bytes in place as a new file, to which the run has no descriptor or other name. */
#pragma once

#include "policy/base/buffer.h"

#include <sys/stat.h>

/*
 * Replaces `name` atomically, or fails and changes nothing. The permissions, the times and, where
 * we may set it, the owner come from `like`. `flags` are those of renameat2.
 */
int publish_file(int folder, const char *name, const struct buffer *contents,
                 const struct stat *like, unsigned flags);
