#include "tools/claude/handover.h"

#include "policy/base/text.h"
#include "tools/claude/places.h"
#include "tools/cli/user_file.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#define KIND "claude"
#define ROOT_FORMAT "stile session, format 1\n"
#define PASS_FORMAT "stile pass, format 1\n"

/* The header of a command's file. If there are passes, the command's text follows. */
struct pass_file {
    char format[24];
    uint32_t confined; /* applies to every command that hashes to this file */
    uint32_t passes;
    int64_t issued;
};

const char *handover_session_id(void)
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
            status.st_mtime < time(NULL) - HANDOVER_KEEP_SECONDS)
            (void)unlinkat(dirfd(folder), entry->d_name, 0);
    }
}

char *handover_root(const char *state_folder, const char *id, bool *by_hook)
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

int handover_save_root(const char *state_folder, const char *id, const char *root, bool by_hook)
{
    AUTO_FREE char *path = claude_record_path(state_folder, KIND, id);
    AUTO_BUFFER struct buffer text = {0};
    buffer_format(&text, ROOT_FORMAT "%s\n%s %s", id, by_hook ? "hook" : "shell", root);
    if (utimensat(AT_FDCWD, path, NULL, 0) < 0)
        prune(state_folder);
    return places_write_record(path, &text);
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
    return text_format("%s\n%zu %s\n%s", handover_session_id() ?: "", strlen(places->root),
                       places->root, command);
}

static struct pass_file read_counts(const char *path, const char *subject)
{
    struct pass_file counts = {PASS_FORMAT};
    AUTO_BUFFER struct buffer text = {0};
    if (buffer_read_file(&text, AT_FDCWD, path, POLICY_MAX_SETTINGS_SIZE) < 0 ||
        text.length < sizeof(counts) || strcmp(text.data, PASS_FORMAT) != 0)
        return counts;
    memcpy(&counts, text.data, sizeof(counts));
    int64_t age = time(NULL) - counts.issued;
    if (strcmp(text.data + sizeof(counts), subject) != 0 || age < 0 || age > HANDOVER_PASS_SECONDS)
        counts.passes = 0;
    return counts;
}

/* A command can hold secrets, so it is kept only for as long as a pass needs it. */
static int write_counts(const char *path, const struct pass_file *counts, const char *subject)
{
    if (!counts->confined && !counts->passes)
        return errno_of(unlink(path));
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, counts, sizeof(*counts));
    buffer_add(&text, counts->passes ? subject : "");
    AUTO_FD int fd =
        open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return fd < 0 ? last_error() : buffer_write_fd(&text, fd);
}

/*
 * The hook never learns how the user answered its prompt. So the next confined call of a command
 * cancels its passes, and a confined call that has yet to start cannot use a later pass.
 */
int handover_announce(const struct claude_places *places, const char *command,
                      enum confinement confinement)
{
    AUTO_FD int lock = lock_folder(places->state_folder, true);
    if (lock < 0)
        return lock;
    AUTO_FREE char *subject = subject_of(places, command);
    AUTO_FREE char *path = claude_record_path(places->state_folder, KIND, subject);
    struct pass_file counts = read_counts(path, subject);
    counts.confined += confinement == CONFINED;
    counts.passes = confinement == CONFINED ? 0 : counts.passes + 1;
    counts.issued = time(NULL);
    return write_counts(path, &counts, subject);
}

enum confinement handover_claim(const struct claude_places *places, const char *command)
{
    AUTO_FD int lock = places->state_folder ? lock_folder(places->state_folder, false) : -1;
    if (lock < 0)
        return UNANNOUNCED;
    AUTO_FREE char *subject = subject_of(places, command);
    AUTO_FREE char *path = claude_record_path(places->state_folder, KIND, subject);
    struct pass_file counts = read_counts(path, subject);
    if (!counts.confined && !counts.passes)
        return UNANNOUNCED;
    enum confinement confinement = counts.confined ? CONFINED : UNCONFINED;
    --*(counts.confined ? &counts.confined : &counts.passes);
    return write_counts(path, &counts, subject) < 0 ? CONFINED : confinement;
}
