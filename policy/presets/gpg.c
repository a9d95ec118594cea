/*
 * --preset gpg. The agent's main socket exports and deletes secret keys, and lets a client choose
 * the terminal and display of the pinentry. Its "extra" socket signs and decrypts, but refuses all
 * that. So the run gets a GnuPG home of its own, with copies of the public files, in which the
 * agent's socket is a link to the extra one. The user's keyboxd and dirmngr stay out of reach.
 */
#include "policy/base/complain.h"
#include "policy/presets/agents.h"
#include "policy/rules/builder.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/openat2.h>
#include <spawn.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define SOURCE "--preset gpg"
#define KEYBOXD_FOLDER "public-keys.d"

static const char *const public_files[] = {
    "pubring.kbx", "pubring.gpg", "trustdb.gpg",
    "gpg.conf",    "common.conf", "public-keys.d/pubring.db",
};

/* This runs outside the sandbox, and PATH may list folders that runs can write. */
static const char *find_gpgconf(void)
{
    static const char *const places[] = {"/usr/local/bin/gpgconf", "/usr/bin/gpgconf",
                                         "/run/current-system/sw/bin/gpgconf"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (access(places[i], X_OK) == 0)
            return places[i];
    }
    return NULL;
}

/* Runs gpgconf, and reads its first line if there is an `output`. */
static void run_gpgconf(const char *option, const char *value, struct buffer *output)
{
    const char *program = find_gpgconf();
    int ends[2];
    if (!program || pipe2(ends, O_CLOEXEC) < 0)
        return;
    AUTO_FD int reader = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (output)
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fd != STDOUT_FILENO || !output)
            posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    }
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    char *words[] = {(char *)program, (char *)option, (char *)value, NULL};
    pid_t child;
    int error = posix_spawn(&child, program, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error)
        return;
    if (output && buffer_read_fd(output, reader, PATH_MAX) == 0)
        buffer_truncate(output, strcspn(buffer_text(output), "\n"));
    (void)waitpid(child, NULL, 0);
}

/* The user's own GnuPG home as it is named, to be freed. */
static char *name_home(const char *home)
{
    const char *moved = preset_getenv("GNUPGHOME");
    if (!moved || !*moved)
        moved = "~/.gnupg";
    return text_starts_with(moved, "~/") ? text_format("%s%s", home ?: "", moved + 1)
                                         : copy_string(moved);
}

/* The same, resolved; or NULL if there is none. */
static char *find_home(const char *home)
{
    AUTO_FREE char *path = name_home(home);
    return realpath(path, NULL);
}

int gpg_add(struct policy_builder *builder, const char *source, struct preset_variables *out)
{
    (void)out;
    AUTO_FREE char *home = find_home(builder->home);
    AUTO_BUFFER struct buffer socket = {0};
    if (home)
        run_gpgconf("--list-dirs", "agent-extra-socket", &socket);
    if (buffer_text(&socket)[0] != '/') {
        builder_warn(builder, "%s has no effect, since %s", source,
                     home ? "the system has no working gpgconf" : "you have no GnuPG home");
        return 0;
    }
    /* The last name is not resolved: a link there could lead to any socket. */
    AUTO_FREE char *name = copy_string(path_last_name(socket.data));
    path_pop(&socket);
    AUTO_FREE char *path =
        text_format("%s/%s", links_follow(builder, socket.data, NULL, NULL).path, name);
    struct rule_spec spec = {RULE_ALLOW_SOCKET, path, source};
    builder_add_resolved(builder, &spec, path)->exact = true;

    /* gpg first tries to make a folder for its sockets there, and then uses its home. */
    AUTO_FREE char *tried = text_format("/run/user/%u/gnupg", getuid());
    *ARRAY_ADD(builder->mutings) = (struct muting){"*", arena_string(&builder->arena, tried)};
    return 0;
}

bool gpg_covers(const char *path, const char *home)
{
    if (text_ends_with(path, "/S.gpg-agent.ssh"))
        return false;
    AUTO_FREE char *own = find_home(home);
    return (own && path_is_within(path, own)) ||
           (path_is_within(path, "/run/user") && strstr(path, "/gnupg"));
}

/* The socket with this ending that a preset has granted, or NULL. */
static const char *find_socket(const struct policy *policy, const char *source, const char *ending)
{
    for (size_t i = 0; policy_switches(policy)->presets && i < policy_rule_count(policy); i++) {
        const struct rule *rule = policy_rule(policy, i);
        if (rule->kind == RULE_ALLOW_SOCKET && strcmp(rule->source, source) == 0 &&
            text_ends_with(rule->path, ending))
            return rule->path;
    }
    return NULL;
}

/* Any entry of /tmp may be an earlier run's, other than one that holds the user's home folder. */
static bool runs_can_make(const struct policy *policy, const char *folder, const char *name)
{
    AUTO_FREE char *real = realpath(folder, NULL);
    if (!real)
        return true;
    AUTO_FREE char *path = path_absolute(real, name);
    struct verdict verdict = policy_check_path(policy, ACCESS_WRITE, path);
    const char *home = policy_home(policy);
    return verdict.allow &&
           !(verdict.rule->kind == RULE_SCRATCH && home && home[1] && path_is_within(path, home));
}

/*
 * gpg-agent.conf names programs to run. ~/.gnupg is guarded even while it is missing, but a run may
 * have made another home before that was hidden.
 */
static bool runs_can_configure(const struct policy *policy, const char *home)
{
    AUTO_FREE char *named = name_home(policy_home(policy));
    AUTO_FREE char *usual = text_format("%s/.gnupg", policy_home(policy) ?: "");
    AUTO_FREE char *above = text_format("%s/..", home);
    return runs_can_make(policy, home, "gpg-agent.conf") ||
           (strcmp(named, usual) != 0 &&
            (runs_can_make(policy, above, "new") || runs_can_make(policy, dirname(named), "new")));
}

void gpg_start_agent(const struct policy *policy)
{
    const char *socket = find_socket(policy, SOURCE, "")
                             ?: find_socket(policy, "--preset ssh-agent", "/S.gpg-agent.ssh");
    AUTO_FREE char *home = socket ? find_home(policy_home(policy)) : NULL;
    if (!home)
        return;
    if (!runs_can_configure(policy, home))
        run_gpgconf("--launch", "gpg-agent", NULL);
    else if (access(socket, F_OK) < 0)
        complain("warning: gpg-agent was not started, since a run could have written "
                 "%s/gpg-agent.conf; if that folder is yours, run 'gpgconf --launch gpg-agent'",
                 home);
}

/*
 * The preset reaches into a hidden GnuPG home, but not past a deny that is aimed at a file in it,
 * and not through a link to a file of another name, which could be any secret.
 */
static bool may_copy(const struct policy *policy, const char *home, const char *name,
                     const char *path)
{
    struct verdict verdict = policy_check_path(policy, ACCESS_READ, path);
    if (verdict.allow)
        return true;
    const struct rule *rule = verdict.rule;
    if (rule->kind != RULE_DENY_READ || rule->is_glob || !strstr(path_last_name(path), name))
        return false;
    if (path_is_within(path, home))
        return path_is_within(home, rule->path) && !strstr(path, "/private-keys-v1.d/");
    /* What a link in the home leads to is hidden under the home's name. */
    return strcmp(rule->source, PROFILE_SOURCE) == 0 &&
           (text_ends_with(rule->text, "/.gnupg") || strcmp(rule->text, "$GNUPGHOME") == 0);
}

/* Copies a file of options, but not those that give a passphrase. */
static int copy_options(int from, int to)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer kept = {0};
    int error = buffer_read_fd(&text, from, POLICY_MAX_SETTINGS_SIZE);
    for (char *rest = text.data, *line; !error && (line = strsep(&rest, "\n"));) {
        if (!strstr(line, "passphrase"))
            buffer_format(&kept, "%s\n", line);
    }
    return error ?: buffer_write_fd(&kept, to);
}

static int copy_public(const struct policy *policy, const char *home, const char *name, int folder)
{
    AUTO_FREE char *named = text_format("%s/%s", home, name);
    AUTO_FREE char *path = realpath(named, NULL);
    struct stat status;
    if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        !may_copy(policy, home, path_last_name(named), path))
        return 0;
    if (text_starts_with(name, KEYBOXD_FOLDER))
        (void)mkdirat(folder, KEYBOXD_FOLDER, S_IRWXU);
    /* If another run can write there, it must not swap in a link after the check. */
    struct open_how how = {O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS};
    AUTO_FD int from = (int)syscall(__NR_openat2, AT_FDCWD, path, &how, sizeof(how));
    AUTO_FD int to = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (from < 0 || to < 0)
        return last_error();
    if (text_ends_with(name, ".conf"))
        return copy_options(from, to);
    ssize_t count;
    while ((count = sendfile(to, from, NULL, INT_MAX)) > 0)
        continue;
    return errno_of(count);
}

int gpg_make_home(const struct policy *policy, const char *tmpdir)
{
    const char *socket = find_socket(policy, SOURCE, "");
    AUTO_FREE char *home = socket ? find_home(policy_home(policy)) : NULL;
    if (!home)
        return 0;
    AUTO_FREE char *own = text_format("%s/gnupg", tmpdir);
    AUTO_FD int folder = mkdir(own, S_IRWXU) < 0 ? -1 : open(own, O_PATH | O_CLOEXEC);
    int error = folder < 0 ? last_error() : errno_of(symlinkat(socket, folder, "S.gpg-agent"));
    for (size_t i = 0; !error && i < COUNT_OF(public_files); i++)
        error = copy_public(policy, home, public_files[i], folder);
    if (error < 0)
        return error;
    struct preset_variables variables = {0};
    *ARRAY_ADD(variables.list) = (struct preset_variable){"GNUPGHOME", own, SOURCE};
    preset_set_variables(&variables);
    free(variables.list.items);
    return 0;
}
