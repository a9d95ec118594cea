/*
 * A draft is a kept name that was free until the run put a file there. Drafts go by name: a file
 * that is saved over an older name does not make that name one. The folder is known by its inode,
 * since another can be moved to its path.
 */
#include "supervisor/bounds/kept.h"

#include "policy/base/map.h"
#include "policy/base/text.h"
#include "supervisor/fs/identity.h"

#include <limits.h>
#include <stdio.h>

struct kept {
    pthread_mutex_t lock;
    struct map drafts;
};

struct draft_key {
    struct identity folder;
    char name[NAME_MAX];
};

/* Returns the size of the key, or 0 if the entry has none. */
static size_t make_key(const struct entry *entry, struct draft_key *key)
{
    struct stat folder;
    if (entry->parent < 0 || fstat(entry->parent, &folder) < 0)
        return 0;
    const char *name = path_last_name(entry->path);
    size_t length = strnlen(name, NAME_MAX);
    key->folder = identity_of(&folder);
    memcpy(key->name, name, length);
    return offsetof(struct draft_key, name) + length;
}

struct kept *kept_new(const struct policy *policy)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        if (policy_rule(policy, i)->kind == RULE_DENY_DELETE) {
            struct kept *kept = NEW(struct kept);
            pthread_mutex_init(&kept->lock, NULL);
            return kept;
        }
    }
    return NULL;
}

static const struct rule *keeping_rule(const struct run *run, const struct entry *entry)
{
    struct verdict verdict = policy_check_path(run->policy, ACCESS_DELETE, entry->path);
    return !verdict.allow && verdict.rule->kind == RULE_DENY_DELETE ? verdict.rule : NULL;
}

bool kept_is_save(struct run *run, const struct change *change)
{
    const struct entry *from = change->entry;
    if (!run->kept || (change->flags & RENAME_EXCHANGE) || !S_ISREG(from->status.st_mode) ||
        !keeping_rule(run, from) || !keeping_rule(run, change->to))
        return false;
    struct draft_key key;
    size_t size = make_key(from, &key);
    LOCKED(&run->kept->lock);
    return size && map_find(&run->kept->drafts, &key, size);
}

const struct rule *kept_from_replacing(const struct run *run, const struct change *change)
{
    if (!run->kept || !change->to->exists ||
        (S_ISREG(change->entry->status.st_mode) && S_ISREG(change->to->status.st_mode)))
        return NULL;
    return keeping_rule(run, change->to);
}

void kept_note(struct run *run, const struct change *change)
{
    if (!run->kept)
        return;
    struct map *drafts = &run->kept->drafts;
    const struct entry *named = change->to ?: change->entry;
    struct draft_key key;
    LOCKED(&run->kept->lock);
    size_t size = change->op == OP_RENAME ? make_key(change->entry, &key) : 0;
    if (size)
        map_remove(drafts, &key, size);
    size = !named->exists && keeping_rule(run, named) ? make_key(named, &key) : 0;
    if (size && drafts->count >= KEPT_MAX_DRAFTS)
        report_limit(run, KEPT_MAX_DRAFTS, "new files under denyDelete; later ones cannot be renamed");
    else if (size)
        map_insert(drafts, &key, size, 0);
}
