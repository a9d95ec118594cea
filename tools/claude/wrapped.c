#include "tools/claude/wrapped.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "tools/cli/json_edit.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#define SETTINGS "settings.json"
/* A variable names the program, so that the settings stay right when stile moves. */
#define PROGRAM_VARIABLE "STILE_PROGRAM"
#define HOOK_GROUP                                                           \
    "{\"matcher\": \"*\", \"hooks\": [{\"type\": \"command\", \"command\": " \
    "\"\\\"$" PROGRAM_VARIABLE "\\\" hook\"}]}"

static int read_settings(int folder, struct buffer *text)
{
    AUTO_FD int fd = openat(folder, SETTINGS, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT ? 0 : last_error();
    return S_ISREG(status.st_mode) ? buffer_read_fd(text, fd, POLICY_MAX_SETTINGS_SIZE) : -EINVAL;
}

static int write_settings(int folder, const struct buffer *text)
{
    AUTO_FREE char *name = text_format(SETTINGS ".%d", getpid());
    AUTO_FD int fd =
        openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return last_error();
    int error = buffer_write_fd(text, fd) ?: errno_of(renameat(folder, name, folder, SETTINGS));
    if (error < 0)
        (void)unlinkat(folder, name, 0);
    return error;
}

/* Runs write in this folder, so no symlink in it is followed. */
static int add_hooks(const char *path)
{
    static const char *const events[] = {"PostToolUse", "PostToolUseFailure"};
    AUTO_FD int folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = {0};
    int error = folder < 0 ? last_error() : read_settings(folder, &text);
    if (error < 0 || strstr(buffer_text(&text), PROGRAM_VARIABLE))
        return error;
    for (size_t i = 0; !error && i < COUNT_OF(events); i++) {
        struct json_fault fault = {0};
        error = json_edit_apply(&text, (const char *[]){"hooks", events[i], NULL}, JSON_EDIT_APPEND,
                                HOOK_GROUP, &fault);
        buffer_free(&fault.message);
    }
    return error ?: write_settings(folder, &text);
}

void wrapped_add_hooks(struct policy_builder *builder, struct preset_variables *variables)
{
    static char program[PATH_MAX];
    for (size_t i = 0; i < variables->list.count; i++) {
        struct preset_variable folder = variables->list.items[i];
        if (strcmp(folder.name, "CLAUDE_CONFIG_DIR") != 0)
            continue;
        struct policy_switches *switches = policy_builder_switches(builder);
        if (!switches->has_report_reads)
            switches->has_report_reads = switches->report_reads = true;
        int error = realpath("/proc/self/exe", program) ? add_hooks(folder.value) : last_error();
        if (error < 0)
            complain("warning: Claude Code will not be told of refusals, since stile cannot add "
                     "its hook to %s/" SETTINGS ": %s; remove what is there",
                     folder.value, error == -EINVAL ? "it holds no settings" : strerror(-error));
        *ARRAY_ADD(variables->list) =
            (struct preset_variable){PROGRAM_VARIABLE, program, folder.source};
    }
}
