/* The lines of the text view that tell of changes and events, with large folders folded. */
#pragma once

#include "tools/cli/colour.h"
#include "tools/log/activity.h"

enum {
    LINES_MAX = 16, /* for one kind of thing that one command did */
};

struct log_printer {
    const struct activity *activity;
    bool coloured;
    bool shows_all; /* folds nothing */
    int indent;
    struct buffer out;
    int error;
    bool has_folded;
};

/* Changes of one kind, in the order of their paths. */
struct change_range {
    const struct effect_change **items;
    size_t count;
};

void lines_begin(struct log_printer *printer, const char *label, enum colour colour);
void lines_add_path(struct log_printer *printer, const char *path, bool is_folder);
PRINTF_LIKE(2, 3) void lines_add_remark(struct log_printer *printer, const char *format, ...);
void lines_end(struct log_printer *printer);

void lines_print_changes(struct log_printer *printer, struct change_range range);
void lines_print_event(struct log_printer *printer, const struct activity_event *event);

/* The line that stands for `count` others. */
void lines_print_rest(struct log_printer *printer, size_t count);
