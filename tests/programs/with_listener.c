/*
 * with_listener CALL COMMAND...: runs a command under a seccomp listener that lets one call go on.
 * With bind, that is WSL2 with mirrored networking.
 */
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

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
static void serve(int channel)
{
    dup2(channel, 0);
    close_range(1, ~0U, 0);
    struct pollfd listener = {pass(0, -1), POLLIN};
    while (poll(&listener, 1, -1) > 0 && !(listener.revents & POLLHUP)) {
        struct seccomp_notif call = {0};
        if (ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
            ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_SEND,
                  &(struct seccomp_notif_resp){call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
    }
}

int main(int count, char **words)
{
    if (count < 3 || (strcmp(words[1], "bind") != 0 && strcmp(words[1], "setxattr") != 0))
        errx(2, "usage: with_listener bind|setxattr COMMAND...");
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, *words[1] == 'b' ? __NR_bind : __NR_setxattr, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof(code) / sizeof(code[0]), code};
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0)
        err(2, "socketpair");

    /* The server is no child of the command, is not in its job, and does not have the filter. */
    pid_t child = fork();
    if (child == 0) {
        if (setsid() > 0 && fork() == 0)
            serve(channel[1]);
        _exit(0);
    }
    waitpid(child, NULL, 0);

    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = (int)syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER,
                                SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    if (listener < 0)
        err(2, "cannot listen");
    pass(channel[0], listener);
    execvp(words[2], words + 2);
    err(2, "%s", words[2]);
}
