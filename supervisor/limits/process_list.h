/* Lists the run's processes again and again, at little more than the cost of listing /proc. */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"
#include "policy/base/map.h"
#include "supervisor/core/session.h"

/* A zeroed list is ready. Callers bring their own lock. */
struct process_list {
    struct map known; /* every process of the machine at the last count */
    ARRAY(pid_t) members;
};

/* Fills `members` with every process that is in the run throughout the call, zombies too. */
int process_list_update(struct process_list *processes, const struct session *session);

/* Replaces `text` with the file `name` of a process or thread. -ESRCH if that is gone. */
int proc_read(const struct session *session, pid_t pid, const char *name, struct buffer *text);

/* A field of /proc/PID/stat after the name, by its number in proc(5); or "". */
const char *proc_stat_field(const struct buffer *stat, int number);

/* Opens a folder in /proc, such as "12/fd". NULL, with errno set, if it cannot. */
PRINTF_LIKE(2, 3) DIR *proc_list(const struct session *session, const char *format, ...);

/* Reads the status of a process or, if its first thread has exited, of another. 0 if none has. */
pid_t proc_read_live_task(const struct session *session, pid_t pid, struct buffer *status);
