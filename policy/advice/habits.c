#include "policy/advice/habits.h"

#include "policy/base/text.h"

#include <ctype.h>

enum {
    RANDOM_LENGTH = 6, /* of mkstemp's random part */
    PID_LENGTH = 3,    /* the shortest number that is taken for a process id */
    HEX_LENGTH = 12,   /* the shortest random hexadecimal number */
};

static const char *const temporary_endings[] = {".lock", ".tmp", ".temp", ".part", ".new", ".swp"};
static const char *const database_endings[] = {".db", ".sqlite", ".sqlite3", "-journal", "-wal"};

/* Parts of paths: byte code, histories, logs, telemetry and notes of update checks. */
static const char *const optional_paths[] = {
    "/__pycache__",
    "/.cache/fontconfig",
    "/.fontconfig",
    "/var/cache/fontconfig",
    "/.cache/mesa_shader_cache",
    "/hsperfdata_",
    "/.zcompdump",
    "/.bash_history",
    "/.python_history",
    "/.node_repl_history",
    "/.sqlite_history",
    "/.lesshst",
    "/.viminfo",
    "/.wget-hsts",
    "/.npm/_logs",
    "update-notifier",
    "/.cache/pip/selfcheck",
    "/go/telemetry",
    "/conda-meta/history",
    "/nextjs-nodejs",
    "/.terraform.d/checkpoint_",
};

/* Whole names, so that a run cannot pick a name of its own that would go unreported. */
static const char *const optional_hosts[] = {
    "telemetry.go.dev",
    "telemetry.nextjs.org",
    "telemetry.vercel.com",
    "telemetry.astro.build",
    "telemetry.nuxt.com",
    "analytics.gatsbyjs.com",
    "checkpoint.prisma.io",
    "checkpoint-api.hashicorp.com",
    "dc.services.visualstudio.com",
    "www.google-analytics.com",
    "scarf.sh",
    "statsig.anthropic.com",
    "ab.chatgpt.com",
};

static bool ends_with_any(const char *name, const char *const *endings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (text_ends_with(name, endings[i]))
            return true;
    }
    return false;
}

/* `word` is a run of letters and digits within `name`. */
static bool word_is_random(const char *name, const char *word, size_t length, bool is_private)
{
    size_t digits = 0;
    size_t capitals = 0;
    size_t hex = 0;
    for (size_t i = 0; i < length; i++) {
        digits += isdigit((unsigned char)word[i]) != 0;
        capitals += i && isupper((unsigned char)word[i]);
        hex += isxdigit((unsigned char)word[i]) != 0;
    }
    if (digits == length && length >= PID_LENGTH && word > name + 1 && word[-1] == '.')
        return true;
    if (hex == length && length >= HEX_LENGTH && digits < length)
        return true;
    if (strcasestr(name, "tmp") && (length >= RANDOM_LENGTH || digits >= PID_LENGTH))
        return digits || capitals || is_private;
    return is_private && length >= RANDOM_LENGTH && (digits || capitals);
}

/* Where the first random word starts, or NULL. */
static const char *find_random(const char *name, bool is_private)
{
    for (const char *word = name; *word;) {
        size_t length = 0;
        while (isalnum((unsigned char)word[length]) || word[length] == '_')
            length++;
        if (length && word_is_random(name, word, length, is_private))
            return word;
        word += length ?: 1;
    }
    return NULL;
}

bool habits_name_is_random(const char *name, bool is_private)
{
    return find_random(name, is_private);
}

bool habits_name_has_siblings(const char *name)
{
    return ends_with_any(name, temporary_endings, COUNT_OF(temporary_endings)) ||
           ends_with_any(name, database_endings, COUNT_OF(database_endings));
}

size_t habits_stem_length(const char *name)
{
    const char *end = strstr(name + (*name != '\0'), ".tmp");
    if (!end && ends_with_any(name, temporary_endings, COUNT_OF(temporary_endings)))
        end = strrchr(name, '.');
    const char *word = end ? NULL : find_random(name, true);
    if (word && word > name && word[-1] == '.')
        end = word - 1;
    size_t length = end ? (size_t)(end - name) : 0;
    return length > strspn(name, ".") && !text_starts_with(name, "tmp.") ? length : 0;
}

bool habits_path_is_optional(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(optional_paths); i++) {
        if (strstr(path, optional_paths[i]))
            return true;
    }
    return false;
}

bool habits_host_is_optional(const char *host)
{
    for (size_t i = 0; i < COUNT_OF(optional_hosts); i++) {
        if (strcasecmp(host, optional_hosts[i]) == 0)
            return true;
    }
    return false;
}
