#include "supervisor/relay/link.h"

#include <fcntl.h>
#include <sys/param.h>

enum {
    FIXED_SIZE = offsetof(struct link_message, target.exe),
    REQUEST_FIXED_SIZE = offsetof(struct link_request, target),
    MAX_ERRNO = 255,
};

void link_close_fds(struct link_fds *fds)
{
    for (size_t i = 0; i < LINK_MAX_FDS; i++)
        scope_close(&fds->at[i]);
}

static size_t used_size(const struct link_message *message)
{
    return FIXED_SIZE + strlen(message->target.exe) + 1;
}

int link_send(int link, const struct link_message *message, struct link_fds fds)
{
    size_t count = 0;
    while (count < LINK_MAX_FDS && fds.at[count] >= 0)
        count++;
    return passing_send(link, message, used_size(message), fds.at, count);
}

static int read_request(const char *bytes, size_t size, struct link_request *request)
{
    if (!request || size <= REQUEST_FIXED_SIZE || size > sizeof(*request))
        return -EBADMSG;
    memcpy(request, bytes, size);
    request->method[LINK_MAX_METHOD] = '\0';
    request->host[DOMAIN_MAX_NAME] = request->target_host[DOMAIN_MAX_NAME] = '\0';
    request->target[MIN(size - REQUEST_FIXED_SIZE - 1, LINK_MAX_TARGET)] = '\0';
    return 0;
}

int link_receive(int link, struct link_message *message, struct link_request *request,
                 struct link_fds *fds)
{
    char bytes[sizeof(*message) + sizeof(*request)];
    int size = passing_receive(link, bytes, sizeof(bytes), fds->at, LINK_MAX_FDS);
    if (size <= FIXED_SIZE)
        return size < 0 ? size : -EBADMSG;
    const char *end = memchr(bytes + FIXED_SIZE, '\0', MIN(size - FIXED_SIZE, PATH_MAX));
    if (!end)
        return -EBADMSG;

    size_t used = (size_t)(end - bytes) + 1;
    memcpy(message, bytes, used);
    message->text[DOMAIN_MAX_NAME] = '\0';
    message->server_name[DOMAIN_MAX_NAME] = '\0';
    message->target.host[DOMAIN_MAX_NAME] = '\0';
    return message->kind == LINK_REQUEST ? read_request(end + 1, (size_t)size - used, request) : 0;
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

int link_ask_request(int link, const struct link_message *message,
                     const struct link_request *request, struct buffer *why)
{
    AUTO_LINK_FDS struct link_fds ends = LINK_NO_FDS;
    if (pipe2(ends.at, O_CLOEXEC) < 0)
        return last_error();
    AUTO_BUFFER struct buffer bytes = {0};
    buffer_append(&bytes, message, used_size(message));
    buffer_append(&bytes, request, REQUEST_FIXED_SIZE + strlen(request->target) + 1);
    int error = passing_send(link, bytes.data, bytes.length, &ends.at[1], 1);
    scope_close(&ends.at[1]);
    if (error < 0 || (error = link_await(ends.at[0])) != -EACCES)
        return error;

    char reason[LINK_MAX_REASON];
    ssize_t length = read(ends.at[0], reason, sizeof(reason));
    buffer_append(why, reason, (size_t)MAX(length, 0));
    return error;
}

void link_refuse(int pipe, const char *reason)
{
    AUTO_BUFFER struct buffer answer = {0};
    buffer_format(&answer, "%c%.*s", EACCES, LINK_MAX_REASON, reason);
    (void)!write(pipe, answer.data, answer.length);
}
