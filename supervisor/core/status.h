/* What /proc/PID/status says of a process or thread. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum {
    STATUS_NAME_SIZE = 32,
};

struct process_status {
    char name[STATUS_NAME_SIZE]; /* of the program, as the process chooses to show it */
    char state;
    pid_t pid; /* of the whole process */
    pid_t parent;
    mode_t umask;
    unsigned threads;
    unsigned filters;  /* seccomp filters in force */
    uint64_t fd_slots; /* the size of the descriptor table, which is at least what is in use */
    uint64_t pending;  /* signals, for the thread or its process */
    uint64_t blocked;
    uint64_t caught;
    uint64_t ignored; /* on request or by default */
};

/* -ESRCH if there is no such process. */
int status_read(int proc_fd, pid_t pid, struct process_status *status);

/* A status file that is kept open, since a process makes many calls. Zeroed, there is none. */
struct status_file {
    pid_t pid;
    int fd;
};

int status_read_again(int proc_fd, pid_t pid, struct status_file *file,
                      struct process_status *status);
void status_close(struct status_file *file);

/* The value after "\nNAME:" in the text of such a file, or NULL. */
const char *status_field(const char *text, const char *name);
