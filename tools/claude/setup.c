/* `stile setup claude`: adds the shell prefix and the hook to the user's settings. */
#include "policy/base/complain.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "policy/presets/presets.h"
#include "supervisor/core/options.h"
#include "tools/claude/places.h"
#include "tools/claude/prefix.h"
#include "tools/cli/commands.h"
#include "tools/cli/folders.h"
#include "tools/cli/json_edit.h"
#include "tools/cli/options.h"
#include "tools/cli/preset_option.h"
#include "tools/cli/user_file.h"

#include <fcntl.h>
#include <stdio.h>

enum consent {
    CONSENT_ASK,
    CONSENT_GIVEN,
    CONSENT_WITHHELD,
};

struct setup_request {
    enum consent consent;
    uint32_t presets; /* a set of preset_bit */
    bool undoable;
    bool audit;
};

struct setup_plan {
    const struct setup_request *request;
    struct arena arena;
    char *settings;
    char *link;
    char *program;
    bool has_link;
    bool has_own_sandbox;
    struct buffer before;
    struct buffer after;
    struct buffer shown;
};

static int note_consent(void *target, const struct option_spec *spec, const char *value)
{
    (void)value;
    ((struct setup_request *)target)->consent = (enum consent)spec->detail;
    return 0;
}

static const struct option_spec specs[] = {
    {'y', "--yes", NULL, "make the change without asking", note_consent, CONSENT_GIVEN},
    {0, "--print", NULL, "only show the change", note_consent, CONSENT_WITHHELD},
    {0, "--preset", "NAME", "give every command a tool's hosts and a cache: npm, pip, ...",
     preset_option_take, offsetof(struct setup_request, presets)},
    {0, "--undoable", NULL, "save what each command changes, for 'stile history' and 'stile undo'",
     OPTION_FLAG(struct setup_request, undoable)},
    {0, "--audit", NULL, "keep a log of each session, for 'stile log --session'",
     OPTION_FLAG(struct setup_request, audit)},
    {0},
};

static const char synopsis[] =
    "Usage: stile setup claude [--yes | --print] [--preset NAME]... [--undoable] [--audit]\n"
    "\n"
    "Makes Claude Code run every command under stile, by adding a shell prefix and a hook to\n"
    "~/.claude/settings.json. It shows the change and asks first; without a terminal, it only\n"
    "shows it. The rest of the file stays as it is, and so do the options of an earlier set-up.\n";

static const char examples[] = "Examples:\n"
                               "  stile setup claude\n"
                               "  stile setup claude --yes --preset npm --undoable\n";

static void plan_free(struct setup_plan *plan)
{
    arena_free(&plan->arena);
    free(plan->settings);
    free(plan->link);
    free(plan->program);
    buffer_free(&plan->before);
    buffer_free(&plan->after);
    buffer_free(&plan->shown);
}

static const char *text_of(const struct json *value)
{
    return value && value->text ? value->text : "";
}

/* Whether a matcher such as "Bash|Monitor" names a tool. */
static bool names_tool(const char *matcher, const char *tool)
{
    AUTO_FREE char *list = text_format("|%s|", matcher);
    AUTO_FREE char *item = text_format("|%s|", tool);
    return strstr(list, item);
}

static bool has_hook(const struct json *top, const char *tool)
{
    JSON_FOREACH(group, json_find(top, "hooks.PreToolUse"), JSON_ARRAY) {
        if (!names_tool(text_of(json_member(group, "matcher")), tool))
            continue;
        JSON_FOREACH(hook, json_member(group, "hooks"), JSON_ARRAY) {
            if (prefix_is_hook_line(text_of(json_member(hook, "command"))))
                return true;
        }
    }
    return false;
}

static int complain_of(const struct setup_plan *plan, struct json_fault *fault)
{
    complain("%s:%u:%u: %s", plan->settings, fault->place.line, fault->place.column,
             buffer_text(&fault->message));
    buffer_free(&fault->message);
    return -EINVAL;
}

/* Shows only the new entry, not a diff: its neighbours in `env` are often secrets. */
static int add_entry(struct setup_plan *plan, const char *const *keys, enum json_edit_kind kind,
                     const char *value)
{
    struct json_fault fault = {0};
    if (json_edit_apply(&plan->after, keys, kind, value, &fault) < 0)
        return complain_of(plan, &fault);
    quote_between(&plan->shown, "In ", plan->settings,
                  kind == JSON_EDIT_SET ? ", set " : ", add to ");
    buffer_format(&plan->shown, "%s.%s:\n", keys[0], keys[1]);
    quote_between(&plan->shown, "  + ", value, "\n");
    return 0;
}

static int add_prefix(struct setup_plan *plan, const struct json *top)
{
    const char *present = text_of(json_find(top, "env." PREFIX_VARIABLE));
    if (strcmp(present, plan->link) == 0)
        return 0;
    if (*present && !text_ends_with(present, "/" PREFIX_NAME)) {
        complain("%s already sets " PREFIX_VARIABLE " to \"%s\", and there can be only one; "
                 "remove that first",
                 plan->settings, present);
        return -EEXIST;
    }
    AUTO_BUFFER struct buffer value = {0};
    quote_json(&value, plan->link);
    return add_entry(plan, (const char *[]){"env", PREFIX_VARIABLE, NULL}, JSON_EDIT_SET,
                     value.data);
}

/* Adds the hook for each tool that runs commands and does not have it yet. */
static int add_hook(struct setup_plan *plan, const struct json *top)
{
    static const char *const tools[] = {"Bash", "Monitor"};
    AUTO_BUFFER struct buffer matcher = {0};
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (!has_hook(top, tools[i]))
            buffer_format(&matcher, matcher.length ? "|%s" : "%s", tools[i]);
    }
    if (!matcher.length)
        return 0;
    AUTO_BUFFER struct buffer line = {0};
    AUTO_BUFFER struct buffer value = {0};
    quote_shell_word(&line, plan->program);
    buffer_add(&line, " hook");
    if (!prefix_is_hook_line(line.data)) {
        complain("%s must be named stile for the shell prefix to know it", plan->program);
        return -EINVAL;
    }
    buffer_format(&value, "{\"matcher\": \"%s\", \"hooks\": [{\"type\": \"command\", \"command\": ",
                  matcher.data);
    quote_json(&value, line.data);
    buffer_add(&value, "}]}");
    return add_entry(plan, (const char *[]){"hooks", "PreToolUse", NULL}, JSON_EDIT_APPEND,
                     value.data);
}

/* Sets a key under `sandbox` to true, unless the user has set it either way. */
static int add_switch(struct setup_plan *plan, const struct json *top, const char *key,
                      const char *note)
{
    if (json_member(json_member(top, "sandbox"), key))
        return 0;
    int error = add_entry(plan, (const char *[]){"sandbox", key, NULL}, JSON_EDIT_SET, "true");
    buffer_format(&plan->shown, "    %s\n", note);
    return error;
}

/*
 * For root, bubblewrap covers parts of /proc. The kernel then refuses the new /proc that Claude
 * Code's sandbox wants for its inner pid namespace, and stile cannot start without one. Any project
 * can switch that sandbox on, so the key is added even if the user has not.
 */
static int add_nesting(struct setup_plan *plan, const struct json *top)
{
    return geteuid() != 0 ? 0
                          : add_switch(plan, top, "enableWeakerNestedSandbox",
                                       "As root, stile needs this where a project switches on "
                                       "Claude Code's own sandbox.");
}

static bool has_preset(const struct json *top, const char *name)
{
    JSON_FOREACH(item, json_find(top, CLAUDE_CHOICES_KEY ".presets"), JSON_ARRAY) {
        if (json_is_text(item, name))
            return true;
    }
    return false;
}

static int add_choice(struct setup_plan *plan, const struct json *top, const char *key,
                      bool is_wanted)
{
    if (!is_wanted || json_is_true(json_member(json_member(top, CLAUDE_CHOICES_KEY), key)))
        return 0;
    return add_entry(plan, (const char *[]){CLAUDE_CHOICES_KEY, key, NULL}, JSON_EDIT_SET, "true");
}

static int add_choices(struct setup_plan *plan, const struct json *top)
{
    const struct setup_request *request = plan->request;
    int error = 0;
    for (const struct preset *preset = presets; !error && preset->name; preset++) {
        if (!(request->presets & preset_bit(preset)) || has_preset(top, preset->name))
            continue;
        AUTO_FREE char *value = text_format("\"%s\"", preset->name);
        error = add_entry(plan, (const char *[]){CLAUDE_CHOICES_KEY, "presets", NULL},
                          JSON_EDIT_APPEND, value);
    }
    error = error ?: add_choice(plan, top, "undoable", request->undoable);
    return error ?: add_choice(plan, top, "audit", request->audit);
}

static int find_paths(struct setup_plan *plan)
{
    AUTO_PLACES struct claude_places places = {0};
    AUTO_FREE char *config = folders_config();
    if (places_find(&places, "/") < 0)
        return -EINVAL;
    if (!config || !places.user_folder || !(plan->program = realpath("/proc/self/exe", NULL))) {
        complain("cannot find the home directory, or stile's own program");
        return -ENOENT;
    }
    plan->settings = text_format("%s/settings.json", places.user_folder);
    plan->link = text_format("%s/" PREFIX_NAME, config);
    if (strstr(plan->link, " -")) {
        complain("Claude Code would split %s at \" -\"; set XDG_CONFIG_HOME to another folder",
                 plan->link);
        return -EINVAL;
    }
    AUTO_FREE char *target = realpath(plan->link, NULL);
    plan->has_link = target && strcmp(target, plan->program) == 0;
    return 0;
}

static int make_plan(struct setup_plan *plan)
{
    int error = buffer_read_file(&plan->before, AT_FDCWD, plan->settings, POLICY_MAX_SETTINGS_SIZE);
    if (error < 0 && error != -ENOENT) {
        complain("cannot read %s: %s", plan->settings, strerror(-error));
        return error;
    }
    const char *text = buffer_text(&plan->before);
    const struct json *top = NULL;
    struct json_fault fault = {0};
    if (plan->before.length &&
        json_parse(&plan->arena, text, plan->before.length, &top, &fault) < 0)
        return complain_of(plan, &fault);
    buffer_append(&plan->after, text, plan->before.length);
    plan->has_own_sandbox = json_is_true(json_find(top, "sandbox.enabled"));
    if (!plan->has_link) {
        quote_between(&plan->shown, "Make the link ", plan->link, " -> ");
        quote_between(&plan->shown, "", plan->program, "\n");
    }
    error = add_prefix(plan, top) ?: add_hook(plan, top);
    /* Unset, this key is off for Claude Code and on for stile, so it is better written out. */
    error = error
                ?: add_switch(plan, top, "autoAllowBashIfSandboxed",
                              "Confined commands then run without a prompt. To keep the prompts, "
                              "make it false.");
    return error ?: add_nesting(plan, top) ?: add_choices(plan, top);
}

static int write_settings(struct buffer *contents, void *context)
{
    const struct setup_plan *plan = context;
    if (strcmp(buffer_text(contents), buffer_text(&plan->before)) != 0)
        return -ESTALE;
    buffer_truncate(contents, 0);
    buffer_append(contents, plan->after.data, plan->after.length);
    return 0;
}

static int make_link(const struct setup_plan *plan)
{
    AUTO_FREE char *temporary = text_format("%s.%d", plan->link, getpid());
    AUTO_FD int folder = user_file_open_parent(plan->link);
    int error = folder < 0 ? folder : errno_of(symlink(plan->program, temporary));
    if (error == 0 && (error = errno_of(rename(temporary, plan->link))) < 0)
        unlink(temporary);
    if (error < 0)
        complain("cannot make %s: %s", plan->link, strerror(-error));
    return error;
}

/* The link comes first: with a prefix that is missing, Claude Code can run nothing. */
static int carry_out(struct setup_plan *plan)
{
    int error = plan->has_link ? 0 : make_link(plan);
    if (error == 0 && (error = user_file_edit(plan->settings, write_settings, plan)) < 0)
        complain("cannot change %s: %s", plan->settings,
                 error == -ESTALE ? "it has changed meanwhile; try again" : strerror(-error));
    return error;
}

static int say(const char *text)
{
    AUTO_BUFFER struct buffer out = {0};
    buffer_add(&out, text);
    return options_print(&out);
}

static bool user_agrees(void)
{
    char answer[16];
    return isatty(STDIN_FILENO) && say("Make this change? [y/N] ") == 0 &&
           fgets(answer, sizeof(answer), stdin) &&
           (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0);
}

static int offer(struct setup_plan *plan, enum consent consent)
{
    if (!plan->shown.length)
        return say("Claude Code is already set up to use stile.\n");
    if (options_print(&plan->shown) < 0)
        return -EIO;
    if (consent == CONSENT_WITHHELD || (consent == CONSENT_ASK && !user_agrees()))
        return say("Nothing was changed. Add --yes to make this change.\n");
    return carry_out(plan) ?: say("Done. It holds from Claude Code's next start.\n");
}

static int set_up(const struct setup_request *request)
{
    CLEANUP(plan_free) struct setup_plan plan = {request};
    if (find_paths(&plan) < 0 || make_plan(&plan) < 0)
        return -EINVAL;
    int error = offer(&plan, request->consent);
    if (error == 0 && plan.has_own_sandbox)
        complain("sandbox.enabled in %s keeps Claude Code's own sandbox on around stile; to "
                 "use stile alone, " PREFIX_OWN_SANDBOX_FIX,
                 plan.settings);
    return error;
}

int command_setup(char **words)
{
    struct setup_request request = {CONSENT_ASK};
    const struct option_group groups[] = {{"Options", specs, &request}, {0}};
    const struct usage usage = {"setup", synopsis, examples, groups};
    int result = options_parse(&usage, &words);
    bool is_named = result == 0 && *words && strcmp(*words, "claude") == 0;
    if (is_named) {
        words++;
        result = options_parse(&usage, &words);
    }
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
    if (!is_named || *words) {
        complain("setup knows one program: use 'stile setup claude'");
        return RUN_STATUS_FAILED;
    }
    return set_up(&request) < 0 ? RUN_STATUS_FAILED : 0;
}
