#include "supervisor/guard/redirect.h"

#include "policy/base/text.h"
#include "supervisor/guard/layout.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    SEND_BUFFER = 208 << 10, /* the kernel doubles it, and no single write can be larger */
    MAX_JUDGED_WRITE = 16 << 10,
    MAX_DESCENDANT_DEPTH = 4,
    MAX_PROC_TEXT = 4096,
    PATIENCE_TICKS = 1000, /* of 1 ms; by then an unseen writer may be waiting */
};

struct gate {
    struct redirect to; /* its `memory` and `old` are the gate's own copies */
    struct buffer old;
    int reader, proc_fd;
    pid_t opener;
    struct identity writer;
};

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;

/* The bytes at the head of the queue that are filler or have been collected. */
static int spent_bytes(int reader)
{
    int offset = 0;
    (void)getsockopt(reader, SOL_SOCKET, SO_PEEK_OFF, &offset, &(socklen_t){sizeof(offset)});
    return offset;
}

/* Messages are only peeked at, so that they keep the buffer full. */
void redirect_collect(int reader, int memory)
{
    LOCKED(&queue_lock);
    for (int queued; ioctl(reader, FIONREAD, &queued) == 0 && queued > spent_bytes(reader);) {
        AUTO_FREE char *bytes = must(malloc((size_t)queued));
        ssize_t size = recv(reader, bytes, (size_t)queued, MSG_PEEK | MSG_DONTWAIT);
        if (size < 0)
            return;
        if (lseek(memory, 0, SEEK_END) > (off_t)layout_size_limit(ROLE_CONFIG) ||
            write(memory, bytes, (size_t)size) != size)
            (void)shutdown(reader, SHUT_RDWR);
    }
}

/* Drops one spent message. The kernel would not wake the writer for so little; a shutdown does. */
static bool make_room(int reader)
{
    LOCKED(&queue_lock);
    return spent_bytes(reader) > 0 && recv(reader, &(char){0}, 1, MSG_DONTWAIT) >= 0 &&
           shutdown(reader, SHUT_WR) == 0;
}

static int read_proc(const struct gate *gate, long pid, const char *name, struct buffer *text)
{
    AUTO_FREE char *path = text_format("%ld/task/%ld/%s", pid, pid, name);
    return buffer_read_file(text, gate->proc_fd, path, MAX_PROC_TEXT);
}

/* Whether the process is blocked in a write to the socket. If so, `where` has the bytes' place. */
static bool is_writing(const struct gate *gate, long pid, struct iovec *where)
{
    AUTO_BUFFER struct buffer text = {0};
    char *rest;
    if (read_proc(gate, pid, "syscall", &text) < 0 ||
        strtol(buffer_text(&text), &rest, 10) != __NR_write)
        return false;
    AUTO_FREE char *link = text_format("%ld/fd/%lu", pid, strtoul(rest, &rest, 16));
    where->iov_base = (void *)strtoul(rest, &rest, 16); // NOLINT(performance-no-int-to-ptr)
    where->iov_len = strtoul(rest, &rest, 16);
    struct stat status;
    return fstatat(gate->proc_fd, link, &status, 0) == 0 && identity_is(gate->writer, &status);
}

static long find_writer(const struct gate *gate, long pid, int depth, struct iovec *where)
{
    if (is_writing(gate, pid, where))
        return pid;
    AUTO_BUFFER struct buffer children = {0};
    if (depth == MAX_DESCENDANT_DEPTH || read_proc(gate, pid, "children", &children) < 0)
        return 0;
    long found = 0;
    for (char *rest = children.data; rest && !found && (pid = strtol(rest, &rest, 10)) > 0;)
        found = find_writer(gate, pid, depth + 1, where);
    return found;
}

static bool any_worktree(const char *value, void *context)
{
    (void)value, (void)context;
    return true;
}

static bool passes(const struct gate *gate, const struct buffer *text)
{
    if (gate->to.is_hook)
        return text->length <= gate->old.length &&
               memcmp(buffer_text(text), buffer_text(&gate->old), text->length) == 0;
    AUTO_BUFFER struct buffer offence = {0};
    return git_review_passes(&(struct git_review){gate->to.file, &gate->old, text, any_worktree},
                             &offence);
}

/* False only if nothing that may follow could get the text accepted. */
static bool may_pass(const struct gate *gate, const struct buffer *text)
{
    if (passes(gate, text))
        return !gate->to.on_text || gate->to.on_text(gate->to.memory, text) == 0;
    return !gate->to.is_hook &&
           (!text_ends_with(buffer_text(text), "\n") || text_ends_with(buffer_text(text), "\\\n"));
}

/* Lets a blocked write through or fails it. Returns whether later writes can be judged too. */
static bool judge_write(const struct gate *gate, long pid, const struct iovec *where)
{
    char bytes[MAX_JUDGED_WRITE], link[FD_PATH_SIZE];
    size_t size = where->iov_len;
    AUTO_BUFFER struct buffer text = {0};
    struct iovec again;
    redirect_collect(gate->reader, gate->to.memory);
    if (size > sizeof(bytes) ||
        buffer_read_file(&text, AT_FDCWD, fd_path(gate->to.memory, link),
                         layout_size_limit(ROLE_CONFIG)) < 0 ||
        process_vm_readv((pid_t)pid, &(struct iovec){bytes, size}, 1, where, 1, 0) != (ssize_t)size)
        return false;
    /* A signal may have ended the write meanwhile. */
    if (!is_writing(gate, pid, &again) || again.iov_base != where->iov_base)
        return true;
    buffer_append(&text, bytes, size);
    if (may_pass(gate, &text))
        return make_room(gate->reader);
    /* The bytes are staged all the same, so that publication refuses the file and says why. */
    LOCKED(&queue_lock);
    (void)lseek(gate->to.memory, 0, SEEK_END);
    (void)buffer_write_fd(&(struct buffer){.data = bytes, .length = size}, gate->to.memory);
    (void)shutdown(gate->reader, SHUT_RDWR);
    return false;
}

static bool has_event(int reader, short event, int milliseconds)
{
    struct pollfd wanted = {reader, event};
    return poll(&wanted, 1, milliseconds) > 0;
}

bool redirect_has_ended(int reader)
{
    return has_event(reader, 0, 0);
}

static void gate_free(struct gate *gate)
{
    scope_close(&gate->reader);
    scope_close(&gate->to.memory);
    buffer_free(&gate->old);
    free(gate);
}

static void *keep_gate(void *argument)
{
    struct gate *gate = argument;
    for (int idle = 0; idle < PATIENCE_TICKS && !has_event(gate->reader, 0, 1); idle++) {
        struct iovec where;
        long pid = find_writer(gate, gate->opener, 0, &where);
        if (pid && !judge_write(gate, pid, &where))
            break;
        idle = pid ? 0 : idle;
    }
    while (!redirect_has_ended(gate->reader)) {
        redirect_collect(gate->reader, gate->to.memory);
        /* A message without bytes is never spent, so pause if the queue holds only such. */
        if (!make_room(gate->reader) && has_event(gate->reader, POLLIN, -1))
            (void)has_event(gate->reader, 0, 1);
    }
    gate->to.on_end();
    gate_free(gate);
    return NULL;
}

static int fill(int reader, int writer)
{
    int size = SEND_BUFFER, count = 0;
    if (setsockopt(writer, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size)) < 0)
        return last_error();
    while (send(writer, "", 1, MSG_DONTWAIT) == 1)
        count++;
    return errno_of(setsockopt(reader, SOL_SOCKET, SO_PEEK_OFF, &count, sizeof(count)));
}

int redirect_start(struct call *call, const struct redirect *redirect, int *reader, int *writer)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return last_error();
    AUTO_FD int ours = pair[0];
    AUTO_FD int theirs = pair[1];
    struct stat status;
    int error = fill(ours, theirs) ?: errno_of(fstat(theirs, &status));
    if (error < 0)
        return error;
    struct gate *gate = NEW(struct gate);
    *gate = (struct gate){*redirect, .proc_fd = call->session->host->proc_fd,
                          .opener = call_pid(call), .writer = identity_of(&status)};
    buffer_append(&gate->old, buffer_text(redirect->old), redirect->old->length);
    gate->to.old = &gate->old;
    gate->reader = fcntl(ours, F_DUPFD_CLOEXEC, 0);
    gate->to.memory = fcntl(redirect->memory, F_DUPFD_CLOEXEC, 0);
    error = gate->reader < 0 || gate->to.memory < 0 ? last_error() : thread_start(keep_gate, gate);
    if (error < 0) {
        gate_free(gate);
        return error;
    }
    *reader = take_fd(&ours);
    *writer = take_fd(&theirs);
    return 0;
}

static bool is_open_in(struct call *call, int number)
{
    AUTO_FD int fd = call_pin_fd(call, number);
    return fd >= 0;
}

int redirect_duplicate(struct call *call, int writer)
{
    int at = call->number == __NR_dup ? -1 : (int)call->args[1];
    bool close_on_exec = call->number == __NR_dup3 && call->args[2] & O_CLOEXEC;
    if (call->number == __NR_fcntl) {
        close_on_exec = (int)call->args[1] == F_DUPFD_CLOEXEC;
        for (at = (int)call->args[2]; is_open_in(call, at);)
            at++;
    }
    if (at < 0 && call->number != __NR_dup)
        return call->number == __NR_fcntl ? -EINVAL : -EBADF;
    int error = call_install_fd(call, writer, (int)call->args[0], true);
    return error < 0 ? error : call_install_fd(call, writer, at, close_on_exec);
}
