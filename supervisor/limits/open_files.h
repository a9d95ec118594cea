/* Which files the run's processes have open or mapped, as procfs shows it. */
#pragma once

#include "supervisor/limits/process_list.h"

#include <sys/stat.h>

/*
 * `name` in `folder` is procfs's link to the file. Only the identity and type in `status` are set.
 */
typedef void open_file_visitor(int folder, const char *name, const struct stat *status,
                               void *context);

/* Visits each descriptor that is open on a regular file. */
void open_files_visit(const struct session *session, const struct process_list *processes,
                      open_file_visitor *visit, void *context);

/* Set the first two fields. The mappings are read when they are first asked for. */
struct mapped_files {
    const struct session *session;
    const struct process_list *processes;
    bool was_read;
    struct map inodes;
};

/* It goes by the number alone, since for btrfs and overlayfs procfs names another device. */
bool mapped_files_has(struct mapped_files *mapped, uint64_t inode);
void mapped_files_free(struct mapped_files *mapped);
