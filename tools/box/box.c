/* `stile box`: a temporary folder to run jobs in, which lasts as long as standard input is open. */
#include "policy/base/arena.h"
#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "supervisor/core/options.h"
#include "supervisor/fs/tmpdir.h"
#include "tools/box/files.h"
#include "tools/box/frame.h"
#include "tools/box/job.h"
#include "tools/cli/commands.h"
#include "tools/cli/options.h"

#include <fcntl.h>
#include <sys/stat.h>

static const char synopsis[] =
    "Usage: stile box\n"
    "\n"
    "Makes a temporary folder, and takes a program's requests on standard input: to\n"
    "write and read files there, and to run commands. When that input ends, so does the\n"
    "command, and the folder is removed. stile's Python package is such a program.\n";

static const char examples[] = "Examples:\n"
                               "  python3 -c 'import stile\n"
                               "  with stile.Sandbox() as box: print(box.run(\"pwd\").stdout)'\n";

static int perform(int folder, int kind, int64_t number, char *const *words)
{
    /* The last job may have taken away the folder's permissions. */
    (void)fchmod(folder, S_IRWXU);
    switch (kind) {
    case FRAME_WRITE:
        return box_write(folder, words[0], number & ACCESSPERMS);
    case FRAME_READ:
        return box_read(folder, words[0], number);
    case FRAME_LIST:
        return box_list(folder, words[0], number);
    case FRAME_RUN:
        return box_run(folder, words, number);
    default:
        return -EPROTO;
    }
}

/* A request is a number and at least one more word, each with a NUL after it. */
static int handle(int folder, int kind, const struct buffer *request)
{
    char *end;
    int64_t number = strtoll(buffer_text(request), &end, 10);
    if (!request->length || request->data[request->length - 1] || *end || end == request->data ||
        number < 0)
        return -EPROTO;
    ARRAY(char *) words = {0};
    for (size_t at = 0; at < request->length; at += strlen(request->data + at) + 1)
        *ARRAY_ADD(words) = request->data + at;
    *ARRAY_ADD(words) = NULL;
    int result = words.count > 2 ? perform(folder, kind, number, words.items + 1) : -EPROTO;
    free(words.items);
    return result;
}

/* An error goes by its name, since the driver's system may number errors differently. */
static int answer(int result)
{
    if (result == -EPIPE || result == -EPROTO)
        return result;
    const char *text = result < 0 ? strerrorname_np(-result) ?: "EIO" : result ? "killed" : "";
    return frame_send(result < 0 ? FRAME_FAILED : FRAME_DONE, text, strlen(text));
}

static int serve(const char *top)
{
    AUTO_FREE char *path = text_format("%s/work", top);
    AUTO_FD int folder =
        errno_of(mkdir(path, S_IRWXU)) ?: errno_of(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    /* Each run's own temporary folder then goes with the box, however that run ends. */
    if (folder < 0 || setenv("TMPDIR", top, true) < 0 || setenv("PWD", path, true) < 0) {
        complain("cannot make %s: %s", path, strerror(errno));
        return RUN_STATUS_FAILED;
    }
    AUTO_BUFFER struct buffer frame = {0};
    buffer_format(&frame, FRAME_VERSION " %s", path);
    int error = frame_send(FRAME_HELLO, frame.data, frame.length);
    while (error == 0) {
        int kind = frame_receive(&frame);
        if (kind != FRAME_KILL) /* which came too late for its job */
            error = kind < 0 ? kind : answer(handle(folder, kind, &frame));
    }
    if (error == -EPIPE)
        return 0;
    complain("box: standard input holds something other than a request of version " FRAME_VERSION);
    return RUN_STATUS_FAILED;
}

int command_box(char **words)
{
    const struct option_group groups[] = {{0}};
    int result = options_parse(&(struct usage){"box", synopsis, examples, groups}, &words);
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
    if (*words) {
        complain("box takes no arguments, not \"%s\"", *words);
        return RUN_STATUS_FAILED;
    }
    if (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO)) {
        complain("box exchanges binary data with a program, and cannot use a terminal");
        return RUN_STATUS_FAILED;
    }
    if ((result = box_prepare_jobs()) < 0) {
        complain("cannot prepare to run jobs: %s", strerror(-result));
        return RUN_STATUS_FAILED;
    }
    AUTO_FREE char *top = NULL;
    if (tmpdir_make(&top) < 0)
        return RUN_STATUS_FAILED;
    result = serve(top);
    tmpdir_remove(top);
    return result;
}
