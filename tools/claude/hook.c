/*
 * `stile hook`. Before a tool call it decides on the prompt, and rewrites nothing. After one, in a
 * Claude Code that is itself in a run, it tells of the new refusals.
 */
#include "policy/base/complain.h"
#include "policy/base/json.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "tools/claude/command_rules.h"
#include "tools/claude/handover.h"
#include "tools/claude/new_refusals.h"
#include "tools/claude/places.h"
#include "tools/claude/prefix.h"
#include "tools/cli/commands.h"
#include "tools/cli/folders.h"
#include "tools/cli/inside.h"
#include "tools/cli/options.h"

#include <signal.h>
#include <stdio.h>

enum {
    STATUS_BLOCK = 2, /* after any other failing status, Claude Code runs the call */
    MAX_PAYLOAD_SIZE = 4 << 20,
    MAX_PAYLOAD_HEAD = 64 << 10, /* the event is named before the tool's input and result */
    TIME_LIMIT_SECONDS = 30,     /* it also runs the call if it times the hook out */
};

static const char synopsis[] =
    "Usage: stile hook\n"
    "\n"
    "Claude Code's PreToolUse hook, which 'stile setup claude' installs. It reads a tool call\n"
    "on standard input, and prints whether to allow it, ask or deny it. With no output, Claude\n"
    "Code's own permissions decide. If it fails, its status is 2, which blocks the call.\n"
    "\n"
    "As a PostToolUse or PostToolUseFailure hook inside a run, it tells Claude Code what has\n"
    "been refused since the last time.\n";

static const char examples[] = "Examples:\n"
                               "  echo '{\"tool_name\": \"Bash\", \"tool_input\": {\"command\": "
                               "\"rm -rf ~\"}}' | stile hook\n";

struct tool_call {
    const char *after;   /* the event's name, if the call is over and this is inside a run */
    const char *command; /* NULL if the tool runs no command */
    const char *cwd;     /* or NULL */
    bool is_retry;
    bool may_skip_prompt;
};

struct hook_answer {
    const char *decision; /* NULL leaves it to Claude Code */
    const char *reason;
    const struct claude_rule *rule; /* the reason, if that is NULL */
    enum confinement confinement;
};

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

static const char *text_of(const struct json *object, const char *key)
{
    const struct json *value = json_member(object, key);
    return value && value->type == JSON_STRING ? value->text : NULL;
}

static const char *find_later_event(const char *payload)
{
    static const char key[] = "\"hook_event_name\"";
    const char *at = strstr(payload, key);
    if (!at)
        return NULL;
    at += strlen(key);
    at += strspn(at, ": \t\r\n");
    if (text_starts_with(at, "\"PostToolUseFailure\""))
        return "PostToolUseFailure";
    return text_starts_with(at, "\"PostToolUse\"") ? "PostToolUse" : NULL;
}

/*
 * Returns the event if it is one that follows a tool call, and otherwise leaves what it has read in
 * `text`. A tool's result can be of any size and hold any bytes, so it is skipped and not parsed.
 */
static const char *read_later_event(struct buffer *text)
{
    char part[BUFSIZ];
    const char *event = NULL;
    for (ssize_t count; (event || text->length < MAX_PAYLOAD_HEAD) &&
                        (count = read(STDIN_FILENO, part, sizeof(part))) > 0;) {
        if (!event) {
            buffer_append(text, part, (size_t)count);
            event = find_later_event(text->data);
        }
    }
    return event;
}

static int read_payload(struct arena *arena, const struct json **top, const char **after)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_fault fault = {0};
    if (inside_a_run() && (*after = read_later_event(&text)))
        return 0;
    int error = buffer_read_fd(&text, STDIN_FILENO, MAX_PAYLOAD_SIZE - text.length);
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

static int read_request(struct arena *arena, struct tool_call *request)
{
    const struct json *top = NULL;
    if (read_payload(arena, &top, &request->after) < 0)
        return -EINVAL;
    if (request->after)
        return 0;
    const char *tool = text_of(top, "tool_name");
    const struct json *input = json_member(top, "tool_input");
    /* Monitor watches either a command or a WebSocket. */
    bool runs_command = !tool || strcmp(tool, "Bash") == 0 ||
                        (strcmp(tool, "Monitor") == 0 && json_member(input, "command"));
    if (!runs_command || strcmp(text_of(top, "hook_event_name") ?: "PreToolUse", "PreToolUse") != 0)
        return 0;
    const struct json *retry = json_member(input, "dangerouslyDisableSandbox");
    if (!tool || !(request->command = text_of(input, "command"))) {
        complain("the tool call has no %s", tool ? "tool_input.command" : "tool_name");
        return -EINVAL;
    }
    request->cwd = text_of(top, "cwd");
    request->is_retry = retry && !json_is_text(retry, "false");
    request->may_skip_prompt = is_prompting_mode(text_of(top, "permission_mode"));
    return 0;
}

static void decide(const struct tool_call *request, const struct claude_modes *modes,
                   const struct shell_review *review, struct hook_answer *answer)
{
    bool is_excluded = command_rules_exclude(modes, request->command);
    bool escapes = request->is_retry && !is_excluded;
    bool is_wired = prefix_is_wired();
    if (review->denied_by)
        *answer = (struct hook_answer){"deny", .rule = review->denied_by};
    else if (escapes && !modes->allow_unsandboxed)
        *answer = (struct hook_answer){"deny",
                                       "allowUnsandboxedCommands is false; run it in the sandbox"};
    else if (escapes)
        *answer =
            (struct hook_answer){"ask", "this would run OUTSIDE the sandbox, with all your rights"};
    else if (review->asked_by)
        *answer = (struct hook_answer){"ask", .rule = review->asked_by};
    else if (review->removes_critical)
        *answer = (struct hook_answer){
            "ask", "this removes a system folder, the home directory or the project"};
    else if (modes->auto_allow && is_wired && !is_excluded && !review->is_doubtful &&
             request->may_skip_prompt)
        *answer = (struct hook_answer){"allow", "this runs in the sandbox"};
    if (!is_wired)
        complain("commands are not confined, since " PREFIX_VARIABLE " does not name this "
                 "stile; see 'stile setup claude'");
    else if (strcmp(answer->decision ?: "", "deny") != 0)
        answer->confinement = is_excluded || escapes ? UNCONFINED : CONFINED;
}

static struct shell_review review_request(const struct tool_call *request, const char *root,
                                          const struct claude_modes *modes)
{
    AUTO_FREE char *cwd = realpath(request->cwd ?: ".", NULL);
    AUTO_FREE char *home = folders_home() ? realpath(folders_home(), NULL) : NULL;
    return command_rules_review(modes, &(struct shell_context){cwd ?: root, root, home},
                                request->command);
}

static int tell_prefix(const struct claude_places *places, const struct tool_call *request,
                       enum confinement confinement)
{
    if (confinement == UNANNOUNCED)
        return 0;
    if (places_need_state(places) < 0)
        return -ENOENT;
    const char *id = handover_session_id();
    int error = id ? handover_save_root(places->state_folder, id, places->root, true) : 0;
    if (error < 0 || (error = handover_announce(places, request->command, confinement)) < 0)
        complain("cannot write in %s: %s", places->state_folder, strerror(-error));
    return error;
}

static int print_answer(const struct hook_answer *answer)
{
    if (!answer->decision)
        return 0;
    AUTO_BUFFER struct buffer reason = {0};
    AUTO_BUFFER struct buffer out = {0};
    buffer_add(&reason, "stile: ");
    const struct claude_rule *rule = answer->rule;
    AUTO_FREE char *match =
        rule ? text_format("this matches %s in %s", rule->text, rule->source) : NULL;
    quote_printable(&reason, match ?: answer->reason);
    buffer_format(&out,
                  "{\"hookSpecificOutput\": {\"hookEventName\": \"PreToolUse\", "
                  "\"permissionDecision\": \"%s\", \"permissionDecisionReason\": ",
                  answer->decision);
    quote_json(&out, reason.data);
    buffer_add(&out, "}}\n");
    return options_print(&out);
}

static int answer_request(const struct tool_call *request)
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
    struct shell_review review = review_request(request, places.root, modes);
    struct hook_answer answer = {0};
    decide(request, modes, &review, &answer);
    return tell_prefix(&places, request, answer.confinement) ?: print_answer(&answer);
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
    struct tool_call request = {0};
    if (read_request(&arena, &request) < 0 || (request.command && answer_request(&request) < 0))
        return STATUS_BLOCK;
    return request.after && new_refusals_tell(request.after) < 0 ? EXIT_FAILURE : 0;
}
