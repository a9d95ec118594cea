#include "supervisor/report/summary.h"

#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "supervisor/report/refusals.h"

char *summary_target(const struct event *event)
{
    if (event->op == OP_SIGNAL)
        return text_format(event->target < 0 ? "process group %d" : "process %d",
                           abs(event->target));
    if (event->path && event->to)
        return text_format("%s to %s", event->path, event->to);
    if (event->path)
        return copy_string(event->path);

    const char *peer = event->host ? event->host : event->address;
    if (!peer || !event->port)
        return copy_string(peer ?: "");
    return text_format(strchr(peer, ':') ? "[%s]:%d" : "%s:%d", peer, event->port);
}

static void describe_refusal(struct buffer *line, const struct session *session,
                             const struct event *event, const char *target)
{
    AUTO_BUFFER struct buffer remedy = {0};
    struct refusal refusal = refusal_of(session, event, target, &remedy);
    refusal_describe(line, &refusal);
}

/* Lines are remembered by their FNV-1a hash, because a path can be of any length. */
static bool is_new(struct summary *summary, const char *line)
{
    uint64_t key = 0xcbf29ce484222325;
    for (; *line; line++)
        key = (key ^ (unsigned char)*line) * 0x100000001b3;
    if (map_find(&summary->seen, &key, sizeof(key)))
        return false;
    if (summary->seen.count < SUMMARY_MAX_DISTINCT)
        map_insert(&summary->seen, &key, sizeof(key), 0);
    return true;
}

static bool rule_has_room(struct summary *summary, const struct rule *rule)
{
    uintptr_t key = (uintptr_t)rule;
    unsigned *lines = map_insert(&summary->rule_lines, &key, sizeof(key), sizeof(*lines));
    return (*lines)++ < SUMMARY_LINES_PER_RULE;
}

void summary_add(struct summary *summary, const struct session *session, const struct event *event,
                 const char *target)
{
    AUTO_BUFFER struct buffer line = {0};
    summary->is_in_session = session->options->name;
    bool is_refusal = !event->verdict.allow;
    if (is_refusal)
        describe_refusal(&line, session, event, target);
    else
        buffer_format(&line,
                      "flagged %s: a protected name in a new tree; read it before you use it",
                      event->to ? event->to : event->path);
    if (!is_new(summary, line.data))
        return;

    struct summary_section *section = is_refusal ? &summary->refusals : &summary->flagged;
    if (section->shown == SUMMARY_MAX_LINES ||
        (is_refusal && !rule_has_room(summary, event->verdict.rule))) {
        section->hidden++;
        return;
    }
    section->shown++;
    buffer_add(&section->lines, "stile: ");
    quote_printable(&section->lines, line.data);
    buffer_add_char(&section->lines, '\n');
}

static void add_section(const struct summary_section *section, const char *what, const char *where,
                        struct buffer *out)
{
    buffer_add(out, buffer_text(&section->lines));
    if (section->hidden)
        buffer_format(out, "stile: and %zu more %s; %s\n", section->hidden, what, where);
}

void summary_text(const struct summary *summary, bool has_log, struct buffer *out)
{
    const char *log = has_log ? "the audit log has them all" : "--audit FILE records them all";
    add_section(&summary->refusals, "refused",
                summary->is_in_session ? "'stile why' lists them" : log, out);
    add_section(&summary->flagged, "flagged", log, out);
}

void summary_free(struct summary *summary)
{
    buffer_free(&summary->refusals.lines);
    buffer_free(&summary->flagged.lines);
    map_clear(&summary->seen);
    map_clear(&summary->rule_lines);
}
