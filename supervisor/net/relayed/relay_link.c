#include "supervisor/net/relayed/relay_link.h"

#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/net/address.h"
#include "supervisor/ask/ask.h"
#include "supervisor/net/dns/lookup.h"
#include "supervisor/net/sockets/names.h"
#include "supervisor/net/sockets/state.h"
#include "supervisor/relay/patience.h"
#include "supervisor/relay/relay.h"
#include "supervisor/report/report.h"
#include "supervisor/report/summary.h"

#include <poll.h>
#include <strings.h>

enum {
    SEND_PATIENCE_SECONDS = 10,
    NOTICE_MS = 2000,
    HURRY_PATIENCE_MS = 3000,
};

struct referee {
    struct session *session;
    int link;
    atomic_ulong carried;
    int64_t deadline; /* of the wait for slow servers; 0 before that */
    bool has_sent_end;
    bool has_given_notice;
    const char *_Atomic why_hurried; /* or NULL */
    struct map cut_off;              /* the thread's own: the servers that the user was told of */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_started;
    bool has_ended;
};

struct referee *referee_new(struct session *session)
{
    struct referee *referee = NEW(struct referee);
    referee->session = session;
    referee->link = session->relay->supervisor_end;
    pthread_mutex_init(&referee->lock, NULL);
    pthread_cond_init(&referee->changed, NULL);
    return referee;
}

static void record(struct session *session, const struct link_target *target,
                   struct verdict verdict, const char *host, const char *detail)
{
    char text[INET6_ADDRSTRLEN];
    struct event event = {.op = OP_CONNECT,
                          .verdict = verdict,
                          .host = host[0] ? host : NULL,
                          .address = ip_format(&target->endpoint.address, text),
                          .port = target->endpoint.port,
                          .detail = detail};
    report_event_by(session, &(struct actor){target->pid, target->exe}, &event);
}

/* The program believes that these bytes were sent, so no setting silences the line. */
static void tell_unsent(struct referee *referee, const struct link_target *target)
{
    const char *why = referee->why_hurried;
    AUTO_FREE char *cause =
        why ? copy_string(why)
            : text_format("it took nothing for %d seconds", PATIENCE_UPLOAD_SECONDS);
    AUTO_FREE char *detail = text_format("%s, so the connection was reset", cause);
    char text[INET6_ADDRSTRLEN];
    struct event event = {.op = OP_CONNECT,
                          .verdict = {false, BUILTIN(ENDED_BY_RELAY)},
                          .host = target->host[0] ? target->host : NULL,
                          .address = ip_format(&target->endpoint.address, text),
                          .port = target->endpoint.port,
                          .detail = detail,
                          .muted = true};
    report_event_by(referee->session, &(struct actor){target->pid, target->exe}, &event);

    AUTO_FREE char *server = summary_target(&event);
    if (map_find(&referee->cut_off, server, strlen(server)))
        return;
    if (referee->cut_off.count < SUMMARY_MAX_DISTINCT)
        map_insert(&referee->cut_off, server, strlen(server), 0);
    complain("%s did not get all that was sent to it: %s", server, detail);
}

static bool is_server(struct session *session, const struct endpoint *endpoint, const char *name)
{
    AUTO_BUFFER struct buffer names = {0};
    names_of(session->net->names, &endpoint->address, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        if (strcasecmp(names.data + at, name) == 0)
            return ask_check_name(session, name, endpoint->port).allow;
    return false;
}

/* A client that was given `wiki` names that, though its resolver found wiki.SUFFIX. */
static bool is_short_for_server(struct session *session, const struct link_target *target,
                                const char *name)
{
    AUTO_BUFFER struct buffer suffixes = {0};
    if (!strpbrk(name, ".:"))
        lookups_read_suffixes(&suffixes);
    for (size_t at = 0; at < suffixes.length; at += strlen(suffixes.data + at) + 1) {
        AUTO_FREE char *whole = text_format("%s.%s", name, suffixes.data + at);
        if (strcmp(whole, target->host) == 0 || is_server(session, &target->endpoint, whole))
            return true;
    }
    return false;
}

static int judge(struct session *session, const struct link_target *target, const char *given)
{
    bool has_brackets = given[0] == '[' && text_ends_with(given, "]");
    AUTO_FREE char *name =
        has_brackets ? must(strndup(given + 1, strlen(given) - 2)) : copy_string(given);
    struct endpoint literal = {.port = target->endpoint.port};
    bool is_literal = ip_parse(name, &literal.address);
    if (is_literal && endpoint_equal(&literal, &target->endpoint))
        return 0;
    struct verdict verdict = is_literal ? ask_check_address(session, &literal)
                                        : ask_check_name(session, name, literal.port);
    if (verdict.allow ||
        (policy_is_unlisted(verdict) && is_short_for_server(session, target, name)))
        return 0;

    char text[INET6_ADDRSTRLEN];
    AUTO_FREE char *detail =
        text_format("it was named inside a connection to %s",
                    target->host[0] ? target->host : ip_format(&target->endpoint.address, text));
    record(session, target, verdict, name, detail);
    return -EACCES;
}

static int hear(struct referee *referee)
{
    struct link_message message;
    AUTO_LINK_FDS struct link_fds fds = LINK_NO_FDS;
    int error = link_receive(referee->link, &message, &fds);
    if (error < 0)
        return error;
    if (message.kind == LINK_QUESTION)
        link_answer(fds.at[0], judge(referee->session, &message.target, message.text));
    else if (message.kind == LINK_IS_SERVER)
        link_answer(fds.at[0], is_server(referee->session, &message.target.endpoint, message.text)
                                   ? 0
                                   : -EACCES);
    else if (message.kind == LINK_UNSENT)
        tell_unsent(referee, &message.target);
    else
        record(referee->session, &message.target, (struct verdict){false, BUILTIN(ENDED_BY_RELAY)},
               message.target.host, message.text);
    return 0;
}

static void *listen_to_relay(void *argument)
{
    struct referee *referee = argument;
    /* A relay that left a message unread causes ECONNRESET, ahead of its own last messages. */
    for (int error = 0; error == 0 || error == -ECONNRESET;)
        error = hear(referee);
    shutdown(referee->link, SHUT_RDWR);
    LOCKED(&referee->lock);
    referee->has_ended = true;
    pthread_cond_signal(&referee->changed);
    return NULL;
}

static int ensure_thread(struct referee *referee)
{
    LOCKED(&referee->lock);
    if (referee->has_started)
        return referee->has_ended ? -ENETDOWN : 0;
    struct timeval patience = {SEND_PATIENCE_SECONDS};
    setsockopt(referee->link, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    referee->has_started = thread_start(listen_to_relay, referee) == 0;
    return referee->has_started ? 0 : -ENOBUFS;
}

void referee_record_fault(struct referee *referee, const struct link_target *target,
                          const char *what, int error)
{
    AUTO_FREE char *detail = text_format("%s: %s", what, strerror(-error));
    record(referee->session, target, (struct verdict){false, BUILTIN(ENDED_BY_RELAY)}, target->host,
           detail);
}

static int note_failure(struct referee *referee, const struct link_target *target, int error)
{
    if (error != -ENETDOWN && error != -EPIPE && error != -ECONNRESET) {
        referee_record_fault(referee, target, "it could not be handed over", error);
        return -ENOBUFS;
    }
    record(referee->session, target, (struct verdict){false, BUILTIN(ENDED_BY_RELAY)}, target->host,
           "the relay has died, or could not start");
    return -ENETDOWN;
}

int referee_check(struct referee *referee, const struct link_target *target)
{
    int error = ensure_thread(referee);
    return error < 0 ? note_failure(referee, target, error) : 0;
}

int referee_tunnel(struct referee *referee, const struct link_target *target, int proxy)
{
    struct link_message message = {LINK_TUNNEL, .target = *target};
    int pipe = link_ask(referee->link, &message, proxy);
    return pipe < 0 ? note_failure(referee, target, pipe) : pipe;
}

int referee_carry(struct referee *referee, const struct link_target *target, int server, int client)
{
    struct link_message message = {LINK_CARRY, .target = *target};
    /* The relay undoes this once the server's socket has all that the client sent. */
    setsockopt(server, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    int error = link_send(referee->link, &message, (struct link_fds){{server, client}});
    if (error < 0)
        return note_failure(referee, target, error);
    referee->carried++;
    return 0;
}

/* Returns whether the relay may still have something to send. */
static bool send_end(struct referee *referee)
{
    if (!referee->carried)
        return false;
    if (!referee->has_sent_end)
        (void)link_send(referee->link, &(struct link_message){LINK_END, referee->carried},
                        LINK_NO_FDS);
    referee->has_sent_end = true;
    return poll(&(struct pollfd){referee->link}, 1, 0) == 0;
}

bool referee_drain(struct referee *referee, int wake, int64_t deadline, bool may_notify)
{
    referee->deadline = deadline;
    for (int left; send_end(referee) && (left = clock_timeout(deadline)) != 0;) {
        bool is_notice_next = !referee->has_given_notice && (left < 0 || left > NOTICE_MS);
        struct pollfd waits[] = {{referee->link}, {wake, POLLIN}};
        int ready = poll(waits, COUNT_OF(waits), is_notice_next ? NOTICE_MS : left);
        if (ready > 0)
            return waits[0].revents != 0;
        if (ready == 0 && is_notice_next && may_notify)
            complain("waiting for a slow server to take what the command sent; ^C gives up");
        referee->has_given_notice |= ready == 0;
    }
    return true;
}

static void hurry(struct referee *referee)
{
    referee->why_hurried = referee->deadline && clock_ms() >= referee->deadline
                               ? "the time was up (--timeout)"
                               : "the run was stopped";
    (void)link_send(referee->link, &(struct link_message){LINK_HURRY}, LINK_NO_FDS);
    if (poll(&(struct pollfd){referee->link}, 1, HURRY_PATIENCE_MS) == 0)
        complain("the relay does not answer, so its unfinished connections were reset");
}

static void stop_thread(struct referee *referee)
{
    shutdown(referee->link, SHUT_RDWR);
    LOCKED(&referee->lock);
    while (!referee->has_ended)
        pthread_cond_wait(&referee->changed, &referee->lock);
}

void referee_free(struct referee *referee)
{
    if (send_end(referee))
        hurry(referee);
    if (referee->has_started)
        stop_thread(referee);
    map_clear(&referee->cut_off);
    free(referee);
}
