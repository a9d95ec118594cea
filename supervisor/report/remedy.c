#include "supervisor/report/remedy.h"

#include "policy/advice/habits.h"
#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/builtin/rules.h"
#include "policy/match/compiled.h"
#include "policy/names/protected.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/report/audit.h"
#include "supervisor/report/refusals.h"
#include "supervisor/report/suspects.h"

static const struct wording {
    const char *flag;
    const char *key;   /* in Claude Code's settings, or NULL */
    const char *grant; /* the word for `stile allow`, or NULL if that cannot do it */
} wordings[ADVICE_KINDS] = {
    [ADVICE_PRESET] = {"--preset", "stile.presets"},
    [ADVICE_PROJECT] = {"--project"},
    [ADVICE_WRITE] = {"--allow-write", "sandbox.filesystem.allowWrite", "write"},
    [ADVICE_READ] = {"--allow-read", "sandbox.filesystem.allowRead", "read"},
    [ADVICE_BLANK] = {"--blank-read", "sandbox.filesystem.blankRead"},
    [ADVICE_SOCKET] = {"--allow-socket", "sandbox.network.allowUnixSockets"},
    [ADVICE_HOST] = {"--allow-domain", "sandbox.network.allowedDomains", "connect"},
    [ADVICE_PROTECTED] = {"--allow-protected", "sandbox.filesystem.allowProtected"},
    [ADVICE_THROWAWAY] = {"--throwaway"},
    [ADVICE_URL_READ] = {"--allow-url-read", "sandbox.network.allowRead"},
    [ADVICE_URL_WRITE] = {"--allow-url-write", "sandbox.network.allowWrite"},
};

void remedy_free(struct remedy *remedy)
{
    advice_free(&remedy->advice);
    buffer_free(&remedy->text);
}

struct advisor remedy_advisor(const struct session *session)
{
    const struct policy *policy = session->policy;
    return (struct advisor){
        .cwd = policy_cwd(policy),
        .home = policy_home(policy),
        .presets = policy_switches(policy)->presets,
        .may_widen_project = !session->options->name && !session->options->advises_keys &&
                             audit_uses_default_profile(policy),
        .grants_hosts = session->options->name || session->options->advises_keys,
    };
}

static bool is_ungranted_change(const struct rule *rule)
{
    return rule == BUILTIN(NOT_WRITABLE) || rule == BUILTIN(FOREIGN_SCRATCH) ||
           rule == BUILTIN(CREDENTIAL_STORE);
}

static bool blames_source(const struct event *event)
{
    return !event->to || !event->subject || !path_is_within(event->subject, event->to);
}

bool remedy_is_for_probe(const struct event *event)
{
    const struct rule *rule = event->verdict.rule;
    if (event->host && rule == BUILTIN(HOST_NOT_LISTED))
        return habits_host_is_optional(event->host);
    if (!event->path || !is_ungranted_change(rule))
        return event->is_probe;
    /* Tools copy a file that they cannot link to. */
    if (event->op == OP_LINK && blames_source(event))
        return rule != BUILTIN(CREDENTIAL_STORE);
    return habits_path_is_optional(event->path);
}

static enum advice_kind kind_of(const struct rule *rule)
{
    if (rule == BUILTIN(SOCKET_NOT_LISTED))
        return ADVICE_SOCKET;
    if (rule == BUILTIN(GIT_HOOKS) || rule == BUILTIN(GIT_CONFIG))
        return ADVICE_THROWAWAY;
    for (enum advice_kind kind = ADVICE_NONE + 1; rule->flag && kind < ADVICE_KINDS; kind++) {
        if (strcmp(rule->flag, wordings[kind].flag) == 0)
            return kind;
    }
    return ADVICE_NONE;
}

/* Where the outer Landlock domain of a session leaves room for later grants. */
static bool has_room_to_write(const struct policy *policy, const char *path)
{
    const char *const folders[] = {policy_home(policy), "/tmp", "/var/tmp"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (folders[i] && path_is_within(path, folders[i]))
            return true;
    }
    return false;
}

/*
 * A grant lifts no deny that the user wrote, opens no device, and is no glob. A backquote in its
 * argument would end the pair that the command is shown in.
 */
static bool can_be_granted(const struct session *session, const struct rule *rule,
                           const struct advice *advice)
{
    if (!session->options->name || !wordings[advice->kind].grant || advice->glob_ending ||
        strchr(buffer_text(&advice->argument), '`') || rule == BUILTIN(DEVICE_READ) ||
        (rule->kind != RULE_IMPLICIT && strcmp(rule->source, "default profile") != 0))
        return false;
    return advice->kind != ADVICE_WRITE ||
           has_room_to_write(session->policy, advice->argument.data);
}

/* Adds each argument of an advice, quoted, after `first` or `next`. */
static void add_arguments(struct buffer *out, const struct advice *advice, const char *first,
                          const char *next, void (*quote)(struct buffer *, const char *))
{
    for (int with_ending = advice->is_glob_only; with_ending <= !!advice->glob_ending;
         with_ending++) {
        AUTO_BUFFER struct buffer pattern = {0};
        advice_add_pattern(&pattern, advice, with_ending);
        buffer_add(out, with_ending == advice->is_glob_only ? first : next);
        quote(out, buffer_text(&pattern));
    }
}

static void add_key(struct buffer *out, const struct advice *advice, bool is_protected)
{
    add_arguments(out, advice, "by adding ", " and ", quote_json);
    buffer_format(out, " to %s", wordings[advice->kind].key);
    if (is_protected)
        buffer_add(out, ", and its protected name to sandbox.filesystem.allowProtected,");
    buffer_add(out, " in their own Claude Code settings");
}

static void add_flags(struct buffer *out, const struct advice *advice)
{
    AUTO_BUFFER struct buffer flag = {0};
    buffer_format(&flag, " %s ", wordings[advice->kind].flag);
    if (advice->kind == ADVICE_PROJECT)
        buffer_append(out, flag.data, flag.length - 1);
    else
        add_arguments(out, advice, flag.data, flag.data, quote_shell_word);
}

/* `more_flags` are those that a protected name needs beside the grant. */
static void add_grant(struct buffer *out, const struct session *session, const struct rule *rule,
                      const struct advice *advice, const struct buffer *more_flags)
{
    const struct wording *wording = &wordings[advice->kind];
    bool names_grant = can_be_granted(session, rule, advice) && !more_flags->length;
    bool names_key = session->options->advises_keys && wording->key;

    buffer_add(out, names_grant || names_key ? "the user can allow it " : "allow it ");
    if (names_grant) {
        buffer_add(out, "from outside with `stile allow --session ");
        quote_shell_word(out, session->options->name);
        buffer_format(out, " %s ", wording->grant);
        quote_shell_word(out, advice->argument.data);
        buffer_add(out, names_key ? "`, or for good " : "`");
    }
    if (names_key) {
        add_key(out, advice, more_flags->length);
    } else if (!names_grant) {
        buffer_add(out, session->options->name ? "in a new session with" : "with");
        add_flags(out, advice);
        buffer_add(out, buffer_text(more_flags));
    }
}

/* A rename out of a folder that is not writable may lead into another such folder. */
static void add_destination(struct buffer *flags, const struct session *session,
                            struct advisor *advisor, const struct event *event,
                            const struct advice *first)
{
    if (event->op != OP_RENAME || !blames_source(event) || session->options->name ||
        path_is_within(event->to, first->argument.data) ||
        policy_check_path(session_policy(session), ACCESS_WRITE, event->to).allow)
        return;
    AUTO_ADVICE struct advice second = {0};
    advisor_choose(advisor, &(struct need){ADVICE_WRITE, event->to}, &second);
    if (second.kind && !second.objection.length && !second.is_grave)
        add_flags(flags, &second);
}

/* The run picks what is refused, so only the user's own words can lead to a grave grant. */
static void withhold_unasked(const struct advisor *advisor, const struct need *need,
                             struct advice *advice)
{
    if (!advice->is_grave || !advisor->command || suspects_command_names(advisor, need->subject))
        return;
    advice->kind = ADVICE_NONE;
    buffer_format(&advice->objection,
                  "%s, and the command does not name it; if you meant it, 'stile explain' shows "
                  "the grant",
                  advice->objection.length ? "" : "the name is protected");
}

void remedy_find(const struct session *session, struct advisor *advisor, const struct event *event,
                 const char *target, struct remedy *remedy)
{
    const struct rule *rule = event->verdict.rule;
    struct need need = {
        .kind = kind_of(rule),
        .subject = event->subject ?: target,
        .is_new = !event->facts.type,
        .is_folder = event->op == OP_MKDIR || (event->op == OP_READ && S_ISDIR(event->facts.type)),
        .is_private = event->is_private,
        .goal = event->goal,
        .has_siblings = remedy->has_siblings || event->op == OP_SYMLINK,
    };
    if (need.kind == ADVICE_THROWAWAY)
        need.subject = event->to ?: event->path ?: "";
    bool is_url = need.kind == ADVICE_URL_READ || need.kind == ADVICE_URL_WRITE;
    AUTO_BUFFER struct buffer entry = {0};
    if (is_url && event->op == OP_REQUEST) {
        if (!url_rule_spell(&entry, event->host, event->port, event->url_path ?: ""))
            return;
        need.subject = entry.data;
    }
    if (((need.kind == ADVICE_HOST || is_url) && session->policy->domains_are_locked) ||
        (need.kind == ADVICE_READ && session->policy->reads_are_locked)) {
        buffer_add(&remedy->text, "only the managed settings can allow it");
        return;
    }
    if (need.kind && (refusal_imitates_advice(need.subject) || refusal_imitates_advice(target))) {
        buffer_add(&remedy->text, "no grant is advised, as the name reads like advice");
        return;
    }
    struct advice *advice = &remedy->advice;
    advisor_choose(advisor, &need, advice);
    AUTO_BUFFER struct buffer more_flags = {0};
    if (advice->kind == ADVICE_WRITE)
        protected_add_flags(&more_flags, session_policy(session), need.subject);
    advice->is_grave |= more_flags.length > 0;
    withhold_unasked(advisor, &need, advice);
    if (advice->objection.length)
        buffer_format(&remedy->text,
                      advice->kind ? "take care, as %s; " : "no grant is advised, as %s",
                      advice->objection.data);
    if (advice->kind == ADVICE_THROWAWAY)
        buffer_add(&remedy->text, "if this is a test's repository, which need not outlast the run, "
                                  "remove it and ");
    if (advice->kind == ADVICE_WRITE)
        add_destination(&more_flags, session, advisor, event, advice);
    if (advice->kind)
        add_grant(&remedy->text, session, rule, advice, &more_flags);
}
