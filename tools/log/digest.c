#include "tools/log/digest.h"

#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/builtin/rules.h"
#include "tools/records/input.h"

enum {
    FIRST_BIN_WIDTH = 16,
};

const char *const digest_note_names[NOTE_KINDS] = {"reached", "no answer", "looked up",
                                                   "bound",   "refused",   "routine"};

void digest_start(struct digest *digest, const struct record *start, bool only_refusals)
{
    *digest = (struct digest){.only_refusals = only_refusals, .bin_width = FIRST_BIN_WIDTH};
    AUTO_BUFFER struct buffer command = {0};
    for (size_t i = 0; i < start->argv.count; i++) {
        buffer_add(&command, i ? " " : "");
        quote_shell_word(&command, start->argv.items[i]);
    }
    digest->command = arena_string(&digest->arena, buffer_text(&command));
    digest->cwd = arena_string(&digest->arena, start->cwd);
    if (start->home && record_path_is_resolved(start->home))
        digest->home = arena_string(&digest->arena, start->home);
    digest->began_text = arena_string(&digest->arena, start->time ?: "");
    digest->began = digest->ended = record_time(start);
    digest->watches_reads = record_watches_reads(start);
    if (!only_refusals)
        effect_apply(digest->effect = effect_new(), start);
}

void digest_free(struct digest *digest)
{
    effect_free(digest->effect);
    effect_list_free(&digest->files);
    free(digest->notes.items);
    map_clear(&digest->seen);
    map_clear(&digest->hosts);
    buffer_free(&digest->key);
    arena_free(&digest->arena);
}

/* Makes the timeline long enough for a time, and gives its bin. */
static size_t reach(struct digest *digest, int64_t time)
{
    if (digest->began < 0 || time < digest->began)
        return 0;
    digest->ended = time > digest->ended ? time : digest->ended;
    for (; (time - digest->began) / digest->bin_width >= DIGEST_BINS; digest->bin_width *= 2) {
        for (size_t bin = 1; bin < DIGEST_BINS; bin++) {
            for (size_t lane = 0; lane < LANES; lane++) {
                digest->bins[bin / 2][lane] += digest->bins[bin][lane];
                digest->bins[bin][lane] = 0;
            }
        }
    }
    return (size_t)((time - digest->began) / digest->bin_width);
}

static bool is_own(const struct record *record)
{
    enum builtin id = record->allow ? builtin_from_log(record->rule, record->source) : BUILTIN_NONE;
    return id == BUILTIN_OWN_SERVER || id == BUILTIN_OWN_SOCKET;
}

static enum note_kind kind_of(const struct record *record)
{
    if (!record->allow)
        return record->routine ? NOTE_ROUTINE : NOTE_REFUSED;
    if (record->op == RECORD_CONNECT)
        return record_succeeded(record) ? NOTE_REACHED : NOTE_UNREACHED;
    if (record->op == RECORD_BIND && record->port && !record->error)
        return NOTE_BOUND;
    return record->op == RECORD_RESOLVE ? NOTE_RESOLVED : NOTE_KINDS;
}

/* A note's key holds its strings, each with its NUL, in the order in which notes are shown. */
static void count_note(struct digest *digest, const struct record *record, enum note_kind kind,
                       int64_t time)
{
    struct buffer *key = &digest->key;
    buffer_truncate(key, 0);
    buffer_format(key, "%s%c%c", record->exe, 0, kind);
    if (is_own(record))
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
    struct note *note = map_insert(&digest->seen, key->data, key->length, sizeof(*note));
    if (!note->count)
        *note = (struct note){kind, .time = time};
    note->count++;
}

void digest_add(struct digest *digest, const struct record *record)
{
    int64_t time = record_time(record);
    size_t *lanes = digest->bins[reach(digest, time)];
    if (record->op == RECORD_EXIT) {
        digest->has_exit = true;
        digest->status = record->status;
        return;
    }
    if (record->op == RECORD_UNKNOWN && (record->allow || !record->verdict)) {
        digest->unknown_calls++;
        return;
    }
    lanes[!record->allow ? LANE_REFUSED : record_is_change(record) ? LANE_FILES : LANE_NETWORK]++;
    if (digest->effect)
        effect_apply(digest->effect, record);
    if (record->allow && record_is_probe(record))
        return;
    if (record->op == RECORD_CONNECT && record->allow && record->host)
        map_insert(&digest->hosts, record->host, strlen(record->host), 0);
    enum note_kind kind = kind_of(record);
    if (kind != NOTE_KINDS && !(record->allow && digest->only_refusals))
        count_note(digest, record, kind, time);
}

void digest_finish(struct digest *digest)
{
    if (digest->effect)
        effect_finish(digest->effect, &digest->files);
    effect_free(TAKE(digest->effect));
    MAP_FOREACH(pair, &digest->seen) {
        struct note note = *(struct note *)pair.value;
        note.program = pair.key;
        note.target = strchr(note.program, '\0') + 2; /* past the kind */
        note.op = strchr(note.target, '\0') + 1;
        note.rule = strchr(note.op, '\0') + 1;
        if (note.kind != NOTE_RESOLVED ||
            !map_find(&digest->hosts, note.target, strlen(note.target)))
            *ARRAY_ADD(digest->notes) = note;
    }
}

const char *digest_shorten(const struct digest *digest, const char *path, const char **prefix)
{
    *prefix = "";
    if (digest->cwd[1] && path_is_within(path, digest->cwd)) {
        const char *rest = path + strlen(digest->cwd);
        *prefix = *rest && rest[1] == '~' ? "./" : "";
        return *rest ? rest + 1 : ".";
    }
    const char *home = digest->home;
    if (!home || !home[1] || !path_is_within(path, home) || !path[strlen(home)])
        return path;
    *prefix = "~/";
    return path + strlen(home) + 1;
}
