/*
 * Gives a traced thread a descriptor by making it receive one from a socket. That is either a new
 * socket pair, which leaves no trace but takes four steps, or the descriptor channel: a lasting
 * socket at FILTER_CHANNEL_FD, which takes one. A thread that opens many files is given the
 * channel, and may close it. Without pidfd_getfd we cannot reach a pair, so every process inherits
 * the channel.
 *
 * Meanwhile other threads can swap the descriptors, rewrite the memory and take the message. That
 * can spoil only this call's result: every step is a call that the run may make with any arguments,
 * the sockets cannot be connected elsewhere, and the file sent has already been granted.
 */
#include "arch/abi.h"
#include "policy/base/passing.h"
#include "supervisor/backend/ptrace/internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
    STACK_ALIGNMENT = 16,
    PAIRS_BEFORE_CHANNEL = 256,
    FD_NAME_SIZE = 32,
};

/* A message with no bytes and one descriptor. */
struct fd_message {
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

/* The message goes on the caller's stack, below the part that is in use. */
static uint64_t message_address(struct call *call)
{
    uint64_t end = arch_free_stack(&stopped_of(call)->saved);
    return (end - sizeof(struct fd_message)) & ~(uint64_t)(STACK_ALIGNMENT - 1);
}

static int run_step(struct call *call, struct step step)
{
    int error = handlers_run_steps(call, &step, 1);
    return error < 0 ? error : (int)step.result;
}

static int write_empty_message(struct call *call)
{
    uint64_t address = message_address(call);
    uint64_t control = address + offsetof(struct fd_message, control);
    struct fd_message message;
    memset(&message, 0, sizeof(message));
    memcpy(&message.header.msg_control, &control, sizeof(control));
    message.header.msg_controllen = sizeof(message.control);

    int error = call_write(call, address, &message, sizeof(message));
    /* A stack grows only when its own thread touches it. */
    if (error == -EFAULT && run_step(call, (struct step){__NR_getrandom, {address, 1}}) > 0)
        error = call_write(call, address, &message, sizeof(message));
    return error;
}

static struct step receiving(struct call *call, int socket, bool close_on_exec)
{
    unsigned flags = MSG_DONTWAIT | (close_on_exec ? MSG_CMSG_CLOEXEC : 0);
    return (struct step){__NR_recvmsg, {(unsigned)socket, message_address(call), flags}};
}

static struct step closing(int fd)
{
    return (struct step){__NR_close, {(unsigned)fd}};
}

/* The number under which the descriptor arrived. */
static int read_message(struct call *call, const struct step *reception)
{
    struct fd_message message;
    int error = call_read(call, message_address(call), &message, sizeof(message));
    if (error < 0 || reception->result != 0)
        return error < 0 ? error : -EIO;
    const struct cmsghdr *rights = (struct cmsghdr *)message.control;
    if (rights->cmsg_type != SCM_RIGHTS)
        return message.header.msg_flags & MSG_CTRUNC ? -EMFILE : -EIO;
    int fd;
    memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
    return fd < 0 ? -EIO : fd;
}

static int load_pair(struct call *call, int sending_end, int fd)
{
    AUTO_FD int socket = call_take_fd(call, sending_end);
    int error = socket < 0 ? socket : call_confirm(call);
    if (error == 0)
        error = write_empty_message(call);
    return error < 0 ? error : passing_try_send(socket, NULL, 0, &fd, 1);
}

/*
 * The first end is closed early, so that the file lands on the lowest free number at once. Moving
 * it there later would need a close, which drops the process's record locks on that file.
 */
static int deliver_by_pair(struct call *call, int fd, bool close_on_exec)
{
    int ends[2];
    uint64_t address = message_address(call);
    int error = run_step(
        call, (struct step){__NR_socketpair, {AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, address}});
    if (error != 0 || (error = call_read(call, address, ends, sizeof(ends))) < 0)
        return error < 0 ? error : -EIO;

    int load_error = load_pair(call, ends[0], fd);
    struct step steps[] = {closing(ends[0]), receiving(call, ends[1], close_on_exec),
                           closing(ends[1])};
    if ((error = handlers_run_steps(call, steps, COUNT_OF(steps))) < 0)
        return error;
    return load_error < 0 ? load_error : read_message(call, &steps[1]);
}

/* Call it with `channel_lock` held. */
static int deliver_by_channel(struct call *call, int fd, bool close_on_exec)
{
    struct tracer *tracer = call->channel;
    int error;
    if ((error = write_empty_message(call)) < 0 ||
        (error = passing_try_send(tracer->fd_channel[1], NULL, 0, &fd, 1)) < 0)
        return error;
    struct step step = receiving(call, FILTER_CHANNEL_FD, close_on_exec);
    error = handlers_run_steps(call, &step, 1);
    /* A descriptor that was not received must not reach the next caller. */
    if (error < 0 || step.result != 0)
        (void)recv(tracer->fd_channel[0], NULL, 0, MSG_DONTWAIT);
    return error < 0 ? error : read_message(call, &step);
}

static bool has_channel(struct call *call)
{
    const struct stat *fd_channel = &((struct tracer *)call->channel)->channel_status;
    char name[FD_NAME_SIZE];
    struct stat status;
    (void)snprintf(name, sizeof(name), "%d/fd/%d", call->tid, FILTER_CHANNEL_FD);
    return fstatat(call->session->host->proc_fd, name, &status, 0) == 0 &&
           status.st_dev == fd_channel->st_dev && status.st_ino == fd_channel->st_ino;
}

static bool is_due_channel(struct call *call)
{
    struct tracer *tracer = call->channel;
    LOCKED(&tracer->lock);
    if (stopped_of(call)->is_over)
        return false;
    unsigned *count = map_insert(&tracer->fds_given, &call->tid, sizeof(call->tid), sizeof(*count));
    return ++*count % PAIRS_BEFORE_CHANNEL == 0;
}

/* Has no effect if the number is in use or above the caller's limit. */
static void offer_channel(struct call *call)
{
    int arrived = deliver_by_pair(call, ((struct tracer *)call->channel)->fd_channel[0], true);
    if (arrived < 0)
        return;
    int placed = run_step(
        call, (struct step){__NR_fcntl, {(unsigned)arrived, F_DUPFD_CLOEXEC, FILTER_CHANNEL_FD}});
    if (placed > FILTER_CHANNEL_FD)
        run_step(call, closing(placed));
    run_step(call, closing(arrived));
}

static int deliver(struct call *call, int fd, bool close_on_exec)
{
    struct tracer *tracer = call->channel;
    if (!call->session->host->can_take_fds) {
        LOCKED(&tracer->channel_lock);
        return deliver_by_channel(call, fd, close_on_exec);
    }
    if (!has_channel(call)) {
        if (is_due_channel(call))
            offer_channel(call);
    } else if (pthread_mutex_trylock(&tracer->channel_lock) == 0) {
        int arrived = deliver_by_channel(call, fd, close_on_exec);
        pthread_mutex_unlock(&tracer->channel_lock);
        if (arrived != -EIO)
            return arrived;
    }
    return deliver_by_pair(call, fd, close_on_exec);
}

int install_fd(struct call *call, int fd, int at, bool close_on_exec)
{
    int arrived = deliver(call, fd, close_on_exec);
    if (arrived < 0 || at < 0 || arrived == at)
        return arrived;
    struct step steps[] = {
        {__NR_dup3, {(unsigned)arrived, (unsigned)at, close_on_exec ? O_CLOEXEC : 0}},
        closing(arrived),
    };
    int error = handlers_run_steps(call, steps, COUNT_OF(steps));
    return error < 0 ? error : (int)steps[0].result;
}

int install_open_channel(struct tracer *tracer)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, tracer->fd_channel) < 0)
        return last_error();
    return errno_of(fstat(tracer->fd_channel[0], &tracer->channel_status));
}

/* A descriptor above the limit stays usable, so the limit is lifted only to put it there. */
int tracer_prepare_child(const struct tracer *tracer)
{
    struct rlimit limit;
    if (tracer->session->host->can_take_fds)
        return 0;
    if (fcntl(FILTER_CHANNEL_FD, F_GETFD) == 0)
        return -EBUSY;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) < 0)
        return last_error();
    if (dup2(tracer->fd_channel[0], FILTER_CHANNEL_FD) < 0)
        return -EMFILE;
    return errno_of(setrlimit(RLIMIT_NOFILE, &limit));
}

long install_close_range(struct call *call)
{
    unsigned first = (unsigned)call->args[0];
    unsigned last = (unsigned)call->args[1];
    unsigned flags = (unsigned)call->args[2];
    if (first > FILTER_CHANNEL_FD || last < FILTER_CHANNEL_FD)
        return CALL_CONTINUE;

    int error = 0;
    if (first < FILTER_CHANNEL_FD)
        error =
            run_step(call, (struct step){__NR_close_range, {first, FILTER_CHANNEL_FD - 1, flags}});
    if (error == 0 && last > FILTER_CHANNEL_FD)
        error =
            run_step(call, (struct step){__NR_close_range, {FILTER_CHANNEL_FD + 1, last, flags}});
    return error;
}
