#include "supervisor/fs/scratch.h"

#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/ledger.h"
#include "supervisor/fs/tmpdir.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

static void remember_nameless(struct scratch_entries *scratch, struct identity file)
{
    scratch->recent[scratch->recent_count++ % SCRATCH_RECENT] = file;
}

static bool is_recent(const struct scratch_entries *scratch, const struct stat *status)
{
    for (size_t i = 0; i < SCRATCH_RECENT; i++)
        if (identity_is(scratch->recent[i], status))
            return true;
    return false;
}

static bool is_isolated(const struct session *session)
{
    return policy_switches(session->policy)->isolate;
}

/* Without a birth time, a later file with the same inode number would pass for the run's. */
static bool is_kept(const struct session *session, const char *folder,
                    const struct ledger_file *file)
{
    return file->birth && text_ends_with(folder, "/tmp") && !is_isolated(session);
}

/*
 * Since `entry` was resolved, another's folder may have left `top`, and the run's taken its place.
 */
static bool is_still_in(const struct session *session, const struct entry *entry, const char *top)
{
    int fd = entry->object >= 0 ? entry->object : entry->parent;
    if (fd < 0 || entry->is_unlinked)
        return true;
    AUTO_FREE char *path = NULL;
    bool is_unlinked;
    return fd_last_path(session, fd, &path, &is_unlinked) == 0 && path_is_within(path, top) &&
           !(is_unlinked && fd == entry->object);
}

enum scratch_owner scratch_owner_of(struct session *session, const char *folder,
                                    const struct entry *entry)
{
    struct scratch_entries *scratch = &session->files->scratch;
    size_t length = verdict_scratch_entry(folder, entry->path);
    bool is_top = !entry->path[length];
    LOCKED(&scratch->lock);
    if (is_top && !entry->exists)
        return scratch->made.count < SCRATCH_MAX_ENTRIES ? SCRATCH_RUN : SCRATCH_FULL;
    if (entry->is_unlinked && is_recent(scratch, &entry->status))
        return SCRATCH_RUN;

    /* A process outside the run may have put something else under the name since. */
    AUTO_FREE char *top = must(strndup(entry->path, length));
    struct ledger_record now = {LEDGER_TEMPORARY, .path = top,
                                .project = policy_cwd(session_policy(session))};
    if (ledger_identify(AT_FDCWD, top, &now.file) < 0 ||
        (is_top && !identity_is(now.file.identity, &entry->status)))
        return SCRATCH_HOST;
    const struct ledger_file *made = map_find(&scratch->made, entry->path, length);
    if (made && memcmp(made, &now.file, sizeof(*made)) == 0)
        return is_top || !is_isolated(session) || is_still_in(session, entry, top) ? SCRATCH_RUN
                                                                                   : SCRATCH_HOST;
    AUTO_FREE char *record =
        is_kept(session, folder, &now.file) ? ledger_find(session->state_folder, &now) : NULL;
    return record ? SCRATCH_RUN : SCRATCH_HOST;
}

/* Returns whether the entry is there, and then which file it is. */
static bool track(struct scratch_entries *scratch, const struct entry *entry, bool is_gone,
                  struct ledger_file *file)
{
    size_t length = strlen(entry->path);
    LOCKED(&scratch->lock);
    if (entry->exists)
        remember_nameless(scratch, identity_of(&entry->status));
    if (is_gone || ledger_identify(entry->parent, entry->name, file) < 0) {
        map_remove(&scratch->made, entry->path, length);
        return false;
    }
    *(struct ledger_file *)map_insert(&scratch->made, entry->path, length, sizeof(*file)) = *file;
    return true;
}

/* To make or remove a .git in a folder from before the run would move later runs' --project. */
static void note_repository(struct session *session, const struct rule *rule,
                            const struct entry *entry)
{
    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, entry->path);
    path_pop(&folder);
    struct ledger_record record = {LEDGER_REPOSITORY, .path = folder.data};
    if (ledger_identify(entry->parent, ".", &record.file) < 0)
        return;
    bool is_old = record.file.birth < session->files->scratch.started ||
                  path_is_within(policy_cwd(session_policy(session)), folder.data) ||
                  (rule->path && path_is_within(rule->path, folder.data));
    if (is_old)
        ledger_send(session->ledger_socket, &record);
}

bool scratch_tracks(const struct rule *rule, const char *path)
{
    return rule->kind == RULE_SCRATCH && !path[verdict_scratch_entry(rule->path, path)];
}

void scratch_update(struct session *session, const struct rule *rule, const struct entry *entry,
                    bool is_gone)
{
    if (entry->parent < 0)
        return;
    if (strcasecmp(path_last_name(entry->path), ".git") == 0)
        note_repository(session, rule, entry);
    if (!scratch_tracks(rule, entry->path))
        return;
    struct ledger_record record = {LEDGER_TEMPORARY, .path = entry->path,
                                   .project = policy_cwd(session_policy(session))};
    if (track(&session->files->scratch, entry, is_gone, &record.file) &&
        is_kept(session, rule->path, &record.file))
        ledger_send(session->ledger_socket, &record);
}

void scratch_adopt(struct scratch_entries *scratch, int fd)
{
    struct stat status;
    LOCKED(&scratch->lock);
    if (fstat(fd, &status) == 0)
        remember_nameless(scratch, identity_of(&status));
}

static bool is_still_own(const char *path, const struct ledger_file *made)
{
    struct ledger_file now;
    return made && ledger_identify(AT_FDCWD, path, &now) == 0 &&
           memcmp(made, &now, sizeof(now)) == 0;
}

/* Whether the name is taken by what the run neither made nor was granted. */
static bool is_taken(struct session *session, const char *path)
{
    struct scratch_entries *scratch = &session->files->scratch;
    LOCKED(&scratch->lock);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 &&
           !is_still_own(path, map_find(&scratch->made, path, strlen(path)));
}

static const struct rule *shared_rule(struct session *session, const char *path)
{
    if (!is_isolated(session))
        return NULL;
    const struct rule *rule = policy_check_path(session_policy(session), ACCESS_READ, path).rule;
    return rule->kind == RULE_SCRATCH ? rule : NULL;
}

bool scratch_is_shared(struct session *session, const char *path)
{
    return shared_rule(session, path);
}

bool scratch_is_foreign_link(struct session *session, const char *path)
{
    const struct rule *scratch = shared_rule(session, path);
    if (!scratch)
        return false;
    AUTO_FREE char *top = must(strndup(path, verdict_scratch_entry(scratch->path, path)));
    /* An entry that holds a grant or a toolchain was prepared by the user. */
    const struct policy *policy = session_policy(session);
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        const struct rule *rule = policy_rule(policy, i);
        if ((rule->kind == RULE_ALLOW_READ || rule->kind == RULE_ALLOW_WRITE) &&
            path_is_within(rule->path, top))
            return false;
    }
    return is_taken(session, top);
}

void scratch_note_program(struct session *session, const char *path)
{
    if (!scratch_is_shared(session, path))
        return;
    struct scratch_entries *scratch = &session->files->scratch;
    LOCKED(&scratch->lock);
    (void)snprintf(scratch->program, sizeof(scratch->program), "%s", path);
}

char *scratch_private_name(struct session *session, const char *folder, const char *name)
{
    if (!is_isolated(session) || strcmp(folder, "/dev/shm") != 0 || strlen(name) > NAME_MAX)
        return NULL;
    AUTO_FREE char *path = text_format("%s/%s", folder, name);
    AUTO_FREE char *stand_in =
        text_format("%s/stile.%s.%016" PRIx64, folder, session->id, text_hash(name));
    if (!scratch_is_shared(session, path))
        return NULL;
    /* No program looks at a semaphore by its path, so those need not wait for a clash. */
    bool is_moved = text_starts_with(name, "sem.") || is_taken(session, path) ||
                    faccessat(AT_FDCWD, stand_in, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    return is_moved ? copy_string(path_last_name(stand_in)) : NULL;
}

void scratch_end_isolated(struct session *session, int status)
{
    if (!session->files || !is_isolated(session))
        return;
    struct scratch_entries *scratch = &session->files->scratch;
    LOCKED(&scratch->lock);
    /* The kernel refuses the exec without telling the supervisor. */
    if (status && scratch->program[0] && !session->options->quiet)
        complain(
            "warning: if the job tried to run %s: under --isolate, no program starts from a shared "
            "temporary folder; put it in $TMPDIR or the working directory",
            scratch->program);
    MAP_FOREACH(entry, &scratch->made) {
        if (is_still_own(entry.key, entry.value))
            tmpdir_remove(entry.key);
    }
}
