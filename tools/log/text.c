/* A run's activity for a terminal: by program, with large folders folded into one line. */
#include "policy/base/text.h"
#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "tools/cli/colour.h"
#include "tools/cli/noise.h"
#include "tools/log/views.h"
#include "tools/records/input.h"

enum {
    MAX_LINES = 16, /* for one kind of thing that one program did */
    MAX_COMMAND = 300,
    LABEL_WIDTH = 11,
};

struct log_printer {
    const struct activity *activity;
    bool coloured;
    bool shows_all; /* folds nothing */
    struct buffer out;
    int error;
    bool has_folded;
};

/* Changes of one kind, in the order of their paths. */
struct change_range {
    const struct effect_change **items;
    size_t count;
};

/* What one program did. */
struct program_activity {
    ARRAY(const struct effect_change *)
    changes[2][EFFECT_DELETED + 1], flagged; /* the project's first */
    bool changes_project, changes_other;
    const struct activity_event *events;
    size_t event_count;
};

static void begin_line(struct log_printer *printer, const char *label, enum colour colour)
{
    buffer_add(&printer->out, "  ");
    colour_add(&printer->out, printer->coloured, colour, label);
    buffer_format(&printer->out, "%*s", LABEL_WIDTH - (int)strlen(label), "");
}

static void end_line(struct log_printer *printer)
{
    buffer_add_char(&printer->out, '\n');
    if (printer->error)
        buffer_truncate(&printer->out, 0);
    printer->error = printer->error ?: input_flush(&printer->out, false);
}

PRINTF_LIKE(2, 3) static void add_remark(struct log_printer *printer, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&text, format, arguments);
    va_end(arguments);
    buffer_add(&printer->out, "  ");
    colour_add(&printer->out, printer->coloured, COLOUR_DIM, buffer_text(&text));
}

static void add_path(struct log_printer *printer, const char *path, bool is_folder)
{
    const char *prefix;
    const char *rest = activity_shorten(printer->activity, path, &prefix);
    buffer_add(&printer->out, prefix);
    quote_printable(&printer->out, rest);
    buffer_add(&printer->out, is_folder && strcmp(path, "/") != 0 ? "/" : "");
}

static void begin_change(struct log_printer *printer, enum effect_kind kind)
{
    static const enum colour colours[] = {COLOUR_GREEN, COLOUR_YELLOW, COLOUR_CYAN, COLOUR_RED};
    begin_line(printer, effect_kind_name(kind), colours[kind]);
}

static void print_change(struct log_printer *printer, const struct effect_change *change)
{
    begin_change(printer, change->kind);
    if (change->from) {
        add_path(printer, change->from, change->is_folder);
        buffer_add(&printer->out, " -> ");
    }
    add_path(printer, change->path, change->is_folder);
    if (change->from && change->is_written)
        add_remark(printer, "(and changed)");
    else if (change->has_attributes && !change->is_written)
        add_remark(printer, change->from ? "(and its attributes)" : "(attributes)");
    if (change->replaces)
        add_remark(printer, "(in place of what was there)");
    end_line(printer);
}

static void print_rest(struct log_printer *printer, size_t count)
{
    printer->has_folded = true;
    buffer_format(&printer->out, "%*s", LABEL_WIDTH, "");
    add_remark(printer, "and %zu more", count);
    end_line(printer);
}

/* The length of the deepest folder that holds, or is, every path of a range; 0 for the root. */
static size_t common_length(struct change_range range)
{
    const char *first = range.items[0]->path;
    const char *last = range.items[range.count - 1]->path;
    size_t length = 0;
    for (size_t i = 0;; i++) {
        if ((!first[i] || first[i] == '/') && (!last[i] || last[i] == '/'))
            length = i;
        if (!first[i] || first[i] != last[i])
            return length;
    }
}

/* Splits off the changes that lie in the first entry of the common folder. */
static struct change_range take_branch(struct change_range *range, size_t common)
{
    const char *path = range->items[0]->path;
    size_t length = path[common] ? (size_t)(strchrnul(path + common + 1, '/') - path) : common;
    struct change_range branch = {range->items, 1};
    for (; length > common && branch.count < range->count; branch.count++) {
        const char *next = range->items[branch.count]->path;
        if (strncmp(next, path, length) != 0 || (next[length] && next[length] != '/'))
            break;
    }
    *range = (struct change_range){range->items + branch.count, range->count - branch.count};
    return branch;
}

static void print_folded(struct log_printer *printer, struct change_range range, size_t common)
{
    const struct effect_change *first = range.items[0];
    bool is_whole = !first->path[common];
    AUTO_FREE char *folder = must(strndup(first->path, common ?: 1));
    printer->has_folded = true;
    begin_change(printer, first->kind);
    add_path(printer, folder, true);
    add_remark(printer, is_whole ? "and %zu in it" : "%zu in it", range.count - is_whole);
    end_line(printer);
}

/* Prints a range in about `lines` lines, which it divides among the common folder's entries. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as MAX_LINES.
static void print_range(struct log_printer *printer, struct change_range range, size_t lines,
                        bool is_top)
{
    if (range.count <= lines || printer->shows_all) {
        for (size_t i = 0; i < range.count; i++)
            print_change(printer, range.items[i]);
        return;
    }
    size_t common = common_length(range);
    size_t branches = 0;
    size_t large = 0;
    for (struct change_range left = range; left.count; branches++)
        large += take_branch(&left, common).count > 1;
    bool holds_cwd = strncmp(range.items[0]->path, printer->activity->cwd, common) == 0 &&
                     strchr("/", printer->activity->cwd[common]);
    bool is_whole = !range.items[0]->path[common] && range.items[0]->kind != EFFECT_CHANGED;
    if (!holds_cwd && (branches > lines || (is_whole && !is_top))) {
        print_folded(printer, range, common);
        return;
    }
    /* The working directory is never folded, however few lines are left for it. */
    lines = holds_cwd && lines < MAX_LINES ? MAX_LINES : lines;
    size_t share = large && branches < lines ? 1 + (lines - branches) / large : 1;
    for (size_t shown = 0; range.count && shown < lines; shown++)
        print_range(printer, take_branch(&range, common), share, false);
    if (range.count)
        print_rest(printer, range.count);
}

static void print_event(struct log_printer *printer, const struct activity_event *event)
{
    bool is_refusal = event->kind >= ACTIVITY_REFUSED;
    begin_line(printer, is_refusal ? "refused" : activity_kind_names[event->kind],
               is_refusal ? COLOUR_RED : COLOUR_CYAN);
    AUTO_FREE char *text =
        is_refusal ? text_format("%s %s: %s", event->op, event->target, event->rule) : NULL;
    quote_printable(&printer->out, text ?: event->target);
    if (event->count > 1)
        add_remark(printer, "(%zu times)", event->count);
    if (event->kind == ACTIVITY_ROUTINE)
        add_remark(printer, "(routine)");
    end_line(printer);
}

static bool is_shown(const struct log_printer *printer, enum activity_kind kind)
{
    return kind != ACTIVITY_ROUTINE || printer->shows_all || printer->activity->only_refusals;
}

static void print_events(struct log_printer *printer, const struct program_activity *program)
{
    bool shows_all = printer->shows_all || printer->activity->only_refusals;
    for (enum activity_kind kind = 0; kind < ACTIVITY_KINDS; kind++) {
        size_t count = 0;
        for (size_t i = 0; is_shown(printer, kind) && i < program->event_count; i++) {
            if (program->events[i].kind == kind && (count++ < MAX_LINES || shows_all))
                print_event(printer, &program->events[i]);
        }
        if (count > MAX_LINES && !shows_all)
            print_rest(printer, count - MAX_LINES);
    }
}

static void print_program(struct log_printer *printer, const char *name,
                          struct program_activity *program)
{
    buffer_add_char(&printer->out, '\n');
    colour_add(&printer->out, printer->coloured, COLOUR_BOLD, *name ? name : "(unknown program)");
    end_line(printer);
    for (size_t place = 0; place < COUNT_OF(program->changes); place++) {
        for (enum effect_kind kind = 0; kind <= EFFECT_DELETED; kind++) {
            struct change_range range = {program->changes[place][kind].items,
                                         program->changes[place][kind].count};
            print_range(printer, range, MAX_LINES, true);
            free(range.items);
        }
    }
    size_t count = program->flagged.count;
    size_t shown = count > MAX_LINES && !printer->shows_all ? MAX_LINES : count;
    for (size_t i = 0; i < shown; i++) {
        begin_line(printer, "flagged", COLOUR_YELLOW);
        add_path(printer, program->flagged.items[i]->path, program->flagged.items[i]->is_folder);
        add_remark(printer, "(a protected name; read it before you use it)");
        end_line(printer);
    }
    if (shown < count)
        print_rest(printer, count - shown);
    free(program->flagged.items);
    print_events(printer, program);
}

static struct program_activity *find_program(struct map *programs, const char *name)
{
    return map_insert(programs, name, strlen(name), sizeof(struct program_activity));
}

/* The length of the cache, or of git's objects, that a change is folded into; or 0. */
static size_t noise_length(const struct log_printer *printer, const struct effect_change *change)
{
    const char *cwd = printer->activity->cwd;
    if (printer->shows_all || change->is_flagged ||
        (change->from && !noise_folder_length(change->from, cwd)))
        return 0;
    return noise_folder_length(change->path, cwd);
}

static void print_noise(struct log_printer *printer, const struct map *folders)
{
    if (folders->count)
        end_line(printer);
    MAP_FOREACH(folder, folders) {
        printer->has_folded = true;
        begin_line(printer, "folded", COLOUR_DIM);
        add_path(printer, folder.key, true);
        add_remark(printer, "(%zu changed)", *(size_t *)folder.value);
        end_line(printer);
    }
}

static void print_programs(struct log_printer *printer)
{
    const struct activity *activity = printer->activity;
    AUTO_MAP struct map programs = {0};
    AUTO_MAP struct map noise = {0};
    for (size_t i = 0; i < activity->files.changes.count; i++) {
        const struct effect_change *change = &activity->files.changes.items[i];
        size_t length = noise_length(printer, change);
        if (length) {
            ++*(size_t *)map_insert(&noise, change->path, length, sizeof(size_t));
            continue;
        }
        struct program_activity *program = find_program(&programs, change->program);
        bool is_project = path_is_within(change->path, activity->cwd);
        program->changes_project |= is_project;
        program->changes_other |= !is_project;
        // NOLINTBEGIN(bugprone-sizeof-expression): the items are pointers.
        *ARRAY_ADD(program->changes[!is_project][change->kind]) = change;
        if (change->is_flagged)
            *ARRAY_ADD(program->flagged) = change;
        // NOLINTEND(bugprone-sizeof-expression)
    }
    for (size_t i = 0; i < activity->events.count; i++) {
        const struct activity_event *event = &activity->events.items[i];
        if (!is_shown(printer, event->kind))
            continue;
        struct program_activity *program = find_program(&programs, event->program);
        program->events = program->events ?: event;
        program->event_count = (size_t)(event - program->events) + 1;
    }
    for (int is_last = 0; is_last <= 1; is_last++) {
        MAP_FOREACH(pair, &programs) {
            struct program_activity *program = pair.value;
            if ((program->changes_other && !program->changes_project) == is_last)
                print_program(printer, pair.key, program);
        }
    }
    print_noise(printer, &noise);
}

static void add_count(struct buffer *line, size_t count, const char *what)
{
    if (count)
        buffer_format(line, "%s%zu %s", line->length ? ", " : "", count, what);
}

static void print_totals(struct log_printer *printer)
{
    const struct activity *activity = printer->activity;
    size_t changes[EFFECT_DELETED + 1] = {0};
    size_t events[ACTIVITY_KINDS] = {0};
    size_t flagged = 0;
    size_t folded = 0;
    for (size_t i = 0; i < activity->files.changes.count; i++) {
        const struct effect_change *change = &activity->files.changes.items[i];
        ++*(noise_length(printer, change) ? &folded : &changes[change->kind]);
        flagged += change->is_flagged;
    }
    for (size_t i = 0; i < activity->events.count; i++)
        events[activity->events.items[i].kind]++;
    AUTO_BUFFER struct buffer line = {0};
    for (enum effect_kind kind = 0; kind <= EFFECT_DELETED; kind++)
        add_count(&line, changes[kind], effect_kind_name(kind));
    add_count(&line, folded, "folded");
    if (!line.length && !printer->activity->only_refusals)
        buffer_add(&line, "no file changed");
    add_count(&line, flagged, "flagged");
    add_count(&line, events[ACTIVITY_REFUSED], "refused");
    if (!events[ACTIVITY_REFUSED])
        buffer_format(&line, "%s%s", line.length ? ", " : "",
                      activity->watches_reads ? "nothing refused" : "no refusal logged");
    if (!activity->watches_reads)
        buffer_add(&line, " (refused reads may be missing)");
    add_count(&line, events[ACTIVITY_ROUTINE], "routine (see --denied)");
    add_count(&line, activity->unknown_calls, "that only a newer stile can show");
    buffer_format(&printer->out, "\n%s%s\n", line.data,
                  printer->has_folded ? "; --all lists each" : "");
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
    end_line(printer);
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
