#include "tools/session/registry.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "policy/verdict/network.h"
#include "supervisor/core/identity.h"
#include "tools/cli/folders.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

static const char name_characters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";

void place_free(struct place *place)
{
    scope_close(&place->folder);
    free(place->socket_name);
    free(place->lock_name);
}

int session_check_name(const char *name)
{
    size_t length = strspn(name, name_characters);
    if (length > 0 && length <= SESSION_MAX_NAME && !name[length] && !strchr(".-", name[0]))
        return 0;
    complain("\"%s\" cannot name a session; use up to %d letters, digits, '.', '_' and '-', and "
             "start with neither '.' nor '-'",
             name, SESSION_MAX_NAME);
    return -EINVAL;
}

char *session_folder_path(void)
{
    AUTO_FREE char *state = folders_state();
    return state ? text_format("%s/sessions", state) : NULL;
}

char *session_log_path(const char *name)
{
    AUTO_FREE char *folder = session_folder_path();
    return folder ? text_format("%s/%s.log", folder, name) : NULL;
}

static void make_folders(char *path)
{
    mode_t before = umask(S_IRWXG | S_IRWXO);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
    }
    (void)mkdir(path, S_IRWXU);
    umask(before);
}

static int open_place(char *path, const char *name, bool makes_folder, struct place *place)
{
    if (session_check_name(name) < 0)
        return -EINVAL;
    if (!path) {
        complain("there is no place for sessions; set HOME or XDG_STATE_HOME");
        return -EINVAL;
    }
    *place = (struct place){name, open(path, O_PATH | O_DIRECTORY | O_CLOEXEC),
                            text_format("%s" SESSION_SOCKET_SUFFIX, name),
                            text_format("%s" SESSION_LOCK_SUFFIX, name)};
    if (place->folder < 0 && errno == ENOENT && !makes_folder)
        return -ENOENT;
    if (place->folder < 0) {
        make_folders(path);
        place->folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    struct stat status;
    if (place->folder < 0 || fstat(place->folder, &status) < 0) {
        complain("cannot make %s: %s; set XDG_STATE_HOME to a folder that you can write", path,
                 strerror(errno));
        return -EINVAL;
    }
    if (status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH)))
        return 0;
    complain("%s must be yours, and writable by nobody else", path);
    return -EPERM;
}

int place_open(const char *name, bool makes_folder, struct place *place)
{
    AUTO_FREE char *path = session_folder_path();
    return open_place(path, name, makes_folder, place);
}

int place_open_in(const char *folder, const char *name, struct place *place)
{
    AUTO_FREE char *path = copy_string(folder);
    return open_place(path, name, false, place);
}

/* By way of the folder's descriptor, since its path may be too long for an address. */
static struct sockaddr_un address_of_place(const struct place *place)
{
    struct sockaddr_un address = {AF_UNIX};
    (void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", place->folder,
                   place->socket_name);
    return address;
}

int place_connect(const struct place *place)
{
    struct sockaddr_un address = address_of_place(place);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return errno == ENOENT ? -ECONNREFUSED : last_error();
    return take_fd(&fd);
}

/* The file is not readable, so that a run cannot open it and take the lock. */
int place_lock(const struct place *place)
{
    mode_t before = umask(0);
    AUTO_FD int fd = errno_of(openat(place->folder, place->lock_name,
                                     O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IWUSR));
    umask(before);
    struct stat held, named;
    if (fd < 0)
        return fd;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &held) < 0)
        return last_error();
    /* The last holder may have removed the file meanwhile. */
    bool is_named = fstatat(place->folder, place->lock_name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
                    identity_is(identity_of(&held), &named);
    return is_named ? take_fd(&fd) : -EWOULDBLOCK;
}

int place_listen(const struct place *place)
{
    struct sockaddr_un address = address_of_place(place);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlinkat(place->folder, place->socket_name, 0);
    mode_t before = umask(S_IRWXG | S_IRWXO);
    int error = errno_of(fd < 0 ? fd : bind(fd, (struct sockaddr *)&address, sizeof(address)));
    umask(before);
    return error ?: errno_of(listen(fd, SOMAXCONN)) ?: take_fd(&fd);
}

void place_sweep(const struct place *place)
{
    AUTO_FD int lock = place_lock(place);
    if (lock >= 0) {
        unlinkat(place->folder, place->socket_name, 0);
        unlinkat(place->folder, place->lock_name, 0);
    }
}
