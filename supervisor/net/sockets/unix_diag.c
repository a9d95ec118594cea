#include "supervisor/net/sockets/unix_diag.h"

#include "policy/base/scope.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdint.h>
#include <sys/socket.h>

int unix_diag_peer(ino_t inode, ino_t *peer)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
        {AF_UNIX, .udiag_ino = (uint32_t)inode, .udiag_show = UDIAG_SHOW_PEER,
         .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    /* The kernel puts the attribute that was asked for first, or leaves it out. */
    struct {
        struct nlmsghdr header;
        union {
            int error;
            struct unix_diag_msg socket;
        };
        struct rtattr attribute;
        uint32_t value;
    } reply = {0};
    AUTO_FD int diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (diag < 0 || send(diag, &request, sizeof(request), 0) < 0 ||
        recv(diag, &reply, sizeof(reply), MSG_DONTWAIT) < 0)
        return last_error();
    if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return reply.error < 0 ? reply.error : -EIO;
    *peer = reply.attribute.rta_type == UNIX_DIAG_PEER ? reply.value : 0;
    return 0;
}
