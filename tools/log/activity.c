#include "tools/log/activity.h"

#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "tools/cli/noise.h"
#include "tools/records/input.h"

enum {
    FIRST_BIN_WIDTH = 16,
};

const char *const activity_kind_names[ACTIVITY_KINDS] = {
    "reached", "no answer", "looked up", "bound",   "rewrote",
    "request", "read",      "setuid",    "refused", "routine"};

static const char *list_unrecorded(struct arena *arena, const struct record *start)
{
    static const char *const kinds[][2] = {{"exec", "commands"},
                                           {"content", "sizes and digests"},
                                           {"request", "requests"},
                                           {"transfer", "bytes sent and received"}};
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!record_promises(start, kinds[i][0]))
            buffer_format(&text, "%s%s",
                          text.length ? ", " : "this log cannot show: ", kinds[i][1]);
    }
    return arena_string(arena, text.data);
}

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
    activity->tmpdir = arena_string(&activity->arena, record_tmpdir(start));
    activity->unrecorded = list_unrecorded(&activity->arena, start);
    activity->is_scratch = start->scratch;
    activity->last_seq = start->seq;
    effect_apply(activity->effect = effect_new(), start);
}

void activity_free(struct activity *activity)
{
    effect_free(activity->effect);
    effect_list_free(&activity->files);
    free(activity->events.items);
    map_clear(&activity->event_map);
    map_clear(&activity->hosts);
    map_clear(&activity->setuid);
    processes_free(&activity->processes);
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

static bool is_setuid(mode_t mode)
{
    return mode & (S_ISUID | S_ISGID);
}

static enum activity_kind kind_of(const struct record *record)
{
    if (record->op == RECORD_TRANSFER)
        return ACTIVITY_REACHED;
    if (!record->allow)
        return record->routine ? ACTIVITY_ROUTINE : ACTIVITY_REFUSED;
    if (record->op == RECORD_CONNECT)
        return record_succeeded(record) ? ACTIVITY_REACHED : ACTIVITY_UNREACHED;
    if (record->op == RECORD_REQUEST)
        return ACTIVITY_REQUEST;
    if (record->op == RECORD_READ && !record->error)
        return ACTIVITY_READ;
    if (record_is_change(record) && !record->error && is_setuid(record_mode(record)) &&
        record->op != RECORD_MKDIR && !S_ISDIR(record_type(record)))
        return ACTIVITY_SETUID;
    if (record->op == RECORD_BIND && record->port && !record->error)
        return ACTIVITY_BOUND;
    return record->op == RECORD_RESOLVE ? ACTIVITY_RESOLVED : ACTIVITY_KINDS;
}

static int64_t add_bytes(int64_t sum, int64_t more)
{
    return more > INT64_MAX - sum ? INT64_MAX : sum + more;
}

/*
 * An event's key is its program, kind, target, operation, rule, server name and command, so the map
 * sorts by those. A transfer gets the key of its connect, and adds only its bytes.
 */
static void count_event(struct activity *activity, const struct record *record,
                        enum activity_kind kind, uint32_t command)
{
    bool is_transfer = record->op == RECORD_TRANSFER;
    struct buffer *key = &activity->key;
    buffer_truncate(key, 0);
    buffer_format(key, "%s%c%c", record->exe, 0, kind);
    if (kind != ACTIVITY_REQUEST && is_own_server(record))
        buffer_add(key, "(the run's own servers)");
    else
        input_add_target(key, record);
    buffer_format(key, "%c%s%c", 0, is_transfer ? "connect" : record->op_name, 0);
    if (activity_is_refusal(kind)) {
        buffer_add(key, record->rule);
        if (record->source[0])
            buffer_format(key, " (%s)", record->source);
        if (record->detail)
            buffer_format(key, "; %s", record->detail);
    }
    const char *name = record->server_name ?: "";
    buffer_format(key, "%c%s%c%08x", 0, strcmp(name, record->host ?: "") ? name : "", 0, command);
    struct activity_event *event =
        map_insert(&activity->event_map, key->data, key->length, sizeof(*event));
    if (!event->count && !event->has_bytes)
        *event = (struct activity_event){kind, .time = record_time(record), .command = command};
    event->count += !is_transfer;
    event->has_bytes |= is_transfer;
    event->sent = add_bytes(event->sent, record->sent);
    event->received = add_bytes(event->received, record->received);
    if (kind == ACTIVITY_SETUID) {
        event->mode = record_mode(record);
        map_insert(&activity->setuid, record->path, strlen(record->path), 0);
    }
}

static bool is_written(const struct activity *activity, const char *path)
{
    return path && record_path_is_resolved(path) && effect_is_written(activity->effect, path);
}

/* Notes whether a command runs code that the run itself put in a file, or in memory. */
static void note_origin(struct activity *activity, const struct record *exec, uint32_t number)
{
    struct logged_command *command = &activity->processes.commands.items[number];
    AUTO_FREE char *script = processes_find_script(exec);
    if (is_written(activity, exec->path) || text_starts_with(command->program, "/memfd:") ||
        text_ends_with(command->program, " (deleted)") || exec->unlinked)
        command->made = command->program;
    else if (is_written(activity, script))
        command->made = arena_string(&activity->arena, script);
}

static void add_call(struct activity *activity, const struct record *record, uint32_t command)
{
    if (record->allow && record_is_probe(record))
        return;
    if (record->op == RECORD_CONNECT && record->allow && record->host)
        map_insert(&activity->hosts, record->host, strlen(record->host), 0);
    enum activity_kind kind = kind_of(record);
    if (kind != ACTIVITY_KINDS)
        count_event(activity, record, kind, command);
}

void activity_add(struct activity *activity, const struct record *record)
{
    size_t *lanes = activity->bins[find_bin(activity, record_time(record))];
    activity->has_gap |=
        activity->has_exit || (record->seq && record->seq - 1 != activity->last_seq);
    activity->last_seq = record->seq;
    activity->has_unknown_program |= record->op == RECORD_EXEC && !record->path;
    if (activity->is_by_program && (record->op == RECORD_EXEC || record->op == RECORD_TRANSFER))
        return;
    uint32_t command = processes_apply(&activity->processes, record);
    effect_apply_by(activity->effect, record, command);
    if (record->op == RECORD_EXIT) {
        activity->has_exit = true;
        activity->status = record->status;
    } else if (record->op == RECORD_EXEC) {
        note_origin(activity, record, command);
    } else if (record->op == RECORD_TRANSFER) {
        add_call(activity, record, command);
    } else if (record->op == RECORD_UNKNOWN && (record->allow || !record->verdict)) {
        activity->unknown_calls++;
    } else if (record->op <= RECORD_REQUEST) {
        activity->has_made_files |= record->created && record_succeeded(record);
        bool is_file = record_is_change(record) || record->op == RECORD_READ;
        lanes[!record->allow ? LANE_REFUSED : is_file ? LANE_FILES : LANE_NETWORK]++;
        add_call(activity, record, command);
    }
}

static void list_events(struct activity *activity)
{
    MAP_FOREACH(pair, &activity->event_map) {
        struct activity_event event = *(struct activity_event *)pair.value;
        event.program = pair.key;
        event.target = strchr(event.program, '\0') + 2; /* past the kind */
        event.op = strchr(event.target, '\0') + 1;
        event.rule = strchr(event.op, '\0') + 1;
        event.server_name = strchr(event.rule, '\0') + 1;
        event.count = event.count ?: 1;
        if (event.kind != ACTIVITY_RESOLVED ||
            !map_find(&activity->hosts, event.target, strlen(event.target)))
            *ARRAY_ADD(activity->events) = event;
    }
}

static void add_file_event(struct activity *activity, enum activity_kind kind,
                           const struct effect_change *change, uint32_t command)
{
    const char *program =
        command ? activity->processes.commands.items[command].program : change->program;
    *ARRAY_ADD(activity->events) =
        (struct activity_event){kind,
                                program,
                                "write",
                                change->path,
                                "",
                                change->time,
                                1,
                                "",
                                .command = command,
                                .mode = kind == ACTIVITY_SETUID ? change->facts.mode : 0};
}

/* A file can be made setuid from the start, or be renamed later. No `attrib` then names it. */
static void list_file_events(struct activity *activity)
{
    for (size_t i = 0; i < activity->files.changes.count; i++) {
        const struct effect_change *change = &activity->files.changes.items[i];
        if (!change->is_folder && is_setuid(change->facts.mode) &&
            !map_find(&activity->setuid, change->path, strlen(change->path)))
            add_file_event(activity, ACTIVITY_SETUID, change, change->command);
        uint32_t rewriter = change->facts.rewriter;
        if (rewriter && rewriter != change->command && !activity_cache_length(activity, change))
            add_file_event(activity, ACTIVITY_REWROTE, change, rewriter);
    }
}

void activity_finish(struct activity *activity)
{
    effect_finish(activity->effect, &activity->files);
    for (size_t i = 1; i < activity->processes.commands.count; i++) {
        struct logged_command *command = &activity->processes.commands.items[i];
        command->is_gone = command->made && !is_written(activity, command->made);
    }
    effect_free(TAKE(activity->effect));
    list_events(activity);
    list_file_events(activity);
}

static void mark_command(struct activity *activity, uint32_t number, bool is_notable)
{
    if (!number)
        return;
    activity->processes.commands.items[number].is_shown = true;
    activity->processes.commands.items[number].is_notable |= is_notable;
}

void activity_select(struct activity *activity)
{
    bool only_refusals = activity->only_refusals;
    if (only_refusals)
        activity->files.changes.count = 0;
    for (size_t i = 0; i < activity->files.changes.count; i++) {
        const struct effect_change *change = &activity->files.changes.items[i];
        mark_command(activity, change->command, change->is_flagged);
    }
    size_t kept = 0;
    for (size_t i = 0; i < activity->events.count; i++) {
        struct activity_event event = activity->events.items[i];
        if (only_refusals && !activity_is_refusal(event.kind))
            continue;
        bool is_common = event.kind == ACTIVITY_ROUTINE || event.kind == ACTIVITY_REWROTE;
        mark_command(activity, event.command, only_refusals || !is_common);
        activity->events.items[kept++] = event;
    }
    activity->events.count = kept;
    struct logged_command *commands = activity->processes.commands.items;
    for (size_t i = activity->processes.commands.count; i-- > 1;) {
        struct logged_command *command = &commands[i];
        command->is_context |= only_refusals;
        if (!command->is_context)
            mark_command(activity, (uint32_t)i, command->made != NULL);
        command->leads_to_notable |= command->is_notable;
        commands[command->parent].is_shown |= command->is_shown;
        commands[command->parent].leads_to_notable |= command->leads_to_notable;
    }
}

bool activity_is_refusal(enum activity_kind kind)
{
    return kind == ACTIVITY_REFUSED || kind == ACTIVITY_ROUTINE;
}

bool activity_is_misnamed(const struct activity *activity, const struct logged_command *command)
{
    const char *word = command->words, *program = command->program;
    const char *name = strrchr(word, '/'), *real_name = strrchr(program, '/');
    if (!real_name || strcmp(name ? name + 1 : word, real_name + 1) != 0)
        return true;
    if (*word == '/') /* /bin is often a symlink to /usr/bin */
        return strcmp(word, program) != 0 &&
               !(text_starts_with(program, "/usr/") && strcmp(word, program + strlen("/usr")) == 0);
    return !name && activity->cwd[1] && path_is_within(program, activity->cwd);
}

size_t activity_cache_length(const struct activity *activity, const struct effect_change *change)
{
    if (change->is_flagged || (change->from && !noise_folder_length(change->from, activity->cwd)))
        return 0;
    return noise_folder_length(change->path, activity->cwd);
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
