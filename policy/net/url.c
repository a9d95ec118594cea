#include "policy/net/url.h"

#include "policy/base/fold.h"
#include "policy/base/text.h"
#include "policy/base/utf8.h"

#include <ctype.h>
#include <sys/param.h>

#define WILDCARDS "*?["

struct span url_raw_path(const char *target)
{
    size_t scheme = strncasecmp(target, "http://", 7) == 0    ? 7
                    : strncasecmp(target, "https://", 8) == 0 ? 8
                                                              : 0;
    const char *path = scheme ? target + scheme + strcspn(target + scheme, "/?#\\") : target;
    size_t length = strcspn(path, "?");
    return scheme && !length ? (struct span){"/", 1} : (struct span){path, length};
}

static bool starts_escape(const char *at, const char *end)
{
    return end - at >= 3 && at[0] == '%' && isxdigit((unsigned char)at[1]) &&
           isxdigit((unsigned char)at[2]);
}

/* Returns false if a "%" starts no escape. That one is copied as it is. */
static bool decode(struct span text, struct buffer *out)
{
    bool is_sound = true;
    for (const char *at = text.data, *end = at + text.length; at < end; at++) {
        if (starts_escape(at, end)) {
            buffer_add_char(out, (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16));
            at += 2;
        } else {
            is_sound &= *at != '%';
            buffer_add_char(out, *at);
        }
    }
    return is_sound;
}

/* Some servers drop what follows a ";" in a segment, so "..;x" is a dot segment too. */
static bool starts_dot_segment(const char *at)
{
    size_t dots = *at == '/' ? strspn(at + 1, ".") : 0;
    return (dots == 1 || dots == 2) && strchr("/;", at[1 + dots]);
}

/* Some servers trim each segment, so "/a " is "/a" to them. */
static bool pads_segment(const char *at)
{
    return (at[0] == ' ' && strchr("/;", at[1])) || (at[0] == '/' && at[1] == ' ');
}

static bool has_one_reading(const struct buffer *decoded)
{
    const char *text = buffer_text(decoded), *end = text + decoded->length;
    bool has_parameter = false;
    for (const char *at = text; at < end;) {
        uint32_t code;
        size_t length = utf8_decode(at, &code);
        if (!length || code < ' ' || code == 0x7f || code == '\\' || starts_escape(at, end) ||
            starts_dot_segment(at) || pads_segment(at) || (code == '/' && has_parameter))
            return false;
        has_parameter |= code == ';';
        at += length;
    }
    return true;
}

static bool normalize(struct span text, struct buffer *out)
{
    AUTO_BUFFER struct buffer decoded = {0};
    if (!decode(text, &decoded) || !has_one_reading(&decoded))
        return false;
    AUTO_FREE char *folded = must(malloc(decoded.length + 1));
    size_t length = fold_text(buffer_text(&decoded), decoded.length, folded);
    for (size_t i = 0; i < length; i++)
        if (folded[i] != '/' || i == 0 || folded[i - 1] != '/')
            buffer_add_char(out, folded[i]);
    return true;
}

bool url_read_path(const char *target, struct buffer *path)
{
    struct span raw = url_raw_path(target);
    /* A server that parses "//a/b" as a URL takes "a" for a host, and serves "/b". */
    return raw.length <= URL_MAX_PATH && raw.data[0] == '/' && raw.data[1] != '/' &&
           !memchr(raw.data, '#', raw.length) && !memchr(raw.data, ' ', raw.length) &&
           normalize(raw, path);
}

bool url_query_has(const char *target, const char *text)
{
    const char *query = strchr(target, '?') ?: "";
    AUTO_BUFFER struct buffer decoded = {0};
    (void)decode((struct span){query, strlen(query)}, &decoded);
    for (size_t i = 0; i < decoded.length; i++)
        decoded.data[i] = (char)tolower((unsigned char)decoded.data[i]);
    return memmem(buffer_text(&decoded), decoded.length, text, strlen(text)) != NULL;
}

/* The "]" that closes the set that starts at `open`, or NULL. */
static const char *set_end(const char *open)
{
    const char *first = open + 1 + (open[1] == '!' || open[1] == '^');
    return *first ? strchr(first + 1, ']') : NULL;
}

const char *url_read_glob(const char *text, bool is_wide, struct buffer *glob)
{
    if (strchr(text, '#') || strchr(strchr(text, '?') ?: "", '='))
        return "rules see no query and no fragment; end it before the \"?\" or \"#\"";
    if (strcasestr(text, "%2a") || strcasestr(text, "%3f") || strcasestr(text, "%5b"))
        return "an escape cannot stand for a wildcard's character; write [*], [?] or [[]";
    if (!normalize((struct span){text, strlen(text)}, glob))
        return "its path is ambiguous; leave out dot segments, backslashes, control characters, "
               "bad or double escapes, spaces around a segment, and \";\" before a slash";
    if (text_ends_with(buffer_text(glob), "/") && (is_wide || !strpbrk(glob->data, WILDCARDS)))
        buffer_truncate(glob, glob->length - 1);
    for (const char *at = buffer_text(glob); (at = strchr(at, '['));)
        if (!(at = set_end(at)))
            return "a \"[\" has no \"]\"";
    return NULL;
}

static bool set_has(const char *open, const char *close, uint32_t code)
{
    bool is_negated = open[1] == '!' || open[1] == '^';
    for (const char *at = open + 1 + is_negated; at < close;) {
        uint32_t low = fold_next(&at, close), high = low;
        if (close - at >= 2 && *at == '-') {
            at++;
            high = fold_next(&at, close);
        }
        if (code >= low && code <= high)
            return !is_negated;
    }
    return is_negated;
}

/* A match in progress: `reached[i]` says that the glob so far matches the first i characters. */
struct progress {
    const uint32_t *codes;
    size_t count;
    bool *reached;
    bool is_wide;
};

static void pass_star(struct progress *match, bool crosses_slashes)
{
    for (size_t i = 0; i < match->count; i++)
        match->reached[i + 1] |= match->reached[i] && (crosses_slashes || match->codes[i] != '/');
}

/* Passes any number of whole folders, which may be none. */
static void pass_folders(struct progress *match)
{
    bool has_begun = false;
    for (size_t i = 0; i < match->count; i++) {
        has_begun |= match->reached[i];
        match->reached[i + 1] |= has_begun && match->codes[i] == '/';
    }
}

/* Passes a literal, a "?" or a set. Returns what follows it, or NULL if nothing matches now. */
static const char *pass_character(struct progress *match, const char *at, const char *end)
{
    const char *start = at, *close = *at == '[' ? set_end(at) : NULL;
    uint32_t literal = fold_next(&at, end);
    bool is_alive = false;
    for (size_t i = match->count; i-- > 0;) {
        uint32_t code = match->codes[i];
        bool is_open = match->is_wide || code != '/';
        match->reached[i + 1] = match->reached[i] && (close ? is_open && set_has(start, close, code)
                                                      : literal == '?' ? is_open
                                                                       : literal == code);
        is_alive |= match->reached[i + 1];
    }
    match->reached[0] = false;
    return !is_alive ? NULL : close ? close + 1 : at;
}

static void pass_glob(struct progress *match, const char *glob, const char *end)
{
    for (const char *at = glob; at && at < end;) {
        size_t stars = strspn(at, "*");
        if (stars > 1 && at + stars < end && at[stars] == '/') {
            pass_folders(match);
            at += stars + 1;
        } else if (stars) {
            pass_star(match, stars > 1 || match->is_wide);
            at += stars;
        } else {
            at = pass_character(match, at, end);
        }
    }
}

/* Many servers take "/a.json" or "/a." for "/a". */
static bool ends_name(uint32_t code, bool is_wide)
{
    return code == '/' || (is_wide && code == '.');
}

bool url_glob_covers(const char *glob, bool is_wide, struct span path)
{
    bool is_tree = text_ends_with(glob, "/**");
    size_t length = strlen(glob) - (is_tree ? strlen("/**") : 0);
    size_t literal = MIN(strcspn(glob, WILDCARDS), length);
    if (path.length < literal || memcmp(path.data, glob, literal) != 0)
        return false;
    if (literal == length)
        return path.length == literal || ends_name((unsigned char)path.data[literal], is_wide);

    AUTO_FREE uint32_t *codes = must(calloc(path.length + 1, sizeof(*codes)));
    AUTO_FREE bool *reached = must(calloc(path.length + 1, sizeof(*reached)));
    struct progress match = {codes, 0, reached, is_wide};
    for (const char *at = path.data + literal, *end = path.data + path.length; at < end;)
        codes[match.count++] = fold_next(&at, end);
    reached[0] = true;
    pass_glob(&match, glob + literal, glob + length);
    for (size_t i = 0; (is_wide || is_tree) && i < match.count; i++)
        if (reached[i] && ends_name(codes[i], is_wide))
            return true;
    return reached[match.count];
}
