/*
 * The handlers of calls that no run may make. Each reports the call, and fails it with its row's
 * error.
 */
#pragma once

#include "supervisor/core/call.h"

call_handler refused_namespace, refused_mount, refused_privileged, refused_absent, refused_tracing;
call_handler refused_ioctl, refused_terminal, refused_socket, refused_option, refused_quietly;
