#include "supervisor/fs/denied_links.h"

#include "policy/base/text.h"
#include "policy/rules/undo_store.h"
#include "policy/verdict/packages.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/masked.h"
#include "supervisor/fs/scan.h"

#include <fcntl.h>
#include <time.h>

struct denial {
    const struct rule *read;
    const struct rule *write;
    char *hidden_path; /* in `linked`: the name that `read` denied, which a grant may open later */
};

/*
 * An unreadable file that has lost its denied name but has another. The birth time tells it from a
 * later file that reuses the inode number.
 */
struct survivor {
    const struct rule *rule;
    int64_t birth;
};

struct link_search {
    struct session *session;
    const struct rule *rule;
    size_t entries;
};

static bool has_other_names(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_nlink > 1;
}

/*
 * Only an explicit deny extends to the other names of a file; lying outside every grant does not.
 * Returns false if the table is full.
 */
static bool remember(struct map *known, const struct stat *status, enum access access,
                     const struct rule *rule, const char *path)
{
    struct identity key = identity_of(status);
    if (rule->kind == RULE_IMPLICIT || rule->kind == RULE_DENY_DELETE)
        return true;
    if (known->count >= DENIED_LINKS_MAX_KNOWN)
        return false;
    struct denial *denial = map_insert(known, &key, sizeof(key), sizeof(*denial));
    *(access == ACCESS_READ ? &denial->read : &denial->write) = rule;
    if (path && access == ACCESS_READ) {
        free(denial->hidden_path);
        denial->hidden_path = copy_string(path);
    }
    return true;
}

static void examine(struct session *session, int parent, const char *name, const char *path)
{
    static const enum access accesses[] = {ACCESS_READ, ACCESS_WRITE};
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !has_other_names(&status))
        return;
    /* The undo store keeps links to the user's files, which does not make them its own. */
    if (policy_is_undo_store_rule(
            policy_check_path(session_policy(session), ACCESS_READ, path).rule))
        return;
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        struct verdict verdict = policy_check_path(session_policy(session), accesses[i], path);
        if (!verdict.allow && !verdict_hides_packages(session_policy(session), verdict.rule, path))
            remember(&session->files->denied_links.linked, &status, accesses[i], verdict.rule,
                     path);
    }
}

static char *path_of(const struct link_search *search, const struct scan_item *item)
{
    return text_format("%s%s", search->rule->path, item->relative);
}

/*
 * A folder that cannot be listed would end the search. Leaving out packages keeps a hidden home
 * small enough for its other files to be searched.
 */
static bool is_left_out(const struct link_search *search, const struct scan_item *item)
{
    if (item->type != DT_DIR)
        return false;
    AUTO_FREE char *path = path_of(search, item);
    return faccessat(item->parent, item->name, R_OK | X_OK, AT_EACCESS) < 0 ||
           (search->rule->kind == RULE_DENY_READ && verdict_is_package_folder(path));
}

static int count_item(const struct scan_item *item, void *context)
{
    struct link_search *search = context;
    if (++search->entries > DENIED_LINKS_MAX_SCANNED)
        return -E2BIG;
    return is_left_out(search, item) ? SCAN_SKIP : 0;
}

static int examine_item(const struct scan_item *item, void *context)
{
    struct link_search *search = context;
    AUTO_FREE char *path = path_of(search, item);
    if (item->type == DT_REG)
        examine(search->session, item->parent, item->name, path);
    return is_left_out(search, item) ? SCAN_SKIP : 0;
}

/*
 * Finds the denied files that have other names, once for each command. Large folders are skipped.
 */
static void search_denied_files(struct session *session)
{
    if (session->files->denied_links.has_scanned)
        return;
    session->files->denied_links.has_scanned = true;
    session->files->denied_links.scanned_at = time(NULL);
    session->files->denied_links.scanned_policy = live_policy_number(session);
    for (size_t i = 0; i < policy_rule_count(session_policy(session)); i++) {
        const struct rule *rule = policy_rule(session_policy(session), i);
        if (rule->is_glob || (rule->kind != RULE_DENY_WRITE && rule->kind != RULE_DENY_READ &&
                              rule->kind != RULE_SECRET && rule->kind != RULE_BLANK_READ))
            continue;
        if (policy_is_undo_store_rule(rule))
            continue;
        struct link_search search = {session, rule};
        int error = scan_tree(AT_FDCWD, rule->path, count_item, &search);
        if (error == -ENOTDIR)
            examine(session, AT_FDCWD, rule->path, rule->path);
        else if (error != -E2BIG && search.entries)
            scan_tree(AT_FDCWD, rule->path, examine_item, &search);
    }
}

static const struct rule *look_up(const struct session *session, const struct map *known,
                                  const struct entry *entry, enum access access)
{
    struct identity key = identity_of(&entry->status);
    const struct denial *denial = map_find(known, &key, sizeof(key));
    if (!denial)
        return NULL;
    if (access != ACCESS_READ)
        return denial->write;
    bool is_opened = denial->hidden_path && live_policy_number(session) &&
                     policy_check_path(session_policy(session), access, denial->hidden_path).allow;
    return is_opened ? NULL : denial->read;
}

/* In nanoseconds. 0 if the filesystem has no birth times; a reused inode is then denied too. */
static int64_t birth_of(const struct entry *entry)
{
    return entry->object >= 0 ? fd_birth(entry->object, "") : fd_birth(entry->parent, entry->name);
}

static const struct rule *deny_survivor(struct denied_links *denied_links,
                                        const struct entry *entry)
{
    struct identity key = identity_of(&entry->status);
    LOCKED(&denied_links->lock);
    const struct survivor *survivor = map_find(&denied_links->survivors, &key, sizeof(key));
    if (!survivor)
        return NULL;
    int64_t birth = birth_of(entry);
    return !birth || birth == survivor->birth ? survivor->rule : NULL;
}

/* A file in `linked` is added even beyond the cap, so this table can reach twice the cap. */
static void note_survivor(struct denied_links *denied_links, const struct entry *entry,
                          const struct rule *rule)
{
    struct identity key = identity_of(&entry->status);
    if (denied_links->survivors.count >= DENIED_LINKS_MAX_KNOWN &&
        !map_find(&denied_links->linked, &key, sizeof(key)))
        return;
    struct survivor *survivor =
        map_insert(&denied_links->survivors, &key, sizeof(key), sizeof(*survivor));
    *survivor = (struct survivor){rule, birth_of(entry)};
    denied_links->has_survivors = true;
}

/*
 * Some systems have several names for libc, which would cost every command a search. A new name
 * changes a file's ctime, so the last search still holds for a public file of root's that is older.
 */
static bool is_settled(const struct session *session, const struct stat *status)
{
    const struct denied_links *denied_links = &session->files->denied_links;
    return status->st_uid == 0 && (status->st_mode & S_IROTH) &&
           status->st_ctime < denied_links->scanned_at - 1 &&
           denied_links->scanned_policy == live_policy_number(session);
}

const struct rule *denied_links_rule(struct session *session, const struct entry *entry,
                                     enum access access)
{
    struct denied_links *denied_links = &session->files->denied_links;
    const struct rule *survived = access == ACCESS_READ && denied_links->has_survivors
                                      ? deny_survivor(denied_links, entry)
                                      : NULL;
    if (survived || (!entry->is_unlinked && !has_other_names(&entry->status)))
        return survived;

    LOCKED(&denied_links->lock);
    if (entry->is_unlinked && access == ACCESS_READ) {
        const struct rule *rule = look_up(session, &denied_links->unlinked, entry, access);
        if (rule || denied_links->overflow)
            return rule ? rule : denied_links->overflow;
    }
    if (entry->status.st_nlink == 0)
        return NULL;
    if (access != ACCESS_READ || !is_settled(session, &entry->status))
        search_denied_files(session);
    return look_up(session, &denied_links->linked, entry, access);
}

bool denied_links_hide(struct session *session, int pin, const char *path)
{
    struct entry entry = {.parent = -1, .object = pin, .path = (char *)path, .exists = true};
    return fstat(pin, &entry.status) < 0 || masked_find(session->masked_files, &entry) ||
           denied_links_rule(session, &entry, ACCESS_READ);
}

void denied_links_search_again(struct denied_links *denied_links)
{
    LOCKED(&denied_links->lock);
    denied_links->has_scanned = false;
}

void denied_links_note(struct session *session, const struct entry *entry, enum access access,
                       const struct rule *rule)
{
    struct denied_links *denied_links = &session->files->denied_links;
    if (entry->exists && has_other_names(&entry->status) &&
        !verdict_hides_packages(session_policy(session), rule, entry->path)) {
        LOCKED(&denied_links->lock);
        /* Search first, or the run could fill the table with files of its own. */
        if (rule->kind != RULE_IMPLICIT)
            search_denied_files(session);
        remember(&denied_links->linked, &entry->status, access, rule, entry->path);
    }
}

void denied_links_note_removal(struct session *session, const struct entry *entry)
{
    if (!session->supervised_reads || !entry->exists || S_ISDIR(entry->status.st_mode))
        return;
    struct verdict verdict = policy_check_path(session_policy(session), ACCESS_READ, entry->path);
    if (verdict.allow)
        return;
    struct denied_links *denied_links = &session->files->denied_links;
    LOCKED(&denied_links->lock);
    if (!remember(&denied_links->unlinked, &entry->status, ACCESS_READ, verdict.rule, NULL))
        denied_links->overflow = verdict.rule;
    if (verdict.rule->kind != RULE_IMPLICIT && has_other_names(&entry->status)) {
        search_denied_files(session);
        note_survivor(denied_links, entry, verdict.rule);
    }
}
