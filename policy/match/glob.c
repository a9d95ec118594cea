#include "policy/match/glob.h"

#include "policy/base/fold.h"

static bool is_negation(char byte)
{
    return byte == '!' || byte == '^';
}

/* The "]" that closes a class starting at `at`, or NULL. The first member may itself be "]". */
static const char *class_end(const char *at, const char *end)
{
    if (*at++ != '[')
        return NULL;
    if (at < end && is_negation(*at))
        at++;
    return end - at > 1 ? memchr(at + 1, ']', (size_t)(end - at - 1)) : NULL;
}

static bool class_matches(const char *at, const char *end, uint32_t code, bool fold)
{
    bool negated = is_negation(*at);
    uint32_t folded = fold_character(code);
    for (at += negated; at < end;) {
        uint32_t low = fold_next(&at, end);
        uint32_t high = low;
        if (end - at > 1 && *at == '-') {
            at++;
            high = fold_next(&at, end);
        }
        if (code >= low && code <= high)
            return !negated;
        if (fold && !negated && folded >= fold_character(low) && folded <= fold_character(high))
            return true;
    }
    return negated;
}

/* Matches one character against the item at `*at`, which is not a star, and moves past the item. */
static bool item_matches(const char **at, const char *end, uint32_t code, bool fold)
{
    const char *start = *at;
    const char *close = class_end(start, end);
    if (close) {
        *at = close + 1;
        return class_matches(start + 1, close, code, fold);
    }
    uint32_t wanted = fold_next(at, end);
    return wanted == '?' || wanted == code ||
           (fold && fold_character(wanted) == fold_character(code));
}

/* Returns what follows the last star, or NULL, and counts the characters that it matches. */
static const char *find_tail(const char *at, const char *end, size_t *length)
{
    const char *tail = NULL;
    while (at < end) {
        const char *close = class_end(at, end);
        ++*length;
        if (close) {
            at = close + 1;
        } else if (fold_next(&at, end) == '*') {
            tail = at;
            *length = 0;
        }
    }
    return tail;
}

/* The last `count` characters of a text, or all of a shorter one. */
static const char *last_characters(const char *at, const char *end, size_t count)
{
    const char *ahead = at;
    for (; count && ahead < end; count--)
        (void)fold_next(&ahead, end);
    while (ahead < end) {
        (void)fold_next(&ahead, end);
        (void)fold_next(&at, end);
    }
    return at;
}

bool glob_match(struct span pattern, struct span name, bool fold)
{
    const char *item = pattern.data;
    const char *items_end = item + pattern.length;
    const char *at = name.data;
    const char *end = at + name.length;
    size_t tail_length = 0;
    const char *tail = find_tail(item, items_end, &tail_length);
    /* Backtrack only to the latest star: it can absorb whatever an earlier one could. */
    const char *after_star = NULL;
    const char *taken = at;
    while (at < end) {
        if (item < items_end && *item == '*') {
            after_star = ++item == tail ? NULL : item;
            at = after_star ? at : last_characters(at, end, tail_length);
            taken = at;
        } else if (item == items_end ||
                   !item_matches(&item, items_end, fold_next(&at, end), fold)) {
            if (!after_star)
                return false;
            (void)fold_next(&taken, end);
            item = after_star;
            at = taken;
        }
    }
    while (item < items_end && *item == '*')
        item++;
    return item == items_end;
}

bool glob_match_plain(struct span pattern, struct span name)
{
    const char *star = memchr(pattern.data, '*', pattern.length);
    const char *last = memrchr(pattern.data, '*', pattern.length);
    size_t head = (size_t)(star - pattern.data);
    size_t tail = (size_t)(pattern.data + pattern.length - last - 1);
    if (head + tail > name.length || memcmp(name.data, pattern.data, head) != 0 ||
        memcmp(name.data + name.length - tail, last + 1, tail) != 0)
        return false;
    const char *at = name.data + head;
    const char *end = name.data + name.length - tail;
    while (star < last) {
        const char *piece = star + 1;
        star = memchr(piece, '*', (size_t)(last - star));
        at = memmem(at, (size_t)(end - at), piece, (size_t)(star - piece));
        if (!at)
            return false;
        at += star - piece;
    }
    return true;
}

struct glob_outline glob_outline(struct span pattern)
{
    struct glob_outline outline = {.is_plain = true};
    const char *end = pattern.data + pattern.length;
    const char *star = NULL;
    for (const char *at = pattern.data; at < end; at++) {
        const char *close = class_end(at, end);
        outline.is_plain &= !close && *at != '?' && (unsigned char)*at < 0x80;
        if (*at == '*') {
            if (star && (size_t)(at - star - 1) > outline.inner)
                outline.inner = (size_t)(at - star - 1);
            star = at;
            outline.stars++;
        }
        if (close || *at == '*' || *at == '?') {
            outline.has_wildcard = true;
            outline.suffix = 0;
            at = close ? close : at;
        } else {
            outline.prefix += !outline.has_wildcard;
            outline.suffix++;
            outline.literal++;
        }
    }
    return outline;
}
