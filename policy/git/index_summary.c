#include "policy/git/index_summary.h"

#include "policy/git/keys.h"

enum {
    TIMES_AND_INODE_SIZE = 24,
    OWNER_AND_SIZE_SIZE = 12,
    FLAG_EXTENDED = 0x4000,
    COMPRESSED_VERSION = 4,
};

static bool copy_bytes(struct span *from, size_t count, struct buffer *out)
{
    struct span part;
    if (!span_read(from, count, &part))
        return false;
    buffer_append(out, part.data, part.length);
    return true;
}

static bool copy_entry(struct span *from, size_t version, size_t hash_size, struct buffer *out)
{
    size_t before = from->length, flags, byte = 0x80;
    struct span skipped;
    if (!span_read(from, TIMES_AND_INODE_SIZE, &skipped) || !copy_bytes(from, 4, out) ||
        !span_read(from, OWNER_AND_SIZE_SIZE, &skipped) || !copy_bytes(from, hash_size, out) ||
        !span_read_number(from, 2, &flags))
        return false;
    buffer_append(out, &flags, sizeof(flags));
    if ((flags & FLAG_EXTENDED) && !copy_bytes(from, 2, out))
        return false;
    /* A compressed path starts with a number of any length, and is not padded. */
    while (version == COMPRESSED_VERSION && (byte & 0x80) && span_read_number(from, 1, &byte))
        buffer_add_char(out, (char)byte);
    return copy_bytes(from, strnlen(from->data, from->length) + 1, out) &&
           (version == COMPRESSED_VERSION ||
            span_read(from, (from->length - before) % 8, &skipped));
}

static bool copy_extension(struct span *from, struct buffer *out)
{
    struct span name, contents;
    if (!span_read(from, 4, &name) || !span_read_vector(from, 4, &contents))
        return false;
    char text[5] = "";
    memcpy(text, name.data, name.length);
    if (!git_is_listed(text, GIT_WORDS("TREE", "UNTR", "FSMN", "EOIE", "IEOT")))
        buffer_append(out, name.data, (size_t)(from->data - name.data));
    return true;
}

static bool summarize(struct span from, size_t hash_size, struct buffer *out)
{
    struct span signature;
    size_t version, count;
    if (!span_read(&from, 4, &signature) || memcmp(signature.data, "DIRC", 4) != 0 ||
        !span_read_number(&from, 4, &version) || !span_read_number(&from, 4, &count))
        return false;
    buffer_format(out, "index of %zu\n", count);
    while (count-- > 0)
        if (!copy_entry(&from, version, hash_size, out))
            return false;
    while (from.length > hash_size)
        if (!copy_extension(&from, out))
            return false;
    return from.length == hash_size;
}

/* An index does not say how long its hashes are, but only the right length fits its end. */
bool git_index_summarize(struct span index, struct buffer *out)
{
    static const size_t hash_sizes[] = {20, 32};
    size_t length = out->length;
    for (size_t i = 0; i < COUNT_OF(hash_sizes); i++) {
        if (summarize(index, hash_sizes[i], out))
            return true;
        buffer_truncate(out, length);
    }
    return false;
}
