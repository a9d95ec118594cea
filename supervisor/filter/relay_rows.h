/* The calls that the relay may make. The rest get ENOSYS, on which libc falls back from clone3. */
#pragma once

#include "supervisor/filter/rows.h"

#include <sys/mman.h>

/* clang-format off */
static const struct row relay_rows[] = {
    /* Moving bytes. A send with MSG_FASTOPEN could connect a socket somewhere else. */
    ALLOW(sendmsg, IF(IS(2, MSG_NOSIGNAL))),
    ALLOW(read), ALLOW(write), ALLOW(splice), ALLOW(poll), ALLOW(ppoll), ALLOW(recvmsg),
    ALLOW(recvfrom), ALLOW(shutdown), ALLOW(close), ALLOW(pipe2),
    ALLOW(fcntl, IF(IS(1, F_SETPIPE_SZ))),
    ALLOW(ioctl, IF(IS(1, SIOCOUTQNSD))), ALLOW(ioctl, IF(IS(1, SIOCINQ))),
    ALLOW(setsockopt, IF(IS(1, IPPROTO_TCP))), ALLOW(setsockopt, IF(IS(2, SO_KEEPALIVE))),
    ALLOW(setsockopt, IF(IS(2, SO_LINGER))),
    ALLOW(setsockopt, IF(IS(1, SOL_SOCKET), IS(2, SO_RCVLOWAT))),
    /* Waiting for idle connections. */
    ALLOW(epoll_create1), ALLOW(epoll_ctl), ALLOW(epoll_wait), ALLOW(epoll_pwait), ALLOW(eventfd2),
    /* Memory, none of it executable. */
    ALLOW(mmap, IF(LACKS(2, PROT_EXEC))), ALLOW(mprotect, IF(LACKS(2, PROT_EXEC))),
    ALLOW(munmap), ALLOW(mremap), ALLOW(madvise), ALLOW(brk),
    /* Threads, and no processes. */
    ALLOW(clone, IF(HAS(0, CLONE_THREAD))),
    ALLOW(futex), ALLOW(set_robust_list), ALLOW(rseq), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn),
    ALLOW(sigaltstack), ALLOW(sched_yield), ALLOW(restart_syscall), ALLOW(exit), ALLOW(exit_group),
    /* Used inside libc and OpenSSL. */
    ALLOW(clock_gettime), ALLOW(gettimeofday), ALLOW(clock_nanosleep), ALLOW(getrandom),
    ALLOW(getpid), ALLOW(gettid), ALLOW(sched_getaffinity, IF(IS(0, 0))),
#ifdef __SANITIZE_ADDRESS__
    ALLOW(sched_getaffinity),
#endif
};
/* clang-format on */
