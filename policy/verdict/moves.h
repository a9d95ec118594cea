/* The part of verdict_file that judges a file's new name, in a rename or a link. */
#pragma once

#include "policy/verdict/files.h"

/* Whether the file at `from` may have the name `to`. The verdict on `from` itself is passed in. */
struct verdict verdict_new_name(struct file_check *check, const struct file_facts *from,
                                const struct file_facts *to, struct verdict verdict);

/* One direction of a rename. */
struct verdict verdict_move(struct file_check *check, const struct file_facts *from,
                            const struct file_facts *to);
