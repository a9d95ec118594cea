/* Notices when a file such as /etc/hosts changes, as it may many times during a session. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

/* A zeroed stamp matches no file, not even a missing one. */
struct file_stamp {
    int64_t is_taken, device, inode, size, seconds, nanoseconds;
};

/* Takes the stamp anew, and returns whether it has changed. Read the file afterwards. */
static inline bool file_stamp_renew(struct file_stamp *stamp, const char *path)
{
    struct stat status = {0};
    (void)stat(path, &status);
    struct file_stamp now = {true,           (int64_t)status.st_dev, (int64_t)status.st_ino,
                             status.st_size, status.st_ctim.tv_sec,  status.st_ctim.tv_nsec};
    bool has_changed = memcmp(stamp, &now, sizeof(now)) != 0;
    *stamp = now;
    return has_changed;
}
