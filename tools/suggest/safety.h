/* What `stile suggest` never proposes. The run that made the log may have been hostile. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/policy.h"

enum {
    SAFETY_MAX_ENTRIES = 10000, /* a folder with more below it is not proposed */
};

/*
 * Whether a RULE_ALLOW_WRITE, RULE_ALLOW_READ or RULE_ALLOW_SOCKET for a path would be safe for a
 * run with this home, which may be NULL. If not, adds the reason to `why`. Looks at the file tree.
 */
bool safety_passes(enum rule_kind kind, const char *path, const char *home, struct buffer *why);

/* Whether a read deny, as it was written, hides the whole home rather than something chosen. */
bool safety_hides_whole_home(const char *deny, const char *home);

/* Why a port or an address should not be listed, or NULL. */
const char *safety_check_port(int port);
const char *safety_check_address(const struct endpoint *endpoint);
