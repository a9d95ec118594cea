/* The CPU time of the whole run, ended processes included, without help from a cgroup. */
#pragma once

#include "supervisor/limits/process_list.h"

struct cpu_meter *cpu_meter_new(void);

/* Reads the clock of a process that is about to exit, which may be the last chance. */
void cpu_meter_note(struct cpu_meter *meter, pid_t pid);

/* In a named session: what a command that has ended used, with the children it waited for. */
void cpu_meter_note_command(struct cpu_meter *meter, int64_t microseconds);

/* Both give microseconds, and never more than were used. The first is quicker and sees less. */
int64_t cpu_meter_glance(struct cpu_meter *meter, const struct process_list *processes);
int64_t cpu_meter_read(struct cpu_meter *meter, const struct session *session,
                       const struct process_list *processes);

/* The microseconds of all that this process has waited for, and that those had waited for. */
int64_t cpu_of_reaped_children(void);
