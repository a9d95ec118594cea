#include "tools/claude/session.h"

#include "policy/base/text.h"
#include "tools/cli/user_file.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#define KIND "claude"
#define ROOT_FORMAT "stile session, format 1\n"
#define PASS_FORMAT "stile pass, format 1\n"

/* The start of the file of a command. The command that the passes are for follows it. */
struct tally {
    char format[24];
    uint32_t confined; /* counts for every command whose file has this name */
    uint32_t passes;
    int64_t issued;
};

const char *session_id(void)
{
    const char *id = getenv("CLAUDE_CODE_SESSION_ID");
    return id && *id ? id : NULL;
}

static void prune(const char *state_folder)
{
    AUTO_FREE char *path = text_format("%s/" KIND, state_folder);
    AUTO_DIR DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        struct stat status;
        if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_mtime < time(NULL) - SESSION_KEEP_SECONDS)
            (void)unlinkat(dirfd(folder), entry->d_name, 0);
    }
}

char *session_root(const char *state_folder, const char *id, bool *by_hook)
{
    AUTO_FREE char *path = claude_record_path(state_folder, KIND, id);
    AUTO_FREE char *head = text_format(ROOT_FORMAT "%s\n", id);
    AUTO_BUFFER struct buffer text = {0};
    if (buffer_read_file(&text, AT_FDCWD, path, strlen(head) + 2 * PATH_MAX) < 0 ||
        !text_starts_with(buffer_text(&text), head))
        return NULL;
    const char *rest = text.data + strlen(head);
    const char *root = strchr(rest, '/');
    *by_hook = text_starts_with(rest, "hook ");
    return root ? copy_string(root) : NULL;
}

static int replace_text(struct buffer *contents, void *text)
{
    buffer_truncate(contents, 0);
    buffer_add(contents, text);
    return 0;
}

int session_keep_root(const char *state_folder, const char *id, const char *root, bool by_hook)
{
    AUTO_FREE char *path = claude_record_path(state_folder, KIND, id);
    AUTO_FREE char *text =
        text_format(ROOT_FORMAT "%s\n%s %s", id, by_hook ? "hook" : "shell", root);
    if (utimensat(AT_FDCWD, path, NULL, 0) < 0)
        prune(state_folder);
    return user_file_edit(path, replace_text, text);
}

static int lock_folder(const char *state_folder, bool makes)
{
    AUTO_FREE char *path = text_format("%s/" KIND "/", state_folder);
    int fd = makes ? user_file_open_parent(path)
                   : errno_of(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (fd >= 0)
        (void)flock(fd, LOCK_EX); /* some network file systems have no locks on folders */
    return fd;
}

static char *subject_of(const struct claude_places *places, const char *command)
{
    return text_format("%s\n%zu %s\n%s", session_id() ?: "", strlen(places->root), places->root,
                       command);
}

static struct tally read_tally(const char *path, const char *subject)
{
    struct tally tally = {PASS_FORMAT};
    AUTO_BUFFER struct buffer text = {0};
    if (buffer_read_file(&text, AT_FDCWD, path, POLICY_MAX_SETTINGS_SIZE) < 0 ||
        text.length < sizeof(tally) || strcmp(text.data, PASS_FORMAT) != 0)
        return tally;
    memcpy(&tally, text.data, sizeof(tally));
    int64_t age = time(NULL) - tally.issued;
    if (strcmp(text.data + sizeof(tally), subject) != 0 || age < 0 || age > SESSION_PASS_SECONDS)
        tally.passes = 0;
    return tally;
}

/* A command can hold secrets, so it is kept only for as long as a pass needs it. */
static int write_tally(const char *path, const struct tally *tally, const char *subject)
{
    if (!tally->confined && !tally->passes)
        return errno_of(unlink(path));
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, tally, sizeof(*tally));
    buffer_add(&text, tally->passes ? subject : "");
    AUTO_FD int fd =
        open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return fd < 0 ? last_error() : buffer_write_fd(&text, fd);
}

/*
 * The hook never learns the user's answer. So a pass that was refused ends with the next confined
 * call of its command, and a confined call that has yet to start cannot pick up a later pass.
 */
int session_announce(const struct claude_places *places, const char *command, enum session_way way)
{
    AUTO_FD int lock = lock_folder(places->state_folder, true);
    if (lock < 0)
        return lock;
    AUTO_FREE char *subject = subject_of(places, command);
    AUTO_FREE char *path = claude_record_path(places->state_folder, KIND, subject);
    struct tally tally = read_tally(path, subject);
    tally.confined += way == WAY_CONFINED;
    tally.passes = way == WAY_CONFINED ? 0 : tally.passes + 1;
    tally.issued = time(NULL);
    return write_tally(path, &tally, subject);
}

enum session_way session_claim(const struct claude_places *places, const char *command)
{
    AUTO_FD int lock = places->state_folder ? lock_folder(places->state_folder, false) : -1;
    if (lock < 0)
        return WAY_UNTOLD;
    AUTO_FREE char *subject = subject_of(places, command);
    AUTO_FREE char *path = claude_record_path(places->state_folder, KIND, subject);
    struct tally tally = read_tally(path, subject);
    if (!tally.confined && !tally.passes)
        return WAY_UNTOLD;
    enum session_way way = tally.confined ? WAY_CONFINED : WAY_UNCONFINED;
    --*(tally.confined ? &tally.confined : &tally.passes);
    return write_tally(path, &tally, subject) < 0 ? WAY_CONFINED : way;
}
