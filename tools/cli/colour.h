/* Colour in what the commands print: only on a terminal, and never with NO_COLOR. */
#pragma once

#include "policy/base/buffer.h"

/* Each value is the colour's code in a terminal's escape sequence. */
enum colour {
    COLOUR_BOLD = 1,
    COLOUR_DIM = 2,
    COLOUR_RED = 31,
    COLOUR_GREEN = 32,
    COLOUR_YELLOW = 33,
    COLOUR_CYAN = 36,
};

bool colour_is_wanted(int fd);

/* Adds text as quote_printable does, and in a colour if `coloured`. */
void colour_add(struct buffer *out, bool coloured, enum colour colour, const char *text);
