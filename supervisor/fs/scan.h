/* Walks what lies below a folder, without following symlinks. */
#pragma once

enum {
    SCAN_MAX_DEPTH = 512,
    SCAN_SKIP = 1, /* from a visitor: do not enter this folder */
};

struct scan_item {
    int parent;
    const char *name;
    const char *relative; /* from the folder that is scanned, with a leading slash */
    unsigned char type;   /* DT_*, never DT_UNKNOWN */
};

typedef int scan_visitor(const struct scan_item *item, void *context);

/*
 * Visits each entry below `name` in `parent`, a folder before its contents. Stops at a visitor's
 * negative result, at a folder that cannot be listed, or with -ELOOP beyond the deepest level.
 */
int scan_tree(int parent, const char *name, scan_visitor *visit, void *context);
