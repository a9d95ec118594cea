/* Lists the run's processes again and again, at little more than the cost of listing /proc. */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"
#include "policy/base/map.h"
#include "supervisor/core/session.h"

/* A zeroed census is ready. Callers bring their own lock. */
struct census {
    struct map known; /* every process of the machine at the last count */
    ARRAY(pid_t) members;
};

/* Fills `members` with every process that is in the run throughout the call, zombies too. */
int census_take(struct census *census, const struct session *session);

/* Replaces `text` with the file `name` of a process or thread. -ESRCH if that is gone. */
int census_read(const struct session *session, pid_t pid, const char *name, struct buffer *text);

/* A field of /proc/PID/stat that follows the name, by its number in proc(5). "" if there is none.
 */
const char *census_stat_field(const struct buffer *stat, int number);

/* Opens a folder in /proc, such as "12/fd". NULL, with errno set, if it cannot. */
PRINTF_LIKE(2, 3) DIR *census_list(const struct session *session, const char *format, ...);
