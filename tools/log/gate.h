/* `stile log --fail-on`: the conditions under which a log fails a job. */
#pragma once

#include "tools/cli/options.h"
#include "tools/log/activity.h"

enum gate_condition {
    GATE_REFUSED,
    GATE_ROUTINE,
    GATE_FLAGGED,
    GATE_INCOMPLETE,
    GATE_NEW, /* with --compare */
    GATE_CONDITIONS,
};

/* A zeroed gate passes every log. */
struct gate {
    bool is_wanted[GATE_CONDITIONS];
    size_t found[GATE_CONDITIONS];
    const char *lack; /* the first reason why the log is incomplete */
};

extern const struct option_spec gate_specs[];

bool gate_is_set(const struct gate *gate);

/* Takes in a finished run, before anything is taken out of it. */
void gate_add_run(struct gate *gate, const struct activity *activity);
void gate_add_lack(struct gate *gate, const char *why);

/* Says which of the wanted conditions hold, and returns the exit status. */
int gate_finish(const struct gate *gate);
