/* The harness's results, as tables and as JSON: see docs/harness.md. */
#pragma once

#include "bench/replay/subject.h"

/* In the order of their traces. */
typedef ARRAY(struct subject) subject_list;

void output_tables(const subject_list *subjects);

/* Says why if it fails. */
int output_json(const subject_list *subjects, const char *file, int fd);
