#include "supervisor/undo/about.h"

#include "supervisor/undo/record.h"

#include <fcntl.h>
#include <sys/stat.h>

#define ABOUT_FILE "about"

enum about_kind {
    KIND_COMMAND = 1, /* whether it is the background; the words */
    KIND_STATUS,
};

int about_create(int folder, char **argv)
{
    AUTO_BUFFER struct buffer words = {0};
    AUTO_BUFFER struct buffer out = {0};
    for (char **word = argv; word && *word; word++)
        buffer_append(&words, *word, strlen(*word) + 1);
    buffer_add(&out, RECORD_FIRST_LINE);
    record_add(&out, &(struct undo_record){KIND_COMMAND, {!argv}, words.data, words.length});
    AUTO_FD int fd =
        openat(folder, ABOUT_FILE, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || fchmod(fd, 0600) < 0)
        return last_error();
    return buffer_write_fd(&out, fd) ?: take_fd(&fd);
}

void about_add_status(int fd, int status)
{
    AUTO_BUFFER struct buffer out = {0};
    record_add(&out, &(struct undo_record){KIND_STATUS, {(uint64_t)status}});
    (void)buffer_write_fd(&out, fd);
}

void about_read(struct about *about, int folder)
{
    AUTO_BUFFER struct buffer file = {0};
    struct record_reader reader = {&file};
    struct undo_record record;
    if (buffer_read_file(&file, folder, ABOUT_FILE, RECORD_MAX_FILE_SIZE) < 0)
        return;
    while (record_next(&reader, &record) == 0) {
        if (record.kind == KIND_COMMAND) {
            about->is_background = record.numbers[0];
            buffer_append(&about->words, record.bytes, record.length);
        } else if (record.kind == KIND_STATUS) {
            about->status = (int)record.numbers[0];
            about->has_status = true;
        }
    }
}
