/* The calls that open or change files. */
#pragma once

#include "supervisor/core/call.h"

call_handler fs_open, fs_openat, fs_openat2, fs_creat, fs_open_pty_peer, fs_note_lease;
call_handler fs_mkdir, fs_mkdirat, fs_mknod, fs_mknodat, fs_symlink, fs_symlinkat;
call_handler fs_link, fs_linkat, fs_unlink, fs_unlinkat, fs_rmdir;
call_handler fs_rename, fs_renameat, fs_renameat2;
call_handler fs_execve, fs_execveat;
call_handler fs_truncate, fs_set_flags;
call_handler fs_chmod, fs_fchmod, fs_fchmodat, fs_fchmodat2;
call_handler fs_chown, fs_lchown, fs_fchown, fs_fchownat;
call_handler fs_utime, fs_utimes, fs_futimesat, fs_utimensat;
call_handler fs_setxattr, fs_lsetxattr, fs_fsetxattr, fs_setxattrat;
call_handler fs_removexattr, fs_lremovexattr, fs_fremovexattr, fs_removexattrat;
