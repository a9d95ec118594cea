#include "policy/base/text.h"
#include "policy/net/domain.h"
#include "supervisor/ask/state.h"

#include <arpa/inet.h>
#include <linux/futex.h>
#include <sys/syscall.h>

static const struct rule answer_rules[] = {
    [ANSWER_NO] = {.text = "refused when asked", .source = "answer", .flag = "--allow-domain"},
    [ANSWER_ONCE] = {.text = "allowed once when asked", .source = "answer"},
    [ANSWER_RUN] = {.text = "allowed for the run when asked", .source = "answer"},
};

int ask_start(struct session *session)
{
    const struct session_options *options = session->options;
    if (!options->channel_count)
        return 0;
    struct ask *ask = session->ask = NEW(struct ask);
    ask->session = session;
    ask->lists = session->policy;
    pthread_mutex_init(&ask->lock, NULL);
    for (; ask->channel_count < options->channel_count; ask->channel_count++) {
        const struct run_channel *channel = &options->channels[ask->channel_count];
        ask->channels[ask->channel_count].options = *channel;
        ask->askers += channel->answers;
        if (channel->hears_refusals)
            report_set_listener(session->report, ask_tell_refusal);
    }
    return channels_start(ask);
}

void ask_wake_waiters(struct ask *ask)
{
    ask->changes++;
    syscall(SYS_futex, &ask->changes, FUTEX_WAKE_PRIVATE, INT_MAX, NULL);
}

void ask_end(struct session *session)
{
    if (!session->ask)
        return;
    LOCKED(&session->ask->lock);
    channels_flush(session->ask);
    for (size_t i = 0; i < session->ask->channel_count; i++)
        session->ask->channels[i].has_ended = true;
    session->ask->askers = 0;
    ask_wake_waiters(session->ask);
}

const struct policy *ask_lists(struct session *session)
{
    return session->ask ? session->ask->lists : session->policy;
}

bool ask_is_open(struct session *session, struct verdict verdict)
{
    return session->ask && session->ask->askers && policy_is_unlisted(verdict) &&
           !policy_switches(session->policy)->strict_allowlist;
}

/* An answer holds for every port of a name, but for one port of an address. NULL for no host. */
static char *key_of(const struct question *question)
{
    char text[DOMAIN_MAX_NAME + 1];
    if (!question->endpoint)
        return domain_is_name(question->host) && domain_normalize(question->host, text)
                   ? copy_string(text)
                   : NULL;
    inet_ntop(AF_INET6, &question->endpoint->address, text, sizeof(text));
    return text_format("[%s]:%d", text, question->port);
}

static struct verdict check_lists(struct session *session, const struct question *question)
{
    const struct policy *lists = ask_lists(session);
    return question->endpoint ? policy_check_address(lists, question->endpoint)
                              : policy_check_name(lists, question->host, question->port);
}

/* An answer for one connection counts only for a `user`, which uses it up. */
static struct verdict check_answers(struct ask *ask, const char *key, struct verdict unlisted,
                                    const struct question *user)
{
    const struct kept_answer *found = key ? map_find(&ask->answers, key, strlen(key)) : NULL;
    enum answer answer = found ? found->answer : ANSWER_NONE;
    if (answer == ANSWER_NONE || (answer == ANSWER_ONCE && (!user || user->port != found->port)))
        return unlisted;
    if (answer == ANSWER_ONCE)
        map_remove(&ask->answers, key, strlen(key));
    return (struct verdict){answer != ANSWER_NO, &answer_rules[answer]};
}

static struct verdict check(struct session *session, const struct question *question)
{
    struct verdict verdict = check_lists(session, question);
    if (!session->ask || !policy_is_unlisted(verdict))
        return verdict;
    AUTO_FREE char *key = key_of(question);
    LOCKED(&session->ask->lock);
    return check_answers(session->ask, key, verdict, NULL);
}

struct verdict ask_check_name(struct session *session, const char *name, int port)
{
    return check(session, &(struct question){name, port});
}

struct verdict ask_check_address(struct session *session, const struct endpoint *endpoint)
{
    return check(session, &(struct question){NULL, endpoint->port, endpoint});
}

static void close_question(struct ask *ask, struct open_question *open)
{
    protocol_close_question(ask, open->id);
    free(open->key);
    free(open->host);
    *open = (struct open_question){0};
    ask_wake_waiters(ask);
}

bool ask_settle(struct ask *ask, unsigned id, enum answer answer)
{
    for (size_t i = 0; id && i < ASK_MAX_QUESTIONS; i++) {
        struct open_question *open = &ask->questions[i];
        if (open->id != id)
            continue;
        struct kept_answer *slot =
            map_insert(&ask->answers, open->key, strlen(open->key), sizeof(*slot));
        *slot = (struct kept_answer){answer, open->port};
        close_question(ask, open);
        return true;
    }
    return false;
}

void ask_replace_lists(struct ask *ask, struct policy *lists)
{
    *ARRAY_ADD(ask->all_lists) = lists;
    ask->lists = lists;
    map_clear(&ask->answers);
    for (size_t i = 0; i < ASK_MAX_QUESTIONS; i++) {
        struct open_question *open = &ask->questions[i];
        struct question question = {open->host, open->port,
                                    open->is_address ? &open->endpoint : NULL};
        if (open->id && !policy_is_unlisted(check_lists(ask->session, &question)))
            close_question(ask, open);
    }
}

/* Callers that want the same host share a question. False if there is no room for it. */
static bool open_question(struct ask *ask, const struct question *question, const char *key)
{
    struct open_question *vacant = NULL;
    for (size_t i = 0; i < ASK_MAX_QUESTIONS; i++) {
        struct open_question *open = &ask->questions[i];
        if (open->id && strcmp(open->key, key) == 0)
            return true;
        vacant = open->id ? vacant : open;
    }
    if (!vacant)
        session_note_cap(ask->session, ASK_MAX_QUESTIONS,
                         "open questions; other hosts were refused unasked");
    bool is_full = ask->answers.count >= ASK_MAX_ANSWERS || ask->last_id == INT_MAX;
    if (is_full)
        session_note_cap(ask->session, ASK_MAX_ANSWERS,
                         "answers; other hosts were refused unasked");
    if (!vacant || is_full)
        return false;
    *vacant = (struct open_question){++ask->last_id, copy_string(key), copy_string(question->host),
                                     question->port, question->endpoint != NULL};
    if (question->endpoint)
        vacant->endpoint = *question->endpoint;
    protocol_put_question(ask, vacant->id, question);
    return true;
}

struct asking {
    struct session *session;
    const struct question *question;
    const char *key;
    struct verdict verdict;
    unsigned changes;
};

static bool must_wait(struct asking *asking)
{
    struct ask *ask = asking->session->ask;
    LOCKED(&ask->lock);
    asking->changes = ask->changes;
    asking->verdict = check_lists(asking->session, asking->question);
    if (policy_is_unlisted(asking->verdict))
        asking->verdict = check_answers(ask, asking->key, asking->verdict, asking->question);
    return ask_is_open(asking->session, asking->verdict) &&
           open_question(ask, asking->question, asking->key);
}

static long wait_for_answer(void *argument)
{
    struct asking *asking = argument;
    atomic_uint *changes = &asking->session->ask->changes;
    while (must_wait(asking)) {
        if (syscall(SYS_futex, changes, FUTEX_WAIT_PRIVATE, asking->changes, NULL) < 0 &&
            errno == EINTR)
            return -EINTR;
    }
    return 0;
}

long ask_about(struct session *session, struct call *call, const struct question *question,
               struct verdict *verdict)
{
    AUTO_FREE char *key = session->ask ? key_of(question) : NULL;
    struct asking asking = {session, question, key, check_lists(session, question)};
    long result = 0;
    if (key && call && must_wait(&asking))
        result = call_block(call, wait_for_answer, &asking);
    while (key && !call && wait_for_answer(&asking) < 0)
        continue;
    *verdict = asking.verdict;
    /* After EINTR a program would take the connection for begun, and wait for it. */
    return result == CALL_INTERRUPTED ? CALL_REPEAT : result;
}
