#include "tools/undo/selection.h"

#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "supervisor/core/options.h"
#include "supervisor/undo/about.h"
#include "tools/cli/folders.h"
#include "tools/cli/project.h"

#include <fcntl.h>

enum {
    MAX_DIGITS = 9,
};

void selection_free(struct selection *selection)
{
    run_span_free(&selection->span);
    scope_close(&selection->root);
    undo_folder_release(&selection->undo_folder);
    free(selection->cwd);
    arena_free(&selection->arena);
}

static int note_from(void *target, const struct option_spec *spec, const char *value)
{
    struct selection *selection = target;
    size_t digits = strspn(value, "0123456789");
    selection->span.first = (uint32_t)strtoul(value, NULL, 10);
    if (selection->span.first && !value[digits] && digits <= MAX_DIGITS)
        return 0;
    complain("%s takes the number of a run in 'stile history', not \"%s\"", spec->name, value);
    return -EINVAL;
}

const struct option_spec selection_specs[] = {
    {0, "--from", "N", "take run N of 'stile history' and all later ones, not just the last",
     note_from},
    {0},
};

/* Follows symlinks in the folders that exist, as the run did, but not in the last name. */
static void choose(struct selection *selection, const char *text)
{
    AUTO_BUFFER struct buffer path = {0};
    buffer_add(&path, text[0] == '/' ? "/" : selection->cwd);
    while (*(text += strspn(text, "/"))) {
        size_t length = strcspn(text, "/");
        AUTO_FREE char *real = realpath(path.data, NULL);
        if (real) {
            buffer_truncate(&path, 0);
            buffer_add(&path, real);
        }
        if (length == 2 && text_starts_with(text, ".."))
            path_pop(&path);
        else if (length > 1 || text[0] != '.')
            path_push(&path, text, length);
        text += length;
    }
    *ARRAY_ADD(selection->span.chosen) = arena_string(&selection->arena, path.data);
}

int selection_parse(struct selection *selection, const struct usage *usage, char **words)
{
    if (!(selection->cwd = getcwd(NULL, 0))) {
        complain("cannot find the working directory: %s", strerror(errno));
        return RUN_STATUS_FAILED;
    }
    for (bool has_options = true; *words;) {
        char **start = words;
        int result = has_options ? options_parse(usage, &words) : 0;
        if (result != 0)
            return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
        has_options &= words == start || strcmp(words[-1], "--") != 0;
        if (*words && !**words) {
            complain("an empty word is not a path");
            return RUN_STATUS_FAILED;
        }
        if (*words)
            choose(selection, *words++);
    }
    return SELECTION_FOUND;
}

/* Below a repository's top, takes the top's history if that is newer than the folder's own. */
static void choose_history(struct selection *selection, const char *state)
{
    AUTO_FREE char *top = project_find(selection->cwd, false);
    if (undo_folder_last_change(state, top) <= undo_folder_last_change(state, selection->cwd))
        return;
    free(selection->cwd);
    selection->cwd = TAKE(top);
}

int selection_open_history(struct selection *selection, enum undo_folder_use use)
{
    struct undo_folder *folder = &selection->undo_folder;
    AUTO_FREE char *state = folders_state();
    if (state)
        choose_history(selection, state);
    int error = state ? undo_folder_take(folder, state, selection->cwd, use) : -ENOENT;
    selection->span.undo_folder = folder;
    selection->last = folder->last;
    if (error == 0 || error == -ENOENT)
        return SELECTION_FOUND;
    if (error == -EBUSY)
        complain("an undoable run, or an undo, is still under way in this folder");
    else
        complain("cannot open the undo store at %s: %s", folder->path, strerror(-error));
    return error == -EBUSY ? SELECTION_STATUS_REFUSED : RUN_STATUS_FAILED;
}

static bool is_background(const struct undo_folder *folder, uint32_t number)
{
    struct about about = {0};
    AUTO_FD int run = undo_folder_open_run(folder, number);
    about_read(&about, run);
    buffer_free(&about.words);
    return about.is_background;
}

/* The last command, with what a session's processes have changed after it. */
static int find_last(struct selection *selection)
{
    const struct undo_folder *folder = &selection->undo_folder;
    uint32_t number = folder->last;
    while (number > folder->first && number > folder->closed && is_background(folder, number))
        number--;
    selection->span.first = number;
    if (number >= folder->first && number > folder->closed)
        return SELECTION_FOUND;
    bool has_runs = folder->last >= folder->first;
    const char *hint = has_runs ? "; --from reaches the earlier ones in 'stile history'" : "";
    if (folder->marker && undo_folder_was_undone(folder)) {
        complain("the last undoable run in this folder has been undone already%s", hint);
        return 0;
    }
    if (has_runs)
        complain("the last undoable run in this folder has been forgotten%s", hint);
    else
        complain("no undoable run was started in %s; 'stile run --undoable' starts one",
                 selection->cwd);
    return SELECTION_STATUS_REFUSED;
}

static int check_from(const struct selection *selection)
{
    const struct undo_folder *folder = &selection->undo_folder;
    uint32_t number = selection->span.first;
    char size[TEXT_SIZE_ROOM];
    if (number >= folder->first && number <= folder->last)
        return SELECTION_FOUND;
    if (number < folder->first)
        complain("run %u was discarded when the history met its cap of %d runs or %s; the oldest "
                 "is now %u",
                 number, UNDO_FOLDER_MAX_RUNS, text_size(UNDO_FOLDER_MAX_BYTES, size),
                 folder->first);
    else
        complain("there is no run %u in %s; 'stile history' lists them", number, selection->cwd);
    return SELECTION_STATUS_REFUSED;
}

/* An undo that was cut short is finished by the same command line, or by a plain one. */
static bool asks_for(const struct run_span *asked, const struct run_span *unfinished)
{
    bool is_same = (!asked->first || asked->first == unfinished->first) &&
                   asked->chosen.count == unfinished->chosen.count;
    for (size_t i = 0; is_same && i < asked->chosen.count; i++)
        is_same = strcmp(asked->chosen.items[i], unfinished->chosen.items[i]) == 0;
    return is_same || (!asked->first && !asked->chosen.count);
}

int selection_find(struct selection *selection)
{
    int status = selection_open_history(selection, UNDO_FOLDER_TO_CHANGE);
    if (status != SELECTION_FOUND)
        return status;
    selection->root = open("/", O_PATH | O_CLOEXEC);
    CLEANUP(run_span_free) struct run_span unfinished = RUN_SPAN_NONE;
    unfinished.undo_folder = &selection->undo_folder;
    if (selection->undo_folder.fd < 0 || !run_span_find_unfinished(&unfinished, &selection->arena))
        return selection->span.first ? check_from(selection) : find_last(selection);
    struct run_span asked = selection->span;
    selection->span = unfinished;
    unfinished = asked;
    if (asks_for(&asked, &selection->span))
        return SELECTION_FOUND;
    complain("an undo in this folder is not finished; 'stile undo' tries again, and "
             "'stile undo --forget' gives it up");
    return SELECTION_STATUS_REFUSED;
}

void selection_add_time(struct buffer *out, const struct journal *journal)
{
    char text[sizeof("2000-01-01 00:00:00")] = "";
    time_t started = (time_t)(journal->started / 1000000000);
    struct tm parts;
    if (localtime_r(&started, &parts))
        (void)strftime(text, sizeof(text), "%F %T", &parts);
    buffer_add(out, text);
}

void selection_describe(struct buffer *out, const struct selection *selection)
{
    const struct run_span *span = &selection->span;
    if (span->first < selection->last)
        buffer_format(out, "runs %u to %u, the first of ", span->first, selection->last);
    else
        buffer_add(out, "run of ");
    selection_add_time(out, &span->past.journal);
    buffer_add(out, ": ");
    quote_printable(out, span->past.journal.command);
    buffer_add_char(out, '\n');
}
