/* Facts about arm64. Include arch/abi.h and not this. */
#pragma once

/* libc defines O_LARGEFILE as 0 on 64-bit machines, but F_GETFL returns the kernel's bit. */
#define ARCH_O_LARGEFILE 0400000

/* Calls that have a newer form, or that belong to x86 alone. */
#define __NR_access ARCH_ABSENT
#define __NR_alarm ARCH_ABSENT
#define __NR_arch_prctl ARCH_ABSENT
#define __NR_chmod ARCH_ABSENT
#define __NR_chown ARCH_ABSENT
#define __NR_creat ARCH_ABSENT
#define __NR_dup2 ARCH_ABSENT
#define __NR_epoll_create ARCH_ABSENT
#define __NR_epoll_wait ARCH_ABSENT
#define __NR_eventfd ARCH_ABSENT
#define __NR_fork ARCH_ABSENT
#define __NR_futimesat ARCH_ABSENT
#define __NR_get_thread_area ARCH_ABSENT
#define __NR_getdents ARCH_ABSENT
#define __NR_getpgrp ARCH_ABSENT
#define __NR_inotify_init ARCH_ABSENT
#define __NR_ioperm ARCH_ABSENT
#define __NR_iopl ARCH_ABSENT
#define __NR_lchown ARCH_ABSENT
#define __NR_link ARCH_ABSENT
#define __NR_lstat ARCH_ABSENT
#define __NR_mkdir ARCH_ABSENT
#define __NR_mknod ARCH_ABSENT
#define __NR_open ARCH_ABSENT
#define __NR_pause ARCH_ABSENT
#define __NR_pipe ARCH_ABSENT
#define __NR_poll ARCH_ABSENT
#define __NR_readlink ARCH_ABSENT
#define __NR_rename ARCH_ABSENT
#define __NR_rmdir ARCH_ABSENT
#define __NR_select ARCH_ABSENT
#define __NR_set_thread_area ARCH_ABSENT
#define __NR_signalfd ARCH_ABSENT
#define __NR_stat ARCH_ABSENT
#define __NR_symlink ARCH_ABSENT
#define __NR_time ARCH_ABSENT
#define __NR_unlink ARCH_ABSENT
#define __NR_utime ARCH_ABSENT
#define __NR_utimes ARCH_ABSENT
#define __NR_vfork ARCH_ABSENT
