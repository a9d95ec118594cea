#include "supervisor/relay/relay.h"

#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "supervisor/credentials/masks.h"
#include "supervisor/relay/confine.h"
#include "supervisor/relay/connection.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    MALLOC_ARENAS = 4,
};

void relay_note_upload(struct relay_state *state)
{
    state->uploads_done++;
    if (state->pumps.is_ending) {
        LOCKED(&state->lock);
        pthread_cond_signal(&state->changed);
    }
}

static void begin_ending(struct relay_state *state, unsigned long uploads_due)
{
    LOCKED(&state->lock);
    state->uploads_due = uploads_due;
    state->pumps.is_ending = true;
    if (idle_close(&state->idle) < 0)
        _exit(EXIT_FAILURE);
    pthread_cond_signal(&state->changed);
}

static void serve_link(struct relay_state *state)
{
    struct link_message message;
    AUTO_LINK_FDS struct link_fds fds = LINK_NO_FDS;
    if (link_receive(state->link, &message, NULL, &fds) < 0 || idle_watch_link(&state->idle) < 0)
        _exit(EXIT_FAILURE);
    if (message.kind == LINK_CARRY)
        connection_carry(state, &message, &fds);
    else if (message.kind == LINK_TUNNEL)
        connection_tunnel(state, &message, &fds);
    else if (message.kind == LINK_END)
        begin_ending(state, message.count);
    else
        state->pumps.deadline_ms = clock_ms() + HURRY_TIMEOUT_MS;
}

static void *work(void *argument)
{
    struct relay_state *state = argument;
    do {
        struct connection *connection = idle_next(&state->idle);
        workers_begin_job(&state->pumps.workers);
        if (connection)
            connection_serve(connection);
        else
            serve_link(state);
    } while (workers_end_job(&state->pumps.workers));
    return NULL;
}

/* Once an upload is all in the server's socket, the kernel goes on sending it without the relay. */
static void await_end(struct relay_state *state)
{
    LOCKED(&state->lock);
    while (!state->pumps.is_ending || state->uploads_done < state->uploads_due)
        pthread_cond_wait(&state->changed, &state->lock);
}

/* The relay's main thread. It has the keeper's signal mask, which blocks SIGPIPE. */
static int relay_main(const struct session *session, struct relay_state *state, int loaded)
{
    prctl(PR_SET_NAME, "stile-relay", 0, 0, 0);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    mallopt(M_ARENA_MAX, MALLOC_ARENAS); /* or libc opens a file to count the processors */

    int error = 0;
    if (policy_relay(session->policy)->terminates_tls)
        error = tls_load(session->policy, session->tmpdir, &state->tls);
    if (loaded >= 0)
        link_answer(loaded, error < 0 ? -EINVAL : 0);
    if (error < 0 || confine_relay(session->host, state->link) < 0 ||
        idle_open(&state->idle, state->link) < 0 ||
        workers_start(&state->pumps.workers, work, state) < 0)
        return EXIT_FAILURE;
    await_end(state);
    return EXIT_SUCCESS;
}

static void fork_relay(const struct session *session, int loaded)
{
    struct relay *relay = session->relay;
    pid_t pid = fork();
    if (pid == 0) {
        struct relay_state state = {.relay = relay,
                                    .policy = session->policy,
                                    .masks = session->masks,
                                    .link = relay->relay_end,
                                    .pumps.pipes.lock = PTHREAD_MUTEX_INITIALIZER,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER};
        _exit(relay_main(session, &state, loaded));
    }
    relay->pid = pid < 0 ? 0 : pid;
    scope_close(&relay->relay_end);
}

void relay_start(const struct session *session)
{
    fork_relay(session, -1);
}

/* The command needs the CA bundle that tls_load writes, and must not run if that fails. */
static int start_early(const struct session *session)
{
    AUTO_LINK_FDS struct link_fds ends = LINK_NO_FDS;
    int error = errno_of(pipe2(ends.at, O_CLOEXEC));
    if (error == 0) {
        fork_relay(session, ends.at[1]);
        scope_close(&ends.at[1]);
        error = link_await(ends.at[0]);
    }
    if (error < 0 && error != -EINVAL)
        complain("cannot start the relay");
    return error;
}

int relay_prepare(struct session *session)
{
    const struct policy_relay *settings = policy_relay(session->policy);
    struct relay *relay = session->relay = NEW(struct relay);
    relay->supervisor_end = relay->relay_end = -1;
    relay->reads_requests = settings->terminates_tls || settings->mask_count;
    int error = proxies_load(session->policy, &relay->proxies);
    if (error < 0)
        return error;

    int ends[2];
    if ((error = errno_of(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))) < 0) {
        complain("cannot make the link to the relay: %s", strerror(-error));
        return error;
    }
    relay->supervisor_end = ends[0];
    relay->relay_end = ends[1];
    return settings->terminates_tls ? start_early(session) : 0;
}

int relay_enter_supervisor(struct session *session)
{
    scope_close(&session->relay->relay_end);
    proxies_forget_credentials(&session->relay->proxies);
    masks_free(TAKE(session->masks));
    int error = proxies_prepare_environment(session->policy);
    if (error == 0 && policy_relay(session->policy)->terminates_tls)
        error = tls_prepare_environment(session->tmpdir);
    return error;
}

/* By now the supervisor has either waited for the relay's uploads, or died. */
void relay_finish(struct session *session)
{
    struct relay *relay = TAKE(session->relay);
    if (relay->pid && kill(relay->pid, SIGKILL) == 0)
        waitpid(relay->pid, NULL, 0);
    scope_close(&relay->supervisor_end);
    scope_close(&relay->relay_end);
    proxies_free(&relay->proxies);
    free(relay);
}
