#include "supervisor/launch/job.h"

#include "arch/abi.h"
#include "policy/base/clock.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "policy/rules/renewal.h"
#include "supervisor/ask/ask.h"
#include "supervisor/checkout/checkout.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/core/tree.h"
#include "supervisor/guard/guard.h"
#include "supervisor/launch/ending.h"
#include "supervisor/launch/job_words.h"
#include "supervisor/launch/server.h"
#include "supervisor/launch/starter.h"
#include "supervisor/limits/limits.h"
#include "supervisor/net/calls/net.h"
#include "supervisor/report/outcome.h"
#include "supervisor/report/report.h"
#include "supervisor/report/result_path.h"
#include "supervisor/undo/undo.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

enum {
    LEADER_PATIENCE_MS = 10000, /* for its pid, and for its last word after a timeout */
};

struct jobs {
    const struct launch *launch;
    struct session *session;
    struct job_words *words;
    atomic_uint count;
    pthread_mutex_t lock;
    int spare; /* the link to a leader that was forked ahead of need, or -1 */
    bool is_closed;
};

struct job {
    struct jobs *jobs;
    struct order order;
    int client;
    pid_t client_pid;
    int link; /* to the leader */
    pid_t leader;
    int parent; /* the pidfd of --die-with-parent, or -1 */
    struct grace grace;
    int64_t give_up_at; /* on the leader, once its processes have been killed; else 0 */
    bool has_timed_out;
    bool is_orphaned;
    struct leader_news news; /* the latest */
};

/* Returns the link to a new leader. The starter's socket must not hold up a thread. */
static int order_leader(const struct jobs *jobs)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return last_error();
    AUTO_FD int own = ends[0];
    AUTO_FD int other = ends[1];
    return passing_try_send(jobs->session->options->setup->starter, "", 1, &other, 1)
               ?: take_fd(&own);
}

void jobs_keep_spare(struct jobs *jobs)
{
    LOCKED(&jobs->lock);
    if (jobs->spare < 0 && !jobs->is_closed)
        jobs->spare = order_leader(jobs);
}

static int take_link(struct jobs *jobs)
{
    LOCKED(&jobs->lock);
    return jobs->spare >= 0 ? take_fd(&jobs->spare) : order_leader(jobs);
}

struct jobs *jobs_new(const struct launch *launch)
{
    struct jobs *jobs = NEW(struct jobs);
    *jobs = (struct jobs){launch, launch->session, job_words_new(launch->session),
                          .lock = PTHREAD_MUTEX_INITIALIZER, .spare = -1};
    return jobs;
}

unsigned jobs_count(struct jobs *jobs)
{
    return jobs->count;
}

void jobs_close(struct jobs *jobs)
{
    LOCKED(&jobs->lock);
    jobs->is_closed = true;
    scope_close(&jobs->spare);
    shutdown(jobs->session->options->setup->starter, SHUT_RDWR);
}

static bool is_well_formed(const struct packet *request)
{
    const struct order *order = packet_body(request, sizeof(*order));
    return order && order->argument_count > order->shown_count &&
           order->argument_count <= request->word_count && order->fd_count <= ORDER_MAX_FDS &&
           request->fd_count ==
               order->fd_count + 1 + order->has_terminal + order->has_channel + order->has_parent &&
           memchr(order->result_path, 0, sizeof(order->result_path));
}

static int find_leader(struct job *job)
{
    if ((job->link = take_link(job->jobs)) < 0)
        return job->link;
    (void)poll(&(struct pollfd){job->link, POLLIN}, 1, LEADER_PATIENCE_MS);
    ssize_t size = recv(job->link, &job->leader, sizeof(job->leader), MSG_DONTWAIT);
    return size == sizeof(job->leader) ? 0 : -EAGAIN;
}

static int send_order(const struct job *job, struct packet *request)
{
    struct session *session = job->jobs->session;
    for (size_t i = 0; i < job->order.fd_count; i++) {
        int error = net_adopt_inherited(session->net, request->fds[i]);
        if (error < 0)
            return error;
    }
    struct packet order = *request;
    order.fd_count -= job->order.has_channel;
    if (job->order.has_channel) {
        struct run_channel channel = job->order.channel;
        channel.fd = take_fd(&request->fds[order.fd_count]);
        int error = ask_attach(session, channel);
        if (error < 0)
            return error;
    }
    AUTO_FREE char **words =
        job_words_make(job->jobs->words, request->words, job->order.argument_count);
    order.words = words;
    return packet_send(job->link, &order);
}

/*
 * As for a keeper: the client stops itself, so that it can tell whether the command went on.
 * The number comes from inside the session, so any other signal is dropped.
 */
static void tell_client(const struct job *job, int number)
{
    if (number != SIGSTOP && number != SIGTSTP && number != SIGTTIN && number != SIGTTOU &&
        number != SIGCONT)
        return;
    if (number != SIGSTOP && poll(&(struct pollfd){job->client, POLLOUT}, 1, 0) > 0)
        packet_send_number(job->client, REPLY_STOPPED, number, NULL);
    if (number != SIGSTOP && number != SIGCONT)
        return;
    /* While the client's socket is open, its pid has not passed to another process. */
    AUTO_FD int client = (int)syscall(__NR_pidfd_open, job->client_pid, 0);
    if (poll(&(struct pollfd){job->client}, 1, 0) == 0)
        (void)syscall(__NR_pidfd_send_signal, client, number, NULL, 0);
}

/* False once the client has gone. The leader then ends the command. */
static bool pass_signal(struct job *job)
{
    struct launch_message message;
    if (recv(job->client, &message, sizeof(message), MSG_WAITALL) != sizeof(message)) {
        shutdown(job->link, SHUT_WR);
        return false;
    }
    grace_hear(&job->grace, message.signal);
    (void)send(job->link, &message, sizeof(message), MSG_NOSIGNAL | MSG_DONTWAIT);
    return true;
}

/* Returns the time at which the command's processes must be killed, or INT64_MAX. */
static int64_t keep_time(struct job *job, int64_t deadline)
{
    if (grace_must_warn(&job->grace)) {
        job->has_timed_out = true;
        struct launch_message stay = {LEADER_STAY};
        (void)send(job->link, &stay, sizeof(stay), MSG_NOSIGNAL | MSG_DONTWAIT);
        tree_signal_job(job->jobs->session, job->leader, SIGTERM);
    }
    job->has_timed_out |= clock_ms() >= deadline;
    return job->is_orphaned ? 0 : MIN(deadline, job->grace.kill_at);
}

/* False if the leader has not said its last word in time. */
static bool await_news(struct job *job, struct pollfd events[static 3], int64_t deadline)
{
    for (events[0].revents = 0; !events[0].revents;) {
        if (!job->give_up_at && clock_ms() >= keep_time(job, deadline)) {
            tree_end_job(job->jobs->session, job->leader);
            job->give_up_at = clock_ms() + LEADER_PATIENCE_MS;
        }
        if (job->give_up_at && clock_ms() >= job->give_up_at)
            return false;
        (void)poll(events, 3,
                   job->give_up_at ? clock_timeout(job->give_up_at)
                                   : grace_time_left(&job->grace, deadline));
        if (events[2].revents) {
            job->is_orphaned = true;
            events[2].fd = -1;
        } else if (events[1].revents && !pass_signal(job)) {
            events[1].fd = -1;
        }
    }
    return true;
}

/* Without their leader, a command's processes cannot be found, and would outlast its timeout. */
static void lose_leader(struct job *job)
{
    struct jobs *jobs = job->jobs;
    job->news = (struct leader_news){true, -1};
    /* A cgroup that runs out of memory kills the leader too. */
    if (limits_judge_job(jobs->launch->command, 0))
        return;
    LOCKED(&jobs->lock);
    if (!jobs->is_closed)
        session_fail(jobs->session, "the process that waits for a command was killed");
}

/* Returns the command's status, or -1 if its leader has gone. */
static int watch(struct job *job)
{
    int64_t span = job->order.timeout + job->order.kill_after;
    int64_t deadline = job->order.timeout ? clock_ms() + (span + 999) / 1000 : INT64_MAX;
    struct pollfd events[] = {{job->link, POLLIN}, {job->client, POLLIN}, {job->parent, POLLIN}};
    struct leader_news *news = &job->news;
    job->grace = grace_new(job->order.kill_after, deadline);
    for (bool is_stopped = false; !news->has_ended;) {
        if (!await_news(job, events, deadline))
            return -1;
        if (recv(job->link, news, sizeof(*news), MSG_DONTWAIT) != sizeof(*news))
            lose_leader(job);
        else if (!news->has_ended)
            is_stopped = news->value != SIGCONT;
        if (!news->has_ended || is_stopped)
            tell_client(job, news->has_ended ? SIGCONT : news->value);
    }
    if (job->order.ends_background && news->leaves_processes)
        tree_end_job(job->jobs->session, job->leader);
    if (limits_judge_job(job->jobs->launch->command, news->cpu_microseconds))
        news->value = -1;
    return news->value;
}

static void send_outcome(const struct job *job, const char *program)
{
    const struct leader_news *news = &job->news;
    AUTO_FREE struct outcome *outcome = NEW(struct outcome);
    outcome->has_ended = news->has_ended && news->value >= 0 && !job->jobs->session->ending;
    outcome->has_failed = news->exec_error != 0;
    outcome->is_orphaned = job->is_orphaned;
    outcome->status = news->value;
    outcome->signal = news->signal;
    outcome->cpu_microseconds = news->cpu_microseconds;
    outcome->peak_memory = news->peak_memory;
    if (job->has_timed_out)
        outcome_set_limit(outcome, "timeout");
    else if (!outcome->has_ended && limits_have_ended_run(job->jobs->launch->command))
        ending_note_usage(job->jobs->launch->command, outcome);
    AUTO_FREE char *failure = text_format("cannot run %s: %s", program, strerror(news->exec_error));
    outcome_add_message(outcome, outcome->has_failed ? failure : "");
    report_job_outcome(job->jobs->session, job->leader, outcome);
    (void)packet_send(job->client, &(struct packet){REPLY_OUTCOME, outcome, sizeof(*outcome)});
}

static int conclude(const struct job *job, int status, struct buffer *reply)
{
    if (job->has_timed_out) {
        buffer_format(reply,
                      "stile: timed out after %.10g s (--timeout); all of the command's processes "
                      "were ended\n",
                      (double)job->order.timeout / 1e6);
        return LIMITS_STATUS_TIMEOUT;
    }
    if (status >= 0)
        return status;
    buffer_add(reply, "stile: the session ended before the command did\n");
    return limits_have_ended_run(job->jobs->launch->command) ? LIMITS_STATUS_MEMORY
                                                             : RUN_STATUS_FAILED;
}

static int cannot_start(int error, struct buffer *reply)
{
    buffer_format(reply, "stile: the session cannot start the command: %s\n", strerror(-error));
    return RUN_STATUS_FAILED;
}

static int run(struct job *job, struct packet *request, struct buffer *reply)
{
    struct inherited *inherited = &job->jobs->launch->command->inherited;
    inherited_add(inherited, job, request->fds, job->order.fd_count);
    limits_note_inherited(job->jobs->launch->command, request->fds, job->order.fd_count);
    int error = send_order(job, request);
    packet_close_fds(request);
    int status = error < 0 ? cannot_start(error, reply) : conclude(job, watch(job), reply);
    inherited_remove(inherited, job);
    return status;
}

static int run_undoably(struct job *job, char **argv, struct packet *request, struct buffer *reply)
{
    struct session *session = job->jobs->session;
    struct session_options options = {.undoable = job->order.undoable,
                                      .undo_limit = job->order.undo_limit};
    AUTO_BUFFER struct buffer notes = {0};
    int ticket = -1;
    int error = undo_command_begin(session, &options, argv, &ticket, &notes);
    for (char *rest = notes.data, *line; (line = strsep(&rest, "\n")) && *line;) {
        buffer_add(reply, "stile: ");
        quote_printable(reply, line);
        buffer_add_char(reply, '\n');
    }
    if (error < 0)
        return RUN_STATUS_FAILED;
    guard_command_starts(session);
    checkouts_command_starts(session);
    int status = run(job, request, reply);
    checkouts_command_ended(session);
    guard_command_ended(session);
    undo_command_end(session, ticket, status);
    return status;
}

static int run_with_result_kept(struct job *job, char **argv, struct packet *request,
                                struct buffer *reply)
{
    struct session *session = job->jobs->session;
    const char *path = job->order.result_path;
    if (!*path)
        return run_undoably(job, argv, request, reply);
    AUTO_BUFFER struct buffer why = {0};
    struct policy_builder *rules = policy_builder_new("/", NULL);
    if (result_path_protect(path, rules) < 0)
        buffer_add(&why, policy_builder_error(rules));
    int status = RUN_STATUS_FAILED;
    if (live_policy_keep_file(session, path, rules, &why) < 0 || why.length ||
        result_path_check(path, session_policy(session), &why) < 0)
        quote_between(reply, "stile: --result: ", buffer_text(&why), "\n");
    else
        status = run_undoably(job, argv, request, reply);
    live_policy_release_file(session, path);
    return status;
}

int job_run(struct jobs *jobs, int client, pid_t client_pid, struct packet *request,
            struct buffer *reply)
{
    if (!is_well_formed(request))
        return cannot_start(-EBADMSG, reply);
    struct session *session = jobs->session;
    struct job job = {jobs, *(const struct order *)request->body, client, client_pid, -1};
    if (!job.order.timeout)
        job.order.timeout = policy_builder_limit(jobs->launch->builder, LIMIT_TIME).value;
    AUTO_FD int parent = job.order.has_parent ? request->fds[--request->fd_count] : -1;
    job.parent = parent;
    int error = job_words_mask(jobs->launch, request) ?: find_leader(&job);
    if (error < 0) {
        scope_close(&job.link);
        return cannot_start(error, reply);
    }

    AUTO_FREE char **argv = must(calloc(job.order.argument_count + 1, sizeof(*argv)));
    memcpy(argv, request->words, job.order.argument_count * sizeof(*argv));
    jobs->count++;
    report_begin_job(session, job.leader, argv + job.order.shown_count, job.order.has_result);
    ask_begin_job(session, job.leader, job.order.label);
    if (job.order.shown_count)
        argv[job.order.shown_count] = NULL;
    int status = run_with_result_kept(&job, argv, request, reply);
    if (job.order.has_result)
        send_outcome(&job, request->words[job.order.shown_count]);
    report_job_status(session, job.leader, status);
    report_end_job(session, job.leader, job.order.quiet ? NULL : reply);
    ask_end_job(session, job.leader);
    jobs->count--;
    close(job.link);
    return status;
}
