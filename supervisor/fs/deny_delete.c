/*
 * A draft is a kept name that was free until the run put a file there. Drafts go by name: a file
 * that is saved over an older name does not make that name one. The folder is known by its inode,
 * since another can be moved to its path.
 */
#include "supervisor/fs/deny_delete.h"

#include "policy/base/buffer.h"
#include "policy/base/map.h"
#include "policy/base/path.h"
#include "supervisor/core/identity.h"

#include <limits.h>
#include <stdio.h>

struct deny_delete {
    pthread_mutex_t lock;
    struct map new_files;
};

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

static const struct rule *keeping_rule(const struct session *session, const struct entry *entry)
{
    struct verdict verdict = policy_check_path(session->policy, ACCESS_DELETE, entry->path);
    return !verdict.allow && verdict.rule->kind == RULE_DENY_DELETE ? verdict.rule : NULL;
}

bool deny_delete_is_save(struct session *session, const struct change *change)
{
    const struct entry *from = change->entry;
    if (!session->deny_delete || (change->flags & RENAME_EXCHANGE) ||
        !S_ISREG(from->status.st_mode) || !keeping_rule(session, from) ||
        !keeping_rule(session, change->to))
        return false;
    struct new_file_key key;
    size_t size = make_key(from, &key);
    LOCKED(&session->deny_delete->lock);
    return size && map_find(&session->deny_delete->new_files, &key, size);
}

const struct rule *deny_delete_forbids_replacing(const struct session *session,
                                                 const struct change *change)
{
    if (!session->deny_delete || !change->to->exists ||
        (S_ISREG(change->entry->status.st_mode) && S_ISREG(change->to->status.st_mode)))
        return NULL;
    return keeping_rule(session, change->to);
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
    size = !named->exists && keeping_rule(session, named) ? make_key(named, &key) : 0;
    if (size && new_files->count >= DENY_DELETE_MAX_NEW_FILES)
        session_note_cap(session, DENY_DELETE_MAX_NEW_FILES,
                         "new files under denyDelete; later ones cannot be renamed");
    else if (size)
        map_insert(new_files, &key, size, 0);
}
