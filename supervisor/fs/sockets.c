#include "supervisor/fs/sockets.h"

#include "supervisor/fs/change.h"
#include "supervisor/fs/resolve.h"

#include <sys/socket.h>
#include <sys/un.h>

struct binding {
    int socket;
    const struct path_arg *path;
    struct stat *made;
};

int fs_find_socket(struct call *call, const char *path, struct entry *entry)
{
    AUTO_PATH_ARG struct path_arg arg;
    path_arg_set(call, &arg, path);
    int error = call_confirm(call);
    if (error < 0)
        return error;
    TREE_LOCKED(call, LOCK_SHARED);
    error = resolve_existing(call, &arg, 0, entry);
    if (error == 0 && entry->borrows_parent)
        entry->parent = -1;
    return error;
}

/*
 * bind takes only a path, and keeps it as the socket's name. The exclusive lock makes it safe to
 * resolve that path a second time, and to use the working directory, which all threads share.
 */
static int act(const struct change *change)
{
    const struct binding *binding = change->context;
    const struct entry *entry = change->entry;
    const char *text = entry->through_procfs ? entry->name : binding->path->text;
    int folder = entry->through_procfs ? entry->parent : binding->path->base;

    struct sockaddr_un address = {AF_UNIX};
    size_t length = strlen(text);
    if (length > sizeof(address.sun_path))
        return -ENAMETOOLONG;
    memcpy(address.sun_path, text, length);

    WITH_CALLERS_UMASK(change->call);
    if ((folder >= 0 && fchdir(folder) < 0) ||
        bind(binding->socket, &address, offsetof(struct sockaddr_un, sun_path) + length) < 0)
        return last_error();
    return errno_of(fstatat(entry->parent, entry->name, binding->made, AT_SYMLINK_NOFOLLOW));
}

int fs_bind_socket(struct call *call, int socket, const char *path, struct stat *made)
{
    AUTO_PATH_ARG struct path_arg arg;
    path_arg_set(call, &arg, path);
    int error = call_confirm(call);
    if (error < 0)
        return error;

    TREE_LOCKED(call, LOCK_EXCLUSIVE);
    AUTO_ENTRY struct entry entry = ENTRY_NONE;
    error = resolve_new(call, &arg, false, &entry);
    if (error < 0)
        return error == -EEXIST ? -EADDRINUSE : error;
    struct change change = {OP_MKNOD, &entry, .mode = S_IFSOCK | ACCESSPERMS, .act = act,
                            .context = &(struct binding){socket, &arg, made}};
    return change_apply(call, &change);
}
