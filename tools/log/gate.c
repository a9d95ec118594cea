#include "tools/log/gate.h"

#include "policy/base/complain.h"

static const struct {
    const char *name;
    const char *counted;
} conditions[GATE_CONDITIONS] = {
    [GATE_REFUSED] = {"refused", "refused call"}, [GATE_ROUTINE] = {"routine", "routine refusal"},
    [GATE_FLAGGED] = {"flagged", "flagged file"}, [GATE_INCOMPLETE] = {"incomplete"},
    [GATE_NEW] = {"new", "difference"},
};

static int set_conditions(void *target, const struct option_spec *spec, const char *value)
{
    struct gate *gate = target;
    AUTO_FREE char *list = copy_string(value);
    char *rest = list;
    for (const char *name; (name = strsep(&rest, ","));) {
        size_t i = 0;
        while (i < GATE_CONDITIONS && strcmp(conditions[i].name, name) != 0)
            i++;
        if (i == GATE_CONDITIONS) {
            complain("%s takes refused, routine, flagged, incomplete or new, with commas between "
                     "them, and not \"%s\"",
                     spec->name, name);
            return -EINVAL;
        }
        gate->is_wanted[i] = true;
    }
    return 0;
}

const struct option_spec gate_specs[] = {
    {0, "--fail-on", "LIST", "status 1 on any of: refused,routine,flagged,incomplete,new",
     set_conditions},
    {0},
};

bool gate_is_set(const struct gate *gate)
{
    return memchr(gate->is_wanted, true, sizeof(gate->is_wanted));
}

void gate_add_lack(struct gate *gate, const char *why)
{
    gate->found[GATE_INCOMPLETE]++;
    gate->lack = gate->lack ?: why;
}

void gate_add_run(struct gate *gate, const struct activity *activity)
{
    for (size_t i = 0; i < activity->events.count; i++) {
        const struct activity_event *event = &activity->events.items[i];
        if (activity_is_refusal(event->kind))
            gate->found[event->kind == ACTIVITY_ROUTINE ? GATE_ROUTINE : GATE_REFUSED] +=
                event->count;
    }
    for (size_t i = 0; i < activity->files.changes.count; i++)
        gate->found[GATE_FLAGGED] += activity->files.changes.items[i].is_flagged;
    if (!activity->has_exit)
        gate_add_lack(gate, "a run has no end on record");
    if (activity->has_gap)
        gate_add_lack(gate, "records are missing or out of order");
    if (activity->has_unknown_program)
        gate_add_lack(gate, "a run started a program that stile could not name");
    if (!activity->watches_reads)
        gate_add_lack(gate, "a run did not log its refused reads");
}

int gate_finish(const struct gate *gate)
{
    int status = 0;
    for (size_t i = 0; i < GATE_CONDITIONS; i++) {
        size_t count = gate->found[i];
        if (!gate->is_wanted[i] || !count)
            continue;
        status = 1;
        if (i == GATE_INCOMPLETE)
            complain("the log fails on incomplete: %s", gate->lack);
        else
            complain("the log fails on %s: %zu %s%s", conditions[i].name, count,
                     conditions[i].counted, count == 1 ? "" : "s");
    }
    if (!status && gate->lack && gate_is_set(gate))
        complain("the log passes, but %s; --fail-on incomplete would fail it", gate->lack);
    return status;
}
