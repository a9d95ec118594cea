#include "supervisor/credentials/swap.h"

#include "supervisor/credentials/spelling.h"

#include <ctype.h>

enum {
    CLASS_TOKEN = 1,
    CLASS_PUNCTUATION = 2,
    CLASS_SPACE = 4,
    CLASS_HIGH = 8,
    CLASS_CONTROL = 16,
    CLASS_EMPTY_LINE = 32,
};

struct swap_pair {
    struct buffer from, to;
    /*
     * A string's first and last base64 digit may also hold its neighbours' bits. If so, any digit
     * matches there, and only these bits of it are replaced.
     */
    unsigned first_bits, last_bits;
};

static unsigned class_of(char byte)
{
    if (isalnum((unsigned char)byte) || (byte && strchr("+/=-_.~%", byte)))
        return CLASS_TOKEN;
    if (ispunct((unsigned char)byte))
        return CLASS_PUNCTUATION;
    return byte == ' ' ? CLASS_SPACE : byte & 0x80 ? CLASS_HIGH : CLASS_CONTROL;
}

/* An empty line ends a server-sent event, which must not be delayed by a multi-line secret. */
static unsigned class_at(const char *text, size_t index)
{
    bool ends_empty_line = index && text[index] == '\n' && text[index - 1] == '\n';
    return ends_empty_line ? CLASS_EMPTY_LINE : class_of(text[index]);
}

static void pair_free(struct swap_pair *pair)
{
    spelling_wipe(&pair->from);
    spelling_wipe(&pair->to);
}

void swap_free(struct swap *swap)
{
    for (size_t i = 0; i < swap->pairs.count; i++)
        pair_free(&swap->pairs.items[i]);
    free(swap->pairs.items);
    *swap = (struct swap){0};
}

/* Takes ownership of the pair. */
static void add_pair(struct swap *swap, struct swap_pair pair)
{
    size_t length = pair.from.length;
    for (size_t i = 0; i < swap->pairs.count; i++) {
        const struct buffer *known = &swap->pairs.items[i].from;
        if (known->length == length && !memcmp(known->data, buffer_text(&pair.from), length)) {
            pair_free(&pair);
            return;
        }
    }
    for (size_t i = 0; i < length; i++)
        swap->classes |= class_at(pair.from.data, i);
    swap->longest = length > swap->longest ? length : swap->longest;
    swap->changes_length |= length != pair.to.length;
    *ARRAY_ADD(swap->pairs) = pair;
}

void swap_add(struct swap *swap, const struct buffer *from, const struct buffer *to)
{
    struct swap_pair pair = {0};
    buffer_append(&pair.from, from->data, from->length);
    buffer_append(&pair.to, to->data, to->length);
    add_pair(swap, pair);
}

/* Adds the base64 digits that hold any bit of a text that starts `offset` bytes into a triple. */
static void add_digits(struct buffer *out, const struct buffer *text, size_t offset, bool is_url)
{
    AUTO_WIPED struct buffer shifted = {0}, digits = {0};
    buffer_append(&shifted, "\0\0", offset);
    buffer_append(&shifted, text->data, text->length);
    spelling_add_base64(&digits, shifted.data, shifted.length);
    for (const char *at = digits.data + offset; *at && *at != '='; at++)
        buffer_add_char(out, is_url && *at == '+' ? '-' : is_url && *at == '/' ? '_' : *at);
}

void swap_add_base64(struct swap *swap, const struct buffer *from, const struct buffer *to)
{
    static const unsigned first_bits[] = {0, 0x0f, 0x03}, last_bits[] = {0, 0x30, 0x3c};
    for (size_t offset = 0; offset < 3; offset++) {
        for (int is_url = 0; is_url < 2; is_url++) {
            struct swap_pair pair = {.first_bits = first_bits[offset],
                                     .last_bits = last_bits[(offset + from->length) % 3]};
            add_digits(&pair.from, from, offset, is_url);
            add_digits(&pair.to, to, offset, is_url);
            add_pair(swap, pair);
        }
    }
}

/* Where the pair next matches, from `start` on; or SIZE_MAX. */
static size_t find(const struct swap_pair *pair, const char *text, size_t length, size_t start)
{
    size_t before = pair->first_bits != 0, edges = before + (pair->last_bits != 0);
    for (; length - start >= pair->from.length; start++) {
        const char *found = memmem(text + start + before, length - start - edges,
                                   pair->from.data + before, pair->from.length - edges);
        if (!found)
            break;
        start = (size_t)(found - text) - before;
        if ((!pair->first_bits || spelling_base64_value(text[start]) >= 0) &&
            (!pair->last_bits || spelling_base64_value(text[start + pair->from.length - 1]) >= 0))
            return start;
    }
    return SIZE_MAX;
}

static char blend(char seen, char wanted, unsigned bits)
{
    unsigned kept = (unsigned)spelling_base64_value(seen) & ~bits;
    return spelling_base64_digit(kept | ((unsigned)spelling_base64_value(wanted) & bits));
}

static void replace(const struct swap_pair *pair, const char *seen, struct buffer *out)
{
    buffer_append(out, pair->to.data, pair->to.length);
    char *written = out->data + out->length - pair->to.length;
    size_t last = pair->to.length - 1;
    if (pair->first_bits)
        written[0] = blend(seen[0], written[0], pair->first_bits);
    if (pair->last_bits)
        written[last] = blend(seen[last], written[last], pair->last_bits);
}

/* Copies the text up to `*end`, with replacements. A match that crosses `*end` moves it on. */
static size_t pass(const struct swap *swap, const char *text, size_t length, size_t *end,
                   struct buffer *out)
{
    const struct swap_pair *pairs = swap->pairs.items;
    AUTO_FREE size_t *next = must(calloc(swap->pairs.count + 1, sizeof(*next)));
    size_t done = 0, count = 0;
    for (; done < *end; count++) {
        const struct swap_pair *best = NULL;
        size_t place = *end;
        for (size_t i = 0; i < swap->pairs.count; i++) {
            if (!count || next[i] < done)
                next[i] = find(&pairs[i], text, length, done);
            if (next[i] < place ||
                (best && next[i] == place && pairs[i].from.length > best->from.length)) {
                best = &pairs[i];
                place = next[i];
            }
        }
        buffer_append(out, text + done, place - done);
        if (!best)
            return count;
        replace(best, text + place, out);
        done = place + best->from.length;
    }
    *end = done;
    return count;
}

size_t swap_text(const struct swap *swap, const char *text, size_t length, struct buffer *out)
{
    return pass(swap, text, length, &length, out);
}

size_t swap_piece(const struct swap *swap, struct buffer *tail, const char *piece, size_t length,
                  struct buffer *out)
{
    buffer_append(tail, piece, length);
    size_t end = tail->length;
    while (end && tail->length - end + 1 < swap->longest &&
           (class_at(tail->data, end - 1) & swap->classes))
        end--;
    size_t count = pass(swap, tail->data, tail->length, &end, out);
    buffer_drop_front(tail, end);
    return count;
}

size_t swap_finish(const struct swap *swap, struct buffer *tail, struct buffer *out)
{
    size_t count = swap_text(swap, tail->data, tail->length, out);
    buffer_truncate(tail, 0);
    return count;
}
