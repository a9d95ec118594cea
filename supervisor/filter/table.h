/*
 * The shape of the table of system calls in rows.h, which drives the filter, the dispatch and the
 * reference page. The first row that matches a call decides it; a call with no row gets ENOSYS.
 */
#pragma once

#include "supervisor/core/call.h"

enum {
    /* Without pidfd_getfd, traced processes must all keep the ptrace backend's socket open. */
    MODE_FD_CHANNEL = MODE_TRACED | MODE_MAKE_SOCKETS,
    FILTER_CHANNEL_FD = 1023,    /* that socket: see backend/ptrace/install.c */
    FILTER_SIGNAL_MARK = 0x5354, /* marks the SIGSYS by which the filter reports bind to a tracer */
    ROW_MAX_CONDITIONS = 3,
};

enum filter_action {
    ACTION_GROUP, /* not a rule: a heading and its reason, for the reference page */
    ACTION_ALLOW,
    ACTION_REFUSE,
    ACTION_TRAP,
};

/* Holds if (argument & mask) == value, or, with `nonzero`, if the argument is not 0. */
struct condition {
    unsigned argument;
    uint32_t mask;
    uint32_t value;
    bool nonzero;
};

struct row {
    const char *name;
    int number;
    enum filter_action action;
    int error; /* of ACTION_REFUSE, where 0 pretends success; or of a trap that only reports */
    call_handler *handler;
    const char *text; /* the conditions as written, or a group's reason */
    unsigned modes;   /* the row counts only in runs that have all of these */
    struct condition when[ROW_MAX_CONDITIONS];
};

static inline bool condition_is_set(const struct condition *condition)
{
    return condition->mask || condition->nonzero;
}

static inline bool row_applies(const struct row *row, unsigned modes)
{
    return row->action != ACTION_GROUP && row->number >= 0 && (row->modes & modes) == row->modes;
}

/* The row that decides a call, or NULL. */
const struct row *table_find(unsigned modes, int number, const uint64_t args[static 6]);
