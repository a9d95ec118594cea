/* The input as an `extract` pattern, and after its first NUL as the text. */
#include "supervisor/credentials/extract.h"

#include <stdint.h>

enum {
    MAX_TEXT = 12, /* a pattern may take exponential time */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int check_capture(const char *capture, size_t length, void *context)
{
    const struct buffer *text = context;
    if (!length || capture < text->data || capture + length > text->data + text->length)
        abort();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer pattern = {0}, text = {0}, fault = {0};
    buffer_append(&pattern, data, size);
    size_t start = strlen(pattern.data) + 1;
    if (start < size)
        buffer_append(&text, data + start, size - start < MAX_TEXT ? size - start : MAX_TEXT);
    if (extract_each(pattern.data, &text, check_capture, &text, &fault) < 0 && !fault.length)
        abort();
    return 0;
}
