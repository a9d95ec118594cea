/* Colour in what the commands print: only on a terminal, and never with NO_COLOR. */
#pragma once

#include "policy/base/buffer.h"

#include <stdbool.h>

enum colour {
    COLOUR_BOLD,
    COLOUR_DIM,
    COLOUR_RED,
    COLOUR_GREEN,
    COLOUR_YELLOW,
    COLOUR_CYAN,
};

/* Whether output to `fd` should be coloured. */
bool colour_is_wanted(int fd);

/* Adds text, made printable, and in a colour if `coloured`. */
void colour_add(struct buffer *out, bool coloured, enum colour colour, const char *text);
