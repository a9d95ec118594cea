#include "supervisor/fs/terminals.h"

#include "policy/base/text.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

enum {
    MAX_STAT_SIZE = 4096,
    TERMINAL_FIELD = 5, /* of /proc/PID/stat, counted from the end of the process's name */
};

char *terminals_pty_path(long number)
{
    return text_format("/dev/pts/%ld", number);
}

static bool is_alive(int pin, struct stat *status)
{
    return fstat(pin, status) == 0 && status->st_nlink > 0;
}

void terminals_adopt(struct terminals *terminals, int master)
{
    unsigned number;
    if (ioctl(master, TIOCGPTN, &number) < 0)
        return;
    AUTO_FREE char *path = terminals_pty_path(number);
    int pin = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (pin < 0)
        return;

    LOCKED(&terminals->lock);
    for (size_t i = terminals->count; i-- > 0;) {
        struct stat status;
        if (!is_alive(terminals->pins[i], &status)) {
            close(terminals->pins[i]);
            terminals->pins[i] = terminals->pins[--terminals->count];
        }
    }
    terminals->pins = must(reallocarray(terminals->pins, terminals->count + 1, sizeof(pin)));
    terminals->pins[terminals->count++] = pin;
}

bool terminals_own(struct terminals *terminals, const struct entry *entry)
{
    LOCKED(&terminals->lock);
    for (size_t i = 0; i < terminals->count; i++) {
        struct stat status;
        if (is_alive(terminals->pins[i], &status) &&
            identity_is(identity_of(&status), &entry->status))
            return true;
    }
    return false;
}

/* The device number of a thread's controlling terminal, or 0. */
static dev_t controlling_terminal(int proc_fd, pid_t thread)
{
    AUTO_FREE char *name = text_format("%d/stat", thread);
    AUTO_BUFFER struct buffer text = {0};
    buffer_read_file(&text, proc_fd, name, MAX_STAT_SIZE);
    const char *field = strrchr(buffer_text(&text), ')');
    for (int i = 0; field && i < TERMINAL_FIELD; i++)
        field = strchr(field + 1, ' ');
    return field ? (unsigned)strtol(field, NULL, 10) : 0;
}

int terminals_open_controlling(struct call *call, int flags)
{
    dev_t device = controlling_terminal(call->session->host->proc_fd, call->tid);
    int error = call_confirm(call);
    if (error < 0)
        return error;
    flags = (flags & ~(O_CREAT | O_NOFOLLOW)) | O_NOCTTY | O_CLOEXEC;
    if (device &&
        device == controlling_terminal(call->session->host->proc_fd, call->session->supervisor))
        return errno_of(open("/dev/tty", flags));
    if (major(device) != UNIX98_PTY_SLAVE_MAJOR)
        return -ENXIO;
    AUTO_FREE char *path = terminals_pty_path(minor(device));
    return errno_of(open(path, flags));
}
