/* The allowed reads that the audit log records: those under --audit-reads. */
#pragma once

#include "supervisor/core/session.h"
#include "supervisor/fs/change.h"

/* Sets session->audited_reads if there are such patterns and a log. Says why if it fails. */
int audited_reads_load(struct session *session);

/* The pattern that covers a resolved path, or NULL. */
const struct rule *audited_reads_find(const struct session *session, const char *path);

/* Records an open of a covered and hidden file that is not there. `path` need not be resolved. */
void audited_reads_note_miss(struct call *call, const char *path);

/* Before a change: records as read each covered file that the run could then read unseen. */
int audited_reads_note_change(const struct change *change);
