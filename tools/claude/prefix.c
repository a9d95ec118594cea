/*
 * Claude Code hands over each hook and stdio MCP server as it was written, and a Bash call as
 *     source SNAPSHOT ... && eval 'COMMAND' < /dev/null && pwd -P >| /tmp/claude-1a2b-cwd
 */
#include "tools/claude/prefix.h"

#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/core/options.h"
#include "tools/claude/command_rules.h"
#include "tools/claude/confine.h"
#include "tools/claude/handover.h"
#include "tools/claude/places.h"
#include "tools/cli/commands.h"
#include "tools/cli/folders.h"
#include "tools/cli/shell.h"

#include <sys/stat.h>

bool prefix_is_wired(void)
{
    const char *prefix = getenv(PREFIX_VARIABLE);
    struct stat named;
    struct stat own;
    return prefix && prefix[0] == '/' && strcmp(path_last_name(prefix), PREFIX_NAME) == 0 &&
           stat(prefix, &named) == 0 && stat("/proc/self/exe", &own) == 0 &&
           named.st_dev == own.st_dev && named.st_ino == own.st_ino;
}

bool prefix_is_hook_line(const char *text)
{
    AUTO_SHELL_LINE struct shell_line line = {0};
    if (shell_read(text, &line) < 0 || line.commands.count != 1 || line.redirects || line.nests)
        return false;
    const struct shell_command *only = line.commands.items;
    return only->count == 2 && strcmp(path_last_name(only->words[0].text), "stile") == 0 &&
           strcmp(only->words[1].text, "hook") == 0;
}

static bool is_command(const struct shell_command *command, const char *name)
{
    return command->count >= 2 && strcmp(command->words[0].text, name) == 0 &&
           !command->words[1].expansions && !command->words[1].is_glob;
}

/* Whether a file is named as Claude Code's cwd files have been, or similarly in a temp folder. */
static bool is_cwd_file(const char *path)
{
    const char *const folders[] = {"/tmp", getenv("TMPDIR"), getenv("CLAUDE_CODE_TMPDIR")};
    const char *name = path_last_name(path);
    for (size_t i = 0; strstr(name, "cwd") && i < COUNT_OF(folders); i++) {
        if (folders[i] && text_starts_with(path, folders[i]) &&
            path + strlen(folders[i]) + strspn(path + strlen(folders[i]), "/") == name)
            return true;
    }
    return text_starts_with(name, "cwd-") ||
           (text_starts_with(name, "claude-") && text_ends_with(name, "-cwd"));
}

/* Searches the raw text, since a session's own shell code may be beyond the parser. */
static const char *find_cwd_file(struct bash_call *call, struct arena *arena)
{
    static const char marker[] = "pwd -P >";
    for (const char *at = call->text; (at = strstr(at, marker)); at++)
        call->pwd = at;
    const char *tail = call->pwd ? call->pwd + strlen(marker) : NULL;
    AUTO_SHELL_LINE struct shell_line rest = {0};
    if (!tail || shell_read(tail + (*tail == '|'), &rest) < 0 || rest.word_count != 1 ||
        rest.commands.count != 1)
        return NULL;
    const struct shell_word *word = rest.commands.items->words;
    struct stat status;
    if (word->text[0] != '/' || word->expansions || word->is_glob || !is_cwd_file(word->text) ||
        (lstat(word->text, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_nlink > 1)))
        return NULL;
    return arena_string(arena, word->text);
}

static void read_call(struct bash_call *call, struct shell_line *line)
{
    bool is_whole = shell_read(call->text, line) == 0;
    const struct shell_command *commands = line->commands.items;
    size_t count = line->commands.count;
    if (count && is_command(commands, "source"))
        call->snapshot = commands->words[1].text;
    call->cwd_file = find_cwd_file(call, &line->arena);
    if (!is_whole || count < 2 || !is_command(&commands[count - 1], "pwd"))
        return;
    /* Older releases hand the redirection of the input to eval as two more words. */
    const struct shell_command *eval = &commands[count - 2];
    bool is_bare = eval->count == 2 || (eval->count == 4 && !strcmp(eval->words[2].text, "<") &&
                                        !strcmp(eval->words[3].text, "/dev/null"));
    if (is_bare && is_command(eval, "eval"))
        call->command = eval->words[1].text;
}

/*
 * A Bash call starts wherever the last one ended, and is not told the project root. The hook
 * records the root. Without a hook, it is the directory of Claude Code, or else of this call, when
 * the session was first seen. CLAUDE_PROJECT_DIR counts only for hooks and servers, where Claude
 * Code sets it. In a Bash call, a project could have set it.
 */
static int find_places(const struct bash_call *call, struct claude_places *places, bool *is_hooked)
{
    AUTO_FREE char *state = folders_state();
    const char *id = handover_session_id() ?: call->snapshot;
    AUTO_FREE char *kept = state && id ? handover_root(state, id, is_hooked) : NULL;
    const char *given = getenv("CLAUDE_PROJECT_DIR");
    if (given && *given && !call->command && !call->cwd_file)
        return places_find(places, NULL);
    if (kept)
        return places_find(places, kept);
    const char *pid = getenv("CLAUDE_PID");
    AUTO_FREE char *link = pid && *pid ? text_format("/proc/%ld/cwd", strtol(pid, NULL, 10)) : NULL;
    int error = places_find(places, link ?: ".");
    if (error < 0 || !id || (error = places_need_state(places)) < 0)
        return error;
    if ((error = handover_save_root(state, id, places->root, false)) < 0)
        complain("cannot note the project's root in %s: %s", state, strerror(-error));
    return error;
}

/* If the session has the hook, only that can let a Bash call out, since it chose the prompt. */
static bool runs_unconfined(const struct bash_call *call, const struct claude_places *places,
                            const struct claude_modes *modes, bool is_hooked)
{
    if (!call->command)
        return !modes->enabled || command_rules_exclude(modes, call->text);
    enum confinement confinement = handover_claim(places, call->command);
    bool is_excluded = command_rules_exclude(modes, call->command);
    if (confinement == UNANNOUNCED)
        return !modes->enabled || (is_excluded && !is_hooked);
    return confinement == UNCONFINED && (is_excluded || modes->allow_unsandboxed);
}

/* A snapshot is written in the language of the user's shell. */
static char *pick_shell(const struct bash_call *call)
{
    static char *const places[] = {"/bin/zsh", "/usr/bin/zsh", "/usr/local/bin/zsh",
                                   "/run/current-system/sw/bin/zsh"};
    bool is_zsh =
        call->snapshot && text_starts_with(path_last_name(call->snapshot), "snapshot-zsh");
    for (size_t i = 0; is_zsh && i < COUNT_OF(places); i++) {
        if (access(places[i], X_OK) == 0)
            return places[i];
    }
    return shell_find();
}

static int exec_unconfined(char **argv)
{
    execv(argv[0], argv);
    complain("cannot start %s: %s", argv[0], strerror(errno));
    return RUN_STATUS_NOT_EXECUTABLE;
}

/* Returns 1 for a hook of the user's or the administrator's, and 0 for any other line. */
static int is_own_hook(const char *text)
{
    AUTO_PLACES struct claude_places places = {0};
    return places_find(&places, "/") ?: claude_is_own_hook(&places, text);
}

int prefix_main(char **words)
{
    if (!words[0] || words[1]) {
        complain(PREFIX_NAME " takes one shell line, from Claude Code; see 'stile setup --help'");
        return RUN_STATUS_FAILED;
    }
    if (prefix_is_hook_line(words[0]))
        return command_hook(words + 1);
    int own = is_own_hook(words[0]);
    if (own < 0)
        return RUN_STATUS_FAILED;
    if (own) /* Without a prefix, Claude Code gives a hook to this shell. */
        return exec_unconfined((char *[]){"/bin/sh", "-c", words[0], NULL});

    AUTO_SHELL_LINE struct shell_line line = {0};
    struct bash_call call = {.text = words[0]};
    AUTO_PLACES struct claude_places places = {0};
    AUTO_BUILDER struct policy_builder *builder = NULL;
    bool is_hooked = false;
    read_call(&call, &line);
    if (find_places(&call, &places, &is_hooked) < 0 ||
        places_read(&places, CLAUDE_TRUST_AS_RECORDED, &builder) < 0)
        return RUN_STATUS_FAILED;

    char *argv[] = {pick_shell(&call), "-c", words[0], NULL};
    if (runs_unconfined(&call, &places, claude_modes(builder), is_hooked))
        return exec_unconfined(argv);
    return confine_line(&call, argv[0], &places, builder);
}
