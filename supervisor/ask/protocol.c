/*
 * The JSON lines of the control descriptor, as docs/asking.md gives them. In a session, --ask also
 * gets questions about a `path`, which may take the answer "folder".
 */
#include "policy/base/complain.h"
#include "policy/base/json.h"
#include "policy/base/json_writer.h"
#include "supervisor/ask/channels.h"
#include "supervisor/ask/grants.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/report/event_json.h"

enum {
    PROTOCOL = 1,
    MAX_UNREAD = 1 << 20, /* beyond which refusals are only counted */
};

static const char line_name[] = "--control-fd";

static struct buffer begin_line(const char *type)
{
    struct buffer line = {0};
    json_open(&line, NULL, '{');
    json_put_string(&line, "type", type);
    return line;
}

static struct buffer describe(const struct channels *channels, unsigned id,
                              const struct question *question)
{
    struct buffer line = begin_line(question ? "question" : "settled");
    json_put_number(&line, "id", id);
    if (question && question->path) {
        json_put_string(&line, "op", "write");
        json_put_string(&line, "path", question->path);
        if (question->folder)
            json_put_string(&line, "folder", question->folder);
    } else if (question) {
        json_put_string(&line, "op", "connect");
        json_put_string(&line, question->endpoint ? "address" : "host", question->host);
        json_put_number(&line, "port", question->port);
    }
    if (question) {
        json_put_number(&line, "pid", question->actor.pid);
        json_put_string(&line, "exe", question->actor.exe ?: "");
        if (session_is_lasting(channels->hosts->session))
            json_put_string(&line, "lasts", "session");
    }
    json_close(&line, '}');
    return line;
}

void protocol_greet(struct channels *channels, struct channel *channel)
{
    AUTO_BUFFER struct buffer line = begin_line("start");
    json_put_number(&line, "protocol", PROTOCOL);
    json_close(&line, '}');
    channels_send(channels, channel, &line);
}

void protocol_repeat_questions(struct channels *channels, struct channel *channel)
{
    for (size_t i = 0; i < HOSTS_MAX_QUESTIONS; i++) {
        const struct open_question *open = &channels->hosts->questions[i];
        if (!open->id || (open->question.path && !channel_answers_writes(channel)))
            continue;
        AUTO_BUFFER struct buffer line = describe(channels, open->id, &open->question);
        channels_send(channels, channel, &line);
    }
}

void protocol_announce(struct channels *channels, unsigned id, const struct question *question)
{
    AUTO_BUFFER struct buffer line = describe(channels, id, question);
    for (size_t i = 0; i < channels->count; i++)
        if (!question || !question->path || channel_answers_writes(&channels->at[i]))
            channels_send(channels, &channels->at[i], &line);
}

/* False, and the line is counted as dropped, if the channel's reader has fallen behind. */
static bool takes_news(struct channel *channel)
{
    if (!channel->options.hears_refusals || channel->has_ended)
        return false;
    bool is_full = channel->output.length > MAX_UNREAD;
    channel->dropped += is_full;
    return !is_full;
}

void protocol_tell_command(struct channels *channels, const char *type, const char *label)
{
    AUTO_BUFFER struct buffer line = begin_line(type);
    json_put_string(&line, "label", label);
    json_close(&line, '}');
    for (size_t i = 0; i < channels->count; i++)
        if (takes_news(&channels->at[i]))
            channels_send(channels, &channels->at[i], &line);
}

/* `id` is that of the question that the line answered, or 0. */
static void send_error(struct channels *channels, struct channel *channel, long id,
                       const char *message)
{
    if (!channel->options.answers) {
        complain("a control line changed nothing: %s", message);
        return;
    }
    AUTO_BUFFER struct buffer line = begin_line("error");
    json_put_string(&line, "message", message);
    json_put_number_if_set(&line, "id", id);
    json_close(&line, '}');
    channels_send(channels, channel, &line);
}

void protocol_complain(struct channels *channels, struct channel *channel, const char *message)
{
    send_error(channels, channel, 0, message);
}

/* A write that cannot be granted after all is refused, so that its caller does not wait on. */
static void take_answer(struct channels *channels, struct channel *channel,
                        struct open_question *open, enum answer answer)
{
    struct live_hosts *hosts = channels->hosts;
    const struct question *question = &open->question;
    if (answer == ANSWER_FOLDER ? !question->folder : answer_is_single(answer) && question->path) {
        protocol_complain(channels, channel, "that question does not take that answer");
        return;
    }
    if (!question->path || answer == ANSWER_NO) {
        hosts_settle(hosts, open, answer);
        return;
    }
    const char *path = answer == ANSWER_FOLDER ? question->folder : question->path;
    AUTO_BUFFER struct buffer why = {0};
    buffer_format(&why, "cannot allow writing to %s: ", path);
    if (grants_add_answer(hosts->session, path, &why) < 0) {
        protocol_complain(channels, channel, why.data);
        hosts_settle(hosts, open, ANSWER_NO);
    }
    hosts_close_decided(hosts);
}

static void handle_answer(struct channels *channels, struct channel *channel,
                          const struct json *message)
{
    static const char *const words[] = {[ANSWER_NO] = "no",
                                        [ANSWER_NO_ONCE] = "no-once",
                                        [ANSWER_ONCE] = "once",
                                        [ANSWER_RUN] = "run",
                                        [ANSWER_FOLDER] = "folder"};
    const struct json *id = json_member(message, "id");
    const struct json *word = json_member(message, "answer");
    enum answer answer = ANSWER_NONE;
    for (enum answer each = ANSWER_NO; word && each < COUNT_OF(words); each++)
        if (word->type == JSON_STRING && strcmp(word->text, words[each]) == 0)
            answer = each;

    char *end = "?";
    long number = id && id->type == JSON_NUMBER ? strtol(id->text, &end, 10) : 0;
    struct open_question *open = hosts_find_question(channels->hosts, number);
    if (answer == ANSWER_NONE || *end)
        protocol_complain(
            channels, channel,
            "an answer is {\"id\": NUMBER, \"answer\": \"once\", \"run\", \"no\" or \"no-once\"}");
    else if (!channel->options.answers || !open)
        send_error(channels, channel, number, "no question with that id is open");
    else
        take_answer(channels, channel, open, answer);
}

static void handle_settings(struct channels *channels, struct channel *channel, const char *line,
                            size_t length)
{
    struct session *session = channels->hosts->session;
    struct policy_builder *lists =
        policy_builder_new(policy_cwd(session->policy), policy_home(session->policy));
    if (policy_add_settings(lists, line_name, line, length) < 0) {
        protocol_complain(channels, channel, policy_builder_error(lists));
        policy_builder_free(lists);
        return;
    }
    AUTO_BUFFER struct buffer why = {0};
    if (live_policy_set_domains(session, lists, &why) < 0) {
        protocol_complain(channels, channel, buffer_text(&why));
        return;
    }
    map_clear(&channels->hosts->answers);
    hosts_close_decided(channels->hosts);
    AUTO_BUFFER struct buffer reply = begin_line("updated");
    json_close(&reply, '}');
    channels_send(channels, channel, &reply);
}

void protocol_handle_line(struct channels *channels, struct channel *channel, const char *line,
                          size_t length)
{
    AUTO_ARENA struct arena arena = {0};
    struct json_fault fault = {0};
    const struct json *message = NULL;
    int error = json_parse(&arena, line, length, &message, &fault);
    bool is_object = error == 0 && message->type == JSON_OBJECT;
    if (error < 0)
        protocol_complain(channels, channel, buffer_text(&fault.message));
    else if (is_object && (json_member(message, "answer") || json_member(message, "id")))
        handle_answer(channels, channel, message);
    else if (is_object && json_member(message, "network"))
        handle_settings(channels, channel, line, length);
    else
        protocol_complain(channels, channel,
                          "a line is an answer, or a settings object that has \"network\"");
    buffer_free(&fault.message);
}

void protocol_tell_refusal(struct session *session, const struct actor *actor,
                           const struct event *event)
{
    struct channels *channels = session->hosts->channels;
    LOCKED(&channels->hosts->lock);
    for (size_t i = 0; i < channels->count; i++) {
        struct channel *channel = &channels->at[i];
        if (!takes_news(channel))
            continue;
        AUTO_BUFFER struct buffer line = begin_line("refusal");
        json_put_string(&line, "op", event_op_name(event->op));
        event_add_fields(&line, actor, event);
        json_put_string_if_set(&line, "label", labels_find(channels, actor->pid));
        json_put_number_if_set(&line, "dropped", (int64_t)channel->dropped);
        channel->dropped = 0;
        json_close(&line, '}');
        channels_send(channels, channel, &line);
    }
}
