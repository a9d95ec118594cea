/* An event's members in JSON. Each function adds to an object that is open. */
#pragma once

#include "supervisor/report/report.h"

const char *event_op_name(enum op op);

/* Who did what, and the verdict: the members that a control channel gets too. */
void event_add_fields(struct buffer *record, const struct actor *actor, const struct event *event);

/* All the members that the audit log has for an event, after `op`. */
void event_add_record(struct buffer *record, const struct actor *actor, const struct event *event);

/* Adds nothing unless `error` is a negative errno. */
void event_add_error(struct buffer *record, int error);
