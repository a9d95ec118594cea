/* Replaces some strings by others, in a text or in a stream that comes in pieces of any size. */
#pragma once

#include "policy/base/arena.h"
#include "policy/base/buffer.h"

/* A zeroed swap replaces nothing. Once built, it may be used from any thread. */
struct swap {
    ARRAY(struct swap_pair) pairs;
    size_t longest;
    unsigned classes; /* of the bytes that occur in what is looked for */
    bool changes_length;
};

void swap_free(struct swap *swap);

/* `from` is not empty. Of the strings that match, the leftmost is taken, and then the longest. */
void swap_add(struct swap *swap, const struct buffer *from, const struct buffer *to);

/* The same for two strings of equal length, wherever they lie in a base64-encoded text. */
void swap_add_base64(struct swap *swap, const struct buffer *from, const struct buffer *to);

/* Appends a whole text to `out`, and returns how many strings were replaced. */
size_t swap_text(const struct swap *swap, const char *text, size_t length, struct buffer *out);

/*
 * The same for a piece of a stream. Its end waits in `tail` until more comes, or swap_finish. How
 * much waits depends on broad classes of bytes, never on how much of a secret they match. Otherwise
 * a program that has its guesses echoed could learn the secret byte by byte from the delays.
 */
size_t swap_piece(const struct swap *swap, struct buffer *tail, const char *piece, size_t length,
                  struct buffer *out);
size_t swap_finish(const struct swap *swap, struct buffer *tail, struct buffer *out);
