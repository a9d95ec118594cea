#include "supervisor/net/calls/control.h"

#include "supervisor/net/no_getfd/socket_cache.h"

/* The IP options that leave a packet's path alone. Source routes and extension headers do not. */
static const struct {
    int level;
    int type;
} harmless[] = {
    {IPPROTO_IP, IP_PKTINFO},      {IPPROTO_IP, IP_TTL},          {IPPROTO_IP, IP_TOS},
    {IPPROTO_IPV6, IPV6_PKTINFO},  {IPPROTO_IPV6, IPV6_HOPLIMIT}, {IPPROTO_IPV6, IPV6_TCLASS},
    {IPPROTO_IPV6, IPV6_DONTFRAG},
};

void control_release(struct control *control)
{
    while (control->fd_count)
        close(control->fds[--control->fd_count]);
    free(control->data);
}

int control_next(char *data, size_t size, size_t *offset, struct cmsghdr **header)
{
    if (*offset > size || size - *offset < sizeof(struct cmsghdr))
        return 0;
    struct cmsghdr *next = (void *)(data + *offset);
    if (next->cmsg_len < sizeof(*next) || next->cmsg_len > size - *offset)
        return -EINVAL;
    *offset += CMSG_ALIGN(next->cmsg_len);
    *header = next;
    return 1;
}

static int translate_fds(struct call *call, struct cmsghdr *header, struct control *control)
{
    int *fds = (void *)CMSG_DATA(header);
    size_t count = (header->cmsg_len - sizeof(*header)) / sizeof(int);
    if (count > CONTROL_MAX_FDS - control->fd_count)
        return -EINVAL;

    for (size_t i = 0; i < count; i++) {
        if (fds[i] < 0)
            return -EBADF;
        int fd = call->session->host->can_take_fds ? call_take_fd(call, fds[i])
                                                   : socket_cache_find_passed(call, fds[i]);
        if (fd < 0)
            return fd;
        fds[i] = control->fds[control->fd_count++] = fd;
    }
    return 0;
}

/* A sender may only give its own pid, and to the kernel the sender is the supervisor. */
static int translate_credentials(struct call *call, struct cmsghdr *header)
{
    struct ucred *credentials = (void *)CMSG_DATA(header);
    if (header->cmsg_len != CMSG_LEN(sizeof(*credentials)))
        return -EINVAL;
    if (credentials->pid != call_pid(call))
        return -EPERM;
    credentials->pid = getpid();
    return 0;
}

/* Naming a device would send a packet out through it even if its address is a local one. */
static void leave_device_to_routing(struct cmsghdr *header)
{
    void *data = CMSG_DATA(header);
    if (header->cmsg_level == IPPROTO_IP && header->cmsg_type == IP_PKTINFO &&
        header->cmsg_len >= CMSG_LEN(sizeof(struct in_pktinfo)))
        ((struct in_pktinfo *)data)->ipi_ifindex = 0;
    if (header->cmsg_level == IPPROTO_IPV6 && header->cmsg_type == IPV6_PKTINFO &&
        header->cmsg_len >= CMSG_LEN(sizeof(struct in6_pktinfo)))
        ((struct in6_pktinfo *)data)->ipi6_ifindex = 0;
}

static int judge_ip_option(struct call *call, struct cmsghdr *header)
{
    leave_device_to_routing(header);
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (header->cmsg_level == harmless[i].level && header->cmsg_type == harmless[i].type)
            return 0;
    return sock_refuse(call, "IP option",
                       "it could send a packet past the address that was judged");
}

static int translate(struct call *call, const struct sock *sock, struct cmsghdr *header,
                     struct control *control)
{
    if (sock->kind == SOCK_KIND_TCP || sock->kind == SOCK_KIND_UDP) {
        bool is_ip = header->cmsg_level == IPPROTO_IP || header->cmsg_level == IPPROTO_IPV6;
        return is_ip ? judge_ip_option(call, header) : 0;
    }
    if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        return translate_fds(call, header, control);
    if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_CREDENTIALS)
        return translate_credentials(call, header);
    return 0;
}

int control_read(struct call *call, const struct sock *sock, const struct socket_message *message,
                 struct control *control)
{
    if (message->control_size == 0)
        return 0;
    if (message->control_size > CONTROL_MAX_SIZE)
        return -ENOBUFS;

    control->size = message->control_size;
    control->data = must(malloc(control->size));
    int result = call_read(call, message->control, control->data, control->size);

    struct cmsghdr *header;
    size_t offset = 0;
    while (result >= 0 &&
           (result = control_next(control->data, control->size, &offset, &header)) > 0)
        result = translate(call, sock, header, control);
    return result;
}
