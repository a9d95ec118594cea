/* The `stile` command: picks a subcommand from a table. */
#include "policy/base/complain.h"
#include "policy/base/version.h"
#include "policy/presets/presets.h"
#include "supervisor/core/options.h"
#include "tools/claude/prefix.h"
#include "tools/cli/commands.h"
#include "tools/cli/options.h"

#include <stdio.h>

static const struct subcommand {
    const char *name;
    const char *summary;
    int (*start)(char **words);
} commands[] = {
    {"run", "run a command and all that it starts under a policy", command_run},
    {"session", "list the sessions that commands share, or end one", command_session},
    {"allow", "grant a live session one more path or host", command_allow},
    {"box", "keep a throwaway folder, and run a program's jobs in it", command_box},
    {"approve", "let git check out the protected files that it was kept from", command_approve},
    {"why", "inside a run: list what it has been refused", command_why},
    {"explain", "say whether a run could do one thing, and why", command_explain},
    {"policy", "list every rule in force, with its source", command_policy},
    {"doctor", "check this host, and test a run on it", command_doctor},
    {"log", "show what a logged run changed, reached and was refused", command_log},
    {"suggest", "print settings that would let a log's refused calls through", command_suggest},
    {"replay", "list the logged calls that other settings would judge differently", command_replay},
    {"history", "list the undoable runs that are kept for this folder", command_history},
    {"diff", "show what the last of them changed, or all since an earlier one", command_diff},
    {"undo", "take those changes back", command_undo},
    {"cache", "list the caches that presets have made, or remove some", command_cache},
    {"trust", "let a project's Claude Code settings loosen the policy", command_trust},
    {"setup", "make Claude Code run its commands under stile", command_setup},
    {"hook", "answer Claude Code's PreToolUse hook", command_hook},
    {"srt", "take the command line of Anthropic's sandbox runtime", command_srt},
};

static void add_help(struct buffer *out)
{
    buffer_add(out, "Usage: stile COMMAND [OPTIONS] [ARG...]\n"
                    "       stile --help | --version\n"
                    "\n"
                    "Confines a command's files, network and processes, without root.\n"
                    "\n"
                    "Commands:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buffer_format(out, "  %-10s%s\n", commands[i].name, commands[i].summary);
    buffer_add(out, "\n'stile COMMAND --help' lists a command's options, with examples.\n");
}

/* Prints all that the man pages and the shell completions are made from. */
static int print_help_as_data(void)
{
    bool failed = dprintf(STDOUT_FILENO, "version\t" STILE_VERSION "\n") < 0;
    for (const struct preset *preset = presets; preset->name; preset++)
        failed |= dprintf(STDOUT_FILENO, "preset\t%s\n", preset->name) < 0;
    for (const struct subcommand *at = commands; at < commands + COUNT_OF(commands); at++) {
        failed |= dprintf(STDOUT_FILENO, "command\t%s\t%s\n", at->name, at->summary) < 0;
        failed |= at->start((char *[]){OPTIONS_HELP_AS_DATA, NULL}) != 0;
    }
    return failed ? RUN_STATUS_FAILED : 0;
}

int command_version(void)
{
    static char line[] = "stile " STILE_VERSION "\n";
    return options_print(&(struct buffer){line, strlen(line)}) < 0 ? RUN_STATUS_FAILED : 0;
}

int main(int argc, char **argv)
{
    if (argc > 0 && strcmp(basename(argv[0]), "srt") == 0)
        return command_srt(argv + 1);
    if (argc > 0 && strcmp(basename(argv[0]), PREFIX_NAME) == 0)
        return prefix_main(argv + 1);
    AUTO_BUFFER struct buffer out = {0};
    if (argc < 2) {
        add_help(&out);
        (void)buffer_write_fd(&out, STDERR_FILENO);
        return RUN_STATUS_FAILED;
    }
    const char *word = argv[1];
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(word, commands[i].name) == 0)
            return commands[i].start(argv + 2);
    }
    if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0)
        return command_version();
    if (strcmp(word, OPTIONS_HELP_AS_DATA) == 0)
        return print_help_as_data();
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        add_help(&out);
        return options_print(&out) < 0 ? RUN_STATUS_FAILED : 0;
    }
    complain("unknown %s \"%s\"; to confine a program, use 'stile run -- PROGRAM', or see "
             "'stile --help'",
             word[0] == '-' ? "option" : "command", word);
    return RUN_STATUS_FAILED;
}
