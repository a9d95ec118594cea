/* For the programs that imitate a host by answering some of a command's calls themselves. */
#pragma once

#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LET_THROUGH = 0
};

/* Returns a positive result, a negative errno or LET_THROUGH. */
typedef long call_answer(const struct seccomp_notif *call, const char *detail);

/* Sends `fd`, or receives one if that is -1. Returns the descriptor. */
static int pass(int channel, int fd)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(fd))];
    } control = {{CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    if ((fd < 0 ? recvmsg(channel, &message, 0) : sendmsg(channel, &message, 0)) != 1)
        err(2, "cannot pass the listener");
    memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
    return fd;
}

/* Like WSL2's, it lasts for as long as any process has the filter, such as a session's. */
static void serve(int channel, call_answer *answer, const char *detail)
{
    dup2(channel, 0);
    close_range(1, ~0U, 0);
    struct pollfd listener = {pass(0, -1), POLLIN};
    while (poll(&listener, 1, -1) > 0 && !(listener.revents & POLLHUP)) {
        struct seccomp_notif call = {0};
        if (ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
            continue;
        long result = answer ? answer(&call, detail) : LET_THROUGH;
        struct seccomp_notif_resp response = {
            call.id, result > 0 ? result : 0, result < 0 ? (int)result : 0,
            result == LET_THROUGH ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};
        ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
    }
}

/* Installs the filter. With no `answer`, each call that it traps goes on. */
static void start_listener(const struct sock_fprog *program, call_answer *answer,
                           const char *detail)
{
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0)
        err(2, "socketpair");

    /* The server is no child of the command, is not in its job, and does not have the filter. */
    pid_t child = fork();
    if (child == 0) {
        if (setsid() > 0 && fork() == 0)
            serve(channel[1], answer, detail);
        _exit(0);
    }
    waitpid(child, NULL, 0);

    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = (int)syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER,
                                SECCOMP_FILTER_FLAG_NEW_LISTENER, program);
    if (listener < 0)
        err(2, "cannot listen");
    pass(channel[0], listener);
}
