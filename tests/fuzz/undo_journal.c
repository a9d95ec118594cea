/*
 * Reads the input as a journal and as an end state. Checksums would stop nearly every mutation, so
 * it is also cut into records that are framed properly.
 */
#include "supervisor/undo/end_state.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Each record is a kind, a count of numbers, a length, a byte for each number, and the text. */
static void frame(const uint8_t *data, size_t size, struct buffer *journal,
                  struct buffer *end_state)
{
    for (size_t at = 0; at + 3 <= size;) {
        struct undo_record record = {data[at] & 15, .length = data[at + 2]};
        struct buffer *file = data[at] & 16 ? end_state : journal;
        size_t count = data[at + 1] % (RECORD_MAX_NUMBERS + 1);
        at += 3;
        if (at + count + record.length > size)
            return;
        for (size_t i = 0; i < count; i++, at++) /* the larger bytes stand for types of file */
            record.numbers[i] = data[at] < 128 ? data[at] : (uint64_t)data[at] << 12;
        record.bytes = (const char *)data + at;
        at += record.length;
        record_add(file, &record);
    }
}

/* Every path that an undo could act on ends, and stays below the root. */
static void read_both(const struct buffer *journal_file, const struct buffer *end_state_file)
{
    AUTO_JOURNAL struct journal journal = JOURNAL_NONE;
    AUTO_END_STATE struct end_state end_state = {0};
    (void)journal_parse(&journal, journal_file);
    (void)end_state_parse(&end_state, &journal, end_state_file);
    for (size_t i = 0; i < journal.nodes.count; i++) {
        for (const struct undo_slot *slot = journal.nodes.items[i]->slots; slot;
             slot = slot->next) {
            AUTO_FREE char *path = journal_path(slot);
            if (strstr(path, "/../") || strstr(path, "//") || strcmp(slot->name, "..") == 0)
                abort();
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer journal = {0};
    AUTO_BUFFER struct buffer end_state = {0};
    buffer_add(&journal, RECORD_FIRST_LINE);
    buffer_append(&journal, data, size);
    read_both(&journal, &journal);

    buffer_truncate(&journal, strlen(RECORD_FIRST_LINE));
    buffer_add(&end_state, RECORD_FIRST_LINE);
    frame(data, size, &journal, &end_state);
    read_both(&journal, &end_state);
    return 0;
}
