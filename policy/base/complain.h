/* stile's own messages. */
#pragma once

#include "policy/base/scope.h"

/* Prints "stile: ", the message made printable, and a newline on standard error. */
PRINTF_LIKE(1, 2) void complain(const char *format, ...);

/* Has `listener` told each message too, as it was formatted. NULL ends that. */
void complain_set_listener(void (*listener)(const char *message));
