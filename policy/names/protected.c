#include "policy/names/protected.h"

#include "policy/base/fold.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"

/*
 * protected_next relies on two things: the names that start without a dot come first, and the first
 * two bytes of each name are in lower case.
 */
const struct protected_name protected_names[] = {
    {"opencode.json", PROTECTED_AGENT},
    {"opencode.jsonc", PROTECTED_AGENT},
    {".bashrc"},
    {".bash_profile"},
    {".bash_login"},
    {".profile"},
    {".zshrc"},
    {".zprofile"},
    {".zshenv"},
    {".envrc"},
    {".gitconfig"},
    {".gitmodules", PROTECTED_GITMODULES},
    {".ripgreprc"},
    {".vscode"},
    {".idea"},
    {".zed"},
    {".devcontainer"},
    {".devcontainer.json"},
    {".hg/hgrc"},
    {".hg/hgrc-not-shared"},
    {".hg/sharedpath"},
    {".jj/repo/config*", .has_pointer = true},
    {".jj/workspace-config*"},
    {".mcp.json", PROTECTED_AGENT},
    {".agents", PROTECTED_AGENT},
    {".aider.conf.yml", PROTECTED_AGENT},
    {".opencode", PROTECTED_AGENT},
    {".claude/settings*.json", PROTECTED_AGENT},
    {".claude/skills", PROTECTED_AGENT},
    {".claude/agents", PROTECTED_AGENT},
    {".claude/commands", PROTECTED_AGENT},
    {".claude/hooks", PROTECTED_AGENT},
    {".claude/workflows", PROTECTED_AGENT},
    {".claude/routines", PROTECTED_AGENT},
    {".claude/output-styles", PROTECTED_AGENT},
    {".claude/scheduled_tasks.json", PROTECTED_AGENT},
    {".claude/launch.json", PROTECTED_AGENT},
    {".claude/loop.md", PROTECTED_AGENT},
    {".claude/plugins", PROTECTED_AGENT, .home_only = true},
    {".claude.json", PROTECTED_AGENT, .home_only = true},
    /* In home these folders also hold what their agent must write: sessions, logs and checkouts. */
    {".codex", PROTECTED_AGENT, .not_in_home = true},
    {".codex/config.toml", PROTECTED_AGENT, .home_only = true},
    {".codex/hooks.json", PROTECTED_AGENT, .home_only = true},
    {".codex/.env", PROTECTED_AGENT, .home_only = true},
    {".codex/agents", PROTECTED_AGENT, .home_only = true},
    {".codex/plugins", PROTECTED_AGENT, .home_only = true},
    {".codex/prompts", PROTECTED_AGENT, .home_only = true},
    {".codex/rules", PROTECTED_AGENT, .home_only = true},
    {".codex/skills", PROTECTED_AGENT, .home_only = true},
    {".cursor", PROTECTED_AGENT, .not_in_home = true},
    {".cursor/mcp.json", PROTECTED_AGENT, .home_only = true},
    {".cursor/hooks.json", PROTECTED_AGENT, .home_only = true},
    {".cursor/cli-config.json", PROTECTED_AGENT, .home_only = true},
    {".cursor/agents", PROTECTED_AGENT, .home_only = true},
    {".cursor/commands", PROTECTED_AGENT, .home_only = true},
    {".cursor/extensions", PROTECTED_AGENT, .home_only = true},
    {".cursor/hooks", PROTECTED_AGENT, .home_only = true},
    {".cursor/plugins", PROTECTED_AGENT, .home_only = true},
    {".cursor/rules", PROTECTED_AGENT, .home_only = true},
    {".cursor/skills", PROTECTED_AGENT, .home_only = true},
    {".gemini", PROTECTED_AGENT, .not_in_home = true},
    {".gemini/settings.json", PROTECTED_AGENT, .home_only = true},
    {".gemini/trustedFolders.json", PROTECTED_AGENT, .home_only = true},
    {".gemini/.env", PROTECTED_AGENT, .home_only = true},
    {".gemini/agents", PROTECTED_AGENT, .home_only = true},
    {".gemini/commands", PROTECTED_AGENT, .home_only = true},
    {".gemini/extensions", PROTECTED_AGENT, .home_only = true},
    {".gemini/hooks", PROTECTED_AGENT, .home_only = true},
    {".gemini/policies", PROTECTED_AGENT, .home_only = true},
    {".gemini/skills", PROTECTED_AGENT, .home_only = true},
    {".pi", PROTECTED_AGENT, .not_in_home = true},
    {".pi/agent/settings.json", PROTECTED_AGENT, .home_only = true},
    {".pi/agent/mcp.json", PROTECTED_AGENT, .home_only = true},
    {".pi/agent/models.json", PROTECTED_AGENT, .home_only = true},
    {".pi/agent/bin", PROTECTED_AGENT, .home_only = true},
    {".pi/agent/extensions", PROTECTED_AGENT, .home_only = true},
    {".pi/agent/git", PROTECTED_AGENT, .home_only = true},
    {".pi/agent/npm", PROTECTED_AGENT, .home_only = true},
    {".pi/agent/prompts", PROTECTED_AGENT, .home_only = true},
    {".pi/agent/skills", PROTECTED_AGENT, .home_only = true},
    {".bash_aliases", .home_only = true},
    {".bash_logout", .home_only = true},
    {".zlogin", .home_only = true},
    {".zlogout", .home_only = true},
    {".hgrc", .home_only = true},
    {".jjconfig.toml", .home_only = true},
    {".config/git/config", .home_only = true},
    {".config/hg", .home_only = true},
    {".config/jj", .home_only = true},
    {".config/fish", .home_only = true},
    {".config/direnv", .home_only = true},
    {".config/Code/User", .home_only = true},
    {".config/Cursor/User", .home_only = true},
    {".config/JetBrains", .home_only = true},
    {".config/zed", .home_only = true},
    {".config/opencode", PROTECTED_AGENT, .home_only = true},
    {".config/cursor/cli-config.json", PROTECTED_AGENT, .home_only = true},
    {NULL},
};

void protected_fold(struct buffer *out, const char *text, size_t length)
{
    struct fold_stream stream = {text, text + length, ""};
    char chunk[256];
    size_t used;
    do {
        for (used = 0; used < sizeof(chunk) && (chunk[used] = fold_stream_next(&stream));)
            used++;
        buffer_append(out, chunk, used);
    } while (used == sizeof(chunk));
}

bool protected_folds_to(const char *text, size_t length, const char *pattern)
{
    struct fold_stream stream = {text, text + length, ""};
    for (; *pattern && *pattern != '/' && *pattern != '*'; pattern++)
        if (fold_stream_next(&stream) != (char)fold_character((unsigned char)*pattern))
            return false;
    if (*pattern != '*')
        return !fold_stream_next(&stream);
    AUTO_BUFFER struct buffer rest = {0};
    for (char byte; (byte = fold_stream_next(&stream));)
        buffer_add_char(&rest, byte);
    return text_ends_with(buffer_text(&rest), pattern + 1);
}

static bool match_name(const char *path, size_t start, const struct protected_name *name,
                       struct protected_match *match)
{
    const char *pattern = name->pattern;
    for (size_t at = start;;) {
        size_t end = at + strcspn(path + at, "/");
        if (!protected_folds_to(path + at, end - at, pattern))
            return false;
        pattern = strchr(pattern, '/');
        if (!pattern || !path[end]) {
            *match = (struct protected_match){name, start, end, pattern != NULL};
            return true;
        }
        pattern++;
        at = end + 1;
    }
}

static bool is_held_by(const char *path, size_t start, const char *folder)
{
    size_t length = start > 1 ? start - 1 : 1;
    return folder && strlen(folder) == length && memcmp(path, folder, length) == 0;
}

bool protected_applies(const struct protected_name *name, bool in_home)
{
    return in_home ? !name->not_in_home : !name->home_only;
}

bool protected_next(const char *path, const char *home, struct protected_match *match)
{
    const struct protected_name *name = match->name ? match->name + 1 : protected_names;
    for (size_t start = match->name ? match->start : 1; path[0];) {
        size_t end = start + strcspn(path + start, "/");
        struct fold_stream stream = {path + start, path + end, ""};
        char first = fold_stream_next(&stream);
        char second = first ? fold_stream_next(&stream) : '\0';
        for (; name->pattern && (first == '.' || name->pattern[0] != '.'); name++)
            if (name->pattern[0] == first && name->pattern[1] == second &&
                protected_applies(name, is_held_by(path, start, home)) &&
                match_name(path, start, name, match))
                return true;
        if (!path[end])
            break;
        start = end + 1;
        name = protected_names;
    }
    return false;
}

/* Whether `word` is `name` or a folder above it. Both are folded. */
static bool covers(const char *word, const char *name)
{
    size_t length = strlen(word);
    while (length && word[length - 1] == '/')
        length--;
    return length && strncmp(word, name, length) == 0 && (!name[length] || name[length] == '/');
}

bool protected_is_lifted_by(const char *word, const char *path, const struct protected_match *match)
{
    AUTO_BUFFER struct buffer wanted = {0};
    AUTO_BUFFER struct buffer spelled = {0};
    AUTO_BUFFER struct buffer pattern = {0};
    protected_fold(&wanted, word, strlen(word));
    protected_fold(&spelled, path + match->start, match->end - match->start);
    protected_fold(&pattern, match->name->pattern, strlen(match->name->pattern));
    return covers(buffer_text(&wanted), buffer_text(&spelled)) ||
           covers(buffer_text(&wanted), buffer_text(&pattern));
}

bool protected_is_lifted(const struct policy *policy, const char *path,
                         const struct protected_match *match)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        const struct rule *rule = policy_rule(policy, i);
        if (rule->kind == RULE_ALLOW_PROTECTED && protected_is_lifted_by(rule->text, path, match))
            return true;
    }
    return false;
}

void protected_add_flags(struct buffer *out, const struct policy *policy, const char *path)
{
    for (struct protected_match match = {0}; protected_next(path, policy_home(policy), &match);) {
        if (match.is_partial || protected_is_lifted(policy, path, &match))
            continue;
        AUTO_FREE char *name = must(strndup(path + match.start, match.end - match.start));
        buffer_add(out, " --allow-protected ");
        quote_shell_word(out, name);
    }
}
