#include "supervisor/process/queues.h"

#include "arch/abi.h"
#include "policy/base/passing.h"
#include "policy/base/scope.h"

#include <sys/stat.h>

int queues_open(int keeper_socket, const struct queue_request *request)
{
    int result = 0;
    int fd = -1;
    int error = passing_send(keeper_socket, request, sizeof(*request), NULL, 0);
    if (error < 0 || (error = passing_receive(keeper_socket, &result, sizeof(result), &fd, 1)) < 0)
        return error;
    if (result < 0)
        return result;
    return fd < 0 ? -ENFILE : fd;
}

int queues_serve(int supervisor_socket)
{
    struct queue_request request = {0};
    int size = passing_receive(supervisor_socket, &request, sizeof(request), NULL, 0);
    if (size < 0)
        return size;
    request.name[sizeof(request.name) - 1] = '\0';
    mode_t own_umask = umask(request.umask);
    AUTO_FD int fd = errno_of(syscall(__NR_mq_open, request.name, request.flags, request.mode,
                                      request.has_attributes ? &request.attributes : NULL));
    umask(own_umask);
    return passing_send(supervisor_socket, &fd, sizeof(fd), &fd, fd >= 0);
}
