#include "supervisor/report/suspects.h"

#include "policy/advice/places.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/presets/presets.h"
#include "policy/verdict/files.h"
#include "supervisor/core/live_policy.h"

#include <ctype.h>

/* Where programs keep their logins, and the preset with which they do not look there. */
static const struct login {
    const char *program;
    const char *store; /* as places_expand takes it */
    const char *preset;
} logins[] = {
    {"ssh", "~/.ssh", "ssh-agent"},
    {"scp", "~/.ssh", "ssh-agent"},
    {"sftp", "~/.ssh", "ssh-agent"},
    {"gpg", "~/.gnupg", "gpg"},
    {"gh", "$CONFIG/gh", "github"},
    {"glab", "$CONFIG/glab-cli", "gitlab"},
    {"aws", "~/.aws"},
    {"az", "~/.azure"},
    {"gcloud", "$CONFIG/gcloud"},
    {"gsutil", "$CONFIG/gcloud"},
    {"doctl", "$CONFIG/doctl"},
    {"kubectl", "~/.kube"},
    {"helm", "~/.kube"},
    {"docker", "~/.docker/config.json"},
    {"terraform", "~/.terraform.d/credentials.tfrc.json"},
    {"pulumi", "~/.pulumi/credentials.json"},
    {"vault", "~/.vault-token"},
    {"rclone", "$CONFIG/rclone"},
    {"sops", "$CONFIG/sops"},
    {"pass", "~/.password-store"},
    {"psql", "~/.pgpass"},
    {"mysql", "~/.my.cnf"},
    {"twine", "~/.pypirc"},
    {"git-remote-http", "~/.git-credentials"},
    {"git-remote-http", "~/.netrc"},
    {"claude", "~/.claude/.credentials.json", "claude-code"},
    {"codex", "~/.codex/auth.json", "codex"},
};
_Static_assert(COUNT_OF(logins) <= 64, "a bit for each");

/* Words after which a program's name follows. */
static const char *const prefixes[] = {"!",    "{",       "command", "do",   "elif",  "else",
                                       "env",  "exec",    "if",      "nice", "nohup", "then",
                                       "time", "timeout", "xargs",   "eval"};

static const struct rule set_user_id = {
    RULE_IMPLICIT, "a set-user-ID program gains no rights in a run", "built-in",
    .advice = "no flag allows it; do that step outside the run"};

struct search {
    const struct session *session;
    struct advisor *advisor;
    const char *command;
    struct summary *summary;
    struct suspects suspects;
    size_t words;
    bool expects_program;
};

void suspects_note_program(struct suspects *suspects, const char *exe)
{
    const char *slash = strrchr(exe, '/');
    for (size_t i = 0; i < COUNT_OF(logins); i++) {
        if (strcmp(slash ? slash + 1 : exe, logins[i].program) == 0)
            suspects->programs |= 1ULL << i;
    }
}

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static bool has_word(const char *text, const char *word)
{
    for (const char *at = text; *word && (at = strstr(at, word)); at++) {
        if ((at == text || (!is_name_character(at[-1]) && at[-1] != '.')) &&
            !is_name_character(at[strlen(word)]))
            return true;
    }
    return false;
}

bool suspects_command_names(const struct advisor *advisor, const char *path)
{
    const char *base = path_is_within(path, advisor->cwd) ? advisor->cwd : advisor->home;
    const char *tail = base && path_is_within(path, base) ? path + strlen(base) : path;
    if (has_word(advisor->command, tail + (*tail == '/')))
        return true;
    for (const struct login *login = logins; login < logins + COUNT_OF(logins); login++) {
        if (has_word(advisor->command, login->program) &&
            places_overlap(path, login->store, advisor->home))
            return true;
    }
    return false;
}

static void suspect(struct search *search, const char *op, const char *path, mode_t mode,
                    const struct rule *rule)
{
    if (policy_is_muted(session_policy(search->session), search->command, path))
        return;
    struct event event = {OP_READ, {false, rule}, path, .facts.type = mode & S_IFMT};
    AUTO_REMEDY struct remedy remedy = {0};
    remedy_find(search->session, search->advisor, &event, path, &remedy);
    struct refusal refusal = refusal_of(&event, path, remedy.text.data);
    refusal.op = op;
    summary_add_suspect(search->summary, &refusal, &remedy);
}

/* The rule that keeps the run from reading a resolved path, or NULL. */
static const struct rule *find_deny(const struct policy *policy, const char *path, mode_t mode)
{
    struct verdict verdict = policy_check_path(policy, ACCESS_READ, path);
    if (!verdict.allow)
        return verdict.rule;
    bool is_device = (S_ISCHR(mode) || S_ISBLK(mode)) && verdict_is_device_path(policy, path) &&
                     !path_is_within(path, "/dev/pts");
    return is_device && verdict.rule->kind == RULE_IMPLICIT &&
                   !policy_check_path(policy, ACCESS_WRITE, path).allow
               ? BUILTIN(DEVICE_READ)
               : NULL;
}

/* Returns whether the file exists. */
static bool check_file(struct search *search, const char *given, bool is_program)
{
    AUTO_FREE char *absolute = path_absolute(search->advisor->cwd, given);
    /* These would lead to the supervisor's own descriptors. */
    if (text_starts_with(absolute, "/dev/std") || path_is_within(absolute, "/dev/fd") ||
        path_is_within(absolute, "/proc"))
        return true;
    AUTO_FREE char *path = realpath(absolute, NULL);
    struct stat status;
    if (!path || stat(path, &status) < 0)
        return false;
    const struct rule *rule = find_deny(session_policy(search->session), path, status.st_mode);
    if (is_program && !rule && (status.st_mode & S_ISUID) && status.st_uid != geteuid())
        rule = &set_user_id;
    if (rule && (is_program || !search->session->reports_reads))
        suspect(search, is_program ? "exec" : "read", path, status.st_mode, rule);
    return true;
}

static void check_program(struct search *search, const char *word)
{
    suspects_note_program(&search->suspects, word);
    if (strchr(word, '/')) {
        check_file(search, word, true);
        return;
    }
    AUTO_FREE char *folders = copy_string(getenv("PATH") ?: "");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = text_format("%s/%s", *folder ? folder : ".", word);
        if (check_file(search, path, true))
            return;
    }
}

static bool is_prefix(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strcmp(word, prefixes[i]) == 0)
            return true;
    }
    return strchr(word, '=') || word[0] == '-' || isdigit((unsigned char)word[0]);
}

static void check_word(struct search *search, const char *word)
{
    if (!*word || ++search->words > SUSPECTS_MAX_WORDS)
        return;
    bool is_program = search->expects_program && !is_prefix(word);
    search->expects_program = search->expects_program && !is_program;
    const char *value = strchr(word, '=') ? strchr(word, '=') + 1 : word;
    const char *rest = strchr(value, '/');
    bool is_in_home = search->advisor->home &&
                      (text_starts_with(value, "~/") || text_starts_with(value, "$HOME/") ||
                       text_starts_with(value, "${HOME}/"));
    AUTO_FREE char *path =
        is_in_home ? text_format("%s%s", search->advisor->home, rest) : copy_string(value);
    if (is_program)
        check_program(search, path);
    else if (*path)
        check_file(search, path, false);
}

/* This is no shell parser: a wrong guess only adds or loses a hint. */
static void check_script(struct search *search, const char *script)
{
    AUTO_BUFFER struct buffer word = {0};
    search->expects_program = true;
    for (const char *at = script;; at++) {
        if (*at == '"' || *at == '\'')
            continue;
        if (!strchr(" \t\n;&|()`<>,", *at)) {
            buffer_add_char(&word, *at);
            continue;
        }
        check_word(search, buffer_text(&word));
        buffer_free(&word);
        if (!*at)
            return;
        /* After a name, a parenthesis opens the arguments of a function. */
        bool is_call = *at == '(' && at > script && isalnum((unsigned char)at[-1]);
        if (is_call || strchr("\n;&|(`<>", *at))
            search->expects_program = !is_call && !strchr("<>", *at);
    }
}

void suspects_add(const struct suspects *suspects, const struct session *session,
                  struct advisor *advisor, const struct buffer *words, const char *command,
                  struct summary *summary)
{
    struct search search = {session, advisor, command, summary, *suspects, .expects_program = true};
    const char *before = "";
    for (size_t at = 0; at < words->length; at += strlen(before) + 1) {
        const char *word = words->data + at;
        if (before[0] == '-' && before[1] != '-' &&
            (text_ends_with(before, "c") || strcmp(before, "-e") == 0))
            check_script(&search, word);
        else
            check_word(&search, word);
        before = word;
    }
    for (size_t i = 0; i < COUNT_OF(logins); i++) {
        const struct preset *preset = logins[i].preset ? preset_find(logins[i].preset) : NULL;
        AUTO_FREE char *store = places_expand(logins[i].store, advisor->home);
        if (store && (search.suspects.programs >> i & 1) &&
            !(preset && (advisor->presets & preset_bit(preset))))
            check_file(&search, store, false);
    }
}
