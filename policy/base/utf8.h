/* UTF-8. A byte 0xNN that is no part of a character is represented as U+DCNN, as in Python. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Gives the character that starts `text`, and returns its length, or 0 if it is not valid. */
size_t utf8_decode(const char *text, uint32_t *code);

/* Writes a character, or the byte that U+DCNN stands for, and returns the length: at most 4. */
size_t utf8_encode(uint32_t code, char *out);

/* The first control, unusual space or zero-width character, such as pasting brings; or 0. */
unsigned utf8_find_invisible(const char *text);
