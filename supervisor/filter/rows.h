/*
 * The table of system calls. A call's rows are adjacent, the most specific first. The file that
 * includes this defines HANDLER(name), since the filter's generator is linked without the handlers.
 */
#pragma once

#include "arch/abi.h"
#include "supervisor/explain/query.h"
#include "supervisor/filter/table.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/fsverity.h>
#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <linux/random.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* clang-format off */
#define GROUP(title, reason) {title, ARCH_ABSENT, ACTION_GROUP, 0, NULL, reason}
#define ALLOW(call, ...) {#call, __NR_##call, ACTION_ALLOW, 0, NULL, #__VA_ARGS__, __VA_ARGS__}
#define REFUSE(call, error, ...) \
    {#call, __NR_##call, ACTION_REFUSE, error, NULL, #__VA_ARGS__, __VA_ARGS__}
#define TRAP(call, handler, ...) \
    {#call, __NR_##call, ACTION_TRAP, 0, HANDLER(handler), #__VA_ARGS__, __VA_ARGS__}
#define REPORT(call, error, kind, ...) \
    {#call, __NR_##call, ACTION_TRAP, error, HANDLER(refused_##kind), #__VA_ARGS__, __VA_ARGS__}
#define LOG(call, error, ...) /* a refusal that is trapped only where there is a log */ \
    {#call, __NR_##call, ACTION_TRAP, error, HANDLER(refused_quietly), \
     "IN(LOGGED)" __VA_OPT__(", " #__VA_ARGS__), MODE_LOGGED, __VA_ARGS__}, \
    {#call, __NR_##call, ACTION_REFUSE, error, NULL, #__VA_ARGS__, __VA_ARGS__}

#define IN(mode) .modes = MODE_##mode
#define IF(...) .when = {__VA_ARGS__}
/* The kernel ignores the upper half of an int argument, so these do too. */
#define BITS(argument, mask, value) {argument, (uint32_t)(mask), (uint32_t)(value), false}
#define IS(argument, value) BITS(argument, ~0U, value)
#define HAS(argument, bits) BITS(argument, bits, bits)
#define LACKS(argument, bits) BITS(argument, bits, 0)
#define NONZERO(argument) {argument, 0, 0, true}
#define STAGED(argument) BITS(argument, ~(GUARD_FD_COUNT - 1U), GUARD_FIRST_FD)
#define IOCTL_FAMILY(type) BITS(1, 0xff00, (type) << 8)
#define IOCTL_SENDS(type) BITS(1, IOC_IN | 0xff00, IOC_IN | (type) << 8)
#define IOCTL_FETCHES(type) BITS(1, IOC_OUT | 0xff00, IOC_OUT | (type) << 8)
#define DMA_BUF_REQUEST /* one of four, with at most 15 bytes: binder shares the letter */ \
    BITS(1, (IOCSIZE_MASK & ~(0xf << IOCSIZE_SHIFT)) | 0xfffc, ARCH_IOCTL_DMA_BUF << 8)
#define SOCKET_TYPE(type) BITS(1, 0xf, type)
#define BAD_SOCKET_FLAGS (~(0xf | SOCK_CLOEXEC | SOCK_NONBLOCK))
#define VALID_FLAGS LACKS(1, BAD_SOCKET_FLAGS)
#define VALID_FLAGS_AND(type) BITS(1, BAD_SOCKET_FLAGS | 0xf, type)
#define SHARES_FDS_ALONE(argument) BITS(argument, CLONE_FILES | CLONE_THREAD, CLONE_FILES)
#define NO_NAMESPACE(argument) LACKS(argument, ~(CLONE_FILES | CLONE_FS | CLONE_SYSVSEM))
#define CHANGING_FLAGS (O_ACCMODE | O_CREAT | O_TRUNC | ARCH_O_TMPFILE_BIT)

static const struct row table_rows[] = {
    GROUP("Opening files",
          "The supervisor opens the file and hands over the descriptor. O_PATH gives no access, "
          "and cannot be handed over. The filter cannot see the flags of openat2."),
    ALLOW(open, IF(HAS(1, O_PATH))),
    ALLOW(open, IN(KERNEL_READS), IF(LACKS(1, CHANGING_FLAGS))),
    TRAP(open, fs_open),
    ALLOW(openat, IF(HAS(2, O_PATH))),
    ALLOW(openat, IN(KERNEL_READS), IF(LACKS(2, CHANGING_FLAGS))),
    TRAP(openat, fs_openat),
    TRAP(openat2, fs_openat2),
    TRAP(creat, fs_creat),

    GROUP("Changing names", "The supervisor resolves each path once, and acts on what it judged."),
    TRAP(mkdir, fs_mkdir), TRAP(mkdirat, fs_mkdirat),
    TRAP(mknod, fs_mknod), TRAP(mknodat, fs_mknodat),
    TRAP(symlink, fs_symlink), TRAP(symlinkat, fs_symlinkat),
    TRAP(link, fs_link), TRAP(linkat, fs_linkat),
    TRAP(unlink, fs_unlink), TRAP(unlinkat, fs_unlinkat), TRAP(rmdir, fs_rmdir),
    TRAP(rename, fs_rename), TRAP(renameat, fs_renameat), TRAP(renameat2, fs_renameat2),

    GROUP("Changing attributes",
          "Landlock covers none of these but truncate, and they work through a descriptor that is "
          "open only for reading."),
    TRAP(truncate, fs_truncate),
    TRAP(chmod, fs_chmod), TRAP(fchmod, fs_fchmod),
    TRAP(fchmodat, fs_fchmodat), TRAP(fchmodat2, fs_fchmodat2),
    TRAP(chown, fs_chown), TRAP(lchown, fs_lchown),
    TRAP(fchown, fs_fchown), TRAP(fchownat, fs_fchownat),
    TRAP(utime, fs_utime), TRAP(utimes, fs_utimes),
    TRAP(futimesat, fs_futimesat), TRAP(utimensat, fs_utimensat),
    TRAP(setxattr, fs_setxattr), TRAP(lsetxattr, fs_lsetxattr),
    TRAP(fsetxattr, fs_fsetxattr), TRAP(setxattrat, fs_setxattrat),
    TRAP(removexattr, fs_removexattr), TRAP(lremovexattr, fs_lremovexattr),
    TRAP(fremovexattr, fs_fremovexattr), TRAP(removexattrat, fs_removexattrat),

    GROUP("Looking at files", "Names, sizes and attributes are not secret."),
    ALLOW(stat), ALLOW(lstat), ALLOW(statx), ALLOW(statfs),
    ALLOW(fstatfs), ALLOW(access), ALLOW(faccessat), ALLOW(faccessat2), ALLOW(readlink),
    ALLOW(readlinkat), ALLOW(getdents), ALLOW(getdents64), ALLOW(getcwd), ALLOW(chdir),
    ALLOW(fchdir), ALLOW(getxattr), ALLOW(lgetxattr), ALLOW(fgetxattr), ALLOW(getxattrat),
    ALLOW(listxattr), ALLOW(llistxattr), ALLOW(flistxattr), ALLOW(listxattrat), ALLOW(file_getattr),
    ALLOW(name_to_handle_at), ALLOW(statmount), ALLOW(listmount), ALLOW(cachestat),
    ALLOW(inotify_init), ALLOW(inotify_init1), ALLOW(inotify_add_watch), ALLOW(inotify_rm_watch),
    ALLOW(umask),

    GROUP("Using descriptors",
          "The verdict was given when the descriptor was opened. One `fallocate` could get far "
          "past `--max-disk` or `--max-file-size`."),
    ALLOW(read), ALLOW(write), ALLOW(pread64), ALLOW(pwrite64), ALLOW(readv), ALLOW(writev),
    ALLOW(preadv), ALLOW(pwritev), ALLOW(preadv2), ALLOW(pwritev2), ALLOW(lseek), ALLOW(sendfile),
    ALLOW(splice), ALLOW(tee), ALLOW(vmsplice), ALLOW(copy_file_range), ALLOW(ftruncate),
    ALLOW(fallocate, IF(HAS(1, FALLOC_FL_PUNCH_HOLE))), TRAP(fallocate, limits_allocate),
    ALLOW(fadvise64), ALLOW(readahead), ALLOW(flock), ALLOW(fsync),
    ALLOW(fdatasync), ALLOW(sync_file_range), ALLOW(syncfs), ALLOW(sync), ALLOW(pipe), ALLOW(pipe2),
    ALLOW(poll), ALLOW(ppoll), ALLOW(select), ALLOW(pselect6),
    ALLOW(epoll_create), ALLOW(epoll_create1), ALLOW(epoll_ctl), ALLOW(epoll_wait),
    ALLOW(epoll_pwait), ALLOW(epoll_pwait2), ALLOW(eventfd), ALLOW(eventfd2), ALLOW(io_setup),
    ALLOW(io_destroy), ALLOW(io_submit), ALLOW(io_cancel), ALLOW(io_getevents),
    ALLOW(io_pgetevents),

    GROUP("Closing and copying descriptors",
          "A git control file that is written in place is staged at a reserved descriptor, and "
          "checked when that is closed. So is a protected file that git checks out, which is "
          "also complete when git asks for its status. A lease can make an open wait. "
          "Where every process needs the ptrace backend's descriptor channel, it stays open. "
          "A descriptor's owner gets signals, and O_ASYNC on a terminal sets an owner."),
    TRAP(close_range, close_range_around_channel, IN(FD_CHANNEL)), ALLOW(close_range),
    REFUSE(close, EBADF, IN(FD_CHANNEL), IF(IS(0, FILTER_CHANNEL_FD))),
    TRAP(close, checkout_close, IF(STAGED(0))), ALLOW(close),
    TRAP(fstat, checkout_stat, IF(STAGED(0))), ALLOW(fstat),
    TRAP(newfstatat, checkout_stat, IF(STAGED(0))), ALLOW(newfstatat),
    TRAP(dup, guard_dup, IF(STAGED(0))), ALLOW(dup),
    REFUSE(dup2, EBADF, IN(FD_CHANNEL), IF(IS(1, FILTER_CHANNEL_FD))),
    TRAP(dup2, guard_dup, IF(STAGED(0))), ALLOW(dup2),
    REFUSE(dup3, EBADF, IN(FD_CHANNEL), IF(IS(1, FILTER_CHANNEL_FD))),
    TRAP(dup3, guard_dup, IF(STAGED(0))), ALLOW(dup3),
    REFUSE(fcntl, EBADF, IN(FD_CHANNEL), IF(IS(0, FILTER_CHANNEL_FD))),
    TRAP(fcntl, guard_dup, IF(IS(1, F_DUPFD), STAGED(0))),
    TRAP(fcntl, guard_dup, IF(IS(1, F_DUPFD_CLOEXEC), STAGED(0))),
    TRAP(fcntl, fs_note_lease, IF(IS(1, F_SETLEASE))),
    TRAP(fcntl, signal_set_owner, IN(WATCH_SIGNALS), IF(IS(1, F_SETOWN))),
    TRAP(fcntl, signal_set_owner_ex, IN(WATCH_SIGNALS), IF(IS(1, F_SETOWN_EX))),
    TRAP(fcntl, signal_set_async, IN(WATCH_SIGNALS), IF(IS(1, F_SETFL), HAS(2, O_ASYNC))),
    ALLOW(fcntl),

    GROUP("ioctl",
          "Many filesystems change files, and make or delete subvolumes, through ioctls on a "
          "read-only descriptor, so only known requests pass: those for terminals (but not for "
          "their input queue), sockets and process handles, those that read, and those of the GPU "
          "and KVM drivers, whose devices need a grant. The console's keyboard shares a letter "
          "with AMD's driver, but its requests have no direction."),
    REFUSE(ioctl, EPERM, IN(FD_CHANNEL), IF(IS(0, FILTER_CHANNEL_FD), IS(1, FIOCLEX))),
    REPORT(ioctl, EPERM, terminal, IF(IS(1, TIOCSTI))),
    REPORT(ioctl, EPERM, terminal, IF(IS(1, TIOCLINUX))),
    REPORT(ioctl, EPERM, terminal, IF(IS(1, TIOCCONS))),
    REPORT(ioctl, EPERM, terminal, IF(IS(1, TIOCSETD))),
    TRAP(ioctl, fs_open_pty_peer, IF(IS(1, TIOCGPTPEER))),
    TRAP(ioctl, fs_set_flags, IF(IS(1, FS_IOC_SETFLAGS))),
    TRAP(ioctl, fs_set_flags, IF(IS(1, FS_IOC_FSSETXATTR))),
    TRAP(ioctl, signal_set_socket_owner, IN(WATCH_SIGNALS), IF(IS(1, FIOSETOWN))),
    TRAP(ioctl, signal_set_socket_owner, IN(WATCH_SIGNALS), IF(IS(1, SIOCSPGRP))),
    TRAP(ioctl, signal_set_async, IN(WATCH_SIGNALS), IF(IS(1, FIOASYNC))),
    ALLOW(ioctl, IF(IOCTL_FAMILY('T'))),
    ALLOW(ioctl, IF(IOCTL_FAMILY(SOCK_IOC_TYPE))),
    ALLOW(ioctl, IF(IOCTL_FAMILY(ARCH_IOCTL_EPOLL))),
    ALLOW(ioctl, IF(IOCTL_FAMILY(ARCH_IOCTL_PIDFD))),
    ALLOW(ioctl, IF(IOCTL_FAMILY(ARCH_IOCTL_DRM))),
    ALLOW(ioctl, IF(IOCTL_FAMILY(ARCH_IOCTL_NVIDIA))),
    ALLOW(ioctl, IF(IOCTL_SENDS(ARCH_IOCTL_KFD))),
    ALLOW(ioctl, IF(IOCTL_FETCHES(ARCH_IOCTL_KFD))),
    ALLOW(ioctl, IF(IOCTL_FETCHES(ARCH_IOCTL_DXG))),
    ALLOW(ioctl, IF(DMA_BUF_REQUEST)),
    ALLOW(ioctl, IF(IOCTL_FAMILY(ARCH_IOCTL_SYNC_FILE))),
    ALLOW(ioctl, IF(IOCTL_FAMILY(ARCH_IOCTL_UNTYPED))),
    ALLOW(ioctl, IF(IOCTL_FAMILY(ARCH_IOCTL_KVM))),
    ALLOW(ioctl, IF(IS(1, FICLONE))),
    ALLOW(ioctl, IF(IS(1, FICLONERANGE))),
    ALLOW(ioctl, IF(IS(1, FS_IOC_FIEMAP))),
    ALLOW(ioctl, IF(IS(1, FS_IOC_GETFLAGS))),
    ALLOW(ioctl, IF(IS(1, FS_IOC_GETVERSION))),
    ALLOW(ioctl, IF(IS(1, FS_IOC_FSGETXATTR))),
    ALLOW(ioctl, IF(IS(1, FS_IOC_GETFSLABEL))),
    ALLOW(ioctl, IF(IS(1, FS_IOC_MEASURE_VERITY))),
    ALLOW(ioctl, IF(IS(1, BLKGETSIZE64))),
    ALLOW(ioctl, IF(IS(1, BLKSSZGET))),
    ALLOW(ioctl, IF(IS(1, RNDGETENTCNT))),
    REPORT(ioctl, ENOTTY, ioctl),

    GROUP("Making sockets",
          "Only Unix, TCP, UDP and routing sockets exist, since no other protocol is judged. The "
          "errors are those of a kernel that lacks the others."),
    TRAP(socket, net_socket, IN(MAKE_SOCKETS), IF(IS(0, AF_UNIX))),
    TRAP(socket, net_socket, IN(MAKE_SOCKETS),
         IF(IS(0, AF_INET), SOCKET_TYPE(SOCK_STREAM), IS(2, 0))),
    TRAP(socket, net_socket, IN(MAKE_SOCKETS),
         IF(IS(0, AF_INET), SOCKET_TYPE(SOCK_STREAM), IS(2, IPPROTO_TCP))),
    TRAP(socket, net_socket, IN(MAKE_SOCKETS),
         IF(IS(0, AF_INET), SOCKET_TYPE(SOCK_DGRAM), IS(2, 0))),
    TRAP(socket, net_socket, IN(MAKE_SOCKETS),
         IF(IS(0, AF_INET), SOCKET_TYPE(SOCK_DGRAM), IS(2, IPPROTO_UDP))),
    TRAP(socket, net_socket, IN(MAKE_SOCKETS),
         IF(IS(0, AF_INET6), SOCKET_TYPE(SOCK_STREAM), IS(2, 0))),
    TRAP(socket, net_socket, IN(MAKE_SOCKETS),
         IF(IS(0, AF_INET6), SOCKET_TYPE(SOCK_STREAM), IS(2, IPPROTO_TCP))),
    TRAP(socket, net_socket, IN(MAKE_SOCKETS),
         IF(IS(0, AF_INET6), SOCKET_TYPE(SOCK_DGRAM), IS(2, 0))),
    TRAP(socket, net_socket, IN(MAKE_SOCKETS),
         IF(IS(0, AF_INET6), SOCKET_TYPE(SOCK_DGRAM), IS(2, IPPROTO_UDP))),
    TRAP(socket, net_socket, IN(MAKE_SOCKETS), IF(IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE))),
    ALLOW(socket, IF(IS(0, AF_UNIX))),
    ALLOW(socket, IF(IS(0, AF_INET), SOCKET_TYPE(SOCK_STREAM), IS(2, 0))),
    ALLOW(socket, IF(IS(0, AF_INET), SOCKET_TYPE(SOCK_STREAM), IS(2, IPPROTO_TCP))),
    ALLOW(socket, IF(IS(0, AF_INET), SOCKET_TYPE(SOCK_DGRAM), IS(2, 0))),
    ALLOW(socket, IF(IS(0, AF_INET), SOCKET_TYPE(SOCK_DGRAM), IS(2, IPPROTO_UDP))),
    ALLOW(socket, IF(IS(0, AF_INET6), SOCKET_TYPE(SOCK_STREAM), IS(2, 0))),
    ALLOW(socket, IF(IS(0, AF_INET6), SOCKET_TYPE(SOCK_STREAM), IS(2, IPPROTO_TCP))),
    ALLOW(socket, IF(IS(0, AF_INET6), SOCKET_TYPE(SOCK_DGRAM), IS(2, 0))),
    ALLOW(socket, IF(IS(0, AF_INET6), SOCKET_TYPE(SOCK_DGRAM), IS(2, IPPROTO_UDP))),
    ALLOW(socket, IF(IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE))),
    REFUSE(socket, EINVAL, IF(SOCKET_TYPE(SOCK_PACKET + 1))),
    REFUSE(socket, EINVAL, IF(HAS(1, SOCK_PACKET + 2))), /* and the three types above that */
    REPORT(socket, EPERM, socket, IF(IS(0, AF_INET), VALID_FLAGS_AND(SOCK_RAW))),
    REPORT(socket, EPERM, socket, IF(IS(0, AF_INET6), VALID_FLAGS_AND(SOCK_RAW))),
    REPORT(socket, EPERM, socket, IF(IS(0, AF_PACKET), VALID_FLAGS)),
    REPORT(socket, EPROTONOSUPPORT, socket, IF(IS(0, AF_INET), VALID_FLAGS)),
    REPORT(socket, EPROTONOSUPPORT, socket, IF(IS(0, AF_INET6), VALID_FLAGS)),
    REPORT(socket, EPROTONOSUPPORT, socket, IF(IS(0, AF_NETLINK), VALID_FLAGS)),
    REPORT(socket, EAFNOSUPPORT, socket, IF(VALID_FLAGS)),
    REFUSE(socket, EINVAL),
    ALLOW(socketpair, IF(IS(0, AF_UNIX), SOCKET_TYPE(SOCK_STREAM))),
    TRAP(socketpair, net_socketpair, IN(MAKE_SOCKETS), IF(IS(0, AF_UNIX))),
    ALLOW(socketpair, IF(IS(0, AF_UNIX))),
    LOG(socketpair, EOPNOTSUPP),

    GROUP("Using sockets",
          "The supervisor makes every call that can name a destination. It watches those that "
          "return an address, so that a redirected socket shows the addresses its owner expects, "
          "and those that name a peer, which would otherwise be the supervisor."),
    TRAP(connect, net_connect), TRAP(bind, net_bind), TRAP(listen, net_listen),
    TRAP(sendto, net_sendto, IF(NONZERO(4))), ALLOW(sendto),
    TRAP(sendmsg, net_sendmsg), TRAP(sendmmsg, net_sendmmsg),
    TRAP(recvfrom, net_recvfrom, IF(NONZERO(4))), ALLOW(recvfrom),
    TRAP(recvmsg, net_recvmsg), TRAP(recvmmsg, net_recvmmsg),
    TRAP(getpeername, net_getpeername), TRAP(getsockname, net_getsockname),
    TRAP(getsockopt, net_peer_credentials, IF(IS(1, SOL_SOCKET), IS(2, SO_PEERCRED))),
    TRAP(getsockopt, net_peer_pidfd, IF(IS(1, SOL_SOCKET), IS(2, ARCH_SO_PEERPIDFD))),
    ALLOW(getsockopt), ALLOW(accept), ALLOW(accept4), ALLOW(shutdown),

    GROUP("Socket options",
          "Source routes, extension headers, a chosen device and multicast membership would put "
          "packets where no verdict sent them. A socket must keep the family that it was judged "
          "by, a connect must happen when it is judged, and the kernel must be done with the "
          "supervisor's buffer when a send returns."),
    LOG(setsockopt, EOPNOTSUPP, IF(IS(1, IPPROTO_TCP), IS(2, TCP_FASTOPEN_CONNECT))),
    LOG(setsockopt, ENOPROTOOPT, IF(IS(1, SOL_SOCKET), IS(2, SO_ZEROCOPY))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IP), IS(2, IP_OPTIONS), NONZERO(4))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, SOL_SOCKET), IS(2, SO_BINDTODEVICE))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, SOL_SOCKET), IS(2, SO_BINDTOIFINDEX))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IP), IS(2, IP_UNICAST_IF))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IP), IS(2, IP_ADD_MEMBERSHIP))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IP), IS(2, IP_ADD_SOURCE_MEMBERSHIP))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IP), IS(2, MCAST_JOIN_GROUP))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IP), IS(2, MCAST_JOIN_SOURCE_GROUP))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, IPV6_RTHDR))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, IPV6_HOPOPTS))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, IPV6_DSTOPTS))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, IPV6_RTHDRDSTOPTS))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, IPV6_2292PKTOPTIONS))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, IPV6_PKTINFO))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, IPV6_UNICAST_IF))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, IPV6_ADD_MEMBERSHIP))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, IPV6_JOIN_ANYCAST))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, MCAST_JOIN_GROUP))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, MCAST_JOIN_SOURCE_GROUP))),
    REPORT(setsockopt, EPERM, option, IF(IS(1, IPPROTO_IPV6), IS(2, IPV6_ADDRFORM))),
    ALLOW(setsockopt),

    GROUP("Starting processes",
          "Namespaces would change what a path or an address means. clone3 hides its flags from "
          "the filter, and libc falls back to clone. The supervisor must know when two processes "
          "share their descriptors. An exit is trapped, to read its CPU time, only where no signal "
          "can make it fail. An exec is trapped only to be logged."),
    REPORT(clone, EPERM, namespace, IF(HAS(0, CLONE_NEWNS))),
    REPORT(clone, EPERM, namespace, IF(HAS(0, CLONE_NEWCGROUP))),
    REPORT(clone, EPERM, namespace, IF(HAS(0, CLONE_NEWUTS))),
    REPORT(clone, EPERM, namespace, IF(HAS(0, CLONE_NEWIPC))),
    REPORT(clone, EPERM, namespace, IF(HAS(0, CLONE_NEWUSER))),
    REPORT(clone, EPERM, namespace, IF(HAS(0, CLONE_NEWPID))),
    REPORT(clone, EPERM, namespace, IF(HAS(0, CLONE_NEWNET))),
    REPORT(clone, EPERM, tracing, IN(TRACED), IF(HAS(0, CLONE_UNTRACED))),
    TRAP(clone, limits_fork, IN(COUNT_PROCESSES)),
    TRAP(clone, process_note_shared_fds, IF(SHARES_FDS_ALONE(0))),
    ALLOW(clone),
    REFUSE(clone3, ENOSYS),
    ALLOW(unshare, IF(NO_NAMESPACE(0))),
    REPORT(unshare, EPERM, namespace),
    TRAP(fork, limits_fork, IN(COUNT_PROCESSES)), ALLOW(fork),
    TRAP(vfork, limits_fork, IN(COUNT_PROCESSES)), ALLOW(vfork),
    TRAP(execve, fs_execve, IN(LOGGED)), ALLOW(execve),
    TRAP(execveat, fs_execveat, IN(LOGGED)), ALLOW(execveat), ALLOW(exit),
    ALLOW(exit_group, IN(RESTART_SIGCHLD)),
    TRAP(exit_group, limits_exit, IN(COUNT_PROCESSES)), ALLOW(exit_group),
    ALLOW(wait4), ALLOW(waitid), ALLOW(set_tid_address),

    GROUP("Signals",
          "No signal reaches a process outside. `kill` is always trapped, so that its refusal can be "
          "reported. A handler for SIGCHLD is given SA_RESTART, or a child's exit could make a "
          "trapped call fail with EINTR."),
    TRAP(kill, signal_kill),
    TRAP(tkill, signal_send, IN(WATCH_SIGNALS)), ALLOW(tkill),
    TRAP(tgkill, signal_send, IN(WATCH_SIGNALS)), ALLOW(tgkill),
    TRAP(rt_sigqueueinfo, signal_send, IN(WATCH_SIGNALS)), ALLOW(rt_sigqueueinfo),
    TRAP(rt_tgsigqueueinfo, signal_send, IN(WATCH_SIGNALS)), ALLOW(rt_tgsigqueueinfo),
    TRAP(pidfd_send_signal, signal_send_by_fd, IN(WATCH_SIGNALS)), ALLOW(pidfd_send_signal),
    TRAP(rt_sigaction, signal_restart_calls, IN(RESTART_SIGCHLD), IF(IS(0, SIGCHLD), NONZERO(1))),
    ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(rt_sigpending),
    ALLOW(rt_sigtimedwait), ALLOW(rt_sigsuspend), ALLOW(sigaltstack), ALLOW(signalfd),
    ALLOW(signalfd4), ALLOW(pause), ALLOW(restart_syscall),

    GROUP("Limits and scheduling",
          "Landlock lets these act on other processes of the same user, so the supervisor "
          "judges each one that names a process."),
    TRAP(prlimit64, process_adjust, IF(NONZERO(0), NONZERO(2))), ALLOW(prlimit64),
    TRAP(sched_setaffinity, process_adjust, IF(NONZERO(0))), ALLOW(sched_setaffinity),
    TRAP(sched_setattr, process_adjust, IF(NONZERO(0))), ALLOW(sched_setattr),
    TRAP(sched_setparam, process_adjust, IF(NONZERO(0))), ALLOW(sched_setparam),
    TRAP(sched_setscheduler, process_adjust, IF(NONZERO(0))), ALLOW(sched_setscheduler),
    ALLOW(setpriority, IF(IS(0, PRIO_PROCESS), IS(1, 0))),
    TRAP(setpriority, process_setpriority),
    ALLOW(ioprio_set, IF(IS(0, IOPRIO_WHO_PROCESS), IS(1, 0))),
    TRAP(ioprio_set, process_ioprio_set),
    ALLOW(getrlimit), ALLOW(setrlimit), ALLOW(getrusage), ALLOW(getpriority), ALLOW(ioprio_get),
    ALLOW(sched_getaffinity), ALLOW(sched_getattr), ALLOW(sched_getparam),
    ALLOW(sched_getscheduler), ALLOW(sched_get_priority_max), ALLOW(sched_get_priority_min),
    ALLOW(sched_rr_get_interval), ALLOW(sched_yield),

    GROUP("Inspecting processes",
          "Each needs the right to trace its target, which Landlock gives only inside the run. "
          "In a session, the supervisor also keeps commands from the processes that wait for them."),
    REPORT(ptrace, EPERM, tracing, IN(TRACED)),
    TRAP(ptrace, process_attach, IN(WATCH_SIGNALS), IF(IS(0, PTRACE_ATTACH))),
    TRAP(ptrace, process_attach, IN(WATCH_SIGNALS), IF(IS(0, PTRACE_SEIZE))),
    ALLOW(ptrace),
    TRAP(process_vm_writev, process_write_memory, IN(WATCH_SIGNALS)), ALLOW(process_vm_writev),
    TRAP(pidfd_getfd, process_take_fd, IN(WATCH_SIGNALS)), ALLOW(pidfd_getfd),
    ALLOW(process_vm_readv), ALLOW(process_madvise),
    ALLOW(pidfd_open), ALLOW(kcmp), ALLOW(get_robust_list),
    ALLOW(migrate_pages), ALLOW(move_pages),

    GROUP("System V IPC and message queues",
          "Their names are shared with the host, so a run uses only the objects that it made."),
    TRAP(shmget, ipc_shmget), TRAP(shmat, ipc_use_memory), TRAP(shmctl, ipc_use_memory),
    TRAP(semget, ipc_semget), TRAP(semop, ipc_use_semaphores),
    TRAP(semtimedop, ipc_use_semaphores), TRAP(semctl, ipc_use_semaphores),
    TRAP(msgget, ipc_msgget), TRAP(msgsnd, ipc_use_queue),
    TRAP(msgrcv, ipc_use_queue), TRAP(msgctl, ipc_use_queue),
    TRAP(mq_open, ipc_mq_open), TRAP(mq_unlink, ipc_mq_unlink),
    ALLOW(shmdt), ALLOW(mq_timedsend), ALLOW(mq_timedreceive), ALLOW(mq_notify),
    ALLOW(mq_getsetattr),

    GROUP("The caller's own state",
          "A run holds no capability to change its identity or the clock, so the kernel refuses "
          "that. The supervisor could not read an undumpable process. A second listener would "
          "answer in the supervisor's place. One reserved option of prctl carries the questions of "
          "`stile why`, `explain` and `policy`."),
    REFUSE(prctl, 0, IF(IS(0, PR_SET_DUMPABLE), IS(1, 0))),
    TRAP(prctl, query_serve, IF(IS(0, QUERY_PRCTL))), ALLOW(prctl),
    LOG(seccomp, EBUSY, IF(HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER))),
    ALLOW(seccomp), ALLOW(arch_prctl), ALLOW(personality), ALLOW(set_thread_area),
    ALLOW(get_thread_area), ALLOW(rseq), ALLOW(set_robust_list), ALLOW(futex), ALLOW(futex_waitv),
    ALLOW(futex_wake), ALLOW(futex_wait), ALLOW(futex_requeue), ALLOW(membarrier), ALLOW(brk),
    ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(msync), ALLOW(mincore),
    ALLOW(madvise), ALLOW(mlock), ALLOW(mlock2), ALLOW(munlock), ALLOW(mlockall), ALLOW(munlockall),
    ALLOW(remap_file_pages), ALLOW(mseal), ALLOW(map_shadow_stack), ALLOW(pkey_alloc),
    ALLOW(pkey_free), ALLOW(pkey_mprotect), ALLOW(memfd_create), ALLOW(mbind), ALLOW(set_mempolicy),
    ALLOW(get_mempolicy), ALLOW(set_mempolicy_home_node), ALLOW(getpid), ALLOW(getppid),
    ALLOW(gettid), ALLOW(getpgid), ALLOW(getpgrp), ALLOW(setpgid), ALLOW(getsid), ALLOW(setsid),
    ALLOW(getuid), ALLOW(geteuid), ALLOW(getgid), ALLOW(getegid), ALLOW(getresuid),
    ALLOW(getresgid), ALLOW(getgroups), ALLOW(setuid), ALLOW(setgid), ALLOW(setreuid),
    ALLOW(setregid), ALLOW(setresuid), ALLOW(setresgid), ALLOW(setfsuid), ALLOW(setfsgid),
    ALLOW(setgroups), ALLOW(capget), ALLOW(capset), ALLOW(time), ALLOW(gettimeofday),
    ALLOW(clock_gettime), ALLOW(clock_getres), ALLOW(clock_nanosleep), ALLOW(nanosleep),
    ALLOW(times), ALLOW(alarm), ALLOW(getitimer), ALLOW(setitimer), ALLOW(adjtimex),
    ALLOW(clock_adjtime), ALLOW(settimeofday), ALLOW(clock_settime), ALLOW(timer_create),
    ALLOW(timer_settime), ALLOW(timer_gettime), ALLOW(timer_getoverrun), ALLOW(timer_delete),
    ALLOW(timerfd_create), ALLOW(timerfd_settime), ALLOW(timerfd_gettime), ALLOW(uname),
    ALLOW(sysinfo), ALLOW(getcpu), ALLOW(getrandom),

    GROUP("Absent",
          "io_uring makes calls that the filter never sees. Landlock rules made inside would not "
          "bind the supervisor, so it must not seem to work. Keyrings hold the user's secrets."),
    REFUSE(landlock_create_ruleset, EBUSY, IF(IS(2, FILTER_PROBE_FLAGS))),
    REPORT(landlock_create_ruleset, ENOSYS, absent), LOG(landlock_add_rule, ENOSYS),
    LOG(landlock_restrict_self, ENOSYS), REPORT(io_uring_setup, ENOSYS, absent),
    LOG(io_uring_enter, ENOSYS), LOG(io_uring_register, ENOSYS),
    REPORT(add_key, ENOSYS, absent), REPORT(request_key, ENOSYS, absent),
    REPORT(keyctl, ENOSYS, absent),

    GROUP("Not permitted",
          "These administer the machine, watch other processes, or could stall the supervisor in "
          "the caller's memory. They fail as they do for an ordinary user."),
    REPORT(mount, EPERM, mount), REPORT(umount2, EPERM, mount), REPORT(pivot_root, EPERM, mount),
    REPORT(chroot, EPERM, mount), REPORT(setns, EPERM, namespace), REPORT(open_tree, EPERM, mount),
    REPORT(move_mount, EPERM, mount), REPORT(fsopen, EPERM, mount), REPORT(fsconfig, EPERM, mount),
    REPORT(fsmount, EPERM, mount), REPORT(fspick, EPERM, mount),
    REPORT(mount_setattr, EPERM, mount), REPORT(open_by_handle_at, EPERM, privileged),
    REPORT(bpf, EPERM, privileged), REPORT(perf_event_open, EPERM, privileged),
    REPORT(userfaultfd, EPERM, privileged), REPORT(fanotify_init, EPERM, privileged),
    REPORT(syslog, EPERM, privileged), REPORT(acct, EPERM, privileged),
    REPORT(quotactl, EPERM, privileged), REPORT(quotactl_fd, EPERM, privileged),
    REPORT(swapon, EPERM, privileged), REPORT(swapoff, EPERM, privileged),
    REPORT(reboot, EPERM, privileged), REPORT(kexec_load, EPERM, privileged),
    REPORT(init_module, EPERM, privileged), REPORT(finit_module, EPERM, privileged),
    REPORT(delete_module, EPERM, privileged), REPORT(sethostname, EPERM, privileged),
    REPORT(setdomainname, EPERM, privileged), REPORT(vhangup, EPERM, privileged),
    REPORT(iopl, EPERM, privileged), REPORT(ioperm, EPERM, privileged),
};
/* clang-format on */
