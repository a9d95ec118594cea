/* The command: what belongs to one program that a session starts, and to its descendants. */
#pragma once

#include "supervisor/core/identity.h"
#include "supervisor/core/session.h"

/* What differs between the seccomp filters of commands. Each combination is compiled. */
enum filter_mode {
    MODE_KERNEL_READS = 1 << 0,  /* Landlock alone judges opens that only read */
    MODE_WATCH_SIGNALS = 1 << 1, /* Landlock cannot judge signals, or they must be logged */
    MODE_MAKE_SOCKETS =
        1 << 2, /* the supervisor cannot take a socket from the process that made it */
    MODE_RESTART_SIGCHLD = 1 << 3, /* a signal can interrupt a call that is not yet received */
    MODE_TRACED = 1 << 4,          /* calls are received by ptrace */
    MODE_COUNT_PROCESSES = 1 << 5, /* their number or their CPU time is limited */
    MODE_LOGGED = 1 << 6,          /* there is an audit log */
    MODE_COMBINATIONS = 1 << 7,
};

/* The git guard hands out these descriptors, and the filter traps their close and dup. */
enum {
    GUARD_FIRST_FD = 1008, /* below the usual limit of 1024 */
    GUARD_FD_COUNT = 8,
};

/* A descriptor that the command starts with. It may open that file again, as /dev/stderr does. */
struct inherited_fd {
    int fd;
    const void *job; /* the command of a named session that has it, or NULL */
    struct identity file;
    bool can_read;
    bool can_write;
    bool is_terminal;
};

struct inherited {
    struct inherited_fd *fds; /* folders are left out: a descriptor grants nothing below one */
    size_t count;
};

struct command {
    struct session *session;
    const struct command_options *options;
    struct inherited inherited;
    struct limits *limits; /* NULL if it was given none */
    unsigned filter_modes;
    pid_t pid;
    int listener;               /* the seccomp listener, unless there is a tracer */
    struct tracer *tracer;      /* NULL unless the ptrace backend is in use */
    atomic_bool fds_are_shared; /* some process was cloned with its parent's descriptor table */
    atomic_bool shuns_zombies;  /* some process was seen to set SA_NOCLDWAIT */
};

/* Fills `inherited`. Call it while this process still has those descriptors. */
void command_list_inherited(struct command *command);

/* In a named session, the descriptors of each command count for all while that command runs. */
void inherited_add(struct inherited *inherited, const void *job, const int *fds, size_t count);
void inherited_remove(struct inherited *inherited, const void *job);

/*
 * Whether the command may open `file` because it inherited it. A terminal is allowed under any
 * name. Another file is allowed only by way of procfs, and in the mode that it was open in.
 */
bool inherited_allows(const struct inherited *inherited, const struct stat *file,
                      bool through_procfs, enum access access);
