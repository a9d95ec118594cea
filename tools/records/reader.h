/*
 * Reads an audit log from start to end, holding one line in memory at a time. A log may hold
 * several runs, each from its `start` record on, and any of them may have been cut off in mid-line.
 *
 *     AUTO_LOG_READER struct log_reader reader = {.fd = fd};
 *     while ((result = log_read(&reader)) > 0)
 *         if (result == LOG_RECORD)
 *             use(&reader.record);
 */
#pragma once

#include "tools/records/record.h"

enum log_result {
    LOG_END,
    LOG_RECORD,
    LOG_CUT, /* the run's last line is incomplete, and has been skipped */
};

/* Set `fd` and zero the rest. The caller closes `fd`. */
struct log_reader {
    int fd;
    struct record record; /* valid until the next read */
    size_t line;          /* of that record, of the cut, or of the fault */
    struct buffer fault;  /* why reading failed, without the file's name or the line */

    struct buffer input;
    size_t taken; /* of `input` */
    size_t lines;
    size_t held_line; /* of a record that has been read ahead, or 0 */
    bool at_end;
    bool has_started;
};

#define AUTO_LOG_READER CLEANUP(log_reader_free)

void log_reader_free(struct log_reader *reader);

/* Returns a log_result or a negative errno. The first record is always a `start`. */
int log_read(struct log_reader *reader);
