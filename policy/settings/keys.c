#include "policy/settings/keys.h"

#include "policy/base/limit.h"
#include "policy/base/text.h"

#include <ctype.h>

#define SWITCH(field) KEY_SWITCH, offsetof(struct policy_switches, field)
#define PROXY_PORT(field) KEY_PROXY_PORT, offsetof(struct policy_relay, field)

enum {
    MAX_NAME = 48,
};

const struct key keys_table[] = {
    {SECTION_TOP, "filesystem", KEY_SECTION, SECTION_FILESYSTEM},
    {SECTION_TOP, "network", KEY_SECTION, SECTION_NETWORK},
    {SECTION_TOP, "credentials", KEY_SECTION, SECTION_CREDENTIALS},
    {SECTION_TOP, "limits", KEY_SECTION, SECTION_LIMITS},
    {SECTION_TOP, "ignoreViolations", KEY_MUTINGS},
    {SECTION_TOP, "defaultProfile", SWITCH(default_profile)},
    {SECTION_TOP, "project", SWITCH(project)},
    {SECTION_TOP, "isolate", SWITCH(isolate)},
    {SECTION_TOP, "clearEnv", SWITCH(clear_env)},
    {SECTION_TOP, "allowEnv", KEY_WORDS, RULE_ALLOW_VARIABLE},
    {SECTION_TOP, "denyEnv", KEY_WORDS, RULE_DENY_VARIABLE},
    {SECTION_TOP, "presets", KEY_PRESETS},
    {SECTION_TOP, "default", KEY_DEFAULT},
    {SECTION_TOP, "git", KEY_IGNORED},
    {SECTION_TOP, "$schema", KEY_IGNORED},
    {SECTION_TOP, "allowPty", KEY_IGNORED},
    {SECTION_TOP, "allowAppleEvents", KEY_IGNORED},
    {SECTION_TOP, "allowMachLookup", KEY_IGNORED},
    {SECTION_TOP, "enableWeaker*", KEY_IGNORED},
    {SECTION_TOP, "mandatoryDenySearchDepth", KEY_IGNORED},
    {SECTION_TOP, "ripgrep", KEY_IGNORED},
    {SECTION_TOP, "bwrapPath", KEY_IGNORED},
    {SECTION_TOP, "socatPath", KEY_IGNORED},
    {SECTION_TOP, "seccomp", KEY_IGNORED},
    {SECTION_TOP, "javaAgentJarPath", KEY_IGNORED},
    {SECTION_TOP, "windows", KEY_IGNORED},
    {SECTION_TOP, "sandbox", KEY_CLAUDE},
    {SECTION_TOP, "permissions", KEY_CLAUDE},
    {SECTION_TOP, "hooks", KEY_CLAUDE},
    {SECTION_TOP, "env", KEY_CLAUDE},
    {SECTION_TOP, "model", KEY_CLAUDE},
    {SECTION_TOP, "statusLine", KEY_CLAUDE},
    {SECTION_TOP, "enabledPlugins", KEY_CLAUDE},
    {SECTION_TOP, "apiKeyHelper", KEY_CLAUDE},

    {SECTION_FILESYSTEM, "allowWrite", KEY_PATHS, RULE_ALLOW_WRITE},
    {SECTION_FILESYSTEM, "denyWrite", KEY_PATHS, RULE_DENY_WRITE},
    {SECTION_FILESYSTEM, "denyDelete", KEY_PATHS, RULE_DENY_DELETE},
    {SECTION_FILESYSTEM, "throwaway", KEY_PATHS, RULE_PRIVATE},
    {SECTION_FILESYSTEM, "allowRead", KEY_PATHS, RULE_ALLOW_READ},
    {SECTION_FILESYSTEM, "denyRead", KEY_PATHS, RULE_DENY_READ},
    {SECTION_FILESYSTEM, "blankRead", KEY_PATHS, RULE_BLANK_READ},
    {SECTION_FILESYSTEM, "allowProtected", KEY_WORDS, RULE_ALLOW_PROTECTED},
    {SECTION_FILESYSTEM, "allowGitConfig", SWITCH(allow_git_config)},
    {SECTION_FILESYSTEM, "reportReads", SWITCH(report_reads)},
    {SECTION_FILESYSTEM, "auditReads", KEY_WORDS, RULE_AUDIT_READ},
    {SECTION_FILESYSTEM, "disabled", SWITCH(files_disabled)},
    {SECTION_FILESYSTEM, "default", KEY_DEFAULT},

    {SECTION_NETWORK, "allowedDomains", KEY_WORDS, RULE_ALLOW_DOMAIN},
    {SECTION_NETWORK, "deniedDomains", KEY_WORDS, RULE_DENY_DOMAIN},
    {SECTION_NETWORK, "deniedDomainReasons", KEY_REASONS},
    {SECTION_NETWORK, "deniedResolvedAddresses", KEY_WORDS, RULE_DENY_ADDRESS},
    {SECTION_NETWORK, "strictAllowlist", SWITCH(strict_allowlist)},
    {SECTION_NETWORK, "allowUnixSockets", KEY_PATHS, RULE_ALLOW_SOCKET},
    {SECTION_NETWORK, "allowAllUnixSockets", KEY_ALL_SOCKETS},
    {SECTION_NETWORK, "allowLocalBinding", SWITCH(allow_local_binding)},
    {SECTION_NETWORK, "allowLocalPorts", KEY_PORTS, RULE_ALLOW_PORT},
    {SECTION_NETWORK, "default", KEY_DEFAULT},
    {SECTION_NETWORK, "allowMachLookup", KEY_IGNORED},
    {SECTION_NETWORK, "httpProxyPort", PROXY_PORT(http_proxy_port)},
    {SECTION_NETWORK, "socksProxyPort", PROXY_PORT(socks_proxy_port)},
    {SECTION_NETWORK, "parentProxy", KEY_PARENT_PROXY, SECTION_PROXY},
    {SECTION_NETWORK, "requireHostMatch", SWITCH(require_host_match)},
    {SECTION_NETWORK, "tlsTerminate", KEY_TLS, SECTION_TLS},
    {SECTION_NETWORK, "mitmProxy", KEY_UNSUPPORTED},
    {SECTION_NETWORK, "refuseOpaqueTunnels", KEY_UNSUPPORTED},
    {SECTION_NETWORK, "stripResponseHeaders", KEY_UNSUPPORTED},
    {SECTION_NETWORK, "allowRead", KEY_WORDS, RULE_ALLOW_URL_READ},
    {SECTION_NETWORK, "allowWrite", KEY_WORDS, RULE_ALLOW_URL_WRITE},
    {SECTION_NETWORK, "denyRead", KEY_WORDS, RULE_DENY_URL_READ},
    {SECTION_NETWORK, "denyWrite", KEY_WORDS, RULE_DENY_URL_WRITE},
    {SECTION_NETWORK, "downloadOnly", SWITCH(download_only)},
    {SECTION_NETWORK, "downloadPosts", KEY_WORDS, RULE_DOWNLOAD_POST},
    {SECTION_NETWORK, "askRead", KEY_UNSUPPORTED},
    {SECTION_NETWORK, "askWrite", KEY_UNSUPPORTED},

    {SECTION_CREDENTIALS, "envVars", KEY_CREDENTIALS, SECTION_VARIABLE},
    {SECTION_CREDENTIALS, "files", KEY_CREDENTIALS, SECTION_FILE},
    {SECTION_CREDENTIALS, "allowPlaintextInject", SWITCH(allow_plaintext_inject)},
    {SECTION_CREDENTIALS, "awsPairs", KEY_UNSUPPORTED},
    {SECTION_CREDENTIALS, "sigv4", KEY_UNSUPPORTED},

    {SECTION_LIMITS, "timeout", KEY_LIMIT, LIMIT_TIME},
    {SECTION_LIMITS, "maxCpu", KEY_LIMIT, LIMIT_CPU},
    {SECTION_LIMITS, "maxProcs", KEY_LIMIT, LIMIT_PROCESSES},
    {SECTION_LIMITS, "maxMemory", KEY_LIMIT, LIMIT_MEMORY},
    {SECTION_LIMITS, "maxDisk", KEY_LIMIT, LIMIT_DISK},
    {SECTION_LIMITS, "maxFileSize", KEY_LIMIT, LIMIT_FILE_SIZE},

    {SECTION_PATH, "path", KEY_STRING},
    {SECTION_PATH, "literal", KEY_BOOLEAN},

    {SECTION_VARIABLE, "name", KEY_STRING},
    {SECTION_VARIABLE, "mode", KEY_STRING},
    {SECTION_VARIABLE, "injectHosts", KEY_STRINGS},
    {SECTION_VARIABLE, "extract", KEY_STRING},
    {SECTION_VARIABLE, "onExtractNoMatch", KEY_STRING},
    {SECTION_VARIABLE, "decode", KEY_UNSUPPORTED},

    {SECTION_FILE, "path", KEY_STRING},
    {SECTION_FILE, "literal", KEY_BOOLEAN},
    {SECTION_FILE, "mode", KEY_STRING},
    {SECTION_FILE, "injectHosts", KEY_STRINGS},
    {SECTION_FILE, "extract", KEY_STRING},
    {SECTION_FILE, "onExtractNoMatch", KEY_STRING},
    {SECTION_FILE, "maskDuplicates", KEY_IGNORED},
    {SECTION_FILE, "decode", KEY_UNSUPPORTED},

    {SECTION_REQUEST, "path", KEY_STRING},
    {SECTION_REQUEST, "unless", KEY_STRINGS},
    {SECTION_REQUEST, "reason", KEY_STRING},
    {SECTION_REQUEST, "when", KEY_UNSUPPORTED},

    {SECTION_PROXY, "http", KEY_STRING},
    {SECTION_PROXY, "https", KEY_STRING},
    {SECTION_PROXY, "noProxy", KEY_STRINGS},

    {SECTION_TLS, "caCertPath", KEY_STRING},
    {SECTION_TLS, "caKeyPath", KEY_STRING},
    {SECTION_TLS, "excludeDomains", KEY_STRINGS},
    {SECTION_TLS, "extraCaCertPaths", KEY_STRINGS},
    {SECTION_TLS, "maxTunnels", KEY_IGNORED},
    {SECTION_TLS, "handshakeTimeoutMs", KEY_IGNORED},
    {0},
};

/* Words that people use for the ones in our keys. The longer of two that overlap comes first. */
static const char *const synonyms[][2] = {
    {"disallowed", "deny"},     {"disallow", "deny"},
    {"allowed", "allow"},       {"denied", "deny"},
    {"blocked", "deny"},        {"block", "deny"},
    {"hosts", "domains"},       {"host", "domain"},
    {"urls", "domains"},        {"paths", ""},
    {"writable", "allowwrite"}, {"readdeny", "denyread"},
    {"writedeny", "denywrite"},
};

const char *keys_section_name(enum section section)
{
    static const char *const names[] = {
        [SECTION_TOP] = "",
        [SECTION_FILESYSTEM] = "filesystem",
        [SECTION_NETWORK] = "network",
        [SECTION_CREDENTIALS] = "credentials",
        [SECTION_PATH] = "a path entry",
        [SECTION_VARIABLE] = "credentials.envVars",
        [SECTION_FILE] = "credentials.files",
        [SECTION_PROXY] = "network.parentProxy",
        [SECTION_TLS] = "network.tlsTerminate",
        [SECTION_REQUEST] = "a request entry",
        [SECTION_LIMITS] = "limits",
    };
    return names[section];
}

const struct key *keys_find(enum section section, const char *name)
{
    for (const struct key *key = keys_table; key->name; key++) {
        if (key->section != section || key->name[0] != name[0])
            continue;
        size_t length = strcspn(key->name, "*");
        if (strncmp(key->name, name, length) == 0 && (key->name[length] || !name[length]))
            return key;
    }
    return NULL;
}

const struct key *keys_find_rules(const char *name)
{
    for (enum section section = SECTION_TOP; section <= SECTION_NETWORK; section++) {
        const struct key *key = keys_find(section, name);
        if (key && (key->type == KEY_SECTION ? key->detail != SECTION_LIMITS
                                             : key->type == KEY_PATHS || key->type == KEY_WORDS))
            return key;
    }
    return NULL;
}

/* Normalizes a name: lower case, no punctuation, synonyms replaced, at most MAX_NAME bytes. */
static void simplify(const char *name, char out[static MAX_NAME + 1])
{
    size_t length = 0;
    while (*name && length < MAX_NAME) {
        size_t i = 0;
        while (i < COUNT_OF(synonyms) &&
               strncasecmp(name, synonyms[i][0], strlen(synonyms[i][0])) != 0)
            i++;
        if (i < COUNT_OF(synonyms)) {
            for (const char *word = synonyms[i][1]; *word && length < MAX_NAME; word++)
                out[length++] = *word;
            name += strlen(synonyms[i][0]);
        } else if (isalnum((unsigned char)*name++)) {
            out[length++] = (char)tolower((unsigned char)name[-1]);
        }
    }
    out[length] = '\0';
}

bool keys_sounds_restricting(const char *name)
{
    static const char *const verbs[] = {"deny",     "refuse", "require",
                                        "restrict", "forbid", "readonly"};
    char simple[MAX_NAME + 1];
    simplify(name, simple);
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (text_starts_with(simple, verbs[i]))
            return true;
    }
    return false;
}

/* The Levenshtein distance between two simplified names. */
static size_t distance(const char *left, const char *right)
{
    size_t row[MAX_NAME + 1];
    size_t width = strlen(right);
    for (size_t j = 0; j <= MAX_NAME; j++)
        row[j] = j;
    for (; *left; left++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t best = diagonal + (*left != right[j - 1]);
            size_t gap = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = gap < best ? gap : best;
        }
    }
    return row[width];
}

bool keys_is_near(const char *name, const char *known)
{
    char left[MAX_NAME + 1];
    char right[MAX_NAME + 1];
    simplify(name, left);
    simplify(known, right);
    return distance(left, right) <= (strlen(right) < 8 ? 1 : 2);
}

const struct key *keys_guess(enum section section, const char *name)
{
    /* "filesystem.denyRead" as one key is a key under the wrong parent. */
    const char *dot = strrchr(name, '.');
    char given[MAX_NAME + 1];
    simplify(dot && dot[1] ? dot + 1 : name, given);
    const struct key *best = NULL;
    size_t best_score = SIZE_MAX;
    for (const struct key *key = keys_table; key->name; key++) {
        bool is_here = key->section == section;
        bool is_harmless = key->type == KEY_IGNORED || key->type == KEY_CLAUDE;
        bool is_field = key->section >= SECTION_PATH && key->section != SECTION_TLS;
        if (!is_here && (is_field || is_harmless))
            continue;
        char known[MAX_NAME + 1];
        simplify(key->name, known);
        size_t apart = distance(given, known);
        size_t allowed = is_harmless ? 0 : strlen(known) < 8 ? is_here : 2;
        size_t score = apart * 2 + !is_here;
        if (apart <= allowed && score < best_score) {
            best = key;
            best_score = score;
        }
    }
    return best;
}
