#include "supervisor/report/outcome.h"

#include "policy/base/json_writer.h"
#include "policy/base/text.h"

#include <stdio.h>
#include <sys/param.h>

void outcome_add_message(struct outcome *outcome, const char *line)
{
    size_t length = strlen(line);
    if (length == 0)
        return;
    size_t at = atomic_fetch_add(&outcome->message_length, length + 1);
    if (at >= OUTCOME_MAX_MESSAGE - 1)
        return;
    if (at > 0)
        outcome->message[at - 1] = '\n';
    memcpy(outcome->message + at, line, MIN(length, OUTCOME_MAX_MESSAGE - 1 - at));
}

void outcome_set_limit(struct outcome *outcome, const char *name)
{
    (void)snprintf(outcome->limit, sizeof(outcome->limit), "%s", name ?: "");
}

static void add_refusal(struct buffer *out, const struct refusal *refusal)
{
    json_open(out, NULL, '{');
    json_put_number(out, "count", (int64_t)refusal->count);
    json_put_string(out, "op", refusal->op);
    json_put_string(out, "target", refusal->target);
    json_put_string(out, "rule", refusal->rule);
    json_put_string(out, "source", refusal->source);
    json_put_string(out, "detail", refusal->detail);
    json_put_string(out, "reason", refusal->reason);
    json_put_string(out, "remedy", refusal->remedy);
    json_close(out, '}');
}

void outcome_set_refusals(struct outcome *outcome, struct refusals *refusals)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUFFER struct buffer text = {0};
    struct refusal_list list = refusals_copy(refusals, &arena);
    outcome->refusals = list.count ? list.items[list.count - 1].number : 0;
    for (size_t i = 0; i < MIN(list.count, OUTCOME_MAX_LISTED); i++) {
        size_t length = text.length;
        add_refusal(&text, &list.items[i]);
        if (text.length >= sizeof(outcome->refused))
            buffer_truncate(&text, length);
    }
    memcpy(outcome->refused, buffer_text(&text), text.length + 1);
}
