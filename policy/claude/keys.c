/* The keys that Claude Code's settings add to stile's, or read differently. */
#include "policy/claude/internal.h"

#define MODE(field) CLAUDE_MODE, offsetof(struct claude_modes, field)

const struct claude_key claude_keys[] = {
    {"", "sandbox", CLAUDE_SANDBOX},
    {"", "permissions", CLAUDE_PERMISSIONS},
    {"", "allowManagedPermissionRulesOnly", CLAUDE_LOCK, LOCK_PERMISSION_RULES},

    {"sandbox", "enabled", MODE(enabled)},
    {"sandbox", "autoAllowBashIfSandboxed", MODE(auto_allow)},
    {"sandbox", "allowUnsandboxedCommands", MODE(allow_unsandboxed)},
    {"sandbox", "excludedCommands", CLAUDE_EXCLUDED},
    {"sandbox", "allowManagedExcludedCommandsOnly", CLAUDE_LOCK, LOCK_EXCLUDED},
    {"sandbox", "failIfUnavailable", CLAUDE_IGNORED},
    {"sandbox", "enabledPlatforms", CLAUDE_IGNORED},
    {"sandbox.network", "allowManagedDomainsOnly", CLAUDE_LOCK, LOCK_DOMAINS},
    {"sandbox.filesystem", "allowManagedReadPathsOnly", CLAUDE_LOCK, LOCK_READ_PATHS},

    {"permissions", "allow", CLAUDE_RULES, LIST_ALLOW},
    {"permissions", "ask", CLAUDE_RULES, LIST_ASK},
    {"permissions", "deny", CLAUDE_RULES, LIST_DENY},
    {"permissions", "additionalDirectories", CLAUDE_FOLDERS},
    {"permissions", "blockReadsOutsideWorkingDirectories", CLAUDE_BLOCK_READS},

    {"sandbox.filesystem", "allow", CLAUDE_PATHS, LIST_ALLOW},
    {"sandbox.filesystem", "ask", CLAUDE_PATHS, LIST_ASK},
    {"sandbox.filesystem", "deny", CLAUDE_PATHS, LIST_DENY},
    {"sandbox.network", "ask", CLAUDE_HOSTS, LIST_ASK},
    {"sandbox.network", "deny", CLAUDE_HOSTS, LIST_DENY},

    /* On Linux, Claude Code passes these over too. */
    {"sandbox", "limits", CLAUDE_IGNORED},
    {"sandbox", "allowNewRepositories", CLAUDE_IGNORED},
    {"sandbox.network", "allow", CLAUDE_IGNORED},
    {"sandbox.network", "covers", CLAUDE_IGNORED},
    {"sandbox.network", "trustGitOverSsh", CLAUDE_IGNORED},

    /* Whatever these say, stile is at least as strict. */
    {"sandbox", "allowNestedUserNamespaces", CLAUDE_IGNORED},
    {"sandbox.network.tlsTerminate", "onlyWhereNeeded", CLAUDE_IGNORED},
    {"sandbox.credentials", "preset", CLAUDE_IGNORED},
    {"sandbox.credentials", "awsPairs", CLAUDE_IGNORED},
    {"sandbox.credentials", "sigv4", CLAUDE_IGNORED},

    /* A mask with `decode` becomes a deny. */
    {"sandbox.credentials.envVars", "decode", CLAUDE_IGNORED},
    {"sandbox.credentials.envVars", "maskClaims", CLAUDE_IGNORED},
    {"sandbox.credentials.files", "decode", CLAUDE_IGNORED},
    {"sandbox.credentials.files", "maskClaims", CLAUDE_IGNORED},
    {0},
};

const struct claude_key *claude_keys_find(const char *parent, const char *name)
{
    for (const struct claude_key *key = claude_keys; key->name; key++) {
        if (strcmp(key->name, name) == 0 && strcmp(key->parent, parent) == 0)
            return key;
    }
    return NULL;
}

const struct claude_key *claude_keys_guess(const char *parent, const char *name)
{
    const char *dot = strrchr(name, '.');
    for (const struct claude_key *key = claude_keys; key->name; key++) {
        if (key->type == CLAUDE_IGNORED)
            continue;
        bool is_here = strcmp(key->parent, parent) == 0;
        if (is_here ? keys_is_near(name, key->name) : strcmp(dot ? dot + 1 : name, key->name) == 0)
            return key;
    }
    return NULL;
}
