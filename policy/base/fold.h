/* Case folding, so that denies and protected names hold on a file system that ignores case. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Reads one character and moves past it. A byte 0xNN that is not UTF-8 reads as 0xdcNN. */
uint32_t fold_next(const char **at, const char *end);

/* Unicode's simple folding for the Latin, Greek, Cyrillic and Armenian letters in common use. */
uint32_t fold_character(uint32_t code);

/* Folds `length` bytes into `out`, and returns the new length, which is never greater. */
size_t fold_text(const char *text, size_t length, char *out);

/*
 * Folds a text byte by byte, more thoroughly than fold_text: a ligature becomes its letters, and
 * characters that file systems ignore are dropped. Initialize it as {text, end, ""}.
 */
struct fold_stream {
    const char *at, *end;
    const char *pending;
    char room[5];
};

char fold_stream_refill(struct fold_stream *stream);

/* The next byte, or NUL at the end. */
static inline char fold_stream_next(struct fold_stream *stream)
{
    if (*stream->pending || stream->at == stream->end || (unsigned char)*stream->at >= 0x80)
        return fold_stream_refill(stream);
    char byte = *stream->at++;
    return (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
}
