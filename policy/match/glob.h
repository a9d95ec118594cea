/*
 * Patterns for one path component: "*", "?" and "[...]", negated by "!" or "^". A leading dot is
 * not special, nor is a backslash, and a "[" that nothing closes stands for itself.
 */
#pragma once

#include "policy/base/span.h"

#include <string.h>

/* The literal parts of a pattern. Lengths are in bytes. */
struct glob_outline {
    bool has_wildcard;
    size_t prefix;  /* before the first wildcard */
    size_t suffix;  /* after the last */
    size_t literal; /* in all */
    size_t stars;
    size_t inner;  /* the longest stretch between two stars */
    bool is_plain; /* it is ASCII, and its only wildcards are stars */
};

struct glob_outline glob_outline(struct span pattern);

/*
 * Costs about the sum of the two lengths, plus the outline's `inner` for each character of the
 * name. Ignoring case with `fold` can only add matches.
 */
bool glob_match(struct span pattern, struct span name, bool fold);

/* A faster match for a plain pattern with a star. To ignore case, fold both beforehand. */
bool glob_match_plain(struct span pattern, struct span name);

/* Takes the next component of a path and moves past it. False at the end. */
static inline bool glob_next_component(const char **path, struct span *component)
{
    const char *start = *path;
    while (*start == '/')
        start++;
    const char *end = *start ? strchrnul(start, '/') : start;
    *component = (struct span){start, (size_t)(end - start)};
    *path = end;
    return end > start;
}

/* Whether a component is one or two of a character: "." and "..", "*" and "**". */
static inline bool glob_is_run(struct span component, char byte, size_t count)
{
    return component.length == count && component.data[0] == byte &&
           component.data[count - 1] == byte;
}
