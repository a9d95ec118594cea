/*
 * System V IPC and POSIX message queues. The supervisor makes each object and remembers it. Later
 * calls give the object's id in a register, and ids are not soon reused, so the kernel may run the
 * calls that use a known one.
 */
#include "arch/abi.h"
#include "policy/base/map.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "supervisor/process/handlers.h"
#include "supervisor/process/queues.h"
#include "supervisor/report/report.h"

#include <fcntl.h>
#include <mqueue.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

enum ipc_kind {
    MEMORY,
    SEMAPHORES,
    QUEUE,
};

struct ipc_object {
    enum ipc_kind kind;
    int id;
};

struct ipc {
    pthread_mutex_t lock;
    struct map objects;
    struct map queue_names;
};

struct ipc *ipc_new(void)
{
    struct ipc *ipc = NEW(struct ipc);
    pthread_mutex_init(&ipc->lock, NULL);
    return ipc;
}

static int refuse(struct call *call, const char *address)
{
    report_event(call, &(struct event){
                           .op = OP_CONNECT,
                           .verdict = {false, BUILTIN(FOREIGN_IPC)},
                           .address = address,
                       });
    return -EACCES;
}

static int refuse_for_room(struct call *call)
{
    session_note_cap(call->session, IPC_MAX_OBJECTS, "IPC objects");
    return -ENOSPC;
}

static int refuse_object(struct call *call, struct ipc_object object)
{
    static const char *const names[] = {"shm", "sem", "msg"};
    AUTO_FREE char *address = text_format("%s:%d", names[object.kind], object.id);
    return refuse(call, address);
}

static bool exists(struct ipc_object object)
{
    union {
        struct shmid_ds memory;
        struct semid_ds semaphores;
        struct msqid_ds queue;
    } status;
    int result;
    if (object.kind == MEMORY)
        result = shmctl(object.id, IPC_STAT, &status.memory);
    else if (object.kind == SEMAPHORES)
        result = semctl(object.id, 0, IPC_STAT, &status.semaphores);
    else
        result = msgctl(object.id, IPC_STAT, &status.queue);
    return result == 0 || errno == EACCES;
}

static bool has_room(struct ipc *ipc)
{
    if (ipc->objects.count < IPC_MAX_OBJECTS)
        return true;
    MAP_FOREACH(known, &ipc->objects) {
        struct ipc_object object;
        memcpy(&object, known.key, sizeof(object));
        if (!exists(object))
            map_remove(&ipc->objects, &object, sizeof(object));
    }
    return ipc->objects.count < IPC_MAX_OBJECTS;
}

static int get(const struct call *call, enum ipc_kind kind, int flags)
{
    key_t key = (key_t)call->args[0];
    if (kind == MEMORY)
        return errno_of(shmget(key, call->args[1], flags));
    return errno_of(kind == SEMAPHORES ? semget(key, (int)call->args[1], flags)
                                       : msgget(key, flags));
}

static long get_object(struct call *call, enum ipc_kind kind, int flags)
{
    struct ipc *ipc = call->session->ipc;
    LOCKED(&ipc->lock);
    if ((key_t)call->args[0] == IPC_PRIVATE || (flags & IPC_CREAT)) {
        struct ipc_object made = {kind, has_room(ipc) ? get(call, kind, flags | IPC_EXCL)
                                                      : refuse_for_room(call)};
        if (made.id >= 0)
            map_insert(&ipc->objects, &made, sizeof(made), 0);
        if (made.id != -EEXIST || (flags & IPC_EXCL))
            return made.id;
    }
    struct ipc_object found = {kind, get(call, kind, flags & ~IPC_CREAT)};
    if (found.id < 0 || map_find(&ipc->objects, &found, sizeof(found)))
        return found.id;
    return refuse_object(call, found);
}

long ipc_shmget(struct call *call)
{
    return get_object(call, MEMORY, (int)call->args[2]);
}

long ipc_semget(struct call *call)
{
    return get_object(call, SEMAPHORES, (int)call->args[2]);
}

long ipc_msgget(struct call *call)
{
    return get_object(call, QUEUE, (int)call->args[1]);
}

/* These commands only describe objects, as /proc/sysvipc does, and take no id. */
static bool only_describes(const struct call *call)
{
    int command = (int)call->args[call->number == __NR_semctl ? 2 : 1];
    switch (call->number) {
    case __NR_shmctl:
        return command == IPC_INFO || command == SHM_INFO || command == SHM_STAT;
    case __NR_semctl:
        return command == IPC_INFO || command == SEM_INFO || command == SEM_STAT;
    case __NR_msgctl:
        return command == IPC_INFO || command == MSG_INFO || command == MSG_STAT;
    default:
        return false;
    }
}

static long use_object(struct call *call, enum ipc_kind kind)
{
    struct ipc *ipc = call->session->ipc;
    struct ipc_object object = {kind, (int)call->args[0]};
    LOCKED(&ipc->lock);
    if (only_describes(call) || map_find(&ipc->objects, &object, sizeof(object)))
        return CALL_CONTINUE;
    return exists(object) ? refuse_object(call, object) : -EINVAL;
}

long ipc_use_memory(struct call *call)
{
    return use_object(call, MEMORY);
}

long ipc_use_semaphores(struct call *call)
{
    return use_object(call, SEMAPHORES);
}

long ipc_use_queue(struct call *call)
{
    return use_object(call, QUEUE);
}

static int refuse_queue(struct call *call, const char *name)
{
    AUTO_FD int probe = errno_of(syscall(__NR_mq_open, name, O_RDONLY | O_CLOEXEC, 0, NULL));
    if (probe < 0)
        return probe;
    AUTO_FREE char *address = text_format("mq:/%s", name);
    return refuse(call, address);
}

static int open_queue(struct call *call, struct queue_request *request)
{
    struct map *names = &call->session->ipc->queue_names;
    const char *name = request->name;
    int flags = request->flags;
    bool is_own = map_find(names, name, strlen(name));
    if (!is_own && !(flags & O_CREAT))
        return refuse_queue(call, name);
    if (!is_own && names->count >= IPC_MAX_OBJECTS)
        return refuse_for_room(call);

    request->flags |= is_own ? 0 : O_EXCL;
    int fd = queues_open(call->session->queue_socket, request);
    if (fd >= 0)
        map_insert(names, name, strlen(name), 0);
    return fd == -EEXIST && !(flags & O_EXCL) ? refuse_queue(call, name) : fd;
}

long ipc_mq_open(struct call *call)
{
    struct queue_request request = {.flags = (int)call->args[1],
                                    .mode = (mode_t)call->args[2],
                                    .umask = call_umask(call),
                                    .has_attributes = call->args[3] != 0};
    int error = 0;
    if (request.has_attributes)
        error = call_read(call, call->args[3], &request.attributes, sizeof(request.attributes));
    if (error < 0 ||
        (error = call_read_string(call, call->args[0], request.name, sizeof(request.name))) < 0 ||
        (error = call_confirm(call)) < 0)
        return error;
    /* Or the queue would be made although the call fails. */
    if (call_is_out_of_fds(call))
        return -EMFILE;

    LOCKED(&call->session->ipc->lock);
    AUTO_FD int fd = open_queue(call, &request);
    return fd < 0 ? fd : call_install_fd(call, fd, -1, true);
}

long ipc_mq_unlink(struct call *call)
{
    char name[PATH_MAX];
    int length = call_read_string(call, call->args[0], name, sizeof(name));
    int error = length < 0 ? length : call_confirm(call);
    if (error < 0)
        return error;

    struct ipc *ipc = call->session->ipc;
    LOCKED(&ipc->lock);
    if (!map_find(&ipc->queue_names, name, (size_t)length))
        return refuse_queue(call, name);
    map_remove(&ipc->queue_names, name, (size_t)length);
    return errno_of(syscall(__NR_mq_unlink, name));
}
