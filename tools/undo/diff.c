/* `stile diff`: shows what undoable runs that were started in this folder changed. */
#include "tools/undo/diff.h"

#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "supervisor/core/options.h"
#include "supervisor/core/sink.h"
#include "supervisor/undo/check.h"
#include "supervisor/undo/contents.h"
#include "tools/cli/colour.h"
#include "tools/cli/commands.h"
#include "tools/cli/noise.h"
#include "tools/undo/changes.h"
#include "tools/undo/lines.h"
#include "tools/undo/selection.h"

#include <signal.h>

enum {
    MAX_SHOWN_SIZE = 1 << 20,
    VERB_WIDTH = 9,
};

enum region {
    REGION_PROJECT,
    REGION_GIT,
    REGION_ELSEWHERE,
};

struct diff_request {
    bool is_brief;
    bool shows_all;
};

static const struct option_spec specs[] = {
    {0, "--brief", NULL, "list the changes, without the text of files",
     OPTION_FLAG(struct diff_request, is_brief)},
    {'a', "--all", NULL, "do not fold caches and git's objects into one line",
     OPTION_FLAG(struct diff_request, shows_all)},
    {0},
};

static const char synopsis[] =
    "Usage: stile diff [--brief] [--all] [--from N] [PATH...]\n"
    "\n"
    "Lists what the last 'stile run --undoable' that was started in this folder made, changed,\n"
    "moved and deleted, and then shows how the text of each file differs from before the run.\n"
    "With --from it shows the net change since just before run N, and with paths only what is\n"
    "at or below them.\n";

static const char examples[] =
    "Examples:\n"
    "  stile run --undoable -- ./refactor.sh\n"
    "  stile diff | less\n"
    "  stile diff --brief --from 12 src\n"
    "\n"
    "The exit status is 1 if there is no such run or it has not ended.\n";

struct diff_output {
    struct inventory *inventory;
    struct buffer *out;
    bool coloured;
    bool shows_all;
    const struct undo_paths *chosen;
    const struct policy *policy; /* whose hidden files get no text; or NULL */
    ARRAY(const struct difference *) shown;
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

/* A file that had other names may have been hidden under one of them. */
static bool was_hidden(const struct policy *policy, const struct undo_node *node)
{
    AUTO_FREE char *path = node && node->origin ? journal_path(node->origin) : NULL;
    return path &&
           (node->before.st_nlink > 1 || !policy_check_path(policy, ACCESS_READ, path).allow);
}

/* A kept diff is an ordinary file, which a later run may read. */
static bool is_hidden(const struct policy *policy, const struct difference *difference)
{
    return policy && (!policy_check_path(policy, ACCESS_READ, difference->path).allow ||
                      was_hidden(policy, difference->before) ||
                      (difference->after && was_hidden(policy, difference->after->node)));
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
    const char *obstacle = is_hidden(view->policy, difference) ? "Hidden" : NULL;
    if (!obstacle && before)
        obstacle = read_text(difference_open_before(view->inventory, difference), &old);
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

static bool is_chosen(const struct diff_output *view, const char *path)
{
    for (size_t i = 0; path && i < view->chosen->count; i++)
        if (path_is_within(path, view->chosen->items[i]))
            return true;
    return !view->chosen->count;
}

/* The length of the folder that a difference is folded into, or 0. A chosen path is not folded. */
static size_t folded_length(const struct diff_output *view, const struct difference *difference)
{
    const char *cwd = view->inventory->journal->cwd;
    if (view->shows_all ||
        (difference->moved_from && !noise_folder_length(difference->moved_from, cwd)))
        return 0;
    size_t length = noise_folder_length(difference->path, cwd);
    for (size_t i = 0; i < view->chosen->count; i++)
        if (strlen(view->chosen->items[i]) >= length &&
            path_is_within(difference->path, view->chosen->items[i]))
            return 0;
    return length;
}

static enum region region_of(const struct diff_output *view, const char *path)
{
    const char *cwd = view->inventory->journal->cwd;
    if (!path_is_within(path, cwd))
        return REGION_ELSEWHERE;
    return strstr(path + strlen(cwd), "/.git/") ? REGION_GIT : REGION_PROJECT;
}

/* Lists each region in turn, and then a line for each folded folder. */
static void add_list(struct diff_output *view, const struct differences *found)
{
    AUTO_MAP struct map folded = {0};
    for (enum region region = 0; region <= REGION_ELSEWHERE; region++) {
        for (size_t i = 0; i < found->list.count; i++) {
            const struct difference *difference = &found->list.items[i];
            if (region_of(view, difference->path) != region ||
                !(is_chosen(view, difference->path) || is_chosen(view, difference->moved_from)))
                continue;
            size_t length = folded_length(view, difference);
            if (length) {
                ++*(size_t *)map_insert(&folded, difference->path, length, sizeof(size_t));
                continue;
            }
            add_entry(view, difference);
            *ARRAY_ADD(view->shown) = difference; // NOLINT(bugprone-sizeof-expression)
        }
    }
    MAP_FOREACH(folder, &folded) {
        colour_add(view->out, view->coloured, COLOUR_DIM, "folded   ");
        add_path(view, folder.key, S_IFDIR);
        buffer_format(view->out, "  (%zu changed; --all lists each)\n", *(size_t *)folder.value);
    }
}

static void add_edit(const char *path, const char *what, void *context)
{
    const struct diff_output *view = context;
    if (!is_chosen(view, path))
        return;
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

static int show(struct diff_output *view, const struct selection *selection, bool is_brief)
{
    AUTO_DIFFERENCES struct differences found = {0};
    AUTO_BUFFER struct buffer heading = {0};
    differences_find(&found, view->inventory);
    add_list(view, &found);
    buffer_add(&heading, view->out->length ? "Changes by the " : "Nothing was changed by the ");
    selection_describe(&heading, selection);
    check_later_edits(view->inventory, add_edit, view);
    int error = flush(&heading) ?: flush(view->out);
    for (size_t i = 0; error == 0 && !is_brief && i < view->shown.count; i++) {
        add_text(view, view->shown.items[i]);
        error = flush(view->out);
    }
    free(view->shown.items);
    return error;
}

int diff_write(struct inventory *inventory, const struct policy *policy, int fd)
{
    AUTO_DIFFERENCES struct differences found = {0};
    AUTO_BUFFER struct buffer out = {0};
    struct diff_output view = {inventory, &out, .shows_all = true,
                               .chosen = &(struct undo_paths){0}, .policy = policy};
    differences_find(&found, inventory);
    add_list(&view, &found);
    int error = sink_write(fd, &out);
    for (size_t i = 0; error == 0 && i < view.shown.count; i++) {
        buffer_truncate(&out, 0);
        add_text(&view, view.shown.items[i]);
        error = sink_write(fd, &out);
    }
    free(view.shown.items);
    if (error < 0)
        complain("--keep-diff: cannot write the diff: %s", strerror(-error));
    return error;
}

int command_diff(char **words)
{
    struct diff_request request = {0};
    AUTO_SELECTION struct selection selection = SELECTION_NONE;
    const struct option_group groups[] = {
        {"Options", specs, &request}, {"Which runs", selection_specs, &selection}, {0}};
    int status =
        selection_parse(&selection, &(struct usage){"diff", synopsis, examples, groups}, words);
    if (status != SELECTION_FOUND || (status = selection_find(&selection)) != SELECTION_FOUND)
        return status;
    /*
     * All is merged and the paths are picked afterwards, so that a move from elsewhere shows too.
     */
    struct undo_paths chosen = selection.span.chosen;
    selection.span.chosen.count = 0;
    if (run_span_open(&selection.span, selection.root) < 0)
        return RUN_STATUS_FAILED;
    /* A closed pipe must not kill us before the inventory has restored the modes it widened. */
    (void)signal(SIGPIPE, SIG_IGN);

    AUTO_BUFFER struct buffer out = {0};
    struct diff_output view = {&selection.span.past.inventory, &out,
                               colour_is_wanted(STDOUT_FILENO), request.shows_all, &chosen};
    int error = show(&view, &selection, request.is_brief);
    return error < 0 && error != -EPIPE ? RUN_STATUS_FAILED : 0;
}
