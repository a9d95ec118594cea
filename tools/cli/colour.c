#include "tools/cli/colour.h"

#include "policy/base/buffer.h"
#include "policy/base/quote.h"

bool colour_is_wanted(int fd)
{
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0) && isatty(fd);
}

void colour_add(struct buffer *out, bool coloured, enum colour colour, const char *text)
{
    static const int codes[] = {
        [COLOUR_BOLD] = 1,   [COLOUR_DIM] = 2,     [COLOUR_RED] = 31,
        [COLOUR_GREEN] = 32, [COLOUR_YELLOW] = 33, [COLOUR_CYAN] = 36,
    };
    if (coloured)
        buffer_format(out, "\033[%dm", codes[colour]);
    quote_printable(out, text);
    if (coloured)
        buffer_add(out, "\033[0m");
}
