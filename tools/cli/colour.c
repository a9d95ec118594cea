#include "tools/cli/colour.h"

#include "policy/base/quote.h"

bool colour_is_wanted(int fd)
{
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0) && isatty(fd);
}

void colour_add(struct buffer *out, bool coloured, enum colour colour, const char *text)
{
    if (coloured)
        buffer_format(out, "\033[%dm", colour);
    quote_printable(out, text);
    if (coloured)
        buffer_add(out, "\033[0m");
}
