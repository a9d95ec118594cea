/* The JSON lines of the control descriptor, as docs/asking.md gives them. */
#include "policy/base/buffer.h"
#include "policy/base/complain.h"
#include "policy/base/json.h"
#include "policy/base/quote.h"
#include "supervisor/ask/state.h"
#include "supervisor/report/audit.h"

enum {
    PROTOCOL = 1,
    MAX_UNREAD = 1 << 20, /* beyond which refusals are only counted */
};

static const char line_name[] = "--control-fd";

static void send_to_all(struct ask *ask, const struct buffer *line)
{
    for (size_t i = 0; i < ask->channel_count; i++)
        channels_send(ask, &ask->channels[i], line);
}

void protocol_greet(struct ask *ask, struct channel *channel)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_format(&line, "{\"type\":\"start\",\"protocol\":%d}\n", PROTOCOL);
    channels_send(ask, channel, &line);
}

void protocol_put_question(struct ask *ask, unsigned id, const struct question *question)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_format(&line, "{\"type\":\"question\",\"id\":%u,\"op\":\"connect\",\"%s\":", id,
                  question->endpoint ? "address" : "host");
    quote_json(&line, question->host);
    buffer_format(&line, ",\"port\":%d,\"pid\":%d,\"exe\":", question->port, question->actor.pid);
    quote_json(&line, question->actor.exe ?: "");
    buffer_add(&line, "}\n");
    send_to_all(ask, &line);
}

void protocol_close_question(struct ask *ask, unsigned id)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_format(&line, "{\"type\":\"settled\",\"id\":%u}\n", id);
    send_to_all(ask, &line);
}

void protocol_complain(struct ask *ask, struct channel *channel, const char *message)
{
    if (!channel->options.answers) {
        complain("a control line changed nothing: %s", message);
        return;
    }
    AUTO_BUFFER struct buffer line = {0};
    buffer_add(&line, "{\"type\":\"error\",\"message\":");
    quote_json(&line, message);
    buffer_add(&line, "}\n");
    channels_send(ask, channel, &line);
}

static void hear_answer(struct ask *ask, struct channel *channel, const struct json *message)
{
    static const char *const words[] = {
        [ANSWER_NO] = "no", [ANSWER_ONCE] = "once", [ANSWER_RUN] = "run"};
    const struct json *id = json_member(message, "id");
    const struct json *word = json_member(message, "answer");
    enum answer answer = ANSWER_NONE;
    for (enum answer each = ANSWER_NO; word && each < COUNT_OF(words); each++)
        if (word->type == JSON_STRING && strcmp(word->text, words[each]) == 0)
            answer = each;

    char *end = "?";
    long number = id && id->type == JSON_NUMBER ? strtol(id->text, &end, 10) : 0;
    if (answer == ANSWER_NONE || *end)
        protocol_complain(ask, channel,
                          "an answer is {\"id\": NUMBER, \"answer\": \"once\", \"run\" or \"no\"}");
    else if (!channel->options.answers || number < 0 || number > INT_MAX ||
             !ask_settle(ask, (unsigned)number, answer))
        protocol_complain(ask, channel, "no question with that id is open");
}

static void hear_settings(struct ask *ask, struct channel *channel, const char *line, size_t length)
{
    const struct policy *base = ask->session->policy;
    struct policy_builder *builder = policy_builder_new(policy_cwd(base), policy_home(base));
    if (policy_add_settings(builder, line_name, line, length) < 0) {
        protocol_complain(ask, channel, policy_builder_error(builder));
    } else {
        AUTO_BUFFER struct buffer reply = {0};
        ask_replace_lists(ask, policy_swap_domains(base, builder));
        buffer_add(&reply, "{\"type\":\"updated\"}\n");
        channels_send(ask, channel, &reply);
    }
    policy_builder_free(builder);
}

void protocol_hear(struct ask *ask, struct channel *channel, const char *line, size_t length)
{
    AUTO_ARENA struct arena arena = {0};
    struct json_fault fault = {0};
    const struct json *message = NULL;
    int error = json_parse(&arena, line, length, &message, &fault);
    bool is_object = error == 0 && message->type == JSON_OBJECT;
    if (error < 0)
        protocol_complain(ask, channel, buffer_text(&fault.message));
    else if (is_object && (json_member(message, "answer") || json_member(message, "id")))
        hear_answer(ask, channel, message);
    else if (is_object && json_member(message, "network"))
        hear_settings(ask, channel, line, length);
    else
        protocol_complain(ask, channel,
                          "a line is an answer, or a settings object that has \"network\"");
    buffer_free(&fault.message);
}

void ask_tell_refusal(struct session *session, const struct actor *actor, const struct event *event)
{
    struct ask *ask = session->ask;
    LOCKED(&ask->lock);
    for (size_t i = 0; i < ask->channel_count; i++) {
        struct channel *channel = &ask->channels[i];
        if (!channel->options.hears_refusals)
            continue;
        if (channel->output.length > MAX_UNREAD) {
            channel->dropped++;
            continue;
        }
        AUTO_BUFFER struct buffer line = {0};
        buffer_format(&line, "{\"type\":\"refusal\",\"op\":\"%s\"", audit_op_name(event->op));
        audit_add_fields(&line, actor, event);
        if (channel->dropped)
            buffer_format(&line, ",\"dropped\":%zu", channel->dropped);
        channel->dropped = 0;
        buffer_add(&line, "}\n");
        channels_send(ask, channel, &line);
    }
}
