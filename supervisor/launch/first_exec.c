#include "supervisor/launch/first_exec.h"

#include "supervisor/backend/dispatch.h"

#include <poll.h>
#include <sys/eventfd.h>

static void *serve(void *argument)
{
    struct first_exec *first = argument;
    (void)TEMP_FAILURE_RETRY(eventfd_read(first->wake, &(eventfd_t){0}));
    while (first->is_pending) {
        struct pollfd events[] = {{first->command->listener, POLLIN}, {first->wake, POLLIN}};
        if (poll(events, COUNT_OF(events), -1) > 0 && (events[0].revents & POLLIN) &&
            first->is_pending)
            notify_serve_one(first->command);
    }
    dispatch_leave();
    return NULL;
}

int first_exec_begin(struct first_exec *first, struct command *command)
{
    *first = (struct first_exec){.is_pending = 1};
    if (!(command->filter_modes & MODE_LOGGED))
        return 0;
    if ((first->wake = eventfd(0, EFD_CLOEXEC)) < 0)
        return last_error();
    first->command = command;
    int error = -pthread_create(&first->thread, NULL, serve, first);
    if (error < 0) {
        first->command = NULL;
        close(first->wake);
    }
    return error;
}

void first_exec_announce(struct first_exec *first, int listener)
{
    if (!first || !first->command)
        return;
    first->command->listener = listener;
    (void)eventfd_write(first->wake, 1);
}

void first_exec_end(struct first_exec *first)
{
    if (!first->command)
        return;
    first->is_pending = 0;
    (void)eventfd_write(first->wake, 1);
    pthread_join(first->thread, NULL);
    close(first->wake);
}
