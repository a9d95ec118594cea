/*
 * An index does not say how long its hashes are, and the setting that does can change later. So it
 * is read with both lengths, as laxly as git reads it. The wrong length yields noise, in which a
 * leading slash is common, so an absolute path counts only if its first folder exists.
 */
#include "policy/git/index.h"

#include "policy/names/protected.h"

#include <limits.h>

enum {
    HEADER_SIZE = 12,
    STAT_SIZE = 40,
    LENGTH_MASK = 0xfff,
    FLAG_EXTENDED = 0x4000,
    KNOWN_EXTENDED_FLAGS = 0x6000,
    MAX_QUOTED = 120,
};

struct index_reader {
    const struct buffer *index;
    bool (*is_in_root)(const char *name);
    size_t hash_size;
    bool is_compressed; /* version 4: a path starts with a part of the one before */
    struct buffer path;
    struct buffer offence;
};

/* Big-endian. Git maps the file and so reads zeros beyond its end, where span.h would stop. */
static size_t number_at(const struct index_reader *reader, size_t at, size_t size)
{
    size_t number = 0;
    for (size_t i = at; i < at + size; i++)
        number = number << 8 | (i < reader->index->length ? (uint8_t)reader->index->data[i] : 0);
    return number;
}

/* Git reads a number that overflows as zero, and does not advance past it. */
static size_t read_varint(const struct index_reader *reader, size_t *at)
{
    size_t next = *at;
    size_t byte = number_at(reader, next++, 1);
    uint64_t number = byte & 0x7f;
    while (byte & 0x80) {
        if (++number == 0 || number >> 57)
            return 0;
        byte = number_at(reader, next++, 1);
        number = number << 7 | (byte & 0x7f);
    }
    *at = next;
    return number;
}

static bool is_unsafe_path(const struct index_reader *reader, const char *path)
{
    bool is_in_root = path[0] == '/';
    /* The kernel rejects a longer path, but git creates its leading folders one by one. */
    const char *end = path + strnlen(path, PATH_MAX);
    for (const char *name = path; name < end;) {
        const char *slash = memchr(name, '/', (size_t)(end - name));
        size_t length = (size_t)((slash ? slash : end) - name);
        if ((length == 2 && name[0] == '.' && name[1] == '.') ||
            protected_folds_to(name, length, ".git"))
            return true;
        if (is_in_root && length > (name[0] == '.')) {
            AUTO_FREE char *first = must(strndup(name, length));
            if (reader->is_in_root(first))
                return true;
            is_in_root = false;
        }
        name += length + (slash != NULL);
    }
    return false;
}

static void judge_path(struct index_reader *reader)
{
    const char *path = buffer_text(&reader->path);
    if (!reader->offence.length && is_unsafe_path(reader, path))
        buffer_append(&reader->offence, path, strnlen(path, MAX_QUOTED));
}

/* Reads the entry at `*at` and moves past it. Returns false where git would die. */
static bool read_entry(struct index_reader *reader, size_t *at, bool is_first)
{
    const struct buffer *index = reader->index;
    size_t name = *at + STAT_SIZE + reader->hash_size + 2;
    size_t flags = number_at(reader, name - 2, 2);
    if (flags & FLAG_EXTENDED && number_at(reader, name, 2) & ~(size_t)KNOWN_EXTENDED_FLAGS)
        return false;
    name += flags & FLAG_EXTENDED ? 2 : 0;
    size_t dropped = reader->is_compressed ? read_varint(reader, &name) : 0;
    bool continues = reader->is_compressed && !is_first;
    if (continues && dropped > reader->path.length)
        return false;
    size_t kept = continues ? reader->path.length - dropped : 0;
    const char *text = index->data + (name < index->length ? name : index->length);
    size_t length =
        (flags & LENGTH_MASK) == LENGTH_MASK ? kept + strlen(text) : flags & LENGTH_MASK;
    if (length + 1 < kept)
        return false;

    /* Git copies one byte more, which it takes for a NUL, and uses the path with and without it. */
    size_t wanted = length + 1 - kept;
    size_t left = (size_t)(index->data + index->length - text);
    buffer_truncate(&reader->path, kept);
    buffer_append(&reader->path, text, wanted < left ? wanted : left);
    while (reader->path.length <= length)
        buffer_add_char(&reader->path, '\0');
    if (reader->path.data[length])
        judge_path(reader);
    buffer_truncate(&reader->path, length);
    judge_path(reader);
    *at = reader->is_compressed ? name + wanted : *at + ((name - *at + length + 8) & ~(size_t)7);
    return true;
}

/* Returns the number of bytes read. If git would die on these entries, it acts on none of them. */
static size_t read_entries(struct index_reader *reader, size_t start, size_t count)
{
    size_t offence_length = reader->offence.length;
    size_t at = start;
    for (size_t i = 0; i < count && at < reader->index->length; i++) {
        if (!read_entry(reader, &at, i == 0)) {
            buffer_truncate(&reader->offence, offence_length);
            break;
        }
    }
    return at - start;
}

static bool has_signature(const struct index_reader *reader, size_t at, const char *signature)
{
    return at + 4 <= reader->index->length && memcmp(reader->index->data + at, signature, 4) == 0;
}

/* With several threads, git reads the entries from wherever a table among the extensions says. */
static void read_blocks(struct index_reader *reader)
{
    size_t size = reader->index->length;
    size_t tail = 12 + 2 * reader->hash_size;
    if (size < tail || !has_signature(reader, size - tail, "EOIE"))
        return;
    size_t at = number_at(reader, size - tail + 8, 4);
    while (at < size && !has_signature(reader, at, "IEOT"))
        at += 8 + number_at(reader, at + 4, 4);
    size_t end = at + 8 + number_at(reader, at + 4, 4);
    size_t total = 0;
    for (at += 12; at + 8 <= end && at < size && !reader->offence.length; at += 8) {
        total += read_entries(reader, number_at(reader, at, 4), number_at(reader, at + 4, 4));
        if (total > size)
            buffer_add(&reader->offence, "entries that overlap");
    }
}

bool git_index_passes(const struct buffer *index, bool (*is_in_root)(const char *name),
                      struct buffer *offence)
{
    static const size_t hash_sizes[] = {20, 32};
    bool passes = true;
    for (size_t i = 0; i < COUNT_OF(hash_sizes) && passes; i++) {
        struct index_reader reader = {index, is_in_root, hash_sizes[i]};
        if (!has_signature(&reader, 0, "DIRC"))
            break;
        reader.is_compressed = number_at(&reader, 4, 4) == 4;
        read_entries(&reader, HEADER_SIZE, number_at(&reader, 8, 4));
        read_blocks(&reader);
        passes = !reader.offence.length;
        buffer_add(offence, buffer_text(&reader.offence));
        buffer_free(&reader.path);
        buffer_free(&reader.offence);
    }
    return passes;
}
