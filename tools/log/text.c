/* A run's activity for a terminal: the tree of its commands, with what each did below it. */
#include "policy/base/text.h"
#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "tools/log/lines.h"
#include "tools/log/outline.h"
#include "tools/log/views.h"
#include "tools/records/input.h"

enum {
    MAX_COMMAND = 300,
    MAX_INDENTS = 16,
};

/* What one command did; or one program, where the log does not tell the command. */
struct program_activity {
    ARRAY(const struct effect_change *)
    changes[2][EFFECT_DELETED + 1], flagged; /* the project's first */
    ARRAY(const struct activity_event *) events;
    bool changes_project, changes_other;
};

/* Both maps hold a struct program_activity. */
struct actors {
    struct outline_entry *outline;
    struct map commands; /* by number */
    struct map programs; /* by name */
};

static bool is_shown(const struct log_printer *printer, enum activity_kind kind)
{
    return kind != ACTIVITY_ROUTINE || printer->shows_all || printer->activity->only_refusals ||
           printer->activity->is_difference;
}

static void print_events(struct log_printer *printer, const struct program_activity *program)
{
    bool shows_all = printer->shows_all || printer->activity->only_refusals;
    for (enum activity_kind kind = 0; kind < ACTIVITY_KINDS; kind++) {
        size_t count = 0;
        for (size_t i = 0; is_shown(printer, kind) && i < program->events.count; i++) {
            if (program->events.items[i]->kind == kind && (count++ < LINES_MAX || shows_all))
                lines_print_event(printer, program->events.items[i]);
        }
        if (count > LINES_MAX && !shows_all)
            lines_print_rest(printer, count - LINES_MAX);
    }
}

/* Prints what a command or program did, and frees its lists. */
static void print_doings(struct log_printer *printer, struct program_activity *program)
{
    for (size_t place = 0; place < COUNT_OF(program->changes); place++) {
        for (enum effect_kind kind = 0; kind <= EFFECT_DELETED; kind++) {
            struct change_range range = {program->changes[place][kind].items,
                                         program->changes[place][kind].count};
            lines_print_changes(printer, range);
            free(range.items);
        }
    }
    size_t count = program->flagged.count;
    size_t shown = count > LINES_MAX && !printer->shows_all ? LINES_MAX : count;
    for (size_t i = 0; i < shown; i++) {
        lines_begin(printer, "flagged", COLOUR_YELLOW);
        lines_add_path(printer, program->flagged.items[i]->path,
                       program->flagged.items[i]->is_folder);
        lines_add_remark(printer, "(a protected name; read it before you use it)");
        lines_end(printer);
    }
    if (shown < count)
        lines_print_rest(printer, count - shown);
    free(program->flagged.items);
    print_events(printer, program);
    free(program->events.items);
}

static void print_program(struct log_printer *printer, const char *name,
                          struct program_activity *program)
{
    buffer_add_char(&printer->out, '\n');
    colour_add(&printer->out, printer->coloured, COLOUR_BOLD, *name ? name : "(unknown program)");
    lines_end(printer);
    print_doings(printer, program);
}

static void add_whereabouts(struct log_printer *printer, const struct logged_command *command)
{
    const struct activity *activity = printer->activity;
    if (printer->shows_all || activity_is_misnamed(activity, command)) {
        buffer_add(&printer->out, "  [");
        lines_add_path(printer, *command->program ? command->program : "unknown program", false);
        buffer_add_char(&printer->out, ']');
    }
    const char *above =
        command->parent ? activity->processes.commands.items[command->parent].cwd : activity->cwd;
    if (*command->cwd && strcmp(command->cwd, above) != 0) {
        buffer_add(&printer->out, "  in ");
        lines_add_path(printer, command->cwd, true);
    }
}

static void print_command(struct log_printer *printer, const struct logged_command *command,
                          uint32_t folded)
{
    AUTO_BUFFER struct buffer line = {0};
    bool is_new = printer->activity->is_difference && !command->is_context;
    printer->indent = 2 * (int)(command->depth > MAX_INDENTS ? MAX_INDENTS : command->depth - 1);
    buffer_format(&line, "%*s%s ", printer->indent, "", is_new ? "+" : "$");
    processes_add_line(&line, command, printer->shows_all ? SIZE_MAX : MAX_COMMAND);
    colour_add(&printer->out, printer->coloured, command->is_context ? COLOUR_DIM : COLOUR_BOLD,
               line.data);
    add_whereabouts(printer, command);
    if (command->depth > MAX_INDENTS + 1)
        lines_add_remark(printer, "(at depth %u)", command->depth);
    if (command->made)
        lines_add_remark(printer, command->is_gone ? "(written by this run, and gone at its end)"
                                                   : "(written by this run)");
    if (folded)
        lines_add_remark(printer, "(and %u more like it or below it)", folded);
    printer->has_folded |= folded > 0;
    lines_end(printer);
}

/* The heading has already named the command that most runs start with. */
static bool repeats_heading(const struct log_printer *printer, uint32_t number)
{
    const struct activity *activity = printer->activity;
    const struct logged_command *command = &activity->processes.commands.items[number];
    if (number != 1 || command->next_sibling || command->made || printer->shows_all ||
        (activity->is_difference && !command->is_context))
        return false;
    AUTO_BUFFER struct buffer line = {0};
    processes_add_line(&line, command, SIZE_MAX);
    return strcmp(buffer_text(&line), activity->command) == 0;
}

static void print_commands(struct log_printer *printer, const struct actors *actors)
{
    const struct process_tree *tree = &printer->activity->processes;
    bool has_begun = false;
    for (uint32_t number = 0; (number = processes_next(tree, number));) {
        if (!tree->commands.items[number].is_shown || actors->outline[number].host != number)
            continue;
        struct program_activity *doings = map_find(&actors->commands, &number, sizeof(number));
        bool has_line = !repeats_heading(printer, number);
        if (!has_begun && (has_line || doings))
            lines_end(printer);
        has_begun |= has_line || doings;
        if (has_line)
            print_command(printer, &tree->commands.items[number], actors->outline[number].folded);
        if (doings)
            print_doings(printer, doings);
    }
    printer->indent = 0;
}

static struct program_activity *find_actor(struct actors *actors, uint32_t command,
                                           const char *name)
{
    if (!command)
        return map_insert(&actors->programs, name, strlen(name), sizeof(struct program_activity));
    return map_insert(&actors->commands, &actors->outline[command].host, sizeof(command),
                      sizeof(struct program_activity));
}

static size_t noise_length(const struct log_printer *printer, const struct effect_change *change)
{
    return printer->shows_all ? 0 : activity_cache_length(printer->activity, change);
}

static void print_noise(struct log_printer *printer, const struct map *folders)
{
    if (folders->count)
        lines_end(printer);
    MAP_FOREACH(folder, folders) {
        printer->has_folded = true;
        lines_begin(printer, "folded", COLOUR_DIM);
        lines_add_path(printer, folder.key, true);
        lines_add_remark(printer, "(%zu changed)", *(size_t *)folder.value);
        lines_end(printer);
    }
}

static void print_programs(struct log_printer *printer)
{
    const struct activity *activity = printer->activity;
    struct actors actors = {outline_make(&activity->processes, printer->shows_all)};
    AUTO_MAP struct map noise = {0};
    for (size_t i = 0; i < activity->files.changes.count; i++) {
        const struct effect_change *change = &activity->files.changes.items[i];
        size_t length = noise_length(printer, change);
        if (length) {
            ++*(size_t *)map_insert(&noise, change->path, length, sizeof(size_t));
            continue;
        }
        struct program_activity *program = find_actor(&actors, change->command, change->program);
        bool is_project = path_is_within(change->path, activity->cwd);
        program->changes_project |= is_project;
        program->changes_other |= !is_project;
        // NOLINTBEGIN(bugprone-sizeof-expression): the items are pointers.
        *ARRAY_ADD(program->changes[!is_project][change->kind]) = change;
        if (change->is_flagged)
            *ARRAY_ADD(program->flagged) = change;
    }
    for (size_t i = 0; i < activity->events.count; i++) {
        const struct activity_event *event = &activity->events.items[i];
        if (is_shown(printer, event->kind)) {
            struct program_activity *program = find_actor(&actors, event->command, event->program);
            *ARRAY_ADD(program->events) = event;
        }
        // NOLINTEND(bugprone-sizeof-expression)
    }
    print_commands(printer, &actors);
    for (int is_last = 0; is_last <= 1; is_last++) {
        MAP_FOREACH(pair, &actors.programs) {
            struct program_activity *program = pair.value;
            if ((program->changes_other && !program->changes_project) == is_last)
                print_program(printer, pair.key, program);
        }
    }
    print_noise(printer, &noise);
    map_clear(&actors.commands);
    map_clear(&actors.programs);
    free(actors.outline);
}

static void add_count(struct buffer *line, size_t count, const char *what)
{
    if (count)
        buffer_format(line, "%s%zu %s", line->length ? ", " : "", count, what);
}

static void add_file_totals(struct buffer *line, const struct log_printer *printer)
{
    const struct activity *activity = printer->activity;
    size_t changes[EFFECT_DELETED + 1] = {0};
    size_t flagged = 0, folded = 0, started = 0, made = 0, gone = 0;
    for (size_t i = 0; i < activity->files.changes.count; i++) {
        const struct effect_change *change = &activity->files.changes.items[i];
        ++*(noise_length(printer, change) ? &folded : &changes[change->kind]);
        flagged += change->is_flagged;
    }
    for (size_t i = 1; i < activity->processes.commands.count; i++) {
        const struct logged_command *command = &activity->processes.commands.items[i];
        started += !command->is_context;
        made += !command->is_context && command->made;
        gone += !command->is_context && command->is_gone;
    }
    if (activity->is_difference)
        add_count(line, started, started == 1 ? "command" : "commands");
    for (enum effect_kind kind = 0; kind <= EFFECT_DELETED; kind++)
        add_count(line, changes[kind], effect_kind_name(kind));
    add_count(line, folded, "folded");
    add_count(line, made, "written and run");
    if (gone)
        buffer_format(line, " (%zu since deleted)", gone);
    if (!line->length && !activity->only_refusals && !activity->is_difference)
        buffer_add(line, activity->has_made_files ? "no lasting change" : "no file changed");
    add_count(line, flagged, "flagged");
}

static void print_totals(struct log_printer *printer)
{
    const struct activity *activity = printer->activity;
    size_t events[ACTIVITY_KINDS] = {0};
    for (size_t i = 0; i < activity->events.count; i++)
        events[activity->events.items[i].kind]++;
    AUTO_BUFFER struct buffer line = {0};
    add_file_totals(&line, printer);
    for (enum activity_kind kind = activity->is_difference ? 0 : ACTIVITY_REQUEST;
         kind <= ACTIVITY_REFUSED; kind++)
        add_count(&line, events[kind],
                  kind == ACTIVITY_REQUEST && events[kind] > 1 ? "requests"
                                                               : activity_kind_names[kind]);
    bool has_refusals = events[ACTIVITY_REFUSED] || events[ACTIVITY_ROUTINE];
    if (!has_refusals && !activity->is_difference)
        buffer_format(&line, "%s%s", line.length ? ", " : "",
                      activity->watches_reads ? "nothing refused" : "no refusal logged");
    if (!events[ACTIVITY_REFUSED])
        add_count(&line, events[ACTIVITY_ROUTINE], "refused as routine (see --denied)");
    bool is_empty = !line.length;
    if (!activity->watches_reads)
        buffer_add(&line, " (refused reads may be missing)");
    if (events[ACTIVITY_REFUSED])
        add_count(&line, events[ACTIVITY_ROUTINE], "routine (see --denied)");
    add_count(&line, activity->unknown_calls, "that only a newer stile can show");
    buffer_format(&printer->out, "\n%s%s%s\n",
                  !activity->is_difference ? ""
                  : is_empty               ? "nothing new"
                                           : "new: ",
                  buffer_text(&line), printer->has_folded ? "; --all lists each" : "");
}

static void print_heading(struct log_printer *printer)
{
    const struct activity *activity = printer->activity;
    size_t length = strnlen(activity->command, printer->shows_all ? SIZE_MAX / 2 : MAX_COMMAND);
    while ((activity->command[length] & 0xc0) == 0x80)
        length++;
    AUTO_FREE char *command = text_format("$ %.*s%s", (int)length, activity->command,
                                          activity->command[length] ? "..." : "");
    colour_add(&printer->out, printer->coloured, COLOUR_BOLD, command);
    AUTO_BUFFER struct buffer line = {0};
    buffer_format(&line, "in %s", activity->cwd);
    if (activity->began >= 0)
        buffer_format(&line, ", %.10s %.8s UTC, %.1f s", activity->began_text,
                      activity->began_text + strlen("0000-00-00T"),
                      (double)(activity->ended - activity->began) / 1e6);
    if (activity->has_exit)
        buffer_format(&line, ", status %d", activity->status);
    else
        buffer_add(&line, ", with no end on record: still running, killed or cut off");
    buffer_add_char(&printer->out, '\n');
    quote_printable(&printer->out, line.data);
    lines_end(printer);
    if (activity->has_gap)
        buffer_add(&printer->out, "records are missing or out of order\n");
    if (activity->is_scratch)
        buffer_add(&printer->out, "a scratch run: its changes were taken back at its end\n");
    if (activity->unrecorded)
        buffer_format(&printer->out, "%s\n", activity->unrecorded);
}

int view_text(const struct activity *activity, size_t run, bool shows_all)
{
    struct log_printer printer = {activity, colour_is_wanted(STDOUT_FILENO), shows_all};
    buffer_add(&printer.out, run > 1 ? "\n" : "");
    print_heading(&printer);
    print_programs(&printer);
    print_totals(&printer);
    int error = printer.error ?: input_flush(&printer.out, true);
    buffer_free(&printer.out);
    return error;
}
