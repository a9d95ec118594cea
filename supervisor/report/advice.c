#include "supervisor/report/advice.h"

#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/builtin/rules.h"
#include "policy/match/compiled.h"
#include "policy/names/protected.h"
#include "supervisor/core/live_policy.h"

static const struct remedy {
    const char *flag;
    const char *key;   /* in Claude Code's settings */
    const char *grant; /* the word for `stile allow`, or NULL if that cannot do it */
} remedies[] = {
    {"--allow-write", "sandbox.filesystem.allowWrite", "write"},
    {"--allow-read", "sandbox.filesystem.allowRead", "read"},
    {"--allow-domain", "sandbox.network.allowedDomains", "connect"},
    {"--allow-protected", "sandbox.filesystem.allowProtected"},
};

static const struct remedy *find_remedy(const char *flag)
{
    for (size_t i = 0; i < COUNT_OF(remedies); i++) {
        if (strcmp(flag, remedies[i].flag) == 0)
            return &remedies[i];
    }
    return NULL;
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

/* A grant lifts no deny that the user wrote, and opens no device. */
static bool can_be_granted(const struct session *session, const struct rule *rule,
                           const struct remedy *remedy, const char *subject)
{
    if (!session->options->name || !remedy || !remedy->grant || rule == BUILTIN(DEVICE_READ) ||
        (rule->kind != RULE_IMPLICIT && strcmp(rule->source, "default profile") != 0))
        return false;
    if (strcmp(remedy->grant, "write") == 0)
        return has_room_to_write(session->policy, subject);
    return strcmp(remedy->grant, "read") == 0 || !session->policy->domains_are_locked;
}

static void add_key(struct buffer *out, const struct remedy *remedy, const char *subject,
                    bool is_protected)
{
    buffer_add(out, "by adding ");
    quote_json(out, subject);
    buffer_format(out, " to %s", remedy->key);
    if (is_protected)
        buffer_add(out, ", and its protected name to sandbox.filesystem.allowProtected,");
    buffer_add(out, " in their own Claude Code settings");
}

void advice_add(struct buffer *out, const struct session *session, const struct rule *rule,
                const char *subject)
{
    const struct remedy *remedy = find_remedy(rule->flag);
    AUTO_BUFFER struct buffer more_flags = {0};
    if (strcmp(rule->flag, "--allow-write") == 0)
        protected_add_flags(&more_flags, session_policy(session), subject);
    bool names_grant = can_be_granted(session, rule, remedy, subject) && !more_flags.length;
    bool names_key = remedy && session->options->advises_keys;

    buffer_add(out, names_grant || names_key ? "the user can allow it " : "allow it ");
    if (names_grant) {
        buffer_add(out, "from outside with `stile allow --session ");
        quote_shell_word(out, session->options->name);
        buffer_format(out, " %s ", remedy->grant);
        quote_shell_word(out, subject);
        buffer_add(out, names_key ? "`, or for good " : "`");
    }
    if (names_key) {
        add_key(out, remedy, subject, more_flags.length);
    } else if (!names_grant) {
        buffer_format(out, "%swith %s ", session->options->name ? "in a new session " : "",
                      rule->flag);
        quote_shell_word(out, subject);
        buffer_add(out, buffer_text(&more_flags));
    }
}
