#include "supervisor/undo/room.h"

#include "policy/base/scope.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
    BLOCK = 4096,
    SPARE = 4 * BLOCK, /* files take whole blocks */
    STEP = 2 * BLOCK,
};

int room_promise(struct room *room, int folder, uint64_t bytes)
{
    uint64_t wanted = room->promised + bytes + SPARE;
    if (wanted > room->size) {
        wanted = (wanted / STEP + 1) * STEP;
        AUTO_FD int fd = openat(folder, ROOM_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        struct stat status;
        if (fd < 0 || fchmod(fd, 0600) < 0 || fstat(fd, &status) < 0)
            return last_error();
        off_t more = (off_t)wanted - status.st_size;
        int error = more > 0 ? posix_fallocate(fd, status.st_size, more) : 0;
        if (error)
            return -error;
        room->size = wanted;
    }
    room->promised += bytes;
    return 0;
}

void room_withdraw(struct room *room, uint64_t bytes)
{
    room->promised -= bytes < room->promised ? bytes : room->promised;
}

uint64_t room_left(int folder)
{
    struct stat status;
    return fstatat(folder, ROOM_FILE, &status, AT_SYMLINK_NOFOLLOW) < 0 ? 0
                                                                        : (uint64_t)status.st_size;
}

bool room_release(int folder, uint64_t bytes)
{
    AUTO_FD int fd = openat(folder, ROOM_FILE, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    uint64_t size = room_left(folder);
    return fd >= 0 && size &&
           ftruncate(fd, bytes < size ? (off_t)((size - bytes) / BLOCK * BLOCK) : 0) == 0;
}
