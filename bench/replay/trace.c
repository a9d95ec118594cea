#include "bench/replay/trace.h"

#include "policy/base/complain.h"
#include "tools/records/reader.h"

#include <fcntl.h>

static void ask(struct trace *trace, enum access access, const char *path)
{
    if (path && record_path_is_resolved(path))
        *ARRAY_ADD(trace->questions) = (struct question){access, arena_string(&trace->arena, path)};
}

static void take(struct trace *trace, const struct record *record)
{
    switch (record->op) {
    case RECORD_START:
        trace->cwd = arena_string(&trace->arena, record->cwd);
        trace->home = arena_string(&trace->arena, record->home);
        trace->tmpdir = arena_string(&trace->arena, record->tmpdir);
        break;
    case RECORD_READ:
        ask(trace, ACCESS_READ, record->path);
        break;
    case RECORD_MKDIR:
        ask(trace, ACCESS_MKDIR, record->path);
        break;
    case RECORD_SYMLINK:
        ask(trace, ACCESS_SYMLINK, record->path);
        break;
    case RECORD_DELETE:
    case RECORD_RENAME:
        ask(trace, ACCESS_DELETE, record->path);
        ask(trace, ACCESS_WRITE, record->to);
        break;
    default:
        if (record_is_change(record))
            ask(trace, ACCESS_WRITE, record->path);
        if (record->op == RECORD_LINK)
            ask(trace, ACCESS_WRITE, record->to);
    }
}

int trace_load(struct trace *trace, const char *file)
{
    AUTO_FD int fd = errno_of(open(file, O_RDONLY | O_CLOEXEC));
    if (fd < 0) {
        complain("cannot open %s: %s", file, strerror(-fd));
        return fd;
    }
    AUTO_LOG_READER struct log_reader reader = {.fd = fd};
    int result = log_read(&reader);
    for (; result == LOG_RECORD; result = log_read(&reader)) {
        if (reader.record.op == RECORD_START && trace->cwd)
            break;
        take(trace, &reader.record);
    }
    if (result < 0) {
        complain("%s:%zu: %s", file, reader.line, buffer_text(&reader.fault));
        return result;
    }
    if (!trace->questions.count) {
        complain("%s holds no call on a file", file);
        return -ENODATA;
    }
    return 0;
}

void trace_free(struct trace *trace)
{
    arena_free(&trace->arena);
    free(trace->questions.items);
}
