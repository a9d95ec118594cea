#include "supervisor/checkout/git_process.h"

#include "policy/base/text.h"
#include "policy/git/keys.h"
#include "supervisor/core/caller.h"

#include <fcntl.h>

enum {
    MAX_DEPTH = 16,
    WORDS_SIZE = 16 << 10, /* the subcommand comes early */
};

static const char *const rewriters[] = {
    "am",        "checkout",        "cherry-pick", "merge",   "pull",
    "read-tree", "rebase",          "reset",       "restore", "revert",
    "rm",        "sparse-checkout", "stash",       "switch",  NULL,
};
static const char *const bystanders[] = {"fetch", "gc", "maintenance", NULL};
static const char *const options_with_value[] = {
    "-C", "-c", "--attr-source", "--config-env", "--git-dir", "--namespace", "--work-tree", NULL,
};

static const char *next_word(const char *word)
{
    return word + strlen(word) + 1;
}

/* Returns "" if there is none. An alias needs no care: git starts what it names as a child. */
static const char *read_subcommand(int proc_fd, pid_t pid, char words[static WORDS_SIZE])
{
    AUTO_FREE char *name = text_format("%d/cmdline", pid);
    AUTO_FD int fd = openat(proc_fd, name, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, words, WORDS_SIZE - 2);
    if (length <= 0)
        return "";
    words[length] = words[length + 1] = '\0';
    for (const char *word = next_word(words); word < words + length; word = next_word(word)) {
        if (word[0] != '-')
            return word;
        if (git_is_listed(word, options_with_value))
            word = next_word(word);
    }
    return "";
}

bool git_process_is_git(const struct process_status *status)
{
    return strcmp(status->name, "git") == 0;
}

bool git_process_find(struct call *call, struct git_process *found)
{
    int proc_fd = call->session->host->proc_fd;
    *found = (struct git_process){0};
    if (call_pid(call) <= 0)
        return false;
    struct process_status status = call->caller->status;
    for (int depth = 0; depth < MAX_DEPTH && git_process_is_git(&status); depth++) {
        char words[WORDS_SIZE];
        const char *subcommand = read_subcommand(proc_fd, status.pid, words);
        if (git_is_listed(subcommand, bystanders))
            return false;
        if (git_is_listed(subcommand, rewriters))
            found->leader = status.pid;
        found->is_rebase |= strcmp(subcommand, "rebase") == 0;
        found->trusts_index |=
            strcmp(subcommand, "read-tree") == 0 ||
            (strcmp(subcommand, "reset") == 0 &&
             git_is_listed(next_word(subcommand), GIT_WORDS("--keep", "--merge")));
        if (strcmp(subcommand, "stash") == 0) {
            found->is_stash = true;
            found->is_stash_apply = strcmp(next_word(subcommand), "apply") == 0;
        }
        if (status.parent == call->session->supervisor ||
            status_read(proc_fd, status.parent, &status) < 0)
            break;
    }
    return found->leader;
}

bool git_path_is_internal(const char *path)
{
    return strstr(path, "/.git/") || text_ends_with(path, "/.git");
}
