/* Reads the paths that the user's OpenSSH configuration names, for whichever host. */
#pragma once

#include "policy/base/buffer.h"

/*
 * Reads the start of a regular file. False if it cannot, or if that may be a private key: the
 * formats that ssh reads, PuTTY's, age's, or anything that is not text.
 */
bool ssh_read_public(const char *path, struct buffer *text);

/*
 * Is called for each argument of a keyword that takes paths, with "~", "%d", "%i" and "${NAME}"
 * expanded. The keyword is in lower case. For "include", it is called for each file that matches.
 */
typedef void ssh_config_visitor(const char *keyword, const char *value, void *context);

/* Reads ~/.ssh/config and the files that it includes. */
void ssh_config_read(const char *home, ssh_config_visitor *visit, void *context);
