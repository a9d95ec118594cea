/* One `stile run` in a box, with its output and its result passed to the driver. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Makes this process ready to start jobs, and to take a signal to end as its driver's leaving. */
int box_prepare_jobs(void);

/*
 * Runs `stile run WORDS` in `folder`, with the driver's data frames as its input. Sends at most
 * `limit` bytes of each output stream, and the result as data frames. Returns 1 if the driver had
 * the job killed, else 0 or a negative errno. No process of the job is left by then.
 */
int box_run(int folder, char *const *words, int64_t limit);
