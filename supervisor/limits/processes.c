/*
 * The limit on processes. Each fork asks here, and nothing tells when one is done or a process has
 * gone. So the gate keeps a number that is never too low, and counts anew when that meets the
 * limit.
 */
#include "arch/abi.h"
#include "supervisor/limits/census.h"
#include "supervisor/limits/internal.h"
#include "supervisor/process/handlers.h"

#include <sched.h>

enum {
    RECOUNT_MICROSECONDS = 1000,
    DOUBT_MICROSECONDS = 2000000, /* a fork that is in doubt for this long is refused */
    LONGEST_FORK_TICKS = 10,      /* of processor time, in hundredths of a second */
    STAT_STATE = 3,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    NOT_SEEN = -1,
};

/* A thread that was let through, and whose child may not exist yet. */
struct passage {
    pid_t tid;
    int64_t ticks; /* when it was first looked at */
};

struct gate {
    pthread_mutex_t lock;
    struct census census;
    int64_t at_most;
    ARRAY(struct passage) passages; /* no more than at_most */
    _Atomic uint64_t refusals;
};

struct gate *gate_new(void)
{
    struct gate *gate = NEW(struct gate);
    pthread_mutex_init(&gate->lock, NULL);
    gate->at_most = 1;
    return gate;
}

uint64_t gate_refusals(const struct gate *gate)
{
    return gate->refusals;
}

/* procfs names the call that a thread sleeps in. Of one that runs, only its time tells. */
static bool is_through(const struct session *session, struct passage *passage)
{
    AUTO_BUFFER struct buffer text = {0};
    int error = census_read(session, passage->tid, "syscall", &text);
    if (error == 0 && buffer_text(&text)[0] != 'r') {
        long number = strtol(buffer_text(&text), NULL, 10);
        return number < 0 || (number != __NR_clone && number != __NR_fork && number != __NR_vfork);
    }
    if ((error = census_read(session, passage->tid, "stat", &text)) < 0)
        return error == -ESRCH;
    if (*census_stat_field(&text, STAT_STATE) == 'Z')
        return true;
    int64_t ticks = strtoll(census_stat_field(&text, STAT_USER_TIME), NULL, 10) +
                    strtoll(census_stat_field(&text, STAT_SYSTEM_TIME), NULL, 10);
    if (passage->ticks == NOT_SEEN)
        passage->ticks = ticks;
    return ticks - passage->ticks >= LONGEST_FORK_TICKS;
}

static void drop_passage(struct gate *gate, size_t index)
{
    gate->passages.items[index] = gate->passages.items[--gate->passages.count];
}

/* In this order, the child of a fork that is through is in the census. */
static int recount(struct gate *gate, const struct session *session)
{
    for (size_t i = gate->passages.count; i-- > 0;)
        if (is_through(session, &gate->passages.items[i]))
            drop_passage(gate, i);
    int error = census_take(&gate->census, session);
    if (error == 0)
        gate->at_most = (int64_t)(gate->census.members.count + gate->passages.count);
    return error;
}

/* -EAGAIN if the run is full, -EBUSY if that depends on forks that are under way. */
static int admit(struct gate *gate, const struct command *command, pid_t tid)
{
    const struct session *session = command->session;
    int64_t limit = limits_get(command, LIMIT_PROCESSES)->value;
    LOCKED(&gate->lock);
    for (size_t i = gate->passages.count; i-- > 0;)
        if (gate->passages.items[i].tid == tid)
            drop_passage(gate, i);
    if (gate->at_most >= limit && (session->ending || recount(gate, session) < 0))
        return -EAGAIN;
    if (gate->at_most >= limit)
        return (int64_t)gate->census.members.count >= limit ? -EAGAIN : -EBUSY;
    gate->at_most++;
    *ARRAY_ADD(gate->passages) = (struct passage){tid, NOT_SEEN};
    return 0;
}

/* The verdict rests on no memory of the caller's, so the kernel may run the call. */
long limits_fork(struct call *call)
{
    struct gate *gate = call->command->limits->gate;
    int64_t give_up = limits_now() + DOUBT_MICROSECONDS;
    int error;
    while ((error = admit(gate, call->command, call->tid)) == -EBUSY && limits_now() < give_up)
        usleep(RECOUNT_MICROSECONDS);
    if (error < 0) {
        gate->refusals++;
        return -EAGAIN;
    }
    if (call->number == __NR_clone && (call->args[0] & CLONE_FILES))
        return process_note_shared_fds(call);
    return CALL_CONTINUE;
}
