#include "supervisor/undo/end_state.h"
#include "policy/git/index_summary.h"

#include "policy/base/clock.h"
#include "supervisor/fs/scan.h"
#include "supervisor/undo/contents.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#define DRAFT_FILE END_STATE_FILE ".new"

enum end_state_kind {
    KIND_ITEM = 1, /* folder, then the fields of struct end_entry; the name */
    KIND_END,      /* the journal's size */
};

enum {
    COARSEST_TICK_MILLISECONDS = 2000, /* FAT has the coarsest timestamps */
};

struct end_key {
    uint32_t folder; /* a node's id, or above those the number of a new folder */
    char name[NAME_MAX];
};

void end_state_free(struct end_state *end_state)
{
    map_clear(&end_state->places);
    map_clear(&end_state->folders);
    free(end_state->entries.items);
    free(end_state->edits.items);
    arena_free(&end_state->arena);
}

const struct end_entry *end_state_find(const struct end_state *end_state, const struct item *item)
{
    const struct item *parent = item->parent;
    if (!end_state || (!parent->node && !parent->at_end))
        return NULL;
    struct end_key key = {parent->node ? parent->node->id : parent->at_end->number};
    size_t length = strnlen(item->name, NAME_MAX);
    memcpy(key.name, item->name, length);
    return map_find(&end_state->places, &key, offsetof(struct end_key, name) + length);
}

char *end_state_path(const struct end_entry *entry)
{
    size_t length = 0;
    for (const struct end_entry *at = entry; at->parent; at = at->parent)
        length += 1 + strlen(at->name);
    char *path = must(calloc(1, length + 2));
    path[0] = '/';
    for (const struct end_entry *at = entry; at->parent; at = at->parent) {
        size_t size = strlen(at->name);
        length -= 1 + size;
        path[length] = '/';
        memcpy(path + length + 1, at->name, size);
    }
    return path;
}

static int take_item(struct end_state *end_state, struct journal *journal,
                     const struct undo_record *record)
{
    const uint64_t *n = record->numbers;
    struct undo_node *node = journal_node(journal, n[2]);
    if (record->kind != KIND_ITEM || record->length > NAME_MAX || (n[2] && !node))
        return -EBADMSG;
    struct end_key key = {(uint32_t)n[0]};
    memcpy(key.name, record->bytes, record->length);
    struct end_entry *at_end = map_insert(
        &end_state->places, &key, offsetof(struct end_key, name) + record->length, sizeof(*at_end));
    const struct end_entry **parent =
        map_find(&end_state->folders, &key.folder, sizeof(key.folder));
    if (at_end->name)
        return -EBADMSG;
    *at_end = (struct end_entry){
        (uint32_t)n[1],
        (uint32_t)n[2],
        n[3],
        n[4],
        n[5],
        n[6],
        n[7],
        n[8],
        {n[9], n[10]},
        .parent = parent && key.folder ? *parent : NULL,
        .name = arena_bytes(&end_state->arena, record->bytes, record->length),
    };
    *ARRAY_ADD(end_state->entries) = at_end; // NOLINT(bugprone-sizeof-expression)
    if (S_ISDIR(at_end->mode))
        *(const struct end_entry **)map_insert(&end_state->folders, &at_end->number,
                                               sizeof(at_end->number), sizeof(struct end_entry *)) =
            at_end;
    if (node)
        node->at_end = at_end;
    return 0;
}

int end_state_parse(struct end_state *end_state, struct journal *journal, const struct buffer *file)
{
    struct record_reader reader = {file};
    struct undo_record record;
    int result;
    while ((result = record_next(&reader, &record)) == 0) {
        if (record.kind == KIND_END) {
            end_state->exists = true;
            return record.numbers[0] <= journal->size ? 0 : -EBADMSG;
        }
        if ((result = take_item(end_state, journal, &record)) < 0)
            break;
    }
    return result < 0 ? result : -EBADMSG;
}

int end_state_read(struct end_state *end_state, struct journal *journal)
{
    AUTO_MAPPED struct buffer file = {0};
    AUTO_FD int fd = openat(journal->folder, END_STATE_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT ? 0 : last_error();
    end_state->written = time_as_number(status.st_mtim);
    return record_map(&file, fd) ?: end_state_parse(end_state, journal, &file);
}

uint64_t end_state_last_sign_of_life(const struct journal *journal)
{
    struct stat heartbeat = {0};
    (void)fstat(journal->fd, &heartbeat);
    return time_as_number(heartbeat.st_mtim) +
           (uint64_t)END_STATE_GRACE_MILLISECONDS * NANOSECONDS_PER_MILLISECOND;
}

bool end_state_is_at_stake(const struct item *item)
{
    return !item->node || (item->node->marks & (NODE_ALTERED | NODE_RESTORING)) == NODE_ALTERED;
}

/* Whether the item is a link in the store that alone keeps the contents of a deleted file. */
static bool is_only_copy(const struct inventory *inventory, const struct item *item)
{
    return inventory_is_in_store(inventory, item) && S_ISREG(item->status.st_mode) &&
           !(item->node->marks & (NODE_COPIED | NODE_RESTORING));
}

/*
 * `bytes` has a file's xattrs and then, from `start`, its contents. With `as_index`, only what it
 * stages counts, and the result is 0 unless it is an index of git's.
 */
static uint64_t digest_bytes(const struct buffer *bytes, size_t start, bool as_index)
{
    if (!as_index)
        return record_hash(0, buffer_text(bytes), bytes->length) | 1;
    AUTO_BUFFER struct buffer summary = {0};
    buffer_append(&summary, buffer_text(bytes), start);
    struct span index = {buffer_text(bytes) + start, bytes->length - start};
    return git_index_summarize(index, &summary) ? record_hash(0, summary.data, summary.length) | 1
                                                : 0;
}

static uint64_t digest_as(struct inventory *inventory, const struct item *item, bool as_index)
{
    mode_t type = item->status.st_mode;
    if (S_ISDIR(type) || item->status.st_size > END_STATE_MAX_DIGESTED)
        return 0;
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_FD int pin = inventory_pin(inventory, item);
    int error = pin < 0 ? pin : attributes_read(pin, &bytes);
    size_t start = bytes.length;
    if (error == 0 && S_ISLNK(type))
        error = contents_read_link(pin, &bytes);
    if (error == 0 && S_ISREG(type)) {
        AUTO_FD int fd = contents_open(pin, O_RDONLY);
        error = fd < 0 ? fd : buffer_read_fd(&bytes, fd, END_STATE_MAX_DIGESTED);
    }
    return error < 0 ? 0 : digest_bytes(&bytes, start, as_index);
}

static uint64_t digest_of(struct inventory *inventory, const struct item *item)
{
    return digest_as(inventory, item, false);
}

/* Even `git status` rewrites an index, and an undo loses nothing by that. Else this gives 0. */
static uint64_t digest_of_index(struct inventory *inventory, const struct item *item)
{
    bool may_be = S_ISREG(item->status.st_mode) && strcmp(item->name, "index") == 0;
    return may_be && !is_only_copy(inventory, item) ? digest_as(inventory, item, true) : 0;
}

static uint64_t owner_of(const struct stat *status)
{
    return (uint64_t)status->st_gid << 32 | status->st_uid;
}

/* The moment after which a change to the file would give it a different ctime. */
static int64_t end_of_tick(const struct stat *status)
{
    int64_t tick = status->st_ctim.tv_nsec ? 0 : COARSEST_TICK_MILLISECONDS;
    return (int64_t)time_as_number(status->st_ctim) + tick * NANOSECONDS_PER_MILLISECOND;
}

/* A time that is too far ahead comes from another machine's clock, and is not waited for. */
static void wait_until_after(int64_t moment)
{
    int64_t longest = (int64_t)(COARSEST_TICK_MILLISECONDS + END_STATE_ROUNDING_MILLISECONDS) *
                      NANOSECONDS_PER_MILLISECOND;
    for (int64_t left; (left = moment - clock_ns(CLOCK_REALTIME_COARSE)) >= 0 && left <= longest;)
        (void)usleep(1000);
}

struct end_entry end_state_entry_of(const struct stat *status)
{
    return (struct end_entry){
        .mode = status->st_mode,
        .owner = owner_of(status),
        .size = (uint64_t)status->st_size,
        .modified = time_as_number(status->st_mtim),
        .changed = time_as_number(status->st_ctim),
        .identity = identity_of(status),
    };
}

void end_state_add_entry(struct buffer *out, uint32_t folder, const char *name,
                         const struct end_entry *entry)
{
    struct undo_record record = {
        KIND_ITEM,
        {folder, entry->number, entry->node, entry->mode, entry->owner, entry->size,
         entry->modified, entry->changed, entry->digest, entry->identity.device,
         entry->identity.inode},
        name,
        strlen(name),
    };
    record_add(out, &record);
}

void end_state_add_end(struct buffer *out, const struct journal *journal)
{
    record_add(out, &(struct undo_record){KIND_END, {journal->size}});
}

/* Appends an item's record. Returns end_of_tick if only its times can show an edit, and else 0. */
static int64_t add_item(struct buffer *out, struct inventory *inventory, struct item *item,
                        size_t index)
{
    const struct stat *status = &item->status;
    struct end_entry entry = end_state_entry_of(status);
    if (end_state_is_at_stake(item) || is_only_copy(inventory, item))
        entry.digest = digest_of_index(inventory, item) ?: digest_of(inventory, item);
    entry.node = item->node ? item->node->id : 0;
    entry.number = item->number = entry.node ?: END_STATE_FIRST_NEW + (uint32_t)index;
    uint64_t killed = inventory->end_state->killed;
    if (killed && !S_ISDIR(status->st_mode) && entry.changed > killed)
        entry.modified = END_STATE_NO_TIME;
    end_state_add_entry(out, item->parent ? item->parent->number : 0, item->name, &entry);
    bool has_only_times = end_state_is_at_stake(item) && !entry.digest && !S_ISDIR(status->st_mode);
    return has_only_times ? end_of_tick(status) : 0;
}

static int write_draft(int folder, const struct buffer *bytes)
{
    AUTO_FD int fd =
        openat(folder, DRAFT_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || fchmod(fd, 0600) < 0)
        return last_error();
    int error = buffer_write_fd(bytes, fd);
    if (error < 0 && ftruncate(fd, 0) < 0)
        return last_error();
    return error;
}

int end_state_prepare(int folder)
{
    return write_draft(folder, &(struct buffer){0});
}

int end_state_store(int folder, const struct buffer *bytes)
{
    return write_draft(folder, bytes)
               ?: errno_of(renameat(folder, DRAFT_FILE, folder, END_STATE_FILE));
}

int end_state_write(struct inventory *inventory)
{
    AUTO_BUFFER struct buffer out = {0};
    int64_t last_tick = 0;
    buffer_add(&out, RECORD_FIRST_LINE);
    for (size_t i = 0; i < inventory->items.count; i++) {
        int64_t tick = add_item(&out, inventory, inventory->items.items[i], i);
        last_tick = tick > last_tick ? tick : last_tick;
    }
    end_state_add_end(&out, inventory->journal);
    inventory->failed_at = NULL;
    if (out.length > RECORD_MAX_FILE_SIZE)
        return -EFBIG;

    int folder = inventory->journal->folder;
    int error = write_draft(folder, &out);
    /* Space was reserved for writing the end state only once. The rest is the journal's. */
    if (room_is_lacking(error) && !inventory->end_state->exists && room_release(folder, out.length))
        error = write_draft(folder, &out);
    /* reactivation.c has only ctimes to go by, so wait for the clock to pass the present too. */
    int64_t now = clock_ns(CLOCK_REALTIME);
    wait_until_after(last_tick);
    if (inventory->items.count)
        wait_until_after(now);
    /* The file's time tells when the run ended. */
    uint64_t killed = inventory->end_state->killed;
    struct timespec end = {(time_t)(killed / 1000000000), (long)(killed % 1000000000)};
    if (killed && killed < (uint64_t)now)
        (void)utimensat(folder, DRAFT_FILE, (struct timespec[]){end, end}, AT_SYMLINK_NOFOLLOW);
    return error ?: errno_of(renameat(folder, DRAFT_FILE, folder, END_STATE_FILE));
}

static bool was_changed_by_undo(const struct journal *journal, const struct stat *status)
{
    uint64_t changed = time_as_number(status->st_ctim);
    for (size_t i = 0; i < journal->undo_traces.count; i++)
        if (changed >= journal->undo_traces.items[i].began &&
            changed <= journal->undo_traces.items[i].ended)
            return true;
    return journal->is_undoing;
}

/* All that a status can show, but for the ctime. */
static bool has_status(const struct end_entry *at_end, const struct stat *status)
{
    /* If stile was killed during an inventory, a folder may still have its widened mode. */
    mode_t ignored = S_ISDIR(status->st_mode) ? S_IRWXU : 0;
    if ((at_end->mode | ignored) != (status->st_mode | ignored) ||
        at_end->owner != owner_of(status))
        return false;
    return S_ISDIR(status->st_mode) || (at_end->size == (uint64_t)status->st_size &&
                                        at_end->modified == time_as_number(status->st_mtim));
}

/* The digest of a node's saved copy, or 0 if there is no sound one. */
static uint64_t digest_of_copy(const struct journal *journal, const struct undo_node *node,
                               bool as_index)
{
    AUTO_FD int fd = node->marks & NODE_COPIED ? journal_open_copy(journal, node) : -1;
    uint64_t digest;
    if (fd < 0 || contents_digest(fd, &digest) < 0 || (node->digest && digest != node->digest))
        return 0;
    AUTO_BUFFER struct buffer bytes = {0};
    buffer_append(&bytes, node->xattrs ?: "", node->xattrs_length);
    if (lseek(fd, 0, SEEK_SET) < 0 || buffer_read_fd(&bytes, fd, END_STATE_MAX_DIGESTED) < 0)
        return 0;
    return digest_bytes(&bytes, node->xattrs_length, as_index);
}

bool end_state_was_as_left(const struct journal *journal, const struct undo_node *node,
                           const struct end_entry *at_end)
{
    if (at_end->digest && node->origin && strcmp(node->origin->name, "index") == 0 &&
        at_end->digest == digest_of_copy(journal, node, true))
        return true;
    if (!has_status(at_end, &node->before) || !at_end->digest)
        return has_status(at_end, &node->before);
    if (!(node->marks & NODE_ALTERED) && node->at_end && node->at_end->digest)
        return node->at_end->digest == at_end->digest;
    /* Without a sound copy there is nothing more to compare. */
    return (digest_of_copy(journal, node, false) ?: at_end->digest) == at_end->digest;
}

bool end_state_matches(struct inventory *inventory, const struct item *item,
                       const struct end_entry *at_end)
{
    const struct stat *status = &item->status;
    if (at_end->digest && at_end->digest == digest_of_index(inventory, item))
        return true;
    if (!has_status(at_end, status) || S_ISDIR(status->st_mode))
        return has_status(at_end, status);
    /* Without a digest only the ctime shows an edit, but an undo changes the ctime too. */
    if (!at_end->digest)
        return at_end->changed == time_as_number(status->st_ctim) ||
               was_changed_by_undo(inventory->journal, status);
    return at_end->digest == digest_of(inventory, item);
}

bool end_state_link_is_whole(struct inventory *inventory, const struct item *item)
{
    const struct stat *now = &item->status;
    const struct end_entry *at_end = item->node->at_end;
    if (!is_only_copy(inventory, item))
        return true;
    if (now->st_size < item->node->before.st_size)
        return false;
    if (!at_end || inventory->end_state->is_early)
        return true;
    if (at_end->digest)
        return at_end->digest == digest_of(inventory, item);
    return at_end->size == (uint64_t)now->st_size &&
           (now->st_size <= END_STATE_MAX_DIGESTED ||
            at_end->modified == time_as_number(now->st_mtim));
}

static int stop_at_change(const struct scan_item *item, void *moment)
{
    struct stat status;
    if (fstatat(item->parent, item->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return last_error();
    return time_as_number(status.st_ctim) > *(uint64_t *)moment ? -ESTALE : 0;
}

bool end_state_has_changed(int folder, const char *name, uint64_t moment)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno != ENOENT && errno != ENOTDIR;
    if (!S_ISCHR(status.st_mode) && time_as_number(status.st_ctim) > moment)
        return true;
    return S_ISDIR(status.st_mode) && scan_tree(folder, name, stop_at_change, &moment) < 0;
}

bool end_state_wants_back(const struct end_state *end_state, const struct undo_node *node)
{
    return !end_state || !end_state->exists || node->at_end || node->has_left ||
           (node->marks & NODE_DROPPED);
}
