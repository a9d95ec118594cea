/* A run's digest for a terminal: by program, with large folders folded into one line. */
#include "policy/base/text.h"
#include "policy/base/quote.h"
#include "tools/cli/colour.h"
#include "tools/log/views.h"
#include "tools/records/input.h"

enum {
    MAX_LINES = 16, /* for one kind of thing that one program did */
    MAX_COMMAND = 300,
    LABEL_WIDTH = 11,
};

struct printer {
    const struct digest *digest;
    bool coloured;
    bool shows_all; /* folds nothing */
    struct buffer out;
    int error;
    bool has_folded;
};

/* Changes of one kind, in the order of their paths. */
struct span {
    const struct effect_change **items;
    size_t count;
};

/* What one program did. */
struct deeds {
    ARRAY(const struct effect_change *) changes[EFFECT_DELETED + 1], flagged;
    const struct note *notes;
    size_t note_count;
};

static void begin_line(struct printer *printer, const char *label, enum colour colour)
{
    buffer_add(&printer->out, "  ");
    colour_add(&printer->out, printer->coloured, colour, label);
    buffer_format(&printer->out, "%*s", LABEL_WIDTH - (int)strlen(label), "");
}

static void end_line(struct printer *printer)
{
    buffer_add_char(&printer->out, '\n');
    if (printer->error)
        buffer_truncate(&printer->out, 0);
    printer->error = printer->error ?: input_flush(&printer->out, false);
}

PRINTF_LIKE(2, 3) static void add_remark(struct printer *printer, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&text, format, arguments);
    va_end(arguments);
    buffer_add(&printer->out, "  ");
    colour_add(&printer->out, printer->coloured, COLOUR_DIM, buffer_text(&text));
}

static void add_path(struct printer *printer, const char *path, bool is_folder)
{
    const char *prefix;
    const char *rest = digest_shorten(printer->digest, path, &prefix);
    buffer_add(&printer->out, prefix);
    quote_printable(&printer->out, rest);
    buffer_add(&printer->out, is_folder && strcmp(path, "/") != 0 ? "/" : "");
}

static void begin_change(struct printer *printer, enum effect_kind kind)
{
    static const enum colour colours[] = {COLOUR_GREEN, COLOUR_YELLOW, COLOUR_CYAN, COLOUR_RED};
    begin_line(printer, effect_kind_name(kind), colours[kind]);
}

static void print_change(struct printer *printer, const struct effect_change *change)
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

static void print_rest(struct printer *printer, size_t count)
{
    printer->has_folded = true;
    buffer_format(&printer->out, "%*s", LABEL_WIDTH, "");
    add_remark(printer, "and %zu more", count);
    end_line(printer);
}

/* The length of the deepest folder that holds, or is, every path of a span; 0 for the root. */
static size_t common_length(struct span span)
{
    const char *first = span.items[0]->path;
    const char *last = span.items[span.count - 1]->path;
    size_t length = 0;
    for (size_t i = 0;; i++) {
        if ((!first[i] || first[i] == '/') && (!last[i] || last[i] == '/'))
            length = i;
        if (!first[i] || first[i] != last[i])
            return length;
    }
}

/* Takes from a span the changes at and below its first entry in their common folder. */
static struct span take_branch(struct span *span, size_t common)
{
    const char *path = span->items[0]->path;
    size_t length = path[common] ? (size_t)(strchrnul(path + common + 1, '/') - path) : common;
    struct span branch = {span->items, 1};
    for (; length > common && branch.count < span->count; branch.count++) {
        const char *next = span->items[branch.count]->path;
        if (strncmp(next, path, length) != 0 || (next[length] && next[length] != '/'))
            break;
    }
    *span = (struct span){span->items + branch.count, span->count - branch.count};
    return branch;
}

static void print_folded(struct printer *printer, struct span span, size_t common)
{
    const struct effect_change *first = span.items[0];
    bool is_whole = !first->path[common];
    AUTO_FREE char *folder = must(strndup(first->path, common ?: 1));
    printer->has_folded = true;
    begin_change(printer, first->kind);
    add_path(printer, folder, true);
    add_remark(printer, is_whole ? "and %zu in it" : "%zu in it", span.count - is_whole);
    end_line(printer);
}

/* Shares some lines out among the entries of the common folder. Each level leaves fewer. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as MAX_LINES.
static void print_span(struct printer *printer, struct span span, size_t lines, bool is_top)
{
    if (span.count <= lines || printer->shows_all) {
        for (size_t i = 0; i < span.count; i++)
            print_change(printer, span.items[i]);
        return;
    }
    size_t common = common_length(span);
    size_t branches = 0;
    size_t large = 0;
    for (struct span left = span; left.count; branches++)
        large += take_branch(&left, common).count > 1;
    bool holds_cwd = strncmp(span.items[0]->path, printer->digest->cwd, common) == 0 &&
                     strchr("/", printer->digest->cwd[common]);
    bool is_whole = !span.items[0]->path[common] && span.items[0]->kind != EFFECT_CHANGED;
    if (!holds_cwd && (branches > lines || (is_whole && !is_top))) {
        print_folded(printer, span, common);
        return;
    }
    /* The working directory is never folded, however few lines are left for it. */
    lines = holds_cwd && lines < MAX_LINES ? MAX_LINES : lines;
    size_t share = large && branches < lines ? 1 + (lines - branches) / large : 1;
    for (size_t shown = 0; span.count && shown < lines; shown++)
        print_span(printer, take_branch(&span, common), share, false);
    if (span.count)
        print_rest(printer, span.count);
}

static void print_note(struct printer *printer, const struct note *note)
{
    bool is_refusal = note->kind >= NOTE_REFUSED;
    begin_line(printer, is_refusal ? "refused" : digest_note_names[note->kind],
               is_refusal ? COLOUR_RED : COLOUR_CYAN);
    AUTO_FREE char *text =
        is_refusal ? text_format("%s %s: %s", note->op, note->target, note->rule) : NULL;
    quote_printable(&printer->out, text ?: note->target);
    if (note->count > 1)
        add_remark(printer, "(%zu times)", note->count);
    if (note->kind == NOTE_ROUTINE)
        add_remark(printer, "(routine)");
    end_line(printer);
}

static bool is_shown(const struct printer *printer, enum note_kind kind)
{
    return kind != NOTE_ROUTINE || printer->shows_all || printer->digest->only_refusals;
}

static void print_notes(struct printer *printer, const struct deeds *deeds)
{
    bool shows_all = printer->shows_all || printer->digest->only_refusals;
    for (enum note_kind kind = 0; kind < NOTE_KINDS; kind++) {
        size_t count = 0;
        for (size_t i = 0; is_shown(printer, kind) && i < deeds->note_count; i++) {
            if (deeds->notes[i].kind == kind && (count++ < MAX_LINES || shows_all))
                print_note(printer, &deeds->notes[i]);
        }
        if (count > MAX_LINES && !shows_all)
            print_rest(printer, count - MAX_LINES);
    }
}

static void print_program(struct printer *printer, const char *name, struct deeds *deeds)
{
    buffer_add_char(&printer->out, '\n');
    colour_add(&printer->out, printer->coloured, COLOUR_BOLD, *name ? name : "(unknown program)");
    end_line(printer);
    for (size_t i = 0; i < COUNT_OF(deeds->changes); i++) {
        struct span span = {deeds->changes[i].items, deeds->changes[i].count};
        print_span(printer, span, MAX_LINES, true);
        free(span.items);
    }
    size_t count = deeds->flagged.count;
    size_t shown = count > MAX_LINES && !printer->shows_all ? MAX_LINES : count;
    for (size_t i = 0; i < shown; i++) {
        begin_line(printer, "flagged", COLOUR_YELLOW);
        add_path(printer, deeds->flagged.items[i]->path, deeds->flagged.items[i]->is_folder);
        add_remark(printer, "(a protected name; read it before you use it)");
        end_line(printer);
    }
    if (shown < count)
        print_rest(printer, count - shown);
    free(deeds->flagged.items);
    print_notes(printer, deeds);
}

static struct deeds *deeds_of(struct map *programs, const char *program)
{
    return map_insert(programs, program, strlen(program), sizeof(struct deeds));
}

static void print_programs(struct printer *printer)
{
    const struct digest *digest = printer->digest;
    AUTO_MAP struct map programs = {0};
    for (size_t i = 0; i < digest->files.changes.count; i++) {
        const struct effect_change *change = &digest->files.changes.items[i];
        struct deeds *deeds = deeds_of(&programs, change->program);
        // NOLINTBEGIN(bugprone-sizeof-expression): the items are pointers.
        *ARRAY_ADD(deeds->changes[change->kind]) = change;
        if (change->is_flagged)
            *ARRAY_ADD(deeds->flagged) = change;
        // NOLINTEND(bugprone-sizeof-expression)
    }
    for (size_t i = 0; i < digest->notes.count; i++) {
        const struct note *note = &digest->notes.items[i];
        if (!is_shown(printer, note->kind))
            continue;
        struct deeds *deeds = deeds_of(&programs, note->program);
        deeds->notes = deeds->notes ?: note;
        deeds->note_count = (size_t)(note - deeds->notes) + 1;
    }
    MAP_FOREACH(pair, &programs)
        print_program(printer, pair.key, pair.value);
}

static void add_count(struct buffer *line, size_t count, const char *what)
{
    if (count)
        buffer_format(line, "%s%zu %s", line->length ? ", " : "", count, what);
}

static void print_totals(struct printer *printer)
{
    const struct digest *digest = printer->digest;
    size_t changes[EFFECT_DELETED + 1] = {0};
    size_t notes[NOTE_KINDS] = {0};
    size_t flagged = 0;
    for (size_t i = 0; i < digest->files.changes.count; i++) {
        changes[digest->files.changes.items[i].kind]++;
        flagged += digest->files.changes.items[i].is_flagged;
    }
    for (size_t i = 0; i < digest->notes.count; i++)
        notes[digest->notes.items[i].kind]++;
    AUTO_BUFFER struct buffer line = {0};
    for (enum effect_kind kind = 0; kind <= EFFECT_DELETED; kind++)
        add_count(&line, changes[kind], effect_kind_name(kind));
    if (!line.length && !printer->digest->only_refusals)
        buffer_add(&line, "no file changed");
    add_count(&line, flagged, "flagged");
    add_count(&line, notes[NOTE_REFUSED], "refused");
    if (!notes[NOTE_REFUSED])
        buffer_format(&line, "%s%s", line.length ? ", " : "",
                      digest->watches_reads ? "nothing refused" : "no refusal logged");
    if (!digest->watches_reads)
        buffer_add(&line, " (refused reads may be missing)");
    add_count(&line, notes[NOTE_ROUTINE], "routine (see --denied)");
    add_count(&line, digest->unknown_calls, "that only a newer stile can show");
    buffer_format(&printer->out, "\n%s%s\n", line.data,
                  printer->has_folded ? "; --all lists each" : "");
}

static void print_heading(struct printer *printer)
{
    const struct digest *digest = printer->digest;
    size_t length = strnlen(digest->command, printer->shows_all ? SIZE_MAX / 2 : MAX_COMMAND);
    while ((digest->command[length] & 0xc0) == 0x80)
        length++;
    AUTO_FREE char *command =
        text_format("$ %.*s%s", (int)length, digest->command, digest->command[length] ? "..." : "");
    colour_add(&printer->out, printer->coloured, COLOUR_BOLD, command);
    AUTO_BUFFER struct buffer line = {0};
    buffer_format(&line, "in %s", digest->cwd);
    if (digest->began >= 0)
        buffer_format(&line, ", %.10s %.8s UTC, %.1f s", digest->began_text,
                      digest->began_text + strlen("0000-00-00T"),
                      (double)(digest->ended - digest->began) / 1e6);
    if (digest->has_exit)
        buffer_format(&line, ", status %d", digest->status);
    else
        buffer_add(&line, ", with no end on record: still running, killed or cut off");
    buffer_add_char(&printer->out, '\n');
    quote_printable(&printer->out, line.data);
    end_line(printer);
}

int view_text(const struct digest *digest, size_t run, bool shows_all)
{
    struct printer printer = {digest, colour_is_wanted(STDOUT_FILENO), shows_all};
    buffer_add(&printer.out, run > 1 ? "\n" : "");
    print_heading(&printer);
    print_programs(&printer);
    print_totals(&printer);
    int error = printer.error ?: input_flush(&printer.out, true);
    buffer_free(&printer.out);
    return error;
}
