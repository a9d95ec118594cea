#include "supervisor/relay/link.h"

#include <fcntl.h>

enum {
    FIXED_SIZE = offsetof(struct link_message, target.exe),
    MAX_ERRNO = 255,
};

void link_close_fds(struct link_fds *fds)
{
    for (size_t i = 0; i < LINK_MAX_FDS; i++)
        scope_close(&fds->at[i]);
}

int link_send(int link, const struct link_message *message, struct link_fds fds)
{
    size_t count = 0;
    while (count < LINK_MAX_FDS && fds.at[count] >= 0)
        count++;
    return passing_send(link, message, FIXED_SIZE + strlen(message->target.exe) + 1, fds.at, count);
}

int link_receive(int link, struct link_message *message, struct link_fds *fds)
{
    int size = passing_receive(link, message, sizeof(*message), fds->at, LINK_MAX_FDS);
    if (size <= FIXED_SIZE)
        return size < 0 ? size : -EBADMSG;

    ((char *)message)[size - 1] = '\0';
    message->text[DOMAIN_MAX_NAME] = '\0';
    message->target.host[DOMAIN_MAX_NAME] = '\0';
    message->target.exe[PATH_MAX - 1] = '\0';
    return 0;
}

int link_ask(int link, const struct link_message *message, int fd)
{
    AUTO_LINK_FDS struct link_fds ends = LINK_NO_FDS;
    if (pipe2(ends.at, O_CLOEXEC) < 0)
        return last_error();
    struct link_fds fds = {{fd < 0 ? ends.at[1] : fd, fd < 0 ? -1 : ends.at[1]}};
    int error = link_send(link, message, fds);
    return error < 0 ? error : take_fd(&ends.at[0]);
}

void link_answer(int pipe, int answer)
{
    uint8_t code = -answer <= MAX_ERRNO ? (uint8_t)-answer : EIO;
    (void)!write(pipe, &code, sizeof(code));
}

int link_await(int pipe)
{
    uint8_t code;
    return read(pipe, &code, sizeof(code)) == sizeof(code) ? -code : -EPIPE;
}
