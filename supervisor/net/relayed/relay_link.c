#include "supervisor/net/relayed/relay_link.h"

#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/net/relayed/judge.h"
#include "supervisor/relay/relay.h"
#include "supervisor/relay/timeouts.h"
#include "supervisor/report/report.h"
#include "supervisor/report/summary.h"

#include <poll.h>

enum {
    SEND_PATIENCE_SECONDS = 10,
    NOTICE_MS = 2000,
    HURRY_PATIENCE_MS = 3000,
};

struct relay_link {
    struct session *session;
    int fd;
    atomic_ulong carried;
    int64_t deadline; /* of the wait for slow servers; 0 before that */
    bool has_sent_end;
    bool has_given_notice;
    const char *_Atomic why_hurried; /* or NULL */
    struct map cut_off;              /* servers that the user was told of; only for the thread */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_started;
    bool has_ended;
};

struct relay_link *relay_link_new(struct session *session)
{
    struct relay_link *link = NEW(struct relay_link);
    link->session = session;
    link->fd = session->relay->supervisor_end;
    pthread_mutex_init(&link->lock, NULL);
    pthread_cond_init(&link->changed, NULL);
    return link;
}

static void record_failure(struct session *session, const struct link_target *target,
                           const char *detail)
{
    char text[INET6_ADDRSTRLEN];
    struct event event = judge_event(target, text, detail);
    report_event_by(session, &(struct actor){target->pid, target->exe}, &event);
}

static void record_transfer(struct session *session, const struct link_message *message)
{
    const struct link_target *target = &message->target;
    char text[INET6_ADDRSTRLEN];
    struct event event = {.op = OP_TRANSFER,
                          .host = target->host[0] ? target->host : NULL,
                          .address = ip_format(&target->reached, text),
                          .port = target->endpoint.port,
                          .server_name = message->server_name[0] ? message->server_name : NULL,
                          .sent = (int64_t)message->sent,
                          .received = (int64_t)message->received};
    report_event_by(session, &(struct actor){target->pid, target->exe}, &event);
}

/* The program believes that these bytes were sent, so no setting silences the line. */
static void tell_unsent(struct relay_link *link, const struct link_target *target)
{
    const char *why = link->why_hurried;
    AUTO_FREE char *cause =
        why ? copy_string(why)
            : text_format("it took nothing for %d seconds", UPLOAD_TIMEOUT_SECONDS);
    AUTO_FREE char *detail = text_format("%s, so the connection was reset", cause);
    char text[INET6_ADDRSTRLEN];
    struct event event = judge_event(target, text, detail);
    event.routine = true;
    report_event_by(link->session, &(struct actor){target->pid, target->exe}, &event);

    AUTO_FREE char *server = summary_target(&event);
    if (map_find(&link->cut_off, server, strlen(server)))
        return;
    if (link->cut_off.count < SUMMARY_MAX_DISTINCT)
        map_insert(&link->cut_off, server, strlen(server), 0);
    complain("%s did not get all that was sent to it: %s", server, detail);
}

static int handle_message(struct relay_link *link)
{
    struct link_message message;
    struct link_request request;
    AUTO_LINK_FDS struct link_fds fds = LINK_NO_FDS;
    int error = link_receive(link->fd, &message, &request, &fds);
    if (error < 0)
        return error;
    live_policy_refresh(link->session);
    if (message.kind == LINK_QUESTION)
        link_answer(fds.at[0], judge_name(link->session, &message.target, message.text));
    else if (message.kind == LINK_IS_SERVER)
        link_answer(
            fds.at[0],
            judge_is_server(link->session, &message.target.endpoint, message.text) ? 0 : -EACCES);
    else if (message.kind == LINK_REQUEST)
        judge_request(link->session, &message, &request, fds.at[0]);
    else if (message.kind == LINK_UNREAD_TLS || message.kind == LINK_UNREAD_OTHER)
        link_answer(fds.at[0], judge_unread(link->session, &message));
    else if (message.kind == LINK_TRANSFER)
        record_transfer(link->session, &message);
    else if (message.kind == LINK_UNSENT)
        tell_unsent(link, &message.target);
    else
        record_failure(link->session, &message.target, message.text);
    return 0;
}

static void *listen_to_relay(void *argument)
{
    struct relay_link *link = argument;
    /* A relay that left a message unread causes ECONNRESET, ahead of its own last messages. */
    for (int error = 0; error == 0 || error == -ECONNRESET;)
        error = handle_message(link);
    shutdown(link->fd, SHUT_RDWR);
    LOCKED(&link->lock);
    link->has_ended = true;
    pthread_cond_signal(&link->changed);
    return NULL;
}

static int ensure_thread(struct relay_link *link)
{
    LOCKED(&link->lock);
    if (link->has_started)
        return link->has_ended ? -ENETDOWN : 0;
    struct timeval patience = {SEND_PATIENCE_SECONDS};
    setsockopt(link->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    link->has_started = thread_start(listen_to_relay, link) == 0;
    return link->has_started ? 0 : -ENOBUFS;
}

void relay_link_record_fault(struct relay_link *link, const struct link_target *target,
                             const char *what, int error)
{
    AUTO_FREE char *detail = text_format("%s: %s", what, strerror(-error));
    record_failure(link->session, target, detail);
}

static int note_failure(struct relay_link *link, const struct link_target *target, int error)
{
    if (error != -ENETDOWN && error != -EPIPE && error != -ECONNRESET) {
        relay_link_record_fault(link, target, "it could not be handed over", error);
        return -ENOBUFS;
    }
    record_failure(link->session, target, "the relay has died, or could not start");
    return -ENETDOWN;
}

int relay_link_check(struct relay_link *link, const struct link_target *target)
{
    int error = ensure_thread(link);
    return error < 0 ? note_failure(link, target, error) : 0;
}

int relay_link_tunnel(struct relay_link *link, const struct link_target *target, int proxy)
{
    struct link_message message = {LINK_TUNNEL, .target = *target};
    int pipe = link_ask(link->fd, &message, proxy);
    return pipe < 0 ? note_failure(link, target, pipe) : pipe;
}

int relay_link_carry(struct relay_link *link, const struct link_target *target, int server,
                     int client)
{
    struct link_message message = {LINK_CARRY, .target = *target};
    /* The relay undoes this once the server's socket has all that the client sent. */
    setsockopt(server, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    int error = link_send(link->fd, &message, (struct link_fds){{server, client}});
    if (error < 0)
        return note_failure(link, target, error);
    link->carried++;
    return 0;
}

/* Returns whether the relay may still have something to send. */
static bool send_end(struct relay_link *link)
{
    if (!link->carried)
        return false;
    if (!link->has_sent_end)
        (void)link_send(link->fd, &(struct link_message){LINK_END, link->carried}, LINK_NO_FDS);
    link->has_sent_end = true;
    return poll(&(struct pollfd){link->fd}, 1, 0) == 0;
}

bool relay_link_drain(struct relay_link *link, int wake, int64_t deadline, bool may_notify)
{
    link->deadline = deadline;
    for (int left; send_end(link) && (left = clock_timeout(deadline)) != 0;) {
        bool is_notice_next = !link->has_given_notice && (left < 0 || left > NOTICE_MS);
        struct pollfd waits[] = {{link->fd}, {wake, POLLIN}};
        int ready = poll(waits, COUNT_OF(waits), is_notice_next ? NOTICE_MS : left);
        if (ready > 0)
            return waits[0].revents != 0;
        if (ready == 0 && is_notice_next && may_notify)
            complain("waiting for a slow server to take what the command sent; ^C gives up");
        link->has_given_notice |= ready == 0;
    }
    return true;
}

static void hurry(struct relay_link *link)
{
    link->why_hurried = link->deadline && clock_ms() >= link->deadline
                            ? "the time was up (--timeout)"
                            : "the run was stopped";
    (void)link_send(link->fd, &(struct link_message){LINK_HURRY}, LINK_NO_FDS);
    if (poll(&(struct pollfd){link->fd}, 1, HURRY_PATIENCE_MS) == 0)
        complain("the relay does not answer, so its unfinished connections were reset");
}

void relay_link_free(struct relay_link *link)
{
    if (send_end(link))
        hurry(link);
    if (link->has_started) {
        shutdown(link->fd, SHUT_RDWR);
        LOCKED(&link->lock);
        while (!link->has_ended)
            pthread_cond_wait(&link->changed, &link->lock);
    }
    map_clear(&link->cut_off);
    free(link);
}
