/*
 * A path or descriptor argument, copied from the caller, with the folder that it is relative to.
 * An error is kept until the argument is resolved, so that errors come in the kernel's order.
 */
#pragma once

#include "supervisor/core/call.h"

#include <fcntl.h>

struct path_arg {
    int error;
    int base;  /* the folder, by O_PATH or the caller's own open; -1 if the text is absolute */
    int dirfd; /* the caller's descriptor for `base` */
    char text[PATH_MAX]; /* empty if the argument is `base` itself */
};

#define AUTO_PATH_ARG CLEANUP(path_arg_release)

void path_arg_release(struct path_arg *arg);

/* Copies the path at `address` in the caller. `at_flags` may hold AT_EMPTY_PATH. */
void path_arg_fetch(struct call *call, struct path_arg *arg, int dirfd, uint64_t address,
                    int at_flags);

/* The same for text that we already hold. It is relative to the caller's working directory. */
void path_arg_set(struct call *call, struct path_arg *arg, const char *text);

/* For calls such as fchmod, which refuse an O_PATH descriptor. Some of them accept AT_FDCWD. */
void path_arg_fetch_fd(struct call *call, struct path_arg *arg, int fd, bool takes_cwd);

/* Opens `dirfd` as the base even though the text is absolute, as RESOLVE_IN_ROOT needs. */
void path_arg_pin_base(struct call *call, struct path_arg *arg, int dirfd);

/* Before a wait: makes `base` an O_PATH descriptor, so that the caller's close takes effect. */
void path_arg_give_back(const struct path_arg *arg);
