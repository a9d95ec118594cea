/* `stile diff`: shows what the last undoable run that was started in this folder changed. */
#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "supervisor/core/options.h"
#include "supervisor/undo/check.h"
#include "supervisor/undo/contents.h"
#include "tools/cli/colour.h"
#include "tools/cli/commands.h"
#include "tools/undo/changes.h"
#include "tools/undo/last_run.h"
#include "tools/undo/lines.h"

#include <signal.h>

enum {
    MAX_SHOWN_SIZE = 1 << 20,
    VERB_WIDTH = 9,
};

static const struct option_spec specs[] = {
    {0, "--brief", NULL, "list the changes, without the text of files", last_run_note_switch},
    {0},
};

static const char synopsis[] =
    "Usage: stile diff [--brief]\n"
    "\n"
    "Lists what the last 'stile run --undoable' that was started in this folder made, changed,\n"
    "moved and deleted, and then shows how the text of each file differs from before the run.\n";

static const char examples[] =
    "Examples:\n"
    "  stile run --undoable -- ./refactor.sh\n"
    "  stile diff | less\n"
    "  stile diff --brief\n"
    "\n"
    "The exit status is 1 if there is no such run or it has not ended.\n";

struct diff_output {
    struct inventory *inventory;
    struct buffer *out;
    bool coloured;
};

/* Makes a path relative to the run's working directory, if it lies below that. */
static const char *shorten(const struct diff_output *view, const char *path)
{
    const char *cwd = view->inventory->journal->cwd;
    if (!cwd[0] || !cwd[1] || !path_is_within(path, cwd))
        return path;
    return path[strlen(cwd)] ? path + strlen(cwd) + 1 : ".";
}

static void add_path(const struct diff_output *view, const char *path, mode_t type)
{
    quote_printable(view->out, shorten(view, path));
    buffer_add(view->out, S_ISDIR(type) && path[1] ? "/" : "");
}

static void add_link_texts(const struct diff_output *view, const struct difference *difference,
                           struct buffer *notes)
{
    buffer_add(notes, ", link to ");
    if (difference->before && (difference->has_new_contents || !difference->after))
        buffer_format(notes, "%s%s", difference->before->link_text,
                      difference->after ? ", now to " : "");
    AUTO_FD int pin = difference->after ? inventory_pin(view->inventory, difference->after) : -1;
    if (pin >= 0)
        (void)contents_read_link(pin, notes);
}

static void add_comparison(const struct difference *difference, struct buffer *notes)
{
    const struct stat *before = &difference->before->before;
    const struct stat *after = &difference->after->status;
    if (difference->has_new_contents && S_ISREG(after->st_mode))
        buffer_add(notes, ", contents");
    if (before->st_mode != after->st_mode)
        buffer_format(notes, ", mode %o to %o", before->st_mode & ALLPERMS,
                      after->st_mode & ALLPERMS);
    if (before->st_uid != after->st_uid || before->st_gid != after->st_gid)
        buffer_format(notes, ", owner %u:%u to %u:%u", before->st_uid, before->st_gid,
                      after->st_uid, after->st_gid);
    if (difference->has_new_xattrs)
        buffer_add(notes, ", xattrs");
    if (!notes->length && !difference->moved_from)
        buffer_add(notes, ", times");
}

static void add_entry(const struct diff_output *view, const struct difference *difference)
{
    const struct item *after = difference->after;
    mode_t type = after ? after->status.st_mode : difference->before->before.st_mode;
    const char *verb = difference->moved_from ? "moved" : "changed";
    enum colour colour = COLOUR_YELLOW;
    AUTO_BUFFER struct buffer notes = {0};
    if (S_ISLNK(type))
        add_link_texts(view, difference, &notes);
    if (after && difference->before) {
        add_comparison(difference, &notes);
    } else {
        verb = after ? "made" : "deleted";
        colour = after ? COLOUR_GREEN : COLOUR_RED;
        AUTO_FREE char *linked = after && after->node ? journal_path(after->node->origin) : NULL;
        if (linked)
            buffer_format(&notes, ", hard link to %s", shorten(view, linked));
        else if (after && S_ISREG(type) && (type & (S_IXUSR | S_ISUID | S_ISGID)))
            buffer_format(&notes, ", mode %o", type & ALLPERMS);
    }

    colour_add(view->out, view->coloured, colour, verb);
    buffer_format(view->out, "%*s", VERB_WIDTH - (int)strlen(verb), "");
    if (difference->moved_from) {
        add_path(view, difference->moved_from, type);
        buffer_add(view->out, " -> ");
    }
    add_path(view, difference->path, type);
    AUTO_FREE char *remark = notes.length ? text_format("  (%s)", notes.data + strlen(", ")) : NULL;
    if (remark)
        colour_add(view->out, view->coloured, COLOUR_DIM, remark);
    buffer_add_char(view->out, '\n');
}

/* Reads and closes a file. Returns why it is not shown as text, or NULL. */
static const char *read_text(int file, struct buffer *text)
{
    AUTO_FD int fd = file;
    int error = fd < 0 ? fd : buffer_read_fd(text, fd, MAX_SHOWN_SIZE);
    if (error < 0)
        return error == -EFBIG ? "Large" : "Unreadable";
    return strlen(buffer_text(text)) != text->length ? "Binary" : NULL;
}

static void add_file_header(const struct diff_output *view, const char *start, const char *path,
                            bool exists)
{
    const char *name = shorten(view, path);
    AUTO_FREE char *line = exists ? text_format("%s/%s", start, name + (name[0] == '/'))
                                  : text_format("%.4s/dev/null", start);
    colour_add(view->out, view->coloured, COLOUR_BOLD, line);
    buffer_add_char(view->out, '\n');
}

static void add_text(const struct diff_output *view, const struct difference *difference)
{
    const struct stat *before = difference->before ? &difference->before->before : NULL;
    const struct stat *after = difference->after ? &difference->after->status : NULL;
    const struct stat *either = after ?: before;
    if (!either || !S_ISREG(either->st_mode) ||
        (before && after ? !difference->has_new_contents : either->st_size == 0))
        return;
    AUTO_BUFFER struct buffer old = {0};
    AUTO_BUFFER struct buffer new = {0};
    const char *obstacle =
        before ? read_text(difference_open_before(view->inventory, difference), &old) : NULL;
    if (!obstacle && after)
        obstacle = read_text(difference_open_item(view->inventory, difference->after), &new);

    buffer_add_char(view->out, '\n');
    if (obstacle) {
        buffer_format(view->out, "%s file ", obstacle);
        add_path(view, difference->path, S_IFREG);
        buffer_format(view->out, ": %lld bytes, now %lld\n",
                      before ? (long long)before->st_size : 0,
                      after ? (long long)after->st_size : 0);
        return;
    }
    add_file_header(view, "--- a", difference->moved_from ?: difference->path, before != NULL);
    add_file_header(view, "+++ b", difference->path, after != NULL);
    lines_add_hunks(view->out, view->coloured, &old, &new);
}

static void add_edit(const char *path, const char *what, void *context)
{
    const struct diff_output *view = context;
    colour_add(view->out, view->coloured, COLOUR_BOLD, "since    ");
    add_path(view, path, 0);
    buffer_format(view->out, "  (%s)\n", what);
}

static int flush(struct buffer *out)
{
    int error = buffer_write_fd(out, STDOUT_FILENO);
    if (error < 0 && error != -EPIPE)
        complain("cannot write to standard output: %s", strerror(-error));
    buffer_truncate(out, 0);
    return error;
}

int command_diff(char **words)
{
    bool is_brief = false;
    const struct option_group groups[] = {{"Options", specs, &is_brief}, {0}};
    AUTO_LAST_RUN struct last_run run = LAST_RUN_NONE;
    int status = last_run_find(&run, &(struct usage){"diff", synopsis, examples, groups}, words);
    if (status != LAST_RUN_FOUND)
        return status;
    if (past_run_open(&run.past, run.folder, run.root) < 0)
        return RUN_STATUS_FAILED;
    /* A closed pipe must not kill us before the inventory has restored the modes it widened. */
    (void)signal(SIGPIPE, SIG_IGN);

    AUTO_BUFFER struct buffer out = {0};
    struct diff_output view = {&run.past.inventory, &out, colour_is_wanted(STDOUT_FILENO)};
    AUTO_DIFFERENCES struct differences found = {0};
    differences_find(&found, view.inventory);
    buffer_add(&out, found.list.count ? "Changes by the " : "Nothing was changed by the ");
    last_run_describe(&out, &run.past.journal);
    for (size_t i = 0; i < found.list.count; i++)
        add_entry(&view, &found.list.items[i]);
    check_later_edits(view.inventory, add_edit, &view);
    int error = flush(&out);
    for (size_t i = 0; error == 0 && !is_brief && i < found.list.count; i++) {
        add_text(&view, &found.list.items[i]);
        error = flush(&out);
    }
    return error < 0 && error != -EPIPE ? RUN_STATUS_FAILED : 0;
}
