/* Asks the supervisor of the run that this process is in. */
#pragma once

#include "supervisor/explain/answer.h"

/* Whether this process is in a run, of any release of stile. */
bool inside_a_run(void);

/*
 * Each reads into a zeroed answer, which the results point into, and returns a negative errno after
 * saying why it could not.
 */
int inside_refusals(struct query_answer *answer, struct refusal_list *list, const char **tmpdir);
int inside_rules(struct query_answer *answer, struct query_rules *rules);
int inside_explain(struct query_answer *answer, enum query_kind kind, const char *text,
                   struct explanation *explanation);

/* Adds a line for a terminal, as the summary has it, with the number of times if above one. */
void inside_add_refusal(struct buffer *out, const struct refusal *refusal);
