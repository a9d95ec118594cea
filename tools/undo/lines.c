#include "tools/undo/lines.h"

#include "policy/base/arena.h"
#include "tools/cli/colour.h"

enum {
    CONTEXT = 3,
};

struct line {
    const char *text;
    size_t length; /* with its newline, if it has one */
    bool differs;
};

struct split_text {
    ARRAY(struct line) lines;
};

/* The lines that are left to compare, once a common start and end are set aside. */
struct line_range {
    struct line *old, *new;
    long old_count, new_count;
};

static struct split_text split(const struct buffer *contents)
{
    struct split_text text = {0};
    for (const char *next = buffer_text(contents); *next;) {
        size_t length = strcspn(next, "\n");
        length += next[length] == '\n';
        *ARRAY_ADD(text.lines) = (struct line){next, length};
        next += length;
    }
    *ARRAY_ADD(text.lines) = (struct line){""}; /* an end that never differs */
    text.lines.count--;
    return text;
}

static bool are_same(const struct line *one, const struct line *other)
{
    return one->length == other->length && memcmp(one->text, other->text, one->length) == 0;
}

/*
 * Myers's search. Row `edits` of `reach` says, for each diagonal (old line minus new line), how far
 * into the old lines that many edits can get. Only every other diagonal has a place.
 */
static long *cell(long *reach, long edits, long diagonal)
{
    return &reach[edits * (edits + 1) / 2 + (diagonal + edits) / 2];
}

static bool comes_by_adding(long *reach, long edits, long diagonal)
{
    return diagonal == -edits || (diagonal != edits && *cell(reach, edits - 1, diagonal - 1) <
                                                           *cell(reach, edits - 1, diagonal + 1));
}

static void trace_back(const struct line_range *range, long *reach, long edits, long diagonal)
{
    for (; edits > 0; edits--) {
        bool adds = comes_by_adding(reach, edits, diagonal);
        diagonal += adds ? 1 : -1;
        long old = *cell(reach, edits - 1, diagonal);
        (adds ? &range->new[old - diagonal] : &range->old[old])->differs = true;
    }
}

static bool find_shortest_edit(const struct line_range *range)
{
    size_t cells = (size_t)(LINES_MAX_EDITS + 1) * (LINES_MAX_EDITS + 2) / 2;
    AUTO_FREE long *reach =
        must(calloc(cells, sizeof(*reach))); /* only the used rows are touched */
    for (long edits = 0; edits <= LINES_MAX_EDITS; edits++) {
        for (long diagonal = -edits; diagonal <= edits; diagonal += 2) {
            long old = 0;
            if (edits)
                old = comes_by_adding(reach, edits, diagonal)
                          ? *cell(reach, edits - 1, diagonal + 1)
                          : *cell(reach, edits - 1, diagonal - 1) + 1;
            while (old < range->old_count && old - diagonal < range->new_count &&
                   are_same(&range->old[old], &range->new[old - diagonal]))
                old++;
            *cell(reach, edits, diagonal) = old;
            if (old == range->old_count && old - diagonal == range->new_count) {
                trace_back(range, reach, edits, diagonal);
                return true;
            }
        }
    }
    return false;
}

static void mark_differences(struct line_range range)
{
    for (; range.old_count && range.new_count && are_same(range.old, range.new);
         range.old++, range.new ++)
        range.old_count--, range.new_count--;
    while (range.old_count && range.new_count &&
           are_same(&range.old[range.old_count - 1], &range.new[range.new_count - 1]))
        range.old_count--, range.new_count--;
    if (range.old_count && range.new_count && find_shortest_edit(&range))
        return;
    for (long i = 0; i < range.old_count; i++)
        range.old[i].differs = true;
    for (long i = 0; i < range.new_count; i++)
        range.new[i].differs = true;
}

static void add_line(struct buffer *out, bool coloured, char sign, const struct line *line)
{
    bool has_newline = line->text[line->length - 1] == '\n';
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_char(&text, sign);
    buffer_append(&text, line->text, line->length - has_newline);
    for (char *rest = text.data; rest;) {
        colour_add(out, coloured && sign != ' ', sign == '+' ? COLOUR_GREEN : COLOUR_RED,
                   strsep(&rest, "\t"));
        buffer_add_char(out, rest ? '\t' : '\n');
    }
    if (!has_newline)
        buffer_add(out, "\\ No newline at end of file\n");
}

/* How many lines from `old` and `new` on are common to both texts. */
static long common_run(const struct line_range *all, long old, long new)
{
    long count = 0;
    while (old + count < all->old_count && !all->old[old + count].differs &&
           !all->new[new + count].differs)
        count++;
    return count;
}

/* Adds the hunk that starts at these lines, and moves past it. */
static void add_hunk(struct buffer *out, bool coloured, const struct line_range *all, long *old,
                     long *new)
{
    long first_old = *old;
    long first_new = *new;
    AUTO_BUFFER struct buffer body = {0};
    for (bool is_last = false; !is_last;) {
        long common = common_run(all, *old, *new);
        is_last = common > 2L * CONTEXT ||
                  (*old + common == all->old_count && *new + common == all->new_count);
        for (long i = 0; i < common && (!is_last || i < CONTEXT); i++, ++*new)
            add_line(&body, coloured, ' ', &all->old[(*old)++]);
        while (!is_last && all->old[*old].differs)
            add_line(&body, coloured, '-', &all->old[(*old)++]);
        while (!is_last && all->new[*new].differs)
            add_line(&body, coloured, '+', &all->new[(*new)++]);
    }
    AUTO_BUFFER struct buffer head = {0};
    buffer_format(&head, "@@ -%ld,%ld +%ld,%ld @@", first_old + (*old > first_old),
                  *old - first_old, first_new + (*new > first_new), *new - first_new);
    colour_add(out, coloured, COLOUR_CYAN, head.data);
    buffer_format(out, "\n%s", buffer_text(&body));
}

void lines_add_hunks(struct buffer *out, bool coloured, const struct buffer *before,
                     const struct buffer *after)
{
    struct split_text one = split(before);
    struct split_text other = split(after);
    struct line_range all = {one.lines.items, other.lines.items, (long)one.lines.count,
                             (long)other.lines.count};
    mark_differences(all);
    for (long old = 0, new = 0;;) {
        long common = common_run(&all, old, new);
        if (old + common == all.old_count && new + common == all.new_count)
            break;
        long skipped = common > CONTEXT ? common - CONTEXT : 0;
        old += skipped;
        new += skipped;
        add_hunk(out, coloured, &all, &old, &new);
    }
    free(one.lines.items);
    free(other.lines.items);
}
