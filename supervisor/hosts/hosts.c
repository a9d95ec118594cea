#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/net/domain.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/hosts/questions.h"

#include <arpa/inet.h>
#include <linux/futex.h>
#include <sys/syscall.h>

struct stored_answer {
    enum answer answer;
    int port; /* that was asked about; a single answer holds for no other */
};

static const struct rule answer_rules[] = {
    [ANSWER_NO] = {.text = "refused when asked", .source = "answer", .flag = "--allow-domain"},
    [ANSWER_NO_ONCE] = {.text = "refused once when asked",
                        .source = "answer",
                        .flag = "--allow-domain"},
    [ANSWER_ONCE] = {.text = "allowed once when asked", .source = "answer"},
    [ANSWER_RUN] = {.text = "allowed for the run when asked", .source = "answer"},
};

void hosts_wake_waiters(struct live_hosts *hosts)
{
    hosts->changes++;
    syscall(SYS_futex, &hosts->changes, FUTEX_WAKE_PRIVATE, INT_MAX, NULL);
}

static bool is_unlisted(struct verdict verdict)
{
    return policy_is_unlisted(verdict) || verdict.rule == BUILTIN(NOT_WRITABLE);
}

static bool has_answerer(const struct live_hosts *hosts, bool is_write)
{
    return (is_write ? hosts->write_answerers : hosts->answerers) > 0;
}

bool hosts_can_ask(const struct session *session, struct verdict verdict)
{
    return session->hosts && has_answerer(session->hosts, verdict.rule == BUILTIN(NOT_WRITABLE)) &&
           is_unlisted(verdict) && !policy_switches(session_policy(session))->strict_allowlist;
}

/*
 * An answer covers all ports of a name, but only one port of an address. A no to a write covers its
 * folder. NULL for a bad name.
 */
static char *key_of(const struct question *question)
{
    char text[DOMAIN_MAX_NAME + 1];
    if (question->path)
        return copy_string(question->folder ?: question->path);
    if (!question->endpoint)
        return domain_is_name(question->host) && domain_normalize(question->host, text)
                   ? copy_string(text)
                   : NULL;
    inet_ntop(AF_INET6, &question->endpoint->address, text, sizeof(text));
    return text_format("[%s]:%d", text, question->port);
}

static struct verdict check_lists(const struct session *session, const struct question *question)
{
    if (question->path)
        return policy_check_path(session_policy(session), ACCESS_WRITE, question->path);
    const struct policy *lists = session_host_policy(session);
    return question->endpoint ? policy_check_address(lists, question->endpoint)
                              : policy_check_name(lists, question->host, question->port);
}

/* A single answer counts only if a connect is passed as `user`, and is then used up. */
static struct verdict check_answers(struct live_hosts *hosts, const char *key,
                                    struct verdict unlisted, const struct question *user)
{
    const struct stored_answer *found = key ? map_find(&hosts->answers, key, strlen(key)) : NULL;
    enum answer answer = found ? found->answer : ANSWER_NONE;
    if (answer == ANSWER_NONE || (answer_is_single(answer) && (!user || user->port != found->port)))
        return unlisted;
    if (answer_is_single(answer))
        map_remove(&hosts->answers, key, strlen(key));
    return (struct verdict){answer == ANSWER_ONCE || answer == ANSWER_RUN, &answer_rules[answer]};
}

struct verdict hosts_find_answer(const struct session *session, const struct question *question,
                                 struct verdict unlisted)
{
    if (!session->hosts)
        return unlisted;
    AUTO_FREE char *key = key_of(question);
    LOCKED(&session->hosts->lock);
    return check_answers(session->hosts, key, unlisted, NULL);
}

struct verdict hosts_check(const struct session *session, const struct question *question)
{
    struct verdict verdict = check_lists(session, question);
    return is_unlisted(verdict) ? hosts_find_answer(session, question, verdict) : verdict;
}

struct verdict hosts_check_name(const struct session *session, const char *name, int port)
{
    return hosts_check(session, &(struct question){name, port});
}

static void close_question(struct live_hosts *hosts, struct open_question *open)
{
    hosts->announce(hosts->channels, open->id, NULL);
    arena_free(&open->texts);
    *open = (struct open_question){0};
    hosts_wake_waiters(hosts);
}

struct open_question *hosts_find_question(struct live_hosts *hosts, long id)
{
    for (size_t i = 0; id && i < HOSTS_MAX_QUESTIONS; i++)
        if (hosts->questions[i].id == id)
            return &hosts->questions[i];
    return NULL;
}

void hosts_settle(struct live_hosts *hosts, struct open_question *open, enum answer answer)
{
    struct stored_answer *slot =
        map_insert(&hosts->answers, open->key, strlen(open->key), sizeof(*slot));
    *slot = (struct stored_answer){answer, open->question.port};
    close_question(hosts, open);
}

void hosts_close_decided(struct live_hosts *hosts)
{
    live_policy_refresh(hosts->session);
    for (size_t i = 0; i < HOSTS_MAX_QUESTIONS; i++) {
        struct open_question *open = &hosts->questions[i];
        if (open->id && (!has_answerer(hosts, open->question.path) ||
                         !is_unlisted(check_lists(hosts->session, &open->question))))
            close_question(hosts, open);
    }
}

static void fill_question(struct open_question *open, const struct question *question,
                          const char *key)
{
    struct question *copy = &open->question;
    *copy = *question;
    open->key = key;
    const char **texts[] = {&open->key, &copy->host, &copy->actor.exe, &copy->path, &copy->folder};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_string(&open->texts, *texts[i]);
    if (question->endpoint) {
        open->endpoint = *question->endpoint;
        copy->endpoint = &open->endpoint;
    }
}

/* Callers that want the same host share a question. False if there is no room for it. */
static bool open_question(struct live_hosts *hosts, const struct question *question,
                          const char *key)
{
    struct open_question *vacant = NULL;
    for (size_t i = 0; i < HOSTS_MAX_QUESTIONS; i++) {
        struct open_question *open = &hosts->questions[i];
        if (open->id && strcmp(open->key, key) == 0)
            return true;
        vacant = open->id ? vacant : open;
    }
    if (!vacant)
        session_note_cap(hosts->session, HOSTS_MAX_QUESTIONS,
                         "open questions; other hosts were refused unasked");
    bool is_full = hosts->answers.count >= HOSTS_MAX_ANSWERS || hosts->last_id == INT_MAX;
    if (is_full)
        session_note_cap(hosts->session, HOSTS_MAX_ANSWERS,
                         "answers; other hosts were refused unasked");
    if (!vacant || is_full)
        return false;
    vacant->id = ++hosts->last_id;
    fill_question(vacant, question, key);
    hosts->announce(hosts->channels, vacant->id, question);
    return true;
}

struct answer_wait {
    struct session *session;
    const struct question *question;
    const char *key;
    struct verdict verdict;
    unsigned changes;
};

static bool must_wait(struct answer_wait *wait)
{
    struct live_hosts *hosts = wait->session->hosts;
    LOCKED(&hosts->lock);
    live_policy_refresh(wait->session);
    wait->changes = hosts->changes;
    wait->verdict = check_lists(wait->session, wait->question);
    if (is_unlisted(wait->verdict))
        wait->verdict = check_answers(hosts, wait->key, wait->verdict, wait->question);
    return hosts_can_ask(wait->session, wait->verdict) &&
           open_question(hosts, wait->question, wait->key);
}

static long wait_for_answer(void *argument)
{
    struct answer_wait *wait = argument;
    atomic_uint *changes = &wait->session->hosts->changes;
    while (must_wait(wait)) {
        if (syscall(SYS_futex, changes, FUTEX_WAIT_PRIVATE, wait->changes, NULL) < 0 &&
            errno == EINTR)
            return -EINTR;
    }
    return 0;
}

long hosts_ask(struct call *call, const struct question *question, struct verdict *verdict)
{
    AUTO_FREE char *key = key_of(question);
    struct answer_wait wait = {call->session, question, key, check_lists(call->session, question)};
    long result = key && must_wait(&wait) ? call_block(call, wait_for_answer, &wait) : 0;
    *verdict = wait.verdict;
    /* After EINTR a program would assume that the connection is under way, and wait for it. */
    return result == CALL_INTERRUPTED ? CALL_REPEAT : result;
}
