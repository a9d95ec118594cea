#include "supervisor/limits/cgroup.h"

#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/limits/internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#define NAME_PREFIX "stile-run-" /* and then the keeper's pid and the run's id */

enum {
    FOLDER_MODE = 0755,
    MAX_TEXT_SIZE = 64 << 10,
};

struct cgroup {
    char *path;
    int folder;
    int members; /* cgroup.procs, opened before Landlock would refuse that */
    bool was_named;
    char *refuge; /* a sibling that holds stile's own processes; or NULL */
};

static bool is_cgroup(const char *path)
{
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

/*
 * A manager delegates a cgroup by giving it to the user. Root can write to all, so for root it must
 * have systemd's mark, or be the top one, as in a container.
 */
static char *find_own_if_delegated(const struct host *host)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_char(&text, '\n');
    if (buffer_read_file(&text, host->proc_fd, "self/cgroup", MAX_TEXT_SIZE) < 0)
        return NULL;
    char *own = strstr(text.data, "\n0::/");
    if (!own)
        return NULL;
    own += strlen("\n0::");
    own[strcspn(own, "\n")] = '\0';
    AUTO_FREE char *path =
        text_format("/sys/fs/cgroup%s%s", is_cgroup("/sys/fs/cgroup") ? "" : "/unified", own);
    bool is_delegated = geteuid() != 0 || !own[1] || getxattr(path, "user.delegate", NULL, 0) > 0 ||
                        getxattr(path, "trusted.delegate", NULL, 0) > 0;
    return is_delegated && !strstr(own, "/..") ? TAKE(path) : NULL;
}

/* Other grants, even one of "/", do not reach into /sys: see policy/verdict/files.c. */
static bool run_could_edit(const struct policy *policy, const char *parent)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        const struct rule *rule = policy_rule(policy, i);
        if (rule->kind == RULE_ALLOW_WRITE && path_is_within(rule->path, "/sys"))
            return true;
    }
    return policy_switches(policy)->files_disabled || !path_is_within(parent, "/sys");
}

/* A keeper that was killed has left its cgroup. The kernel removes none that is in use. */
static void remove_abandoned(const char *parent)
{
    AUTO_DIR DIR *listing = opendir(parent);
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        if (!text_starts_with(item->d_name, NAME_PREFIX))
            continue;
        pid_t keeper = (pid_t)strtol(item->d_name + strlen(NAME_PREFIX), NULL, 10);
        if (keeper > 0 && kill(keeper, 0) < 0 && errno == ESRCH)
            (void)unlinkat(dirfd(listing), item->d_name, AT_REMOVEDIR);
    }
}

static int write_text(const char *folder, const char *name, const char *text)
{
    AUTO_FREE char *path = text_format("%s/%s", folder, name);
    AUTO_FD int file = errno_of(open(path, O_WRONLY | O_CLOEXEC));
    return file < 0 ? file : errno_of(write(file, text, strlen(text)));
}

static bool has_text(const char *folder, const char *name, const char *wanted)
{
    AUTO_FREE char *path = text_format("%s/%s", folder, name);
    AUTO_BUFFER struct buffer text = {0};
    return buffer_read_file(&text, AT_FDCWD, path, MAX_TEXT_SIZE) == 0 &&
           strcmp(buffer_text(&text), wanted) == 0;
}

/*
 * A cgroup cannot hand controllers down while it has processes of its own. If this is the only one,
 * as after systemd-run, it moves one level down. All stays below the cgroup and within its limits.
 */
static void take_controllers(struct cgroup *cgroup)
{
    AUTO_FREE char *alone = text_format("%d\n", getpid());
    if (!has_text(cgroup->path, "../cgroup.procs", alone) ||
        !has_text(cgroup->path, "../cgroup.subtree_control", ""))
        return;
    cgroup->refuge = text_format("%s-own", cgroup->path);
    if (mkdir(cgroup->refuge, FOLDER_MODE) < 0 ||
        write_text(cgroup->refuge, "cgroup.procs", "0") < 0)
        return;
    write_text(cgroup->refuge, "../cgroup.subtree_control", "+memory");
    write_text(cgroup->refuge, "../cgroup.subtree_control", "+pids");
}

static void give_controllers_back(const struct cgroup *cgroup)
{
    write_text(cgroup->refuge, "../cgroup.subtree_control", "-memory");
    write_text(cgroup->refuge, "../cgroup.subtree_control", "-pids");
    write_text(cgroup->refuge, "../cgroup.procs", "0");
    (void)rmdir(cgroup->refuge);
}

/* The file is missing unless the parent hands that controller down. */
static void set_if_offered(const struct cgroup *cgroup, const char *name, int64_t value)
{
    AUTO_FREE char *text = text_format("%" PRId64, value);
    write_text(cgroup->path, name, text);
}

static void set_limits(struct cgroup *cgroup, const struct command *command)
{
    const struct limit *memory = limits_get(command, LIMIT_MEMORY);
    const struct limit *processes = limits_get(command, LIMIT_PROCESSES);
    if (memory->is_set || processes->is_set)
        take_controllers(cgroup);
    if (memory->is_set) {
        set_if_offered(cgroup, "memory.max", memory->value);
        set_if_offered(cgroup, "memory.swap.max", 0);
        set_if_offered(cgroup, "memory.oom.group", 1);
    }
    /* A named session has some of stile's own processes in the cgroup. */
    if (processes->is_set && !command->session->options->name)
        set_if_offered(cgroup, "pids.max", processes->value);
}

static const char *make(struct cgroup *cgroup, const struct session *session, const char *parent)
{
    AUTO_FREE char *resolved = realpath(parent, NULL);
    if (!resolved)
        return strerror(errno);
    if (!is_cgroup(resolved))
        return "it is not a cgroup of version 2";
    if (run_could_edit(session->policy, resolved))
        return "the policy would let the run change it";
    AUTO_FREE char *path = text_format("%s/" NAME_PREFIX "%d-%s", resolved, getpid(), session->id);
    if (mkdir(path, FOLDER_MODE) < 0)
        return strerror(errno);
    cgroup->path = TAKE(path);
    remove_abandoned(resolved);
    if ((cgroup->folder = open(cgroup->path, O_PATH | O_CLOEXEC)) < 0 ||
        (cgroup->members = openat(cgroup->folder, "cgroup.procs", O_WRONLY | O_CLOEXEC)) < 0)
        return strerror(errno);
    return NULL;
}

int cgroup_new(const struct command *command, struct cgroup **cgroup)
{
    const char *named = getenv("STILE_CGROUP") ?: "";
    if (strcmp(named, "none") == 0)
        return 0;
    AUTO_FREE char *parent =
        *named ? copy_string(named) : find_own_if_delegated(command->session->host);
    if (!parent)
        return 0;
    struct cgroup *made = NEW(struct cgroup);
    *made = (struct cgroup){NULL, -1, -1, *named != '\0'};
    const char *problem = make(made, command->session, parent);
    if (!problem) {
        set_limits(made, command);
        *cgroup = made;
        return 0;
    }
    cgroup_free(made);
    if (!*named)
        return 0;
    complain("cannot make a cgroup in %s (STILE_CGROUP): %s", named, problem);
    return -EINVAL;
}

void cgroup_free(struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    scope_close(&cgroup->members);
    scope_close(&cgroup->folder);
    if (cgroup->path)
        (void)rmdir(cgroup->path);
    if (cgroup->refuge)
        give_controllers_back(cgroup);
    free(cgroup->refuge);
    free(cgroup->path);
    free(cgroup);
}

int cgroup_enter(const struct cgroup *cgroup)
{
    return cgroup && write(cgroup->members, "0", 1) < 0 && cgroup->was_named ? last_error() : 0;
}

/* Reads a file whose lines are "KEY NUMBER". `key` has a newline before it and a space after. */
static int64_t read_number(const struct cgroup *cgroup, const char *name, const char *key)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_char(&text, '\n');
    if (!cgroup || buffer_read_file(&text, cgroup->folder, name, MAX_TEXT_SIZE) < 0)
        return 0;
    const char *line = strstr(text.data, key);
    return line ? strtoll(line + strlen(key), NULL, 10) : 0;
}

int64_t cgroup_cpu_time(const struct cgroup *cgroup)
{
    return read_number(cgroup, "cpu.stat", "\nusage_usec ");
}

/* A kill alone could be for the whole machine's want of memory. */
bool cgroup_ran_out_of_memory(const struct cgroup *cgroup)
{
    return read_number(cgroup, "memory.events", "\noom ") &&
           read_number(cgroup, "memory.events", "\noom_kill ");
}
