/* Escapes untrusted text, so that JSON, a terminal or a shell takes it only as text. */
#pragma once

#include "policy/base/buffer.h"

/* Adds a quoted JSON string. A byte 0xNN that is not UTF-8 becomes \udcNN, which loses nothing. */
void quote_json(struct buffer *out, const char *text);

/* Adds text for a terminal: controls, direction marks and invalid bytes become \xNN. */
void quote_printable(struct buffer *out, const char *text);

/* The same, between two texts of stile's own. */
void quote_between(struct buffer *out, const char *before, const char *text, const char *after);

/* Adds one word that a shell reads back as `text`, and that is safe on a terminal. */
void quote_shell_word(struct buffer *out, const char *text);
