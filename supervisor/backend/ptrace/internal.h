/* What the parts of the ptrace backend share. One lock, the tracer's, covers all of it. */
#pragma once

#include "arch/registers/registers.h"
#include "policy/base/map.h"
#include "supervisor/backend/ptrace/tracer.h"
#include "supervisor/core/pool.h"

#include <sys/queue.h>
#include <sys/stat.h>

/* A system call that a stopped thread is made to run. */
struct step {
    int number;
    uint64_t args[6];
    long result;
};

enum phase {
    PHASE_AT_CALL,  /* stopped by the filter, before the kernel has run the call */
    PHASE_SKIPPING, /* on its way out of that call */
    PHASE_OUTSIDE,  /* stopped outside any call */
    PHASE_ENTERING, /* on its way into a step */
    PHASE_RUNNING,  /* in a step */
};

/* A thread between its trapped call and the answer. Freed once over, answered and in no queue. */
struct stopped_call {
    struct call call;
    struct user_regs_struct saved;
    enum phase phase;
    bool came_by_signal;
    bool has_run_steps; /* if so, its signals are blocked and `mask` is the one to restore */
    bool owes_a_stop;   /* it must stop once more after it is resumed */
    uint64_t mask;

    struct step *steps; /* those still to run */
    size_t step_count;
    pthread_cond_t steps_done;

    long answer;
    bool is_answered;
    bool is_over; /* resumed or dead: its id may mean another thread now */
    bool is_queued;
    STAILQ_ENTRY(stopped_call) link;
};

STAILQ_HEAD(stopped_queue, stopped_call);

struct tracer {
    struct session *session;
    struct command *command;
    pthread_mutex_t lock;
    struct map stopped_calls; /* thread id to struct stopped_call * */
    struct map group_stopped; /* thread id to process id, for threads in a group stop */
    struct map fds_given;     /* thread id to a count of descriptors since its last exec */
    struct map moved;         /* main thread's id to the signals handed back to it */
    uint64_t last_id;
    bool command_has_started; /* its first exec is done */
    bool command_is_stopped;

    struct stopped_queue requests; /* from handlers, to the tracing thread */
    int requests_fd;

    struct stopped_queue calls; /* from the tracing thread, to handlers */
    unsigned waiting_calls;
    struct pool pool;

    pthread_mutex_t channel_lock; /* held for a whole delivery, and taken before `lock` */
    int fd_channel[2];            /* the run's end and ours */
    struct stat channel_status;
};

extern const struct backend tracer_backend;

/* stopped_call.c: with the lock, on the tracing thread. */
struct stopped_call *stopped_find(const struct tracer *tracer, pid_t tid);
/* Takes up a thread that is at a seccomp stop or, with `signal`, at the filter's SIGSYS. */
void stopped_begin(struct tracer *tracer, pid_t tid, const siginfo_t *signal);
/* Runs the next step that the handler has asked for, or delivers its answer. */
void stopped_advance(struct tracer *tracer, struct stopped_call *stopped);
/* Acts on a stop of a thread that stopped_advance set going. */
void stopped_handle_event(struct tracer *tracer, struct stopped_call *stopped, int event,
                          int signal);
void stopped_end(struct tracer *tracer, struct stopped_call *stopped);

/* stopped_call.c: with the lock, on any thread. */
void stopped_free_if_done(struct stopped_call *stopped);

/* handlers.c: the body of the pool's threads. */
void *handlers_work(void *tracer);

/* handlers.c: with the lock. Queues the call for a worker. */
void handlers_add(struct tracer *tracer, struct stopped_call *stopped);

/* handlers.c: without the lock. Makes the caller run each step; -ESRCH if it died. */
int handlers_run_steps(struct call *call, struct step *steps, size_t count);

/* signals.c: with the lock. The signal to deliver to a thread that has stopped for one, or 0. */
int signals_route(struct tracer *tracer, pid_t tid, int signal);

/* probe.c */
#define PROBE_ANSWER (-ECANCELED)
bool probe_is_one(const struct call *call);

/* install.c */
int install_open_channel(struct tracer *tracer);
int install_fd(struct call *call, int fd, int at, bool close_on_exec);
long install_close_range(struct call *call);

/* `call` is the first member, so a handler's call leads back to its stopped thread. */
static inline struct stopped_call *stopped_of(struct call *call)
{
    return (struct stopped_call *)call;
}
