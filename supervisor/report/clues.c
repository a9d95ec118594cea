#include "supervisor/report/clues.h"

#include "arch/abi.h"
#include "policy/base/path.h"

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

char *clues_find_goal(struct call *call, const char *folder)
{
    char words[PATH_MAX + 1] = "";
    AUTO_FD int fd = call_open_proc(call, "cmdline", O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, words, PATH_MAX);
    if (call_confirm(call) < 0)
        return NULL;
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
