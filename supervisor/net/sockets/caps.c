#include "supervisor/net/sockets/caps.h"

#include "policy/builtin/rules.h"
#include "supervisor/net/sockets/watch.h"

void caps_record(struct session *session, struct actor actor, const char *name, const char *format,
                 ...)
{
    AUTO_BUFFER struct buffer detail = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&detail, format, arguments);
    va_end(arguments);
    report_event_by(session, &actor,
                    &(struct event){.op = name ? OP_RESOLVE : OP_CONNECT,
                                    .verdict = {false, BUILTIN(NETWORK_CAP)},
                                    .host = name,
                                    .address = name ? NULL : "socket",
                                    .detail = detail.data});
}

long caps_check_descriptors(struct call *call, long result)
{
    if (result == -EMFILE)
        caps_record(call->session, report_actor(call), NULL, CAPS_NO_DESCRIPTORS);
    return result;
}

int caps_check_watch(struct call *call, int result)
{
    if (result == -ENOBUFS)
        caps_record(call->session, report_actor(call), NULL,
                    "the run can have %d open sockets of this kind, or fewer if "
                    "fs.epoll.max_user_watches is low",
                    WATCH_MAX_SOCKETS);
    return (int)caps_check_descriptors(call, result);
}
