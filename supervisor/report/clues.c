#include "supervisor/report/clues.h"

#include "arch/abi.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#include <fcntl.h>
#include <sys/stat.h>

bool clues_show_private_entry(const struct call *call)
{
    bool is_at = call->number == __NR_openat || call->number == __NR_mkdirat;
    const uint64_t *after_path = call->args + 1 + is_at;
    if (call->number == __NR_mkdir || call->number == __NR_mkdirat)
        return (after_path[0] & ALLPERMS) == S_IRWXU;
    return (call->number == __NR_open || call->number == __NR_openat) && (after_path[0] & O_EXCL) &&
           (after_path[1] & ALLPERMS) == (S_IRUSR | S_IWUSR);
}

/* Reads the start of the caller's arguments. Returns their length. */
static ssize_t read_words(struct call *call, char words[static PATH_MAX + 1])
{
    AUTO_FD int fd = call_open_proc(call, "cmdline", O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, words, PATH_MAX);
    return call_confirm(call) < 0 ? 0 : length;
}

char *clues_find_tree(struct call *call, const char *path)
{
    char words[PATH_MAX + 1] = "";
    ssize_t length = read_words(call, words);
    const char *slash = strrchr(words, '/');
    if (strcmp(slash ? slash + 1 : words, "rm") != 0)
        return NULL;
    for (char *word = words; word - words < length; word += strlen(word) + 1) {
        AUTO_FREE char *given =
            word[0] == '/' ? copy_string(word) : text_format("/proc/%d/cwd/%s", call->tid, word);
        AUTO_FREE char *tree = *word ? realpath(given, NULL) : NULL;
        if (tree && strcmp(tree, path) != 0 && path_is_within(path, tree))
            return TAKE(tree);
    }
    return NULL;
}

char *clues_find_goal(struct call *call, const char *folder)
{
    char words[PATH_MAX + 1] = "";
    ssize_t length = read_words(call, words);
    for (char *word = words; word - words < length; word += strlen(word) + 1) {
        /* GNU mkdir cuts its argument short while it makes each parent. */
        char *end = strchr(word, '\0');
        if (strcmp(word, folder) == 0 && end + 1 - words < length && !strchr("/-", end[1]))
            *end = '/';
        if (word[0] == '/' && strlen(word) > strlen(folder) && path_is_within(word, folder))
            return copy_string(word);
    }
    return NULL;
}
