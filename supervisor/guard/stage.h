/* One staged file: how it is judged, put in place and released. staging.h says when. */
#pragma once

#include "supervisor/guard/context.h"

/* Stages are filled and freed under both the tree lock and the guard's table lock. */
struct stage {
    struct publication file; /* comes first; its path is NULL while the stage is free */
    int folder;
    struct identity memory;
    struct stat replaced; /* zeroed if there was no file */
    bool is_hook;         /* it may only be rewritten as it is */
    bool is_touch;        /* opened with the flags that touch uses to make an empty file */
    bool may_redirect; /* a config, hook or todo list that is only written, and only at its end */
    bool is_todo;
    bool publishes_early; /* after each write, since the next command may read it at once */
    off_t published_size; /* -1 until then */
    struct buffer old;    /* with may_redirect, what it held at the open */
    bool is_duplicated;   /* so its writers have a socket, of which `reader` is the other end */
    int reader;
    bool is_void; /* a dup was refused, so the writer has seen a failure */
};

/* Reads a publication's contents into the context and judges them. Hold the table lock. */
int stage_check(struct guard_context *ctx, const struct change *change);

/* Puts a staged file in place, as a change. Nothing else may be changing the tree. */
int stage_publish(struct call *call, const struct stage *stage);

/* Publishes the text so far, and leaves the stage open. Hold the tree lock exclusively. */
int stage_publish_early(struct session *session, struct stage *stage, const struct buffer *text);

/* Publishes what a stage holds at its end, unless that is in place already. */
void stage_publish_rest(struct session *session, const struct stage *stage);

/* Whether its writers have gone without a close that we could trap. */
bool stage_is_abandoned(const struct stage *stage);

void stage_release(struct stage *stage);
