#include "policy/base/passing.h"

#include "policy/base/scope.h"

#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(PASSING_MAX_FDS * sizeof(int))];
};

static int send_with(int flags, int socket, const void *bytes, size_t size, const int *fds,
                     size_t count)
{
    union control control;
    memset(&control, 0, sizeof(control));
    control.header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    if (count)
        memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
    struct msghdr header = {.msg_iov = &(struct iovec){(void *)bytes, size},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0};
    return TEMP_FAILURE_RETRY(sendmsg(socket, &header, flags)) < 0 ? last_error() : 0;
}

int passing_send(int socket, const void *bytes, size_t size, const int *fds, size_t count)
{
    return send_with(MSG_NOSIGNAL, socket, bytes, size, fds, count);
}

int passing_try_send(int socket, const void *bytes, size_t size, const int *fds, size_t count)
{
    return send_with(MSG_NOSIGNAL | MSG_DONTWAIT, socket, bytes, size, fds, count);
}

int passing_receive(int socket, void *bytes, size_t size, int *fds, size_t count)
{
    union control control;
    struct msghdr header = {.msg_iov = &(struct iovec){bytes, size},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(count * sizeof(int))};
    int length = errno_of(TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC)));
    const struct cmsghdr *passed = length < 0 ? NULL : CMSG_FIRSTHDR(&header);
    if (passed && passed->cmsg_level == SOL_SOCKET && passed->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(passed), passed->cmsg_len - CMSG_LEN(0));
    return length ?: -EPIPE;
}
