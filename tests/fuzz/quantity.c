/* Counts, sizes and durations from the command line. */
#include "policy/base/quantity.h"
#include "policy/base/scope.h"
#include "policy/base/text.h"

#include <stdbool.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    int64_t count = 0;
    int64_t bytes = 0;
    int64_t microseconds = 0;
    char spelling[TEXT_SIZE_ROOM];
    bool is_count = quantity_parse_count(text, &count) == 0;
    if (quantity_parse_size(text, &bytes) == 0)
        (void)text_size(bytes, spelling);
    (void)quantity_parse_duration(text, &microseconds);
    if (count < 0 || bytes < 0 || microseconds < 0 || (is_count && bytes != count))
        abort();
    return 0;
}
