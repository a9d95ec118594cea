/* Parses counts, sizes and durations. Fails with -EINVAL, or with -ERANGE if too large. */
#pragma once

#include <stdint.h>

int quantity_parse_count(const char *text, int64_t *count);

/* Bytes, or 512M, 2GiB, 1.5g, "64 kB". Every unit is a power of 1024. */
int quantity_parse_size(const char *text, int64_t *bytes);

/* Seconds, or 500ms, 0.5s, 10m, 2h. */
int quantity_parse_duration(const char *text, int64_t *microseconds);
