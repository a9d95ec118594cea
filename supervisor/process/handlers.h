/* Calls that act on processes, or on objects that processes share by number. */
#pragma once

#include "supervisor/core/call.h"

call_handler signal_kill, signal_send, signal_send_by_fd, signal_restart_calls;
call_handler signal_set_owner, signal_set_owner_ex, signal_set_socket_owner, signal_set_async;

call_handler process_adjust, process_setpriority, process_ioprio_set, process_note_shared_fds;
call_handler process_attach, process_write_memory, process_take_fd;

enum {
    IPC_MAX_OBJECTS = 1 << 16,
};

struct ipc *ipc_new(void);

/* Once no call is in progress: removes the objects that an isolated run made. */
void ipc_end(struct session *session);

call_handler ipc_shmget, ipc_semget, ipc_msgget, ipc_mq_open, ipc_mq_unlink;
call_handler ipc_use_memory, ipc_use_semaphores, ipc_use_queue;
