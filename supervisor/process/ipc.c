/*
 * System V IPC and POSIX message queues. The supervisor makes each object and remembers it. Later
 * calls give the object's id in a register, and ids are not soon reused, so the kernel may run the
 * calls that use a known one.
 *
 * An isolated run's keys and queue names stand for others, made from the run's id, so that two runs
 * can use the same ones. Its objects are removed when it ends.
 */
#include "arch/abi.h"
#include "policy/base/map.h"
#include "policy/base/sha256.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "supervisor/process/handlers.h"
#include "supervisor/process/queues.h"
#include "supervisor/report/report.h"

#include <fcntl.h>
#include <mqueue.h>
#include <stdio.h>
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

static bool is_isolated(const struct session *session)
{
    return policy_switches(session->policy)->isolate;
}

static key_t real_key(const struct session *session, key_t key)
{
    if (key == IPC_PRIVATE || !is_isolated(session))
        return key;
    char hex[SHA256_HEX_SIZE];
    AUTO_FREE char *text = text_format("%s %d", session->id, key);
    sha256_hex(text, strlen(text), hex);
    hex[2 * sizeof(key)] = '\0';
    return (key_t)strtoul(hex, NULL, 16) ?: 1;
}

/* A name that the kernel rejects is left alone, so that it gets the kernel's error. */
static void make_name_real(const struct session *session, char name[static PATH_MAX])
{
    size_t length = strlen(name);
    if (!is_isolated(session) || length == 0 || length > NAME_MAX || strchr(name, '/') ||
        strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return;
    char hex[SHA256_HEX_SIZE];
    sha256_hex(name, length, hex);
    (void)snprintf(name, PATH_MAX, "stile.%s.%s", session->id, hex);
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

/*
 * Ids do come round in the end. A removed segment lives on while it is attached, so its id cannot
 * be forgotten at once as the others are. But a segment tells which process made it.
 */
static bool is_own(struct ipc *ipc, struct ipc_object object)
{
    struct shmid_ds status;
    return map_find(&ipc->objects, &object, sizeof(object)) &&
           (object.kind != MEMORY || shmctl(object.id, IPC_STAT, &status) < 0 ||
            status.shm_cpid == getpid());
}

static int remove_object(struct ipc_object object)
{
    if (object.kind == MEMORY)
        return errno_of(shmctl(object.id, IPC_RMID, NULL));
    return errno_of(object.kind == SEMAPHORES ? semctl(object.id, 0, IPC_RMID)
                                              : msgctl(object.id, IPC_RMID, NULL));
}

void ipc_end(struct session *session)
{
    struct ipc *ipc = session->ipc;
    if (!is_isolated(session))
        return;
    LOCKED(&ipc->lock);
    MAP_FOREACH(known, &ipc->objects) {
        struct ipc_object object;
        memcpy(&object, known.key, sizeof(object));
        if (is_own(ipc, object))
            (void)remove_object(object);
    }
    MAP_FOREACH(name, &ipc->queue_names)
        (void)syscall(__NR_mq_unlink, name.key);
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
    key_t key = real_key(call->session, (key_t)call->args[0]);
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
    if (found.id < 0 || is_own(ipc, found))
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

static bool removes_at_once(const struct call *call)
{
    return (call->number == __NR_semctl && (int)call->args[2] == IPC_RMID) ||
           (call->number == __NR_msgctl && (int)call->args[1] == IPC_RMID);
}

static long use_object(struct call *call, enum ipc_kind kind)
{
    struct ipc *ipc = call->session->ipc;
    struct ipc_object object = {kind, (int)call->args[0]};
    LOCKED(&ipc->lock);
    if (only_describes(call))
        return CALL_CONTINUE;
    if (!is_own(ipc, object))
        return exists(object) ? refuse_object(call, object) : -EINVAL;
    if (!removes_at_once(call))
        return CALL_CONTINUE;
    int error = remove_object(object);
    if (error == 0)
        map_remove(&ipc->objects, &object, sizeof(object));
    return error;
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
    bool is_known = map_find(names, name, strlen(name));
    if (!is_known && !(flags & O_CREAT))
        return refuse_queue(call, name);
    if (!is_known && names->count >= IPC_MAX_OBJECTS)
        return refuse_for_room(call);

    request->flags |= is_known ? 0 : O_EXCL;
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

    make_name_real(call->session, request.name);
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
    make_name_real(call->session, name);
    LOCKED(&ipc->lock);
    if (!map_find(&ipc->queue_names, name, strlen(name)))
        return refuse_queue(call, name);
    map_remove(&ipc->queue_names, name, strlen(name));
    return errno_of(syscall(__NR_mq_unlink, name));
}
