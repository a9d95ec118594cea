/*
 * The verdict on a lookup, and its record. A resolver tries a name with each search suffix, in an
 * order that depends on its settings; the summary should show only the name that the user typed.
 * For the stub's thread alone.
 */
#pragma once

#include "supervisor/net/dns/wire.h"
#include "supervisor/report/report.h"

struct lookups *lookups_new(struct session *session);

/* Records the deferred refusals, too. */
void lookups_free(struct lookups *lookups);

/*
 * Judges and records a query. Returns the name that it stands for, to free, or NULL to refuse it.
 * If it sets `*will_ask`, the name is not allowed yet, so no name server may hear of it.
 */
char *lookups_judge(struct lookups *lookups, const struct actor *actor,
                    const struct dns_query *query, bool *will_ask);

/* Records the deferred refusals that are due. Returns the milliseconds until the next, or -1. */
int lookups_flush(struct lookups *lookups);

/* Appends each search suffix in the text of a resolv.conf, in lower case, and a NUL to `list`. */
void lookups_parse_suffixes(const char *text, struct buffer *list);

/* Fills an empty `list` likewise with this machine's suffixes. For any thread. */
void lookups_read_suffixes(struct buffer *list);
