/* `stile history`: lists the undoable runs that are kept for this folder. */
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/quote.h"
#include "supervisor/core/options.h"
#include "supervisor/undo/about.h"
#include "supervisor/undo/chosen.h"
#include "tools/cli/commands.h"
#include "tools/cli/noise.h"
#include "tools/undo/selection.h"

enum count_kind {
    COUNT_MADE,
    COUNT_CHANGED,
    COUNT_MOVED,
    COUNT_DELETED,
    COUNT_FOLDED, /* any of those, in a cache or among git's objects */
    COUNT_KINDS,
};

static const char *const count_names[COUNT_KINDS] = {"made", "changed", "moved", "deleted",
                                                     "folded"};

struct listed_run {
    uint32_t number;
    struct past_run past;
    struct about about;
    size_t counts[COUNT_KINDS];
    bool is_readable;
};

struct history_request {
    bool as_json;
};

static const struct option_spec specs[] = {
    {0, "--json", NULL, "print one JSON object for each run",
     OPTION_FLAG(struct history_request, as_json)},
    {0},
};

static const char synopsis[] =
    "Usage: stile history [--json]\n"
    "\n"
    "Lists the undoable runs that are kept for this folder, oldest first: number, time, status,\n"
    "how many names each made, changed, moved and deleted, and its command. Changes to caches\n"
    "and to git's objects are left out of those counts.\n";

static const char examples[] = "Examples:\n"
                               "  stile history\n"
                               "  stile diff --from 12\n"
                               "  stile undo --from 12\n";

static void count(struct listed_run *run, enum count_kind kind, const char *path)
{
    run->counts[noise_folder_length(path, run->past.journal.cwd) ? COUNT_FOLDED : kind]++;
}

static const struct undo_slot *slot_of(const struct journal *journal, const struct end_entry *entry)
{
    const struct undo_node *folder = journal_node(journal, entry->parent->node);
    return folder ? journal_find_slot(journal, folder, entry->name) : NULL;
}

static bool differs(const struct undo_node *node, const struct end_entry *entry)
{
    struct end_entry before = end_state_entry_of(&node->before);
    return (node->marks & NODE_ALTERED) &&
           (before.mode != entry->mode || before.owner != entry->owner ||
            (!S_ISDIR(entry->mode) &&
             (before.size != entry->size || before.modified != entry->modified)));
}

static bool is_gone(const struct undo_node *node)
{
    return node && (!node->at_end || !node->at_end->parent);
}

/* Counts from what the run saved, so that later runs make no difference. */
static void count_changes(struct listed_run *run)
{
    static const struct undo_paths all = {0};
    const struct journal *journal = &run->past.journal;
    AUTO_MAP struct map replaced = {0};
    for (size_t i = 0; i < run->past.end_state.entries.count; i++) {
        const struct end_entry *entry = run->past.end_state.entries.items[i];
        if (!entry->parent || chosen_part_of_entry(&all, journal, entry) != CHOSEN_INSIDE)
            continue;
        const struct undo_node *node = journal_node(journal, entry->node);
        const struct undo_slot *slot = slot_of(journal, entry);
        const struct undo_node *former = slot ? slot->original : NULL;
        AUTO_FREE char *path = end_state_path(entry);
        if (!node && is_gone(former))
            map_insert(&replaced, &former->id, sizeof(former->id), 0);
        if (!node)
            count(run, is_gone(former) ? COUNT_CHANGED : COUNT_MADE, path);
        else if (node != former)
            count(run, node->has_left ? COUNT_MOVED : COUNT_MADE, path);
        else if (differs(node, entry))
            count(run, COUNT_CHANGED, path);
    }
    for (size_t i = 0; run->past.end_state.exists && i < journal->nodes.count; i++) {
        const struct undo_node *node = journal->nodes.items[i];
        if (!node->has_left || !is_gone(node) || (node->origin->marks & SLOT_REFILLED) ||
            map_find(&replaced, &node->id, sizeof(node->id)) ||
            chosen_part_of_slot(&all, journal, node->origin) != CHOSEN_INSIDE)
            continue;
        AUTO_FREE char *path = journal_path(node->origin);
        count(run, COUNT_DELETED, path);
    }
}

static void add_json(struct buffer *out, const struct listed_run *run)
{
    const struct journal *journal = &run->past.journal;
    const struct buffer *words = &run->about.words;
    char text[sizeof("2000-01-01T00:00:00Z")] = "";
    time_t started = (time_t)(journal->started / 1000000000);
    struct tm parts;
    bool has_time =
        started && gmtime_r(&started, &parts) && strftime(text, sizeof(text), "%FT%TZ", &parts);
    json_open(out, NULL, '{');
    json_put_number(out, "number", run->number);
    json_put_string(out, "time", has_time ? text : NULL);
    json_open(out, "argv", '[');
    for (size_t at = 0; at < words->length; at += strlen(words->data + at) + 1)
        json_put_string(out, NULL, words->data + at);
    if (!words->length && !run->about.is_background && journal->command)
        json_put_string(out, NULL, journal->command); /* all that an earlier release kept */
    json_close(out, ']');
    if (run->about.has_status)
        json_put_number(out, "status", run->about.status);
    else
        json_put_string(out, "status", NULL);
    for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++)
        json_put_number(out, count_names[kind], (int64_t)run->counts[kind]);
    json_put_flag_if_set(out, "background", run->about.is_background);
    json_put_flag_if_set(out, "unreadable", !run->is_readable);
    json_close(out, '}');
    buffer_add_char(out, '\n');
}

static void add_line(struct buffer *out, const struct listed_run *run)
{
    buffer_format(out, "%5u  ", run->number);
    if (!run->is_readable) {
        buffer_add(out, "(what was saved of it cannot be read)\n");
        return;
    }
    selection_add_time(out, &run->past.journal);
    if (run->about.has_status)
        buffer_format(out, " %7d", run->about.status);
    else
        buffer_format(out, " %7s", "-");
    for (enum count_kind kind = 0; kind < COUNT_FOLDED; kind++) {
        if (run->past.end_state.exists)
            buffer_format(out, " %7zu", run->counts[kind]);
        else
            buffer_format(out, " %7s", "-");
    }
    buffer_add(out, "  ");
    quote_printable(out, run->past.journal.command);
    buffer_add_char(out, '\n');
}

static void add_run(struct buffer *out, int folder, uint32_t number, bool as_json)
{
    struct listed_run run = {number, PAST_RUN_NONE};
    run.is_readable = folder >= 0 && journal_open(&run.past.journal, folder) == 0 &&
                      end_state_read(&run.past.end_state, &run.past.journal) == 0;
    about_read(&run.about, folder);
    if (run.is_readable)
        count_changes(&run);
    (as_json ? add_json : add_line)(out, &run);
    buffer_free(&run.about.words);
    past_run_free(&run.past);
}

int command_history(char **words)
{
    struct history_request request = {0};
    const struct option_group groups[] = {{"Options", specs, &request}, {0}};
    AUTO_SELECTION struct selection selection = SELECTION_NONE;
    int status =
        selection_parse(&selection, &(struct usage){"history", synopsis, examples, groups}, words);
    if (status == SELECTION_FOUND && selection.span.chosen.count) {
        complain("history takes no path; use it in the folder that the runs were started in");
        return RUN_STATUS_FAILED;
    }
    if (status != SELECTION_FOUND ||
        (status = selection_open_history(&selection, UNDO_FOLDER_TO_LIST)) != SELECTION_FOUND)
        return status;
    struct undo_folder *folder = &selection.undo_folder;
    if (folder->last < folder->first) {
        complain("no undoable run is kept for %s; 'stile run --undoable' starts one",
                 selection.cwd);
        return 0;
    }
    undo_folder_unlock(folder); /* a pager must not hold up the next run */
    AUTO_BUFFER struct buffer out = {0};
    if (!request.as_json)
        buffer_format(&out, "%5s  %-19s %7s %7s %7s %7s %7s  command\n", "run", "started", "status",
                      "made", "changed", "moved", "deleted");
    int error = 0;
    for (uint32_t number = folder->first; error == 0 && number <= folder->last; number++) {
        AUTO_FD int run = undo_folder_open_run(folder, number);
        add_run(&out, run, number, request.as_json);
        error = options_print(&out);
        buffer_truncate(&out, 0);
    }
    return error < 0 ? RUN_STATUS_FAILED : 0;
}
