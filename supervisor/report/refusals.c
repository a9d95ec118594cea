#include "supervisor/report/refusals.h"

#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "supervisor/report/event_json.h"

struct kept_refusal {
    struct refusal refusal;
    char *line; /* by which a repetition is recognized */
};

struct refusals {
    pthread_mutex_t lock;
    struct kept_refusal *kept[REFUSALS_MAX_KEPT]; /* the latest last */
    size_t count;
    uint64_t total;
    uint64_t dropped;
};

struct refusal refusal_of(const struct event *event, const char *target, const char *remedy)
{
    const struct rule *rule = event->verdict.rule;
    return (struct refusal){
        .op = event_op_name(event->op),
        .target = target,
        .rule = rule->text,
        .source = rule->source,
        .detail = event->detail,
        .reason = rule == BUILTIN(SOCKET_NOT_LISTED) && remedy ? NULL : rule->advice,
        .remedy = remedy,
        .is_probe = event->is_probe,
    };
}

bool refusal_imitates_advice(const char *text)
{
    return strcasestr(text, "allow it") || strstr(text, " --allow-") || strstr(text, " --preset") ||
           strstr(text, "stile allow");
}

/* Text that the run chose loses its spaces if it could be taken for stile's own words. */
static void add_untrusted(struct buffer *line, const char *before, const char *text)
{
    bool imitates = refusal_imitates_advice(text);
    for (buffer_add(line, before); *text; text++) {
        if (imitates && *text == ' ')
            buffer_add(line, "\\x20");
        else
            buffer_add_char(line, *text);
    }
}

void refusal_describe(struct buffer *line, const struct refusal *refusal)
{
    buffer_format(line, "refused %s", refusal->op);
    add_untrusted(line, " ", refusal->target ?: "");
    buffer_format(line, ": %s", refusal->rule);
    if (refusal->source)
        buffer_format(line, " (%s)", refusal->source);
    if (refusal->detail)
        add_untrusted(line, "; ", refusal->detail);
    const char *const remarks[] = {refusal->reason, refusal->remedy};
    for (size_t i = 0; i < COUNT_OF(remarks); i++) {
        if (remarks[i])
            buffer_format(line, "; %s", remarks[i]);
    }
}

struct refusals *refusals_new(void)
{
    struct refusals *refusals = NEW(struct refusals);
    pthread_mutex_init(&refusals->lock, NULL);
    return refusals;
}

static void kept_free(struct kept_refusal *kept)
{
    const struct refusal *refusal = &kept->refusal;
    const char *const texts[] = {refusal->target, refusal->rule,   refusal->source, refusal->detail,
                                 refusal->reason, refusal->remedy, kept->line};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free((char *)texts[i]);
    free(kept);
}

void refusals_free(struct refusals *refusals)
{
    for (size_t i = 0; refusals && i < refusals->count; i++)
        kept_free(refusals->kept[i]);
    free(refusals);
}

static char *copy_cut(const char *text)
{
    if (!text)
        return NULL;
    bool is_cut = strnlen(text, REFUSALS_MAX_TEXT + 1) > REFUSALS_MAX_TEXT;
    return text_format("%.*s%s", REFUSALS_MAX_TEXT, text, is_cut ? "..." : "");
}

/*
 * The refused move of a folder may be blamed on an entry inside it. Where the supervisor judges
 * reads, that entry may be in a folder that the run cannot list.
 */
static void withhold_entries(const struct session *session, const struct event *event,
                             struct refusal *refusal)
{
    if (!session->supervised_reads || event->op != OP_RENAME ||
        !(S_ISDIR(event->facts.type) || event->facts.to_is_folder))
        return;
    refusal->detail = NULL;
    const char *subject = event->subject;
    if (subject && strcmp(subject, event->path) != 0 && strcmp(subject, event->to) != 0)
        refusal->remedy = NULL;
}

static struct kept_refusal *kept_new(const struct session *session, const struct event *event,
                                     struct refusal refusal)
{
    withhold_entries(session, event, &refusal);
    struct kept_refusal *kept = NEW(struct kept_refusal);
    kept->refusal = (struct refusal){
        .op = refusal.op,
        .target = copy_cut(refusal.target),
        .rule = copy_cut(refusal.rule),
        .source = copy_cut(refusal.source),
        .detail = copy_cut(refusal.detail),
        .reason = copy_cut(refusal.reason),
        /* Advice that was cut would name the wrong path. */
        .remedy =
            strlen(refusal.remedy ?: "") <= REFUSALS_MAX_TEXT ? copy_cut(refusal.remedy) : NULL,
        .is_probe = refusal.is_probe,
    };
    struct buffer line = {0};
    refusal_describe(&line, &kept->refusal);
    kept->line = buffer_take(&line);
    return kept;
}

static void remove_at(struct refusals *refusals, size_t index)
{
    kept_free(refusals->kept[index]);
    for (refusals->count--; index < refusals->count; index++)
        refusals->kept[index] = refusals->kept[index + 1];
}

void refusals_add(struct refusals *refusals, const struct session *session,
                  const struct event *event, struct refusal refusal)
{
    if (!refusals)
        return;
    struct kept_refusal *kept = kept_new(session, event, refusal);
    LOCKED(&refusals->lock);
    for (size_t i = refusals->count; i-- > 0;) {
        if (strcmp(refusals->kept[i]->line, kept->line) == 0) {
            kept->refusal.count = refusals->kept[i]->refusal.count;
            remove_at(refusals, i);
            break;
        }
    }
    if (refusals->count == REFUSALS_MAX_KEPT) {
        remove_at(refusals, 0);
        refusals->dropped++;
    }
    kept->refusal.count++;
    kept->refusal.number = ++refusals->total;
    refusals->kept[refusals->count++] = kept;
}

struct refusal_list refusals_copy(struct refusals *refusals, struct arena *arena)
{
    LOCKED(&refusals->lock);
    struct refusal *items = arena_allocate(arena, (refusals->count + 1) * sizeof(*items));
    for (size_t i = 0; i < refusals->count; i++) {
        struct refusal *item = &items[i];
        *item = refusals->kept[i]->refusal;
        const char **const texts[] = {&item->target, &item->rule,   &item->source,
                                      &item->detail, &item->reason, &item->remedy};
        for (size_t j = 0; j < COUNT_OF(texts); j++)
            *texts[j] = arena_string(arena, *texts[j]);
    }
    return (struct refusal_list){items, refusals->count, refusals->dropped};
}
