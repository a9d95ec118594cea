#include "tools/log/lines.h"

#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "tools/records/input.h"

enum {
    LABEL_WIDTH = 11,
};

void lines_begin(struct log_printer *printer, const char *label, enum colour colour)
{
    buffer_format(&printer->out, "%*s", printer->indent + 2, "");
    colour_add(&printer->out, printer->coloured, colour, label);
    buffer_format(&printer->out, "%*s", LABEL_WIDTH - (int)strlen(label), "");
}

void lines_end(struct log_printer *printer)
{
    buffer_add_char(&printer->out, '\n');
    if (printer->error)
        buffer_truncate(&printer->out, 0);
    printer->error = printer->error ?: input_flush(&printer->out, false);
}

void lines_add_remark(struct log_printer *printer, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&text, format, arguments);
    va_end(arguments);
    buffer_add(&printer->out, "  ");
    colour_add(&printer->out, printer->coloured, COLOUR_DIM, buffer_text(&text));
}

void lines_add_path(struct log_printer *printer, const char *path, bool is_folder)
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
    lines_begin(printer, effect_kind_name(kind), colours[kind]);
}

/* Every file has a mode, so that is shown only for a program, if it was set, or with --all. */
static void add_facts(struct log_printer *printer, const struct effect_change *change)
{
    const struct effect_facts *facts = &change->facts;
    char size[TEXT_SIZE_ROOM];
    if (facts->points_to) {
        AUTO_BUFFER struct buffer target = {0};
        quote_printable(&target, facts->points_to);
        lines_add_remark(printer, "(link to %s)", buffer_text(&target));
    }
    bool is_program = !change->is_folder && (facts->mode & S_IXUSR);
    if (facts->has_mode &&
        (printer->shows_all || change->has_attributes || !facts->has_size || is_program))
        lines_add_remark(printer, "(mode %04o)", facts->mode);
    if (facts->has_size && printer->shows_all)
        lines_add_remark(printer, "(%s)", text_size(facts->size, size));
    if (facts->sha256 && printer->shows_all)
        quote_between(&printer->out, "  sha256:", facts->sha256, "");
}

static void print_change(struct log_printer *printer, const struct effect_change *change)
{
    begin_change(printer, change->kind);
    if (change->from) {
        lines_add_path(printer, change->from, change->is_folder);
        buffer_add(&printer->out, " -> ");
    }
    lines_add_path(printer, change->path, change->is_folder);
    if (change->from && change->is_written)
        lines_add_remark(printer, "(and changed)");
    else if (change->has_attributes && !change->is_written)
        lines_add_remark(printer, change->from ? "(and its attributes)" : "(attributes)");
    if (change->replaces)
        lines_add_remark(printer, "(in place of what was there)");
    add_facts(printer, change);
    lines_end(printer);
}

void lines_print_rest(struct log_printer *printer, size_t count)
{
    printer->has_folded = true;
    buffer_format(&printer->out, "%*s", printer->indent + LABEL_WIDTH, "");
    lines_add_remark(printer, "and %zu more", count);
    lines_end(printer);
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
    lines_add_path(printer, folder, true);
    lines_add_remark(printer, is_whole ? "and %zu in it" : "%zu in it", range.count - is_whole);
    lines_end(printer);
}

/* Prints a range in about `lines` lines, which it divides among the common folder's entries. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as LINES_MAX.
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
    lines = holds_cwd && lines < LINES_MAX ? LINES_MAX : lines;
    size_t share = large && branches < lines ? 1 + (lines - branches) / large : 1;
    for (size_t shown = 0; range.count && shown < lines; shown++)
        print_range(printer, take_branch(&range, common), share, false);
    if (range.count)
        lines_print_rest(printer, range.count);
}

void lines_print_changes(struct log_printer *printer, struct change_range range)
{
    print_range(printer, range, LINES_MAX, true);
}

void lines_print_event(struct log_printer *printer, const struct activity_event *event)
{
    bool is_refusal = activity_is_refusal(event->kind);
    bool is_file = event->kind == ACTIVITY_READ || event->kind == ACTIVITY_REWROTE ||
                   event->kind == ACTIVITY_SETUID;
    lines_begin(printer, is_refusal ? "refused" : activity_kind_names[event->kind],
                is_refusal || event->kind == ACTIVITY_SETUID ? COLOUR_RED
                : is_file                                    ? COLOUR_YELLOW
                                                             : COLOUR_CYAN);
    AUTO_FREE char *text =
        is_refusal ? text_format("%s %s: %s", event->op, event->target, event->rule) : NULL;
    if (is_file)
        lines_add_path(printer, event->target, false);
    else
        quote_printable(&printer->out, text ?: event->target);
    if (*event->server_name)
        quote_between(&printer->out, " as ", event->server_name, "");
    if (event->kind == ACTIVITY_SETUID)
        lines_add_remark(printer, "(mode %04o: it runs with the rights of its %s)", event->mode,
                         event->mode & S_ISUID ? "owner" : "group");
    if (event->count > 1)
        lines_add_remark(printer, "(%zu times)", event->count);
    char sent[TEXT_SIZE_ROOM];
    char received[TEXT_SIZE_ROOM];
    if (event->has_bytes)
        lines_add_remark(printer, "(%s sent, %s received)", text_size(event->sent, sent),
                         text_size(event->received, received));
    if (event->kind == ACTIVITY_ROUTINE)
        lines_add_remark(printer, "(routine)");
    lines_end(printer);
}
