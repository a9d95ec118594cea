/*
 * The starter is the one program that a session's supervisor runs: stile itself, confined like any
 * command. Every command descends from it, so all share one filter and one Landlock domain.
 *
 * For each socket that arrives on its standard input, it forks a leader. The leader writes its pid
 * there, takes one order, and does for that command what a shell does for a job. It then writes a
 * struct leader_news for each stop of the command, and for its end. If the socket closes first, it
 * kills the command's process group.
 *
 * Neither has any right that a command lacks, and the supervisor grants nothing on their word. It
 * does take a command's ending from its leader, so no command may control one: process/inspect.c.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STARTER_PROGRAM "/proc/self/exe"
#define STARTER_OPTION "--starter" /* of `stile session` */

struct leader_news {
    int has_ended;  /* not a bool, since any bytes may arrive */
    int value;      /* the status of the command; else the signal that stopped it, or SIGCONT */
    int signal;     /* that ended the command, or 0 */
    int exec_error; /* the errno with which it could not be executed, or 0 */
    int leaves_processes; /* that are to be ended. The leader then stays until its link closes */
    int64_t cpu_microseconds, peak_memory; /* of the processes that have been waited for */
};

enum {
    /* In place of a signal: the leader is to stay until all that the command started has ended. */
    LEADER_STAY = 0,
};

/* Exits once standard input has been closed. */
__attribute__((noreturn)) void starter_main(void);
