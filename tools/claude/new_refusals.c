#include "tools/claude/new_refusals.h"

#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/text.h"
#include "tools/cli/inside.h"
#include "tools/cli/options.h"

#include <fcntl.h>
#include <sys/file.h>

enum {
    MAX_LINES = 12,
    MAX_CONTEXT_SIZE = 8000, /* Claude Code takes 10,000 characters from a hook */
};

/*
 * Notes that all refusals up to `latest` are told, and gives the number that was noted before. The
 * note is a file in the run's $TMPDIR, since a query changes nothing in the supervisor.
 */
static int advance(const char *tmpdir, uint64_t latest, uint64_t *told)
{
    AUTO_FREE char *path = text_format("%s/.stile-told", tmpdir);
    AUTO_FD int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || pread(fd, told, sizeof(*told), 0) < 0 ||
        (latest > *told && pwrite(fd, &latest, sizeof(latest), 0) < 0)) {
        int error = last_error();
        complain("cannot note in %s which refusals were told: %s", path, strerror(-error));
        return error;
    }
    return 0;
}

static void add_context(struct buffer *text, const struct refusal *items, size_t count)
{
    buffer_add(text, "stile, the sandbox that you run in, refused the following since the last "
                     "tool call. Only the user can allow it, from outside.\n");
    size_t shown = 0;
    for (; shown < count && shown < MAX_LINES; shown++) {
        size_t length = text->length;
        inside_add_refusal(text, &items[shown]);
        if (text->length > MAX_CONTEXT_SIZE) {
            buffer_truncate(text, length);
            break;
        }
    }
    if (shown < count)
        buffer_format(text, "and %zu more, which `stile why` lists\n", count - shown);
}

int new_refusals_tell(const char *event)
{
    AUTO_QUERY_ANSWER struct query_answer answer = {0};
    struct refusal_list list = {0};
    const char *tmpdir = NULL;
    uint64_t told = 0;
    int error = inside_refusals(&answer, &list, &tmpdir);
    if (error < 0 || !list.count ||
        (error = advance(tmpdir, list.items[list.count - 1].number, &told)) < 0)
        return error;
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i].number > told && !list.items[i].is_probe)
            list.items[count++] = list.items[i];
    }
    if (!count)
        return 0;

    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer out = {0};
    add_context(&text, list.items, count);
    json_open(&out, NULL, '{');
    json_open(&out, "hookSpecificOutput", '{');
    json_put_string(&out, "hookEventName", event);
    json_put_string(&out, "additionalContext", text.data);
    json_close(&out, '}');
    json_close(&out, '}');
    buffer_add_char(&out, '\n');
    return options_print(&out);
}
