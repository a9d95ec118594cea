#include "supervisor/report/content.h"

#include "arch/abi.h"
#include "policy/base/sha256.h"
#include "supervisor/core/live_policy.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    PIECE_SIZE = 64 << 10,
};

struct survey {
    struct session *session;
    int64_t bytes_left;
    alias_test *is_alias;
};

static int pin_without_links(const char *path)
{
    struct open_how how = {O_PATH | O_NOFOLLOW | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS};
    return errno_of(syscall(__NR_openat2, AT_FDCWD, path, &how, sizeof(how)));
}

/* Reads no more than `size`, as something outside the run may still be adding to the file. */
static int digest(const struct session *session, int pin, int64_t size,
                  char hex[static SHA256_HEX_SIZE])
{
    char piece[PIECE_SIZE];
    (void)snprintf(piece, sizeof(piece), "%d", pin);
    AUTO_FD int fd = openat(session->own_fds_fd, piece, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return last_error();
    struct sha256 hash = sha256_start();
    for (ssize_t count; size > 0; size -= count) {
        if ((count = read(fd, piece, (size_t)MIN(size, PIECE_SIZE))) <= 0)
            return count < 0 ? last_error() : -ENODATA;
        sha256_add(&hash, piece, (size_t)count);
    }
    sha256_get(&hash, hex);
    return 0;
}

/* A later run may read the log, and could test guesses at a hidden file against its digest. */
static const char *find_obstacle(const struct survey *survey, int pin, const char *path,
                                 int64_t size)
{
    if (!policy_check_path(session_policy(survey->session), ACCESS_READ, path).allow ||
        survey->is_alias(survey->session, pin, path))
        return "no digest: the run may not read it";
    if (size > CONTENT_MAX_FILE_BYTES)
        return "no digest: the file is too large";
    return size > survey->bytes_left ? "no digest: the run left too many bytes" : NULL;
}

static void describe(const char *path, void *context)
{
    struct survey *survey = context;
    struct stat status = {0};
    char hex[SHA256_HEX_SIZE];
    AUTO_FD int pin = pin_without_links(path);
    struct event event = {OP_CONTENT, .path = path, .size = -1};
    event.error = pin < 0 ? pin : errno_of(fstat(pin, &status));
    if (event.error == -ENOENT || event.error == -ENOTDIR || event.error == -ELOOP ||
        (event.error == 0 && !S_ISREG(status.st_mode)))
        return;
    if (event.error == 0) {
        event.size = status.st_size;
        event.has_mode = true;
        event.mode = status.st_mode;
        event.detail = find_obstacle(survey, pin, path, event.size);
    }
    if (event.error == 0 && !event.detail) {
        survey->bytes_left -= event.size;
        event.error = digest(survey->session, pin, event.size, hex);
        event.sha256 = event.error ? NULL : hex;
    }
    (void)report_event_by(survey->session, &(struct actor){0}, &event);
}

void content_report(struct session *session, struct written *written, alias_test *is_alias)
{
    written_drain(written, describe, &(struct survey){session, CONTENT_MAX_BYTES, is_alias});
    if (!written->has_overflowed)
        return;
    session_note_cap(session, WRITTEN_MAX_NAMES, "names of written files for the audit log");
    struct event event = {OP_CONTENT, .path = policy_cwd(session->policy), .size = -1,
                          .error = -EOVERFLOW, .detail = "further files have no content record"};
    (void)report_event_by(session, &(struct actor){0}, &event);
}
