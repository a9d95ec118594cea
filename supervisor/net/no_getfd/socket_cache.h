/*
 * For hosts that refuse pidfd_getfd, as Docker's default profile does. There the supervisor makes
 * the run's sockets and keeps a copy of each: of a stream until it connects or listens, of any
 * other until no process of the run has it open. Functions that take `copies` do nothing with NULL.
 */
#pragma once

#include "supervisor/core/call.h"

enum {
    COPIES_MAX = 16384,
};

struct copies;

struct copies *copies_new(struct session *session);
void copies_free(struct copies *copies);

/* Takes note of the datagram sockets that the command will inherit. */
void copies_adopt_inherited(struct net *net);

/* A duplicate of the copy of a socket, or -ENOENT. */
int copies_find(struct copies *copies, ino_t inode);

/* The same for a descriptor that the caller wants to pass on. A refusal is recorded. */
int copies_find_passed(struct call *call, int fd);

void copies_drop(struct copies *copies, ino_t inode);

/* Drops the copies of sockets that the run has closed. Returns whether this host has copies. */
bool copies_reap(struct copies *copies);

/* Says that a socket may now be on its way between processes, where no descriptor shows it. */
void copies_note_passing(struct copies *copies);

/* Records that a call needs a copy that there is not, and returns -EACCES. */
int copies_refuse_missing(struct call *call);
