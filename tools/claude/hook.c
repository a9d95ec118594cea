/* `stile hook`: Claude Code's PreToolUse hook. It decides on the prompt, and rewrites nothing. */
#include "policy/base/buffer.h"
#include "policy/base/complain.h"
#include "policy/base/json.h"
#include "policy/base/quote.h"
#include "tools/claude/command_rules.h"
#include "tools/claude/places.h"
#include "tools/claude/prefix.h"
#include "tools/claude/session.h"
#include "tools/cli/commands.h"
#include "tools/cli/folders.h"
#include "tools/cli/options.h"

#include <signal.h>

enum {
    STATUS_BLOCK = 2, /* Claude Code goes on after any other failure */
    MAX_PAYLOAD_SIZE = 4 << 20,
    TIME_LIMIT_SECONDS = 30, /* and after a hook that it has waited too long for */
};

static const char synopsis[] =
    "Usage: stile hook\n"
    "\n"
    "Claude Code's PreToolUse hook, which 'stile setup claude' installs. It reads a tool call\n"
    "on standard input, and prints whether to allow it, ask or deny it. With no output, Claude\n"
    "Code's own permissions decide. If it fails, its status is 2, which blocks the call.\n";

static const char examples[] = "Examples:\n"
                               "  echo '{\"tool_name\": \"Bash\", \"tool_input\": {\"command\": "
                               "\"rm -rf ~\"}}' | stile hook\n";

struct request {
    const char *command; /* NULL for a call that is no concern of ours */
    const char *cwd;     /* or NULL */
    bool is_retry;
    bool may_skip_prompt;
};

struct answer {
    const char *decision; /* NULL leaves it to Claude Code */
    struct buffer reason;
    enum session_way way;
};

static void answer_free(struct answer *answer)
{
    buffer_free(&answer->reason);
}

static void block_now(int signal)
{
    static const char message[] = "stile: the hook crashed or took too long\n";
    (void)signal;
    (void)!write(STDERR_FILENO, message, sizeof(message) - 1);
    _exit(STATUS_BLOCK);
}

static void block_on_faults(void)
{
    static const int signals[] = {SIGALRM, SIGABRT, SIGSEGV, SIGBUS, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        (void)signal(signals[i], block_now);
    alarm(TIME_LIMIT_SECONDS);
}

static const struct json *member(const struct json *object, const char *key)
{
    return object && object->type == JSON_OBJECT ? json_member(object, key) : NULL;
}

static const char *text_of(const struct json *object, const char *key)
{
    const struct json *value = member(object, key);
    return value && value->type == JSON_STRING ? value->text : NULL;
}

static int read_payload(struct arena *arena, const struct json **top)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_fault fault = {0};
    int error = buffer_read_fd(&text, STDIN_FILENO, MAX_PAYLOAD_SIZE);
    if (error < 0)
        complain("cannot read the tool call: %s", strerror(-error));
    else if ((error = json_parse(arena, buffer_text(&text), text.length, top, &fault)) < 0)
        complain("the tool call is not JSON: %u:%u: %s", fault.place.line, fault.place.column,
                 buffer_text(&fault.message));
    buffer_free(&fault.message);
    return error;
}

/*
 * In these modes an allow only replaces the user's prompt. It would skip the review of `auto`, and
 * run what `dontAsk` and `plan` refuse. `bypassPermissions` needs none.
 */
static bool is_prompting_mode(const char *mode)
{
    return mode && (strcmp(mode, "default") == 0 || strcmp(mode, "acceptEdits") == 0);
}

static int read_request(struct arena *arena, struct request *request)
{
    const struct json *top = NULL;
    if (read_payload(arena, &top) < 0)
        return -EINVAL;
    const char *tool = text_of(top, "tool_name");
    const struct json *input = member(top, "tool_input");
    /* Monitor watches either a command or a WebSocket. */
    bool runs_command = !tool || strcmp(tool, "Bash") == 0 ||
                        (strcmp(tool, "Monitor") == 0 && member(input, "command"));
    if (!runs_command || strcmp(text_of(top, "hook_event_name") ?: "PreToolUse", "PreToolUse") != 0)
        return 0;
    const struct json *retry = member(input, "dangerouslyDisableSandbox");
    if (!tool || !(request->command = text_of(input, "command"))) {
        complain("the tool call has no %s", tool ? "tool_input.command" : "tool_name");
        return -EINVAL;
    }
    request->cwd = text_of(top, "cwd");
    request->is_retry = retry && strcmp(retry->text ?: "", "false") != 0;
    request->may_skip_prompt = is_prompting_mode(text_of(top, "permission_mode"));
    return 0;
}

static void decide_by_rule(struct answer *answer, const char *decision,
                           const struct claude_rule *rule)
{
    answer->decision = decision;
    buffer_format(&answer->reason, "this matches %s in %s", rule->text, rule->source);
}

static void decide_for(struct answer *answer, const char *decision, const char *reason)
{
    answer->decision = decision;
    buffer_add(&answer->reason, reason);
}

static void decide(const struct request *request, const struct claude_modes *modes,
                   const struct command_review *review, struct answer *answer)
{
    bool is_excluded = commands_are_excluded(modes, request->command);
    bool escapes = request->is_retry && !is_excluded;
    bool is_wired = prefix_is_wired();
    if (review->denied_by)
        decide_by_rule(answer, "deny", review->denied_by);
    else if (escapes && !modes->allow_unsandboxed)
        decide_for(answer, "deny", "allowUnsandboxedCommands is false; run it in the sandbox");
    else if (escapes)
        decide_for(answer, "ask", "this would run OUTSIDE the sandbox, with all your rights");
    else if (review->asked_by)
        decide_by_rule(answer, "ask", review->asked_by);
    else if (review->removes_critical)
        decide_for(answer, "ask",
                   "this removes a system folder, the home directory or the project");
    else if (modes->auto_allow && is_wired && !is_excluded && !review->is_doubtful &&
             request->may_skip_prompt)
        decide_for(answer, "allow", "this runs in the sandbox");
    if (!is_wired)
        complain("commands are not confined, since " PREFIX_VARIABLE " does not name this "
                 "stile; see 'stile setup claude'");
    else if (strcmp(answer->decision ?: "", "deny") != 0)
        answer->way = is_excluded || escapes ? WAY_UNCONFINED : WAY_CONFINED;
}

static struct command_review review_request(const struct request *request, const char *root,
                                            const struct claude_modes *modes)
{
    AUTO_FREE char *cwd = realpath(request->cwd ?: ".", NULL);
    AUTO_FREE char *home = folders_home() ? realpath(folders_home(), NULL) : NULL;
    return commands_review(modes, &(struct command_setting){cwd ?: root, root, home},
                           request->command);
}

static int tell_prefix(const struct claude_places *places, const struct request *request,
                       enum session_way way)
{
    if (way == WAY_UNTOLD)
        return 0;
    if (places_need_state(places) < 0)
        return -ENOENT;
    const char *id = session_id();
    int error = id ? session_keep_root(places->state_folder, id, places->root, true) : 0;
    if (error < 0 || (error = session_announce(places, request->command, way)) < 0)
        complain("cannot write in %s: %s", places->state_folder, strerror(-error));
    return error;
}

static int print_answer(const struct answer *answer)
{
    if (!answer->decision)
        return 0;
    AUTO_BUFFER struct buffer reason = {0};
    AUTO_BUFFER struct buffer out = {0};
    buffer_add(&reason, "stile: ");
    quote_printable(&reason, buffer_text(&answer->reason));
    buffer_format(&out,
                  "{\"hookSpecificOutput\": {\"hookEventName\": \"PreToolUse\", "
                  "\"permissionDecision\": \"%s\", \"permissionDecisionReason\": ",
                  answer->decision);
    quote_json(&out, reason.data);
    buffer_add(&out, "}}\n");
    return options_print(&out);
}

static int answer_request(const struct request *request)
{
    AUTO_PLACES struct claude_places places = {0};
    AUTO_BUILDER struct policy_builder *builder = NULL;
    const char *given = getenv("CLAUDE_PROJECT_DIR");
    if (places_find(&places, given && *given ? NULL : request->cwd) < 0 ||
        places_read(&places, CLAUDE_TRUST_AS_RECORDED, &builder) < 0)
        return -EINVAL;
    const struct claude_modes *modes = claude_modes(builder);
    if (!modes->enabled)
        return 0;
    struct command_review review = review_request(request, places.root, modes);
    CLEANUP(answer_free) struct answer answer = {0};
    decide(request, modes, &review, &answer);
    return tell_prefix(&places, request, answer.way) ?: print_answer(&answer);
}

int command_hook(char **words)
{
    const struct option_group groups[] = {{0}};
    int result = options_parse(&(struct usage){"hook", synopsis, examples, groups}, &words);
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : STATUS_BLOCK;
    if (*words) {
        complain("hook takes no \"%s\"; it reads standard input", *words);
        return STATUS_BLOCK;
    }
    block_on_faults();
    AUTO_ARENA struct arena arena = {0};
    struct request request = {0};
    if (read_request(&arena, &request) < 0 || (request.command && answer_request(&request) < 0))
        return STATUS_BLOCK;
    return 0;
}
