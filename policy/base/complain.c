#include "policy/base/complain.h"
#include "policy/base/quote.h"

static void (*current_listener)(const char *message);

void complain_set_listener(void (*listener)(const char *message))
{
    current_listener = listener;
}

void complain(const char *format, ...)
{
    AUTO_BUFFER struct buffer message = {0};
    AUTO_BUFFER struct buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&message, format, arguments);
    va_end(arguments);
    if (current_listener)
        current_listener(buffer_text(&message));
    buffer_add(&line, "stile: ");
    quote_printable(&line, buffer_text(&message));
    buffer_add_char(&line, '\n');
    (void)buffer_write_fd(&line, STDERR_FILENO);
}
