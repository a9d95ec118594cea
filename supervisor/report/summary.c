#include "supervisor/report/summary.h"

#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"

char *summary_target(const struct event *event)
{
    if (event->op == OP_SIGNAL)
        return text_format(event->target < 0 ? "process group %d" : "process %d",
                           abs(event->target));
    if (event->op == OP_CALL)
        return copy_string(event->call);
    if (event->path && event->to)
        return text_format("%s to %s", event->path, event->to);
    if (event->path)
        return copy_string(event->path);

    const char *peer = event->host ? event->host : event->address;
    if (event->op == OP_REQUEST && peer)
        return text_format(strchr(peer, ':') ? "%s [%s]:%d%s" : "%s %s:%d%s", event->method, peer,
                           event->port, event->url_path ?: "");
    if (!peer || !event->port)
        return copy_string(peer ?: "");
    return text_format(strchr(peer, ':') ? "[%s]:%d" : "%s:%d", peer, event->port);
}

/* Lines are remembered by their hash, because a path can be of any length. */
static bool is_new(struct summary *summary, const char *line)
{
    uint64_t key = text_hash(line);
    if (map_find(&summary->seen, &key, sizeof(key)))
        return false;
    if (summary->seen.count < SUMMARY_MAX_DISTINCT)
        map_insert(&summary->seen, &key, sizeof(key), 0);
    return true;
}

static void line_free(struct summary_line *line)
{
    free(line->refusal);
    free(line->remedy);
    free(line->granted);
}

/* Whether following the advice of one line also lifts the refusal of another. */
static bool covers(const struct summary_line *line, const struct summary_line *other)
{
    if (!line->is_grant || !other->is_grant)
        return false;
    return strcmp(line->remedy, other->remedy) == 0 ||
           (line->granted && other->granted && path_is_within(other->granted, line->granted));
}

/* Takes the line's texts. */
static void add_line(struct summary_section *section, struct summary_line line)
{
    for (size_t i = 0; i < section->count; i++) {
        if (covers(&section->lines[i], &line)) {
            section->lines[i].more++;
            line_free(&line);
            return;
        }
    }
    size_t kept = 0;
    size_t of_rule = 0;
    for (size_t i = 0; i < section->count; i++) {
        struct summary_line *earlier = &section->lines[i];
        if (covers(&line, earlier)) {
            line.more += earlier->more + 1;
            line_free(earlier);
        } else {
            of_rule += line.rule && earlier->rule == line.rule;
            section->lines[kept++] = *earlier;
        }
    }
    section->count = kept;
    if (kept == SUMMARY_MAX_LINES || of_rule == SUMMARY_LINES_PER_RULE) {
        section->hidden += line.more + 1;
        line_free(&line);
    } else {
        section->lines[section->count++] = line;
    }
}

static void add_refusal(struct summary *summary, enum summary_rank rank, const struct rule *rule,
                        struct refusal refusal, const struct remedy *remedy)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, rank == RANK_SUSPECT ? "probably " : "");
    refusal.remedy = NULL;
    refusal_describe(&text, &refusal);
    if (!is_new(summary, text.data))
        return;
    const struct advice *advice = &remedy->advice;
    bool is_plain_write = advice->kind == ADVICE_WRITE && rule == BUILTIN(NOT_WRITABLE) &&
                          !advice->objection.length && !advice->glob_ending;
    add_line(&summary->refusals[rank],
             (struct summary_line){
                 .refusal = buffer_take(&text),
                 .remedy = remedy->text.length ? copy_string(remedy->text.data) : NULL,
                 .granted = is_plain_write ? copy_string(advice->argument.data) : NULL,
                 .is_grant = advice->kind != ADVICE_NONE,
                 .rule = rule,
             });
}

bool summary_is_crowded(const struct summary *summary, const char *path)
{
    const struct summary_section *section = &summary->refusals[RANK_REFUSAL];
    size_t length = path[0] == '/' ? (size_t)(path_last_name(path) - path) : 0;
    size_t siblings = 0;
    for (size_t i = 0; length && i < section->count; i++) {
        const char *granted = section->lines[i].granted;
        siblings += granted && !strncmp(granted, path, length) && !strchr(granted + length, '/') &&
                    strcmp(granted, path) != 0;
    }
    return siblings >= SUMMARY_CROWD;
}

void summary_add(struct summary *summary, const struct rule *rule, const struct refusal *refusal,
                 const struct remedy *remedy)
{
    enum advice_kind kind = remedy->advice.kind;
    enum summary_rank rank =
        kind == ADVICE_PRESET || kind == ADVICE_PROJECT ? RANK_PRESET : RANK_REFUSAL;
    add_refusal(summary, refusal->is_probe ? RANK_PROBE : rank, rule, *refusal, remedy);
}

/* Whether a line already names the target, or gives the same advice. */
static bool is_told(const struct summary_section *section, const struct refusal *refusal)
{
    AUTO_FREE char *target = text_format(" %s: ", refusal->target);
    for (const struct summary_line *line = section->lines; line < section->lines + section->count;
         line++) {
        if (strstr(line->refusal, target) ||
            (line->is_grant && strcmp(line->remedy, refusal->remedy ?: "") == 0))
            return true;
    }
    return false;
}

void summary_add_suspect(struct summary *summary, const struct refusal *refusal,
                         const struct remedy *remedy)
{
    for (enum summary_rank rank = 0; rank < RANK_SUSPECT; rank++) {
        if (is_told(&summary->refusals[rank], refusal))
            return;
    }
    add_refusal(summary, RANK_SUSPECT, NULL, *refusal, remedy);
}

void summary_add_flagged(struct summary *summary, const char *path)
{
    AUTO_FREE char *text =
        text_format("flagged %s: a protected name in a new tree; read it before you use it", path);
    if (is_new(summary, text))
        add_line(&summary->flagged, (struct summary_line){TAKE(text)});
}

static void print_line(const struct summary_line *line, struct buffer *out)
{
    quote_between(out, "stile: ", line->refusal, "");
    if (line->more)
        buffer_format(out, "; and %zu more like it", line->more);
    if (line->remedy)
        quote_between(out, "; ", line->remedy, "");
    buffer_add_char(out, '\n');
}

static void print_sections(const struct summary_section *sections, size_t count, const char *what,
                           const char *where, struct buffer *out)
{
    size_t shown = 0;
    size_t hidden = 0;
    for (const struct summary_section *section = sections; section < sections + count; section++) {
        hidden += section->hidden;
        for (size_t i = 0; i < section->count; i++) {
            if (shown++ < SUMMARY_MAX_LINES)
                print_line(&section->lines[i], out);
            else
                hidden += section->lines[i].more + 1;
        }
    }
    if (hidden)
        buffer_format(out, "stile: and %zu more %s; %s\n", hidden, what, where);
}

void summary_text(const struct summary *summary, bool has_failed, const char *more_refusals,
                  const char *more_flagged, struct buffer *out)
{
    print_sections(summary->refusals, has_failed ? RANK_COUNT : RANK_SUSPECT, "refused",
                   more_refusals, out);
    print_sections(&summary->flagged, 1, "flagged", more_flagged, out);
}

static void section_free(struct summary_section *section)
{
    for (size_t i = 0; i < section->count; i++)
        line_free(&section->lines[i]);
}

void summary_free(struct summary *summary)
{
    for (size_t rank = 0; rank < RANK_COUNT; rank++)
        section_free(&summary->refusals[rank]);
    section_free(&summary->flagged);
    map_clear(&summary->seen);
}
