/* The `content` records: the size and digest of each file that the run left made or changed. */
#pragma once

#include "supervisor/report/written.h"

enum {
    CONTENT_MAX_FILE_BYTES = 256 << 20, /* a larger file gets no digest */
};

#define CONTENT_MAX_BYTES (INT64_C(4) << 30) /* that are read for one run */

/* Reports each of the names that is now a regular file, and empties `written`. */
void content_report(struct session *session, struct written *written, alias_test *is_alias);
