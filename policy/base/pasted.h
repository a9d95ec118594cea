/* What comes along, unseen, with text that is copied from a web page, a chat or a terminal. */
#pragma once

/* The first control, odd space or character without width in UTF-8 text, as a code point; or 0. */
unsigned pasted_find_invisible(const char *text);
