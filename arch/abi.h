/*
 * The kernel's interface, with what Linux 5.14's headers lack added by number. What differs between
 * architectures is in arch/ARCH/machine.h, which the build puts on the include path.
 */
#pragma once

#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

/* The number of a call that this architecture does not have. */
#define ARCH_ABSENT (-1)

#include "machine.h"

/* Calls from 424 on have one number everywhere, so newer headers repeat these exactly. */
#define __NR_process_mrelease 448
#define __NR_futex_waitv 449
#define __NR_set_mempolicy_home_node 450
#define __NR_cachestat 451
#define __NR_fchmodat2 452
#define __NR_map_shadow_stack 453
#define __NR_futex_wake 454
#define __NR_futex_wait 455
#define __NR_futex_requeue 456
#define __NR_statmount 457
#define __NR_listmount 458
#define __NR_mseal 462
#define __NR_setxattrat 463
#define __NR_getxattrat 464
#define __NR_listxattrat 465
#define __NR_removexattrat 466
#define __NR_file_getattr 468

enum {
    ARCH_NUMBER_LIMIT = 512, /* above every number that the table can name */
    ARCH_SMALLEST_PAGE = 4096,
    ARCH_O_TMPFILE_BIT = 020000000, /* O_TMPFILE without O_DIRECTORY */
    ARCH_ST_NOSYMFOLLOW = 0x2000,
    ARCH_PIDFD_THREAD = 0200,
    ARCH_SO_PEERPIDFD = 77,
};

/* The type bytes of some families of ioctls. */
enum {
    ARCH_IOCTL_UNTYPED = 0x00, /* FIGETBSZ, and NVIDIA's unified memory */
    ARCH_IOCTL_SYNC_FILE = '>',
    ARCH_IOCTL_NVIDIA = 'F',
    ARCH_IOCTL_DXG = 'G', /* WSL2's GPU */
    ARCH_IOCTL_KFD = 'K', /* AMD's compute driver */
    ARCH_IOCTL_DMA_BUF = 'b',
    ARCH_IOCTL_DRM = 'd',
    ARCH_IOCTL_EPOLL = 0x8a,
    ARCH_IOCTL_KVM = 0xae,
    ARCH_IOCTL_PIDFD = 0xff,
};

/* The kernel's struct sigaction, which is not libc's. */
struct arch_sigaction {
    uint64_t handler;
    uint64_t flags;
    uint64_t restorer;
    uint64_t mask;
};

struct arch_xattr_args {
    uint64_t value;
    uint32_t size;
    uint32_t flags;
};

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif
#ifndef SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV
#define SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV (1UL << 6)
#endif
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP (1UL << 0)
#endif

#ifndef LANDLOCK_CREATE_RULESET_ERRATA
#define LANDLOCK_CREATE_RULESET_ERRATA (1U << 1)
#endif
#ifndef LANDLOCK_ACCESS_FS_REFER
#define LANDLOCK_ACCESS_FS_REFER (1ULL << 13)
#endif
#ifndef LANDLOCK_ACCESS_FS_TRUNCATE
#define LANDLOCK_ACCESS_FS_TRUNCATE (1ULL << 14)
#endif
#ifndef LANDLOCK_ACCESS_FS_IOCTL_DEV
#define LANDLOCK_ACCESS_FS_IOCTL_DEV (1ULL << 15)
#endif
#ifndef LANDLOCK_ACCESS_FS_RESOLVE_UNIX
#define LANDLOCK_ACCESS_FS_RESOLVE_UNIX (1ULL << 16)
#endif
#ifndef LANDLOCK_ACCESS_NET_BIND_TCP
#define LANDLOCK_ACCESS_NET_BIND_TCP (1ULL << 0)
#define LANDLOCK_ACCESS_NET_CONNECT_TCP (1ULL << 1)
#endif
#ifndef LANDLOCK_ACCESS_NET_BIND_UDP
#define LANDLOCK_ACCESS_NET_BIND_UDP (1ULL << 2)
#define LANDLOCK_ACCESS_NET_CONNECT_SEND_UDP (1ULL << 3)
#endif
#ifndef LANDLOCK_SCOPE_SIGNAL
#define LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET (1ULL << 0)
#define LANDLOCK_SCOPE_SIGNAL (1ULL << 1)
#endif

/* The Landlock versions that brought each right. */
enum {
    ARCH_LANDLOCK_REFER = 2,
    ARCH_LANDLOCK_TRUNCATE = 3,
    ARCH_LANDLOCK_TCP = 4,
    ARCH_LANDLOCK_IOCTL = 5,
    ARCH_LANDLOCK_SCOPES = 6,
    ARCH_LANDLOCK_UNIX_PATHS = 9,
    ARCH_LANDLOCK_UDP = 10,
};

enum {
    ARCH_LANDLOCK_RULE_PORT = 2,
    ARCH_LANDLOCK_SIGNAL_ERRATUM = 1 << 1, /* the kernel has the first fix to the signal scope */
};

struct arch_landlock_port {
    uint64_t rights;
    uint64_t port;
};

struct arch_landlock_ruleset {
    uint64_t files;
    uint64_t network;
    uint64_t scopes;
};
