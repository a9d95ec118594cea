#include "policy/git/values.h"

#include "policy/base/text.h"
#include "policy/git/keys.h"

#include <ctype.h>

/* Whether `length` bytes of text are one of the words in a list that spaces divide. */
bool git_value_is_among(const char *text, size_t length, const char *words)
{
    while (*words) {
        size_t word = strcspn(words, " ");
        if (word == length && memcmp(words, text, length) == 0)
            return true;
        words += word + (words[word] == ' ');
    }
    return false;
}

bool git_is_listed(const char *word, const char *const *list)
{
    while (*list && strcmp(*list, word) != 0)
        list++;
    return *list;
}

bool git_value_is_one_of(const char *text, const char *words)
{
    return git_value_is_among(text, strlen(text), words);
}

/*
 * A path, host:path, or a URL that git handles itself. HELPER::ADDRESS and other schemes run
 * git-remote-HELPER, and old versions of git hand a leading dash to ssh as an option.
 */
static bool is_ordinary_url(const char *url)
{
    if (url[0] == '-' || strpbrk(url, "\n\r") || strstr(url, "@-") || strstr(url, "://-") ||
        strstr(url, "[-"))
        return false;
    size_t scheme = strcspn(url, ":/[@");
    if (text_starts_with(url + scheme, "::"))
        return false;
    if (!text_starts_with(url + scheme, "://"))
        return true;
    /* A host name can reach a shell through the ProxyCommand of the user's ssh settings. */
    const char *host = url + scheme + 3;
    if (git_value_is_among(url, scheme, "ssh git+ssh ssh+git"))
        return strcspn(host, "`$;|&<>()'\"\\ %") >= strcspn(host, "/");
    return git_value_is_among(url, scheme, "https http git file ftp ftps");
}

bool git_value_is_address(const char *url)
{
    size_t host = strcspn(url, ":/");
    bool is_scp_like = url[host] == ':' && !text_starts_with(url + host, "://");
    return is_ordinary_url(url) && (!is_scp_like || strcspn(url, "`$;|&<>()'\"\\ ") >= host);
}

/* The start of a URL, which settles the transport and the host whatever is added to it. */
bool git_value_is_address_start(const char *url)
{
    const char *host = strstr(url, "://");
    if (host)
        return git_value_is_address(url) &&
               (strchr(host + 3, '/') || text_starts_with(url, "http"));
    return git_value_is_address(url) && (url[0] == '/' || (strchr(url, '@') && strchr(url, ':')));
}

bool git_value_is_false(const char *value)
{
    return !*value || git_value_is_one_of(value, "false no off 0");
}

bool git_value_are_merge_options(const char *value)
{
    while (*value) {
        size_t length = strcspn(value, " ");
        if (!git_value_is_among(
                value, length,
                "--ff --no-ff --ff-only --squash --no-squash --commit --no-commit --edit "
                "--no-edit --log --no-log --stat --no-stat --signoff --autostash"))
            return false;
        value += length + (value[length] == ' ');
    }
    return true;
}

bool git_strategy_is_builtin(const char *name)
{
    return git_value_is_one_of(name, "ort recursive resolve octopus ours subtree");
}

bool git_apply_option_is_harmless(const char *option, size_t length)
{
    size_t prefix = text_starts_with(option, "--no-") ? strlen("--no-") : strlen("--");
    return length > prefix &&
           git_value_is_among(
               option + prefix, length - prefix,
               "whitespace ignore-space-change ignore-whitespace directory exclude include "
               "reject");
}

/* A submodule's git directory, where git itself puts it and so where the guard looks for it. */
bool git_value_is_module_folder(const char *path)
{
    return text_starts_with(path, ".git/modules/") && !strstr(path, "..");
}

/* One word, which is safe in a shell, as an argument and as part of a file's name. */
bool git_value_is_plain_word(const char *text)
{
    return text[0] != '-' && !strstr(text, "..") &&
           !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")];
}

/* The same with slashes, as in a branch's name or the start of one. */
bool git_value_is_plain_branch(const char *text)
{
    AUTO_FREE char *word = copy_string(text);
    for (char *slash = word; (slash = strchr(slash, '/'));)
        *slash = '_';
    return text[0] != '/' && git_value_is_plain_word(word);
}

bool git_value_are_plain_words(const char *text)
{
    AUTO_FREE char *words = copy_string(text);
    char *rest = words;
    for (const char *word; (word = strsep(&rest, " "));)
        if (!git_value_is_plain_word(word))
            return false;
    return true;
}

/* git send-email hands addresses to sendmail, which takes a leading dash for an option. */
bool git_value_are_mail_addresses(const char *text)
{
    for (const char *dash = text; (dash = strchr(dash, '-')); dash++)
        if (dash == text || !isalnum((unsigned char)dash[-1]))
            return false;
    return strchr(text, '@') && !strpbrk(text, ":;=/\\");
}

bool git_value_is_true(const char *value)
{
    return git_value_is_one_of(value, "true yes on 1");
}

bool git_value_is_common_command(const char *name)
{
    return git_value_is_one_of(
        name, "add blame branch checkout cherry-pick commit diff fetch log merge pull "
              "push rebase reset restore show stash status switch tag worktree");
}

/* Git's own tools, which it starts from PATH. Any other name needs a setting for its command. */
bool git_value_is_known_tool(const char *name)
{
    return git_value_is_one_of(name,
                               "vimdiff nvimdiff gvimdiff meld kdiff3 opendiff p4merge bc vscode");
}

/* git-flow's names for branches. Its other settings name hooks, files and commands. */
bool git_value_is_gitflow_naming(const char *name)
{
    return git_value_is_one_of(name, "branch prefix") || text_starts_with(name, "branch.");
}

bool git_value_is_lfs(const char *name)
{
    return strcmp(name, "lfs") == 0;
}

bool git_value_any(const char *text)
{
    (void)text;
    return true;
}
