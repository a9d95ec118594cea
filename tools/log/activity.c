#include "tools/log/activity.h"

#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/builtin/rules.h"
#include "tools/records/input.h"

enum {
    FIRST_BIN_WIDTH = 16,
};

const char *const activity_kind_names[ACTIVITY_KINDS] = {"reached", "no answer", "looked up",
                                                         "bound",   "refused",   "routine"};

void activity_start(struct activity *activity, const struct record *start, bool only_refusals)
{
    *activity = (struct activity){.only_refusals = only_refusals, .bin_width = FIRST_BIN_WIDTH};
    AUTO_BUFFER struct buffer command = {0};
    for (size_t i = 0; i < start->argv.count; i++) {
        buffer_add(&command, i ? " " : "");
        quote_shell_word(&command, start->argv.items[i]);
    }
    activity->command = arena_string(&activity->arena, buffer_text(&command));
    activity->cwd = arena_string(&activity->arena, start->cwd);
    if (start->home && record_path_is_resolved(start->home))
        activity->home = arena_string(&activity->arena, start->home);
    activity->began_text = arena_string(&activity->arena, start->time ?: "");
    activity->began = activity->ended = record_time(start);
    activity->watches_reads = record_watches_reads(start);
    if (!only_refusals)
        effect_apply(activity->effect = effect_new(), start);
}

void activity_free(struct activity *activity)
{
    effect_free(activity->effect);
    effect_list_free(&activity->files);
    free(activity->events.items);
    map_clear(&activity->event_map);
    map_clear(&activity->hosts);
    buffer_free(&activity->key);
    arena_free(&activity->arena);
}

/* Returns the bin for a time, first doubling the width of the bins until the time fits. */
static size_t find_bin(struct activity *activity, int64_t time)
{
    if (activity->began < 0 || time < activity->began)
        return 0;
    activity->ended = time > activity->ended ? time : activity->ended;
    for (; (time - activity->began) / activity->bin_width >= ACTIVITY_BINS;
         activity->bin_width *= 2) {
        for (size_t bin = 1; bin < ACTIVITY_BINS; bin++) {
            for (size_t lane = 0; lane < LANES; lane++) {
                activity->bins[bin / 2][lane] += activity->bins[bin][lane];
                activity->bins[bin][lane] = 0;
            }
        }
    }
    return (size_t)((time - activity->began) / activity->bin_width);
}

static bool is_own_server(const struct record *record)
{
    enum builtin id = record->allow ? builtin_from_log(record->rule, record->source) : BUILTIN_NONE;
    return id == BUILTIN_OWN_SERVER || id == BUILTIN_OWN_SOCKET;
}

static enum activity_kind kind_of(const struct record *record)
{
    if (!record->allow)
        return record->routine ? ACTIVITY_ROUTINE : ACTIVITY_REFUSED;
    if (record->op == RECORD_CONNECT)
        return record_succeeded(record) ? ACTIVITY_REACHED : ACTIVITY_UNREACHED;
    if (record->op == RECORD_BIND && record->port && !record->error)
        return ACTIVITY_BOUND;
    return record->op == RECORD_RESOLVE ? ACTIVITY_RESOLVED : ACTIVITY_KINDS;
}

/* An event's key is its program, kind, target, operation and rule, so the map sorts by those. */
static void count_event(struct activity *activity, const struct record *record,
                        enum activity_kind kind, int64_t time)
{
    struct buffer *key = &activity->key;
    buffer_truncate(key, 0);
    buffer_format(key, "%s%c%c", record->exe, 0, kind);
    if (is_own_server(record))
        buffer_add(key, "(the run's own servers)");
    else
        input_add_target(key, record);
    buffer_format(key, "%c%s%c", 0, record->op_name, 0);
    if (!record->allow)
        buffer_add(key, record->rule);
    if (!record->allow && record->source[0])
        buffer_format(key, " (%s)", record->source);
    if (!record->allow && record->detail)
        buffer_format(key, "; %s", record->detail);
    struct activity_event *event =
        map_insert(&activity->event_map, key->data, key->length, sizeof(*event));
    if (!event->count)
        *event = (struct activity_event){kind, .time = time};
    event->count++;
}

void activity_add(struct activity *activity, const struct record *record)
{
    int64_t time = record_time(record);
    size_t *lanes = activity->bins[find_bin(activity, time)];
    if (record->op == RECORD_EXIT) {
        activity->has_exit = true;
        activity->status = record->status;
        return;
    }
    if (record->op > RECORD_REQUEST)
        return;
    if (record->op == RECORD_UNKNOWN && (record->allow || !record->verdict)) {
        activity->unknown_calls++;
        return;
    }
    lanes[!record->allow ? LANE_REFUSED : record_is_change(record) ? LANE_FILES : LANE_NETWORK]++;
    if (activity->effect)
        effect_apply(activity->effect, record);
    if (record->allow && record_is_probe(record))
        return;
    if (record->op == RECORD_CONNECT && record->allow && record->host)
        map_insert(&activity->hosts, record->host, strlen(record->host), 0);
    enum activity_kind kind = kind_of(record);
    if (kind != ACTIVITY_KINDS && !(record->allow && activity->only_refusals))
        count_event(activity, record, kind, time);
}

void activity_finish(struct activity *activity)
{
    if (activity->effect)
        effect_finish(activity->effect, &activity->files);
    effect_free(TAKE(activity->effect));
    MAP_FOREACH(pair, &activity->event_map) {
        struct activity_event event = *(struct activity_event *)pair.value;
        event.program = pair.key;
        event.target = strchr(event.program, '\0') + 2; /* past the kind */
        event.op = strchr(event.target, '\0') + 1;
        event.rule = strchr(event.op, '\0') + 1;
        if (event.kind != ACTIVITY_RESOLVED ||
            !map_find(&activity->hosts, event.target, strlen(event.target)))
            *ARRAY_ADD(activity->events) = event;
    }
}

const char *activity_shorten(const struct activity *activity, const char *path, const char **prefix)
{
    *prefix = "";
    if (activity->cwd[1] && path_is_within(path, activity->cwd)) {
        const char *rest = path + strlen(activity->cwd);
        *prefix = *rest && rest[1] == '~' ? "./" : "";
        return *rest ? rest + 1 : ".";
    }
    const char *home = activity->home;
    if (!home || !home[1] || !path_is_within(path, home) || !path[strlen(home)])
        return path;
    *prefix = "~/";
    return path + strlen(home) + 1;
}
