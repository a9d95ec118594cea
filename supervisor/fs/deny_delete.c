#include "supervisor/fs/deny_delete.h"

#include "policy/base/map.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/git/program.h"
#include "policy/verdict/history.h"
#include "supervisor/core/live_policy.h"

struct deny_delete {
    pthread_mutex_t lock;
    struct map new_files;
};

/* The folder is known by its inode, since another folder can be moved to its path. */
struct new_file_key {
    struct identity folder;
    char name[NAME_MAX];
};

/* Returns the size of the key, or 0 if the entry has none. */
static size_t make_key(const struct entry *entry, struct new_file_key *key)
{
    struct stat folder;
    if (entry->parent < 0 || fstat(entry->parent, &folder) < 0)
        return 0;
    const char *name = path_last_name(entry->path);
    size_t length = strnlen(name, NAME_MAX);
    key->folder = identity_of(&folder);
    memcpy(key->name, name, length);
    return offsetof(struct new_file_key, name) + length;
}

struct deny_delete *deny_delete_new(const struct policy *policy)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        if (policy_rule(policy, i)->kind == RULE_DENY_DELETE) {
            struct deny_delete *deny_delete = NEW(struct deny_delete);
            pthread_mutex_init(&deny_delete->lock, NULL);
            return deny_delete;
        }
    }
    return NULL;
}

bool deny_delete_is_new(struct deny_delete *deny_delete, const struct entry *entry)
{
    struct new_file_key key;
    size_t size = deny_delete ? make_key(entry, &key) : 0;
    if (!size)
        return false;
    LOCKED(&deny_delete->lock);
    return map_find(&deny_delete->new_files, &key, size);
}

bool deny_delete_is_repack(const struct change *refused)
{
    const struct entry *kept = refused->to ?: refused->entry;
    const struct rule *rule = refused->event.verdict.rule;
    return (rule == BUILTIN(KEPT_OBJECT) || rule->kind == RULE_DENY_DELETE) && !refused->flags &&
           (refused->op == OP_DELETE ||
            (refused->op == OP_RENAME && text_starts_with(refused->entry->name, ".tmp-"))) &&
           kept->exists && git_program_is_git(call_exe(refused->call)) &&
           verdict_history_holds(session_policy(refused->call->session),
                                 &(struct file_facts){kept->path, kept->status.st_mode & S_IFMT});
}

static int unlink_entry(const struct change *change)
{
    return errno_of(unlinkat(change->entry->parent, change->entry->name, 0));
}

int deny_delete_skip(struct change *refused)
{
    refused->event.routine = true;
    report_event(refused->call, &refused->event);
    struct change tidy = {OP_DELETE, refused->entry, .act = unlink_entry};
    return refused->op == OP_RENAME ? change_apply(refused->call, &tidy) : 0;
}

void deny_delete_note(struct session *session, const struct change *change)
{
    if (!session->deny_delete)
        return;
    struct map *new_files = &session->deny_delete->new_files;
    const struct entry *named = change->to ?: change->entry;
    struct new_file_key key;
    LOCKED(&session->deny_delete->lock);
    size_t size = change->op == OP_RENAME ? make_key(change->entry, &key) : 0;
    if (size)
        map_remove(new_files, &key, size);
    bool is_new = !named->exists && verdict_deny_delete_rule(session_policy(session), named->path);
    size = is_new ? make_key(named, &key) : 0;
    if (size && new_files->count >= DENY_DELETE_MAX_NEW_FILES)
        session_note_cap(session, DENY_DELETE_MAX_NEW_FILES,
                         "new files under denyDelete; later ones cannot be renamed");
    else if (size)
        map_insert(new_files, &key, size, 0);
}
