#include "supervisor/undo/end_state.h"

#include "policy/base/clock.h"
#include "supervisor/fs/scan.h"
#include "supervisor/undo/contents.h"
#include "supervisor/undo/guarded.h"
#include "supervisor/undo/revival.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#define DRAFT_FILE END_STATE_FILE ".new"

enum kind {
    KIND_ITEM = 1, /* folder, then the fields of struct sealed; the name */
    KIND_END,      /* the journal's size */
};

enum {
    NANOSECONDS_PER_MILLISECOND = 1000000,
    BIRTH_GRACE_MILLISECONDS = 20,     /* some file systems round times down */
    COARSEST_TICK_MILLISECONDS = 2000, /* of those that keep whole seconds, FAT's is the longest */
};

struct place_key {
    uint32_t folder; /* a node's id, or above those the number of a new folder */
    char name[NAME_MAX];
};

static const uint32_t first_new_number = UINT32_C(1) << 31;

void end_state_free(struct end_state *end_state)
{
    map_clear(&end_state->places);
}

const struct sealed *end_state_find(const struct end_state *end_state, const struct item *item)
{
    const struct item *parent = item->parent;
    if (!end_state || (!parent->node && !parent->sealed))
        return NULL;
    struct place_key key = {parent->node ? parent->node->id : parent->sealed->number};
    size_t length = strnlen(item->name, NAME_MAX);
    memcpy(key.name, item->name, length);
    return map_find(&end_state->places, &key, offsetof(struct place_key, name) + length);
}

static int take_item(struct end_state *end_state, struct journal *journal,
                     const struct record *record)
{
    const uint64_t *n = record->numbers;
    struct node *node = journal_node(journal, n[2]);
    if (record->kind != KIND_ITEM || record->length > NAME_MAX || (n[2] && !node))
        return -EBADMSG;
    struct place_key key = {(uint32_t)n[0]};
    memcpy(key.name, record->bytes, record->length);
    struct sealed *sealed =
        map_insert(&end_state->places, &key, offsetof(struct place_key, name) + record->length,
                   sizeof(*sealed));
    *sealed = (struct sealed){(uint32_t)n[1], (uint32_t)n[2], n[3], n[4], n[5], n[6], n[7], n[8]};
    if (node)
        node->sealed = sealed;
    return 0;
}

int end_state_parse(struct end_state *end_state, struct journal *journal, const struct buffer *file)
{
    struct record_reader reader = {file};
    struct record record;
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

/* Whether an undo deletes the item or rewrites it. What is only moved keeps any edit. */
static bool is_at_stake(const struct item *item)
{
    return !item->node || (item->node->marks & (NODE_ALTERED | NODE_RESTORING)) == NODE_ALTERED;
}

/* Whether the item is a link in the store that alone keeps the contents of a deleted file. */
static bool is_only_save(const struct survey *survey, const struct item *item)
{
    return item_is_kept(survey, item) && S_ISREG(item->status.st_mode) &&
           !(item->node->marks & (NODE_COPIED | NODE_RESTORING));
}

static uint64_t digest_of(struct survey *survey, const struct item *item)
{
    mode_t type = item->status.st_mode;
    if (S_ISDIR(type) || item->status.st_size > END_STATE_MAX_DIGESTED)
        return 0;
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_FD int pin = survey_pin(survey, item);
    int error = pin < 0 ? pin : attributes_read(pin, &bytes);
    if (error == 0 && S_ISLNK(type))
        error = contents_read_link(pin, &bytes);
    if (error == 0 && S_ISREG(type)) {
        AUTO_FD int fd = contents_open(pin, O_RDONLY);
        error = fd < 0 ? fd : buffer_read_fd(&bytes, fd, END_STATE_MAX_DIGESTED);
    }
    return error < 0 ? 0 : record_hash(0, buffer_text(&bytes), bytes.length) | 1;
}

static uint64_t owner_of(const struct stat *status)
{
    return (uint64_t)status->st_gid << 32 | status->st_uid;
}

/* The moment after which a change to a file gives it another time of change. */
static int64_t end_of_tick(const struct stat *status)
{
    int64_t tick = status->st_ctim.tv_nsec ? 0 : COARSEST_TICK_MILLISECONDS;
    return (int64_t)time_as_number(status->st_ctim) + tick * NANOSECONDS_PER_MILLISECOND;
}

/* A time that is further ahead comes from another machine's clock, and is not waited for. */
static void wait_until_after(int64_t moment)
{
    int64_t longest = (int64_t)(COARSEST_TICK_MILLISECONDS + BIRTH_GRACE_MILLISECONDS) *
                      NANOSECONDS_PER_MILLISECOND;
    for (int64_t left; (left = moment - clock_ns(CLOCK_REALTIME_COARSE)) >= 0 && left <= longest;)
        (void)usleep(1000);
}

/* Returns the end of the item's tick if only its times can show an edit, and else 0. */
static int64_t add_item(struct buffer *out, struct survey *survey, struct item *item, size_t index)
{
    const struct stat *status = &item->status;
    uint64_t digest = is_at_stake(item) || is_only_save(survey, item) ? digest_of(survey, item) : 0;
    item->number = item->node ? item->node->id : first_new_number + (uint32_t)index;
    struct record record = {
        KIND_ITEM,
        {item->parent ? item->parent->number : 0, item->number, item->node ? item->node->id : 0,
         status->st_mode, owner_of(status), (uint64_t)status->st_size,
         time_as_number(status->st_mtim), time_as_number(status->st_ctim), digest},
        item->name,
        strlen(item->name),
    };
    record_add(out, &record);
    return is_at_stake(item) && !digest && !S_ISDIR(status->st_mode) ? end_of_tick(status) : 0;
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

int end_state_write(struct survey *survey)
{
    AUTO_BUFFER struct buffer out = {0};
    int64_t last_tick = 0;
    buffer_add(&out, RECORD_FIRST_LINE);
    for (size_t i = 0; i < survey->items.count; i++) {
        int64_t tick = add_item(&out, survey, survey->items.items[i], i);
        last_tick = tick > last_tick ? tick : last_tick;
    }
    record_add(&out, &(struct record){KIND_END, {survey->journal->size}});
    survey->culprit = NULL;
    if (out.length > RECORD_MAX_FILE_SIZE)
        return -EFBIG;

    int folder = survey->journal->folder;
    int error = write_draft(folder, &out);
    /* Room was set aside for one seal. The rest is the journal's. */
    if (room_is_lacking(error) && !survey->end_state->exists && room_release(folder, out.length))
        error = write_draft(folder, &out);
    /* A place that an undo would make matter again is told by its time of change alone. */
    int64_t now = clock_ns(CLOCK_REALTIME);
    wait_until_after(last_tick);
    wait_until_after(now);
    return error ?: errno_of(renameat(folder, DRAFT_FILE, folder, END_STATE_FILE));
}

static bool is_as_sealed(struct survey *survey, const struct item *item,
                         const struct sealed *sealed)
{
    const struct stat *status = &item->status;
    /* A survey that was killed leaves a folder open to its owner. */
    mode_t ignored = S_ISDIR(status->st_mode) ? S_IRWXU : 0;
    if ((sealed->mode | ignored) != (status->st_mode | ignored) ||
        sealed->owner != owner_of(status))
        return false;
    if (S_ISDIR(status->st_mode))
        return true;
    if (sealed->size != (uint64_t)status->st_size ||
        sealed->modified != time_as_number(status->st_mtim))
        return false;
    /* Without a digest only the time of change can tell, but an undo moves that time too. */
    if (!sealed->digest)
        return survey->journal->is_undoing || sealed->changed == time_as_number(status->st_ctim);
    return sealed->digest == digest_of(survey, item);
}

bool end_state_link_is_whole(struct survey *survey, const struct item *item)
{
    const struct stat *now = &item->status;
    const struct sealed *sealed = item->node->sealed;
    if (!is_only_save(survey, item))
        return true;
    if (now->st_size < item->node->before.st_size)
        return false;
    if (!sealed || survey->end_state->is_early)
        return true;
    if (sealed->digest)
        return sealed->digest == digest_of(survey, item);
    return sealed->size == (uint64_t)now->st_size &&
           (now->st_size <= END_STATE_MAX_DIGESTED ||
            sealed->modified == time_as_number(now->st_mtim));
}

/* A file that another program moved into one of the run's places looks new, but is not. */
static bool was_born_before(struct survey *survey, const struct item *item)
{
    struct statx status;
    struct identity identity = identity_of(&item->status);
    if (map_find(&survey->journal->disowned, &identity, sizeof(identity)))
        return false;
    int folder = survey_enter(survey, item->parent);
    if (folder < 0 || statx(folder, item->name, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME) || status.stx_btime.tv_sec <= 0)
        return false;
    uint64_t birth =
        time_as_number((struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
    return birth + (uint64_t)BIRTH_GRACE_MILLISECONDS * NANOSECONDS_PER_MILLISECOND <
           survey->journal->started;
}

/* A run saves a copy of what it moves from such a name, but one in format 1 did not. */
static bool returns_to_protected_name(const struct survey *survey, const struct item *item)
{
    if (!item->node || item->node->item != item || item_is_home(item) ||
        item_is_kept(survey, item) || (item->node->marks & NODE_WRITTEN))
        return false;
    AUTO_FREE char *path = journal_path(item->node->home);
    return guarded_path(path, NULL);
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

static bool has_changed_since(struct survey *survey, const struct item *item, uint64_t moment)
{
    int folder = survey_enter(survey, item->parent);
    return folder < 0 || end_state_has_changed(folder, item->name, moment);
}

/* Whether an undo that was cut short put the item there. */
static bool is_unfinished_work(const struct item *item)
{
    const struct slot *slot = item->slot;
    if (!slot || !(slot->marks & SLOT_REFILLED) || !slot->original)
        return slot && (slot->marks & SLOT_PARKING);
    return !item->node && !slot->original->item && !(slot->original->marks & NODE_RESTORED);
}

static const char *find_edit(struct survey *survey, const struct item *item, uint64_t ended)
{
    static const char older[] = "older than the run, and put there from outside it";
    if (is_unfinished_work(item))
        return NULL;
    if (survey->end_state->is_early)
        return !item->node && was_born_before(survey, item) ? older : NULL;
    /* Under the name that this run gave it, no guard kept a later run from writing to it. */
    if (!survey->journal->is_undoing && returns_to_protected_name(survey, item) &&
        has_changed_since(survey, item,
                          survey->end_state->exists ? survey->end_state->written : ended))
        return "changed after the run, and would go back to a protected name";
    if (!is_at_stake(item))
        return NULL;
    const struct sealed *sealed = item->node ? item->node->sealed : item->sealed;
    if (survey->end_state->exists && !sealed)
        return "made after the run";
    if (!item->node && !survey->journal->is_undoing && was_born_before(survey, item))
        return older;
    if (!survey->end_state->exists)
        return !S_ISDIR(item->status.st_mode) && time_as_number(item->status.st_ctim) > ended
                   ? "changed after the run was killed"
                   : NULL;
    bool is_same = (item->node || !sealed->node) && is_as_sealed(survey, item, sealed);
    return is_same ? NULL : "changed after the run";
}

bool end_state_wants_back(const struct end_state *end_state, const struct node *node)
{
    return !end_state || !end_state->exists || node->sealed || node->has_left ||
           (node->marks & NODE_DROPPED);
}

static bool is_missing(const struct survey *survey, const struct node *node)
{
    if (node->item || !node->home || (node->marks & NODE_DROPPED && !node->sealed))
        return false;
    /* What stands in its place is told of by itself. */
    if (node->home->item && !node->home->item->node && !(node->home->marks & SLOT_TOUCHED))
        return false;
    return (node->sealed || !survey->end_state->exists) &&
           (node->marks & (NODE_DROPPED | NODE_COPIED)) != (NODE_DROPPED | NODE_COPIED);
}

size_t end_state_find_edits(struct survey *survey, end_state_listener *tell, void *context)
{
    const struct journal *journal = survey->journal;
    struct stat heartbeat = {0};
    (void)fstat(journal->fd, &heartbeat);
    uint64_t ended = time_as_number(heartbeat.st_mtim) +
                     (uint64_t)END_STATE_GRACE_MILLISECONDS * NANOSECONDS_PER_MILLISECOND;
    size_t count = 0;
    for (size_t i = 0; i < survey->items.count; i++) {
        const char *what = find_edit(survey, survey->items.items[i], ended);
        AUTO_FREE char *path = what ? item_path(survey, survey->items.items[i]) : NULL;
        if (what)
            tell(path, what, context);
        count += what != NULL;
    }
    for (size_t i = 0; i < journal->nodes.count; i++) {
        const struct node *node = journal->nodes.items[i];
        if (!is_missing(survey, node))
            continue;
        AUTO_FREE char *path = journal_path(node->home);
        tell(path, "deleted or moved after the run", context);
        count++;
    }
    if (survey->end_state->is_early || journal->is_undoing)
        return count;
    uint64_t moment = survey->end_state->exists ? survey->end_state->written : ended;
    return count + revival_find_edits(survey, moment, tell, context);
}
