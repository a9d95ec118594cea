/* Parses a rule on requests: "host[:port][/path]", then perhaps " unless " and more of the same. */
#pragma once

#include "policy/base/arena.h"
#include "policy/net/domain.h"
#include "policy/policy.h"

#define URL_RULE_UNLESS "unless"

struct url_entry {
    struct domain domain;
    bool is_pattern;        /* the domain's name has a "*" in any place, as only a deny's may */
    const char *glob;       /* from url_read_glob; "" for the whole host */
    struct url_entry *next; /* the first of a rule's exceptions, or the one after this */
};

static inline bool url_rule_allows(enum rule_kind kind)
{
    return kind == RULE_ALLOW_URL_READ || kind == RULE_ALLOW_URL_WRITE;
}

static inline bool url_rule_denies(enum rule_kind kind)
{
    return kind == RULE_DENY_URL_READ || kind == RULE_DENY_URL_WRITE;
}

static inline bool url_rule_is_kind(enum rule_kind kind)
{
    return url_rule_allows(kind) || url_rule_denies(kind) || kind == RULE_DOWNLOAD_POST;
}

/* The entry lives in `arena`. On NULL, the cause and the fix have been added to `why`. */
const struct url_entry *url_rule_parse(struct arena *arena, enum rule_kind kind, const char *text,
                                       struct buffer *why);

/* Appends the narrowest entry that covers a request. False, and nothing, if there is none. */
bool url_rule_spell(struct buffer *out, const char *host, int port, const char *target);

/* Whether an entry covers one name or address, on the port that `host` holds. */
bool url_entry_has_host(const struct url_entry *entry, const struct domain *host);
