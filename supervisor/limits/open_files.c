#include "supervisor/limits/open_files.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

enum {
    MAPS_FIELDS_BEFORE_INODE = 4,
};

void open_files_visit(const struct session *session, const struct process_list *processes,
                      open_file_visitor *visit, void *context)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < processes->members.count; i++) {
        pid_t task = proc_read_live_task(session, processes->members.items[i], &text);
        AUTO_DIR DIR *fds = task ? proc_list(session, "%d/fd", task) : NULL;
        for (const struct dirent *item; fds && (item = readdir(fds));) {
            /* With AT_STATX_DONT_SYNC, no file server is waited for. */
            struct statx found;
            if (statx(dirfd(fds), item->d_name, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO,
                      &found) < 0 ||
                !S_ISREG(found.stx_mode))
                continue;
            struct stat status = {.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
                                  .st_ino = found.stx_ino,
                                  .st_mode = found.stx_mode};
            visit(dirfd(fds), item->d_name, &status, context);
        }
    }
}

static void read_mappings(struct mapped_files *mapped, pid_t pid)
{
    AUTO_BUFFER struct buffer text = {0};
    pid_t task = proc_read_live_task(mapped->session, pid, &text);
    if (!task || proc_read(mapped->session, task, "maps", &text) < 0)
        return;
    char *rest = text.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        for (int i = 0; i < MAPS_FIELDS_BEFORE_INODE; i++)
            strsep(&line, " ");
        uint64_t inode = line ? strtoull(line, NULL, 10) : 0;
        if (inode)
            map_insert(&mapped->inodes, &inode, sizeof(inode), 0);
    }
}

bool mapped_files_has(struct mapped_files *mapped, uint64_t inode)
{
    for (size_t i = 0; !mapped->was_read && i < mapped->processes->members.count; i++)
        read_mappings(mapped, mapped->processes->members.items[i]);
    mapped->was_read = true;
    return map_find(&mapped->inodes, &inode, sizeof(inode));
}

void mapped_files_free(struct mapped_files *mapped)
{
    map_clear(&mapped->inodes);
}
