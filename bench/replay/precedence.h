/*
 * Which of the rules that match a path decides. An evaluator that includes this has only to find
 * the matches. It shares no code with the library, which is tested against it.
 */
#pragma once

#include "bench/replay/evaluator.h"

#include <string.h>

struct ranked_rule {
    struct plain_rule plain;
    size_t literal; /* the components of `plain.path` */
    size_t weight;  /* the literal bytes in the last component of a glob */
    bool is_glob;
    bool is_deny; /* and so ignores case */
};

/* A rule that matches the first `depth` components of the path. */
struct hit {
    const struct ranked_rule *rule;
    size_t depth;
};

/* What the rules whose literal part passes through the path mean for it. */
struct rules_below {
    const struct ranked_rule *grant;
    bool forbid_symlink;
};

struct findings {
    size_t depth; /* of the path */
    const struct hit *hits;
    size_t count;
    struct rules_below below; /* needed only for ACCESS_MKDIR and ACCESS_SYMLINK */
    bool is_isolated;
};

static inline struct ranked_rule precedence_rank(const struct plain_rule *plain)
{
    enum rule_kind kind = plain->kind;
    struct ranked_rule rule = {*plain, 0, 0, plain->pattern && *plain->pattern, false};
    rule.is_deny = kind == RULE_DENY_WRITE || kind == RULE_DENY_DELETE || kind == RULE_DENY_READ ||
                   kind == RULE_BLANK_READ || kind == RULE_SECRET;
    for (const char *at = plain->path; *at; at++)
        rule.literal += at[0] == '/' && at[1];
    for (const char *at = rule.is_glob ? plain->pattern : ""; *at; at++) {
        const char *close = *at == '[' ? strchr(at, ']') : NULL;
        rule.weight = *at == '/' ? 0 : rule.weight + (!close && !strchr("*?", *at));
        at = close ? close : at;
    }
    return rule;
}

/* Whether a rule's hits can matter to an access. With a throwaway rule, all of them can. */
static inline bool precedence_needs(const struct ranked_rule *rule, enum access access)
{
    enum rule_kind kind = rule->plain.kind;
    if (access == ACCESS_READ || access == ACCESS_LIST)
        return kind != RULE_DENY_WRITE && kind != RULE_DENY_DELETE;
    return rule->plain.is_store ||
           (kind != RULE_ALLOW_READ && kind != RULE_DENY_READ && kind != RULE_SECRET);
}

/* Call this, in the rules' order, if a rule's literal part starts with a path of this depth. */
static inline void precedence_note_below(struct rules_below *below, const struct ranked_rule *rule,
                                         size_t depth)
{
    enum rule_kind kind = rule->plain.kind;
    bool is_below = depth < rule->literal || rule->is_glob;
    if (is_below && kind == RULE_ALLOW_WRITE && !rule->plain.is_device && !below->grant)
        below->grant = rule;
    below->forbid_symlink |=
        rule->plain.anchored || (is_below && (kind == RULE_DENY_WRITE || kind == RULE_DENY_DELETE ||
                                              kind == RULE_BLANK_READ));
}

/* The hits that hold for the first `depth` components of the path. */
struct summary {
    unsigned kinds, kinds_here; /* a bit for each kind; the second, of hits at that very depth */
    const struct hit *grant, *store; /* the deepest */
    const struct ranked_rule *exact_grant;
    bool is_device, is_visible;
};

static inline bool precedence_reopens(const struct plain_rule *rule)
{
    return (rule->kind == RULE_ALLOW_READ || rule->kind == RULE_ALLOW_WRITE) && !rule->keeps_hidden;
}

static inline bool precedence_holds(const struct hit *hit, size_t depth)
{
    return hit->rule->plain.exact ? hit->depth == depth : hit->depth <= depth;
}

static inline const struct hit *precedence_deeper(const struct hit *old, const struct hit *hit)
{
    bool stays = old && (old->depth == hit->depth ? old->rule->literal >= hit->rule->literal
                                                  : old->depth > hit->depth);
    return stays ? old : hit;
}

static inline struct summary precedence_sum_up(const struct findings *found, size_t depth)
{
    struct summary sum = {0};
    for (size_t i = 0; i < found->count; i++) {
        const struct hit *hit = &found->hits[i];
        const struct plain_rule *rule = &hit->rule->plain;
        if (!precedence_holds(hit, depth))
            continue;
        sum.kinds |= 1U << rule->kind;
        sum.kinds_here |= hit->depth == depth ? 1U << rule->kind : 0;
        sum.is_visible |= rule->exact
                              ? precedence_reopens(rule)
                              : rule->kind == RULE_ALLOW_READ || rule->kind == RULE_ALLOW_WRITE;
        if (rule->is_store)
            sum.store = precedence_deeper(sum.store, hit);
        else if (rule->is_device)
            sum.is_device |= hit->depth == depth;
        else if (rule->kind == RULE_ALLOW_WRITE && rule->exact)
            sum.exact_grant = hit->rule;
        else if (rule->kind == RULE_ALLOW_WRITE)
            sum.grant = precedence_deeper(sum.grant, hit);
    }
    return sum;
}

/* Whether an allow beats every read deny that matched from the depth `since` on. */
static inline bool precedence_outranks(const struct findings *found, const struct hit *allow,
                                       size_t since)
{
    for (size_t i = 0; allow->rule->is_glob && i < found->count; i++) {
        const struct hit *deny = &found->hits[i];
        if (deny->rule->plain.kind == RULE_DENY_READ && deny->depth >= since &&
            deny->depth <= allow->depth && deny->depth > allow->rule->literal &&
            (deny->depth < allow->depth || !deny->rule->is_glob ||
             deny->rule->weight > allow->rule->weight))
            return false;
    }
    return true;
}

static inline bool precedence_allows_read(const struct findings *found, const struct summary *sum,
                                          size_t depth)
{
    size_t since = 0;
    bool hidden = false;
    for (size_t at = 0; (sum->kinds & 1U << RULE_DENY_READ) && at <= depth; at++) {
        bool reopened = false;
        for (size_t i = 0; i < found->count; i++) {
            const struct hit *hit = &found->hits[i];
            if (hit->depth != at || !precedence_holds(hit, depth))
                continue;
            hidden |= hit->rule->plain.kind == RULE_DENY_READ;
            reopened |=
                precedence_reopens(&hit->rule->plain) && precedence_outranks(found, hit, since);
        }
        hidden &= !reopened;
        since = reopened ? at + 1 : since;
    }
    return !hidden && !(sum->kinds & 1U << RULE_SECRET);
}

static inline bool precedence_in_scratch(const struct summary *sum)
{
    return sum->kinds & ~sum->kinds_here & 1U << RULE_SCRATCH;
}

static inline bool precedence_allows_change(const struct findings *found, const struct summary *sum,
                                            enum access access)
{
    if (access == ACCESS_WRITE && sum->is_device)
        return true;
    if ((sum->kinds & (1U << RULE_DENY_WRITE | 1U << RULE_BLANK_READ)) ||
        (access == ACCESS_DELETE && (sum->kinds & 1U << RULE_DENY_DELETE)) ||
        (access == ACCESS_SYMLINK && found->below.forbid_symlink))
        return false;
    size_t least = sum->store ? sum->store->rule->literal : 0;
    const struct ranked_rule *other = sum->exact_grant;
    if (!other && access == ACCESS_MKDIR)
        other = found->below.grant;
    return (sum->grant && sum->grant->rule->literal >= least) ||
           (other && other->literal >= least) || (!sum->store && precedence_in_scratch(sum));
}

static inline bool precedence_is_private(const struct findings *found)
{
    for (size_t i = 0; i < found->count; i++) {
        const struct hit *hit = &found->hits[i];
        if (hit->rule->plain.kind != RULE_PRIVATE)
            continue;
        if (!hit->rule->plain.is_throwaway)
            return true;
        struct summary there = precedence_sum_up(found, hit->depth);
        if (precedence_allows_read(found, &there, hit->depth) &&
            precedence_allows_change(found, &there, ACCESS_DELETE))
            return true;
    }
    return false;
}

static inline bool precedence_allows(const struct findings *found, enum access access)
{
    struct summary sum = precedence_sum_up(found, found->depth);
    if ((sum.kinds & 1U << RULE_PRIVATE) && precedence_is_private(found))
        return true;
    if (access != ACCESS_READ && access != ACCESS_LIST)
        return precedence_allows_change(found, &sum, access);
    if (access == ACCESS_READ && (sum.kinds & 1U << RULE_BLANK_READ))
        return false;
    return precedence_allows_read(found, &sum, found->depth) &&
           (!found->is_isolated || !found->depth || sum.is_visible || precedence_in_scratch(&sum));
}
