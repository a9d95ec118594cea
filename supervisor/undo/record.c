#include "supervisor/undo/record.h"

#include <endian.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct record_frame {
    uint32_t length;
    uint32_t complement; /* tells a damaged length from a record that was cut short */
    uint32_t checksum;
};

enum {
    MORE = 0x80, /* a number is written seven bits at a time, the lowest first */
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

uint64_t record_hash(uint64_t hash, const void *bytes, size_t length)
{
    const char *next = bytes;
    uint64_t word;
    hash = mix(hash, length + 1);
    for (; length >= sizeof(word); length -= sizeof(word), next += sizeof(word)) {
        memcpy(&word, next, sizeof(word));
        hash = mix(hash, le64toh(word));
    }
    word = 0;
    if (length)
        memcpy(&word, next, length);
    return mix(hash, le64toh(word));
}

int record_map(struct buffer *file, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return last_error();
    if (!S_ISREG(status.st_mode) || !status.st_size || status.st_size > RECORD_MAX_FILE_SIZE)
        return -EBADMSG;
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return last_error();
    *file = (struct buffer){data, (size_t)status.st_size};
    return 0;
}

void record_unmap(struct buffer *file)
{
    if (file->data)
        (void)munmap(file->data, file->length);
}

void record_add(struct buffer *out, const struct undo_record *record)
{
    size_t start = out->length;
    struct record_frame frame = {0};
    buffer_append(out, &frame, sizeof(frame));
    size_t count = RECORD_MAX_NUMBERS;
    while (count && !record->numbers[count - 1])
        count--;
    buffer_add_char(out, (char)record->kind);
    buffer_add_char(out, (char)count);
    for (size_t i = 0; i < count; i++) {
        uint64_t number = record->numbers[i];
        for (; number >= MORE; number >>= 7)
            buffer_add_char(out, (char)(number | MORE));
        buffer_add_char(out, (char)number);
    }
    if (record->length)
        buffer_append(out, record->bytes, record->length);

    uint32_t length = (uint32_t)(out->length - start - sizeof(frame));
    uint32_t checksum = (uint32_t)record_hash(0, out->data + start + sizeof(frame), length);
    frame = (struct record_frame){htole32(length), htole32(~length), htole32(checksum)};
    memcpy(out->data + start, &frame, sizeof(frame));
}

static int decode(const uint8_t *next, const uint8_t *end, struct undo_record *record)
{
    if (end - next < 2 || next[1] > RECORD_MAX_NUMBERS)
        return -EBADMSG;
    *record = (struct undo_record){.kind = *next++};
    size_t count = *next++;
    for (size_t i = 0; i < count; i++) {
        for (unsigned shift = 0, byte = MORE; byte & MORE; shift += 7) {
            if (next == end || shift >= 64)
                return -EBADMSG;
            byte = *next++;
            record->numbers[i] |= (uint64_t)(byte & (MORE - 1)) << shift;
        }
    }
    record->bytes = (const char *)next;
    record->length = (size_t)(end - next);
    return 0;
}

static bool starts_with(const struct buffer *file, const char *text)
{
    return file->length >= strlen(text) && memcmp(file->data, text, strlen(text)) == 0;
}

int record_next(struct record_reader *reader, struct undo_record *record)
{
    const char *text = buffer_text(reader->file);
    if (reader->offset == 0) {
        if (!starts_with(reader->file, RECORD_FIRST_LINE) &&
            !starts_with(reader->file, RECORD_OLD_FIRST_LINE))
            return starts_with(reader->file, RECORD_FORMAT_PREFIX) ? -EPROTONOSUPPORT : -EBADMSG;
        reader->offset = strlen(RECORD_FIRST_LINE);
    }
    struct record_frame frame;
    size_t left = reader->file->length - reader->offset;
    if (left < sizeof(frame))
        return RECORD_END;
    memcpy(&frame, text + reader->offset, sizeof(frame));
    size_t length = le32toh(frame.length);
    if (frame.complement != ~frame.length)
        return -EBADMSG;
    if (length > left - sizeof(frame))
        return RECORD_END;
    const uint8_t *body = (const uint8_t *)text + reader->offset + sizeof(frame);
    if (le32toh(frame.checksum) != (uint32_t)record_hash(0, body, length))
        return -EBADMSG;
    reader->offset += sizeof(frame) + length;
    return decode(body, body + length, record);
}
