/* Rules and questions whose answers are written down, for every evaluator and for the library. */
#pragma once

#include "bench/replay/subject.h"

/* Sets `failed`, shows the wrong answers, and returns how many questions were put. */
size_t conformance_check(struct contender *contender);
