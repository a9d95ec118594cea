/*
 * Which grants are unsafe. The run that asks for one may be hostile. This looks at the file tree.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/policy.h"

enum {
    SAFETY_MAX_ENTRIES = 10000, /* a folder with more below it is not proposed */
};

/*
 * Whether a RULE_ALLOW_WRITE, RULE_ALLOW_READ or RULE_ALLOW_SOCKET for a path is never advised. If
 * so, adds the reason to `why`. `home` may be NULL.
 */
bool safety_forbids(enum rule_kind kind, const char *path, const char *home, struct buffer *why);

/* Why only a person should choose such a grant, or NULL. */
const char *safety_doubt(enum rule_kind kind, const char *path, const char *home);

/* Whether an answer of safety_doubt is about credentials, protected names, code or links. */
bool safety_is_grave(const char *doubt);

/* Whether the glob "STEM.*" matches a known credential store or start-up place, even if missing. */
bool safety_stem_hits_place(const char *stem, const char *home);

/* The part of safety_forbids that finds folders of code by their name alone. */
const char *safety_check_code(const char *path);

/* Whether a read deny, as it was written, hides the whole home rather than something chosen. */
bool safety_hides_whole_home(const char *deny, const char *home);

/* Why a port or an address should not be listed, or NULL. */
const char *safety_check_port(int port);
const char *safety_check_address(const struct endpoint *endpoint);
