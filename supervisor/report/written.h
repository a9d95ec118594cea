/*
 * The names of the files that a run has made or written, followed through renames and deletions.
 * They form a tree, so moving a folder costs no more than moving a file. Callers bring the lock.
 */
#pragma once

#include "policy/base/map.h"
#include "supervisor/report/report.h"

enum {
    WRITTEN_MAX_NAMES = 500000, /* of those files and of the folders above them */
};

struct written_name {
    struct map children; /* from a component to a struct written_name */
    bool is_written;
};

/* Zeroed, it is empty. */
struct written {
    struct written_name root;
    size_t count;
    bool has_overflowed;
};

/* Takes in a change that has been made. Other events are ignored. */
void written_note(struct written *written, const struct event *event);

/* Visits each name, in order, and leaves the tree empty. `visit` may be NULL. */
typedef void written_visitor(const char *path, void *context);
void written_drain(struct written *written, written_visitor *visit, void *context);
