/*
 * The framing of the undo store's files. A file is a first line with the format's number, and then
 * records: a length, its complement, a checksum, a kind, some numbers and some bytes.
 */
#pragma once

#include "policy/base/buffer.h"

#include <time.h>

#define RECORD_FORMAT_PREFIX "stile undo, format "
#define RECORD_FIRST_LINE RECORD_FORMAT_PREFIX "2\n"
/* Format 1 is the same, without digests of copies and the marks that came with them. */
#define RECORD_OLD_FIRST_LINE RECORD_FORMAT_PREFIX "1\n"

enum {
    RECORD_MAX_NUMBERS = 12,
    RECORD_MAX_FILE_SIZE = 1 << 30,
    RECORD_END = 1,
};

struct undo_record {
    uint8_t kind;
    uint64_t numbers[RECORD_MAX_NUMBERS];
    const char *bytes; /* not terminated */
    size_t length;
};

struct record_reader {
    const struct buffer *file;
    size_t offset; /* past the last whole record */
};

/*
 * Maps a whole file, so that one that is too large costs an error and not the process. The buffer
 * can only be read, and is not terminated. Beyond RECORD_MAX_FILE_SIZE it counts as damaged.
 */
int record_map(struct buffer *file, int fd);
void record_unmap(struct buffer *file);

#define AUTO_MAPPED CLEANUP(record_unmap)

void record_add(struct buffer *out, const struct undo_record *record);

/*
 * Returns 0 and a record that borrows from the file, or RECORD_END. A record that was cut short is
 * the end too. Damage is -EBADMSG, and another format -EPROTONOSUPPORT.
 */
int record_next(struct record_reader *reader, struct undo_record *record);

/* A hash that detects accidents, but not deliberate collisions. Start from 0. */
uint64_t record_hash(uint64_t hash, const void *bytes, size_t length);

static inline bool time_is_same(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

/* Nanoseconds since 1970, which wrap in 2554. */
static inline uint64_t time_as_number(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}
