/* `srt`: the command line of Anthropic's sandbox runtime, in front of an ordinary run. */
#include "policy/base/complain.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "supervisor/launch/run.h"
#include "tools/cli/commands.h"
#include "tools/cli/folders.h"
#include "tools/cli/shell.h"
#include "tools/main/control_fd.h"
#include "tools/main/driver.h"
#include "tools/policy/options.h"

#include <ctype.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    SRT_STATUS_FAILED = 1,
};

struct srt_request {
    const char *line;
    int control_fd; /* or -1 */
    struct driver driver;
    bool is_debugging;
    bool wants_version;
};

static int set_line(void *target, const struct option_spec *spec, const char *value)
{
    (void)spec;
    ((struct srt_request *)target)->line = value;
    return 0;
}

static int set_control_fd(void *target, const struct option_spec *spec, const char *value)
{
    int fd = options_parse_fd(spec, value);
    ((struct srt_request *)target)->control_fd = fd;
    return fd < 0 ? fd : 0;
}

static const struct option_spec srt_specs[] = {
    {'c', NULL, "STRING", "run a shell line", set_line},
    {0, "--control-fd", "N", "read new domain lists from descriptor N", set_control_fd},
    {0, "--die-with-parent", NULL, "end the run when the process that started srt ends",
     OPTION_FLAG(struct srt_request, driver.dies_with_parent)},
    {'d', "--debug", NULL, "say which settings and shell line are used",
     OPTION_FLAG(struct srt_request, is_debugging)},
    {'V', "--version", NULL, "print the version", OPTION_FLAG(struct srt_request, wants_version)},
    {0},
};

static const char synopsis[] =
    "Usage: srt [OPTIONS] [--] COMMAND [ARG...]\n"
    "       srt [OPTIONS] -c STRING\n"
    "\n"
    "Runs a command under stile, with the command line of Anthropic's sandbox runtime.\n"
    "Without -s the settings are in ~/.srt-settings.json, and without that file nothing\n"
    "is writable or reachable. 'stile srt' is the same command.\n";

static const char examples[] = "Examples:\n"
                               "  srt -c 'make && make test'\n"
                               "  srt -s settings.json npm install\n"
                               "\n"
                               "The exit status is the command's own, or 1 if srt itself failed.\n";

/* The length of the "NAME=" that a word starts with, or 0. */
static size_t assignment_length(const char *word)
{
    size_t length = 0;
    while (isalnum((unsigned char)word[length]) || word[length] == '_')
        length++;
    return length && word[length] == '=' && !isdigit((unsigned char)word[0]) ? length + 1 : 0;
}

/* Joins words into a shell line, so that builtins and leading assignments work. Each is quoted. */
static char *join(char **words)
{
    struct buffer line = {0};
    for (; *words; words++) {
        size_t kept = assignment_length(*words);
        buffer_append(&line, *words, kept);
        quote_shell_word(&line, *words + kept);
        buffer_add(&line, words[1] ? " " : "");
    }
    return buffer_take(&line);
}

/* The run may not write the default settings file, even if it is missing or -s replaces it. */
static int load(struct policy_options *policy, const char *default_file)
{
    struct stat status;
    bool is_absent = !default_file ||
                     (lstat(default_file, &status) < 0 && (errno == ENOENT || errno == ENOTDIR));
    if (policy_options_use_default(policy))
        *ARRAY_ADD(policy->settings) = is_absent ? "{}" : default_file;
    int error = policy_options_load(policy);
    if (error == 0 && default_file &&
        (error = policy_add_literal(policy->builder, RULE_DENY_WRITE, default_file, "built-in")) <
            0)
        complain("%s", policy_builder_error(policy->builder));
    return error;
}

static int run(struct srt_request *request, struct policy_options *policy)
{
    bool *is_commands =
        mmap(NULL, sizeof(bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (is_commands == MAP_FAILED)
        abort();
    char *argv[] = {shell_find(), "-c", "--", (char *)request->line, NULL};
    AUTO_FREE char *state_folder = folders_state();
    struct run_options options = {{.state_folder = state_folder},
                                  {argv, .status_is_commands = is_commands}};
    if (driver_apply(&request->driver, &options) < 0)
        return SRT_STATUS_FAILED;
    if (request->control_fd >= 0 &&
        control_fd_add(request->control_fd, false, &options, policy->builder) < 0)
        return SRT_STATUS_FAILED;
    for (size_t i = 0; request->is_debugging && i < policy->settings.count; i++)
        complain("debug: settings %s; 'stile policy -s' lists their rules",
                 policy->settings.items[i]);
    if (request->is_debugging)
        complain("debug: %s -c %s", argv[0], request->line);
    preset_set_variables(&policy->variables);
    setenv("SANDBOX_RUNTIME", "1", 1);
    int status = run_command(policy->builder, &options);
    return status == RUN_STATUS_FAILED && !*is_commands ? SRT_STATUS_FAILED : status;
}

int command_srt(char **words)
{
    struct srt_request request = {.control_fd = -1};
    AUTO_POLICY_OPTIONS struct policy_options policy = {0};
    const struct option_group groups[] = {
        {"Options", srt_specs, &request},
        {"Policy options", policy_option_specs, &policy},
        {0},
    };
    int result = options_parse(&(struct usage){"srt", synopsis, examples, groups}, &words);
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : SRT_STATUS_FAILED;
    if (request.wants_version)
        return command_version() ? SRT_STATUS_FAILED : 0;
    if (!request.line == !*words) {
        complain(*words ? "-c takes one string, but more words follow it; quote the whole line"
                        : "no command to run; see 'srt --help'");
        return SRT_STATUS_FAILED;
    }
    AUTO_FREE char *joined = request.line ? NULL : join(words);
    request.line = request.line ?: joined;
    const char *home = folders_home();
    AUTO_FREE char *default_file = home ? text_format("%s/.srt-settings.json", home) : NULL;
    return load(&policy, default_file) < 0 ? SRT_STATUS_FAILED : run(&request, &policy);
}
