/*
 * Makes a shell's write to a staged file fail if the file would be refused. A shell ignores errors
 * at close, and write cannot be trapped. So the shell gets a socket whose buffer is full: its write
 * blocks, a thread reads the bytes from its memory, and either makes room or shuts the socket down.
 *
 * This only gives the writer an early error. Safety rests on the verdict at publication.
 */
#pragma once

#include "policy/git/control.h"
#include "supervisor/core/call.h"

struct redirect {
    int memory;               /* the staged file, which gets what is written */
    const struct buffer *old; /* the real file's contents */
    bool is_hook;             /* the text must equal `old` */
    enum git_file file;       /* if it is no hook */
    /*
     * If not NULL, gets the whole text before a write that passes returns. It may fail the write.
     */
    int (*on_text)(int memory, const struct buffer *text);
    void (*on_end)(void); /* called by the thread once redirect_has_ended */
};

/* Starts the thread, which watches the calling process and its descendants. Close both ends. */
int redirect_start(struct call *call, const struct redirect *redirect, int *reader, int *writer);

/* Makes the trapped dup, but of `writer`, which also takes the place of the original. */
int redirect_duplicate(struct call *call, int writer);

/* Whether nothing more can be written: the writer's end is closed, or a write was refused. */
bool redirect_has_ended(int reader);

/* Adds what has been written so far to the staged file. */
void redirect_collect(int reader, int memory);
