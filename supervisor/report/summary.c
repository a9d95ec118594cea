#include "supervisor/report/summary.h"

#include "policy/base/complain.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "policy/names/protected.h"
#include "supervisor/report/audit.h"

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

static void describe_refusal(struct buffer *line, const struct policy *policy,
                             const struct event *event, const char *target)
{
    const struct rule *rule = event->verdict.rule;
    buffer_format(line, "refused %s %s: %s", audit_op_name(event->op), target, rule->text);
    if (rule->source)
        buffer_format(line, " (%s)", rule->source);
    if (event->detail)
        buffer_format(line, "; %s", event->detail);
    if (rule->advice)
        buffer_format(line, "; %s", rule->advice);
    if (rule->flag) {
        buffer_format(line, "; allow it with %s ", rule->flag);
        quote_shell_word(line, event->subject ?: target);
        if (strcmp(rule->flag, "--allow-write") == 0)
            protected_add_flags(line, policy, event->subject ?: target);
    }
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

void summary_add(struct summary *summary, const struct policy *policy, const struct event *event,
                 const char *target)
{
    AUTO_BUFFER struct buffer line = {0};
    bool is_refusal = !event->verdict.allow;
    if (is_refusal)
        describe_refusal(&line, policy, event, target);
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

static void print_section(const struct summary_section *section, const char *what, bool has_log)
{
    (void)buffer_write_fd(&section->lines, STDERR_FILENO);
    if (section->hidden)
        complain("and %zu more %s; %s", section->hidden, what,
                 has_log ? "the audit log has them all" : "--audit FILE records them all");
}

void summary_print(const struct summary *summary, bool has_log)
{
    print_section(&summary->refusals, "refused", has_log);
    print_section(&summary->flagged, "flagged", has_log);
}

void summary_free(struct summary *summary)
{
    buffer_free(&summary->refusals.lines);
    buffer_free(&summary->flagged.lines);
    map_clear(&summary->seen);
    map_clear(&summary->rule_lines);
}
