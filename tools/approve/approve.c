/* `stile approve`: shows the versions that git was kept from checking out, and admits them. */
#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/checkout/store.h"
#include "supervisor/core/options.h"
#include "supervisor/fs/scan.h"
#include "tools/cli/colour.h"
#include "tools/cli/commands.h"
#include "tools/cli/folders.h"
#include "tools/cli/inside.h"
#include "tools/cli/options.h"
#include "tools/undo/lines.h"

#include <fcntl.h>
#include <stdio.h>

struct approve_request {
    bool yes;
};

static const struct option_spec specs[] = {
    {'y', "--yes", NULL, "approve without asking", OPTION_FLAG(struct approve_request, yes)},
    {0},
};

static const char synopsis[] =
    "Usage: stile approve [--yes]\n"
    "\n"
    "Shows the versions of protected files that git was last kept from checking out in this\n"
    "project, and asks whether to admit them. Git may then write exactly those bytes to those\n"
    "paths, in any run. It works only outside a run.\n";

static const char examples[] = "Examples:\n"
                               "  stile run -- git switch next\n"
                               "  stile approve\n"
                               "  stile run -- git switch next\n";

struct search {
    const char *cwd;
    bool is_top; /* of a repository, so runs in its subfolders count too */
    char *name;  /* of the newest record that was found */
    int64_t time;
    struct wanted wanted;
};

static int consider(const struct scan_item *item, void *context)
{
    struct search *search = context;
    AUTO_FREE char *project = NULL;
    AUTO_WANTED struct wanted wanted = {0};
    struct stat status;
    if (!text_starts_with(item->name, "wanted-") ||
        fstatat(item->parent, item->name, &status, 0) < 0)
        return SCAN_SKIP;
    int error = store_read_wanted(item->parent, item->name, &project, &wanted);
    if (project && !path_is_within(search->cwd, project) &&
        !(search->is_top && path_is_within(project, search->cwd)))
        return 0;
    int64_t time = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
    if (error < 0) {
        complain("cannot read the record %s: %s; run the git command again", item->name,
                 error == -EBADMSG ? "it is damaged" : strerror(-error));
    } else if (!search->name || time > search->time) {
        struct wanted older = search->wanted;
        search->wanted = wanted;
        wanted = older;
        free(search->name);
        search->name = copy_string(item->name);
        search->time = time;
    }
    return 0;
}

static const char *kind_name(enum version_kind kind)
{
    return kind == VERSION_ABSENT    ? "nothing"
           : kind == VERSION_SYMLINK ? "a symlink"
           : kind == VERSION_PROGRAM ? "an executable file"
                                     : "a file";
}

/* A shell skips a NUL and runs the rest, so a file that has one must be shown too. */
static void add_as_text(struct buffer *out, const struct buffer *bytes)
{
    for (size_t i = 0; i < bytes->length; i++) {
        if (bytes->data[i])
            buffer_add_char(out, bytes->data[i]);
        else
            buffer_add(out, "\\x00");
    }
}

static void add_difference(struct buffer *out, bool coloured, const struct wanted_version *item)
{
    AUTO_VERSION struct version present = {0};
    if (version_read(&present, NULL, item->path) < 0)
        buffer_truncate(&present.bytes, 0);
    AUTO_FREE char *before = text_format("--- %s (now %s)", item->path, kind_name(present.kind));
    AUTO_FREE char *after =
        text_format("+++ %s (git wants %s%s)", item->path, kind_name(item->version.kind),
                    item->version.is_hook ? ", among its hooks" : "");
    colour_add(out, coloured, COLOUR_BOLD, before);
    buffer_add_char(out, '\n');
    colour_add(out, coloured, COLOUR_BOLD, after);
    buffer_add_char(out, '\n');
    AUTO_BUFFER struct buffer old_text = {0};
    AUTO_BUFFER struct buffer new_text = {0};
    add_as_text(&old_text, &present.bytes);
    add_as_text(&new_text, &item->version.bytes);
    lines_add_hunks(out, coloured, &old_text, &new_text);
}

static bool user_agrees(void)
{
    char answer[16] = "";
    if (!isatty(STDIN_FILENO)) {
        complain("nothing was approved; there is no terminal to ask on, so pass --yes");
        return false;
    }
    (void)dprintf(STDERR_FILENO, "Let git write these versions from inside a run? [y/N] ");
    if (fgets(answer, sizeof(answer), stdin) &&
        (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0))
        return true;
    complain("nothing was approved");
    return false;
}

/* What is admitted is what was read and shown, whatever a run has asked for since. */
static int approve(int store, const struct search *search, bool yes)
{
    const struct wanted *wanted = &search->wanted;
    AUTO_BUFFER struct buffer out = {0};
    for (size_t i = 0; i < wanted->list.count; i++)
        add_difference(&out, colour_is_wanted(STDOUT_FILENO), &wanted->list.items[i]);
    if (options_print(&out) < 0)
        return RUN_STATUS_FAILED;
    if (!yes && !user_agrees())
        return 1;
    for (size_t i = 0; i < wanted->list.count; i++) {
        int error = store_admit(store, wanted->list.items[i].path, &wanted->list.items[i].version);
        if (error < 0) {
            complain("cannot store the approval: %s", strerror(-error));
            return RUN_STATUS_FAILED;
        }
    }
    (void)unlinkat(store, search->name, 0);
    complain("approved; run the git command again");
    return 0;
}

int command_approve(char **words)
{
    struct approve_request request = {0};
    const struct option_group groups[] = {{"Options", specs, &request}, {0}};
    int result = options_parse(&(struct usage){"approve", synopsis, examples, groups}, &words);
    if (result != 0)
        return result < 0 ? RUN_STATUS_FAILED : 0;
    if (*words || inside_a_run()) {
        complain(*words ? "approve takes no argument; use it in the project"
                        : "only the user can approve, outside the sandbox");
        return RUN_STATUS_FAILED;
    }
    AUTO_FREE char *state = folders_state();
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    AUTO_FD int store = cwd ? store_open(state) : last_error();
    struct search search = {cwd, access(".git", F_OK) == 0};
    int error = store < 0 ? store : scan_tree(store, ".", consider, &search);
    int status = error < 0 ? RUN_STATUS_FAILED : 0;
    if (error < 0)
        complain("cannot look for versions to approve: %s", strerror(-error));
    else if (!search.name)
        complain("nothing to approve: git has not been kept from a checkout in %s", cwd);
    else
        status = approve(store, &search, request.yes);
    free(search.name);
    wanted_free(&search.wanted);
    return status;
}
