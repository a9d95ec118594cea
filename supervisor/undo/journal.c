#include "supervisor/undo/journal.h"
#include "policy/base/clock.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

enum journal_kind {
    KIND_START = 1, /* time, length of the folder's path, first_merged; that path and the command */
    KIND_NODE,      /* as in journal_add_node; a symlink's text */
    KIND_SLOT,      /* folder, original, marks; the name */
    KIND_DESCRIBE,  /* node, inode flags; xattrs */
    KIND_MARK,      /* node, marks, the digest that goes with NODE_COPIED */
    KIND_BIND,      /* node, device, inode */
    KIND_UNDO,      /* time */
    KIND_UNDO_TRACE, /* began, ended, two identities */
    KIND_PATH,       /* the path */
    KIND_NEW_SINCE,  /* time */
    KIND_BORROW,     /* node, then the run and node of its copy, and of its link */
};

struct slot_key {
    uint32_t folder;
    char name[NAME_MAX];
};

void journal_free(struct journal *journal)
{
    scope_close(&journal->fd);
    free(journal->nodes.items);
    free(journal->undo_traces.items);
    free(journal->paths.items);
    buffer_free(&journal->unstored);
    map_clear(&journal->identities);
    map_clear(&journal->slots);
    map_clear(&journal->disowned);
    arena_free(&journal->arena);
    *journal = JOURNAL_NONE;
}

struct undo_node *journal_node(const struct journal *journal, uint64_t id)
{
    return id >= 1 && id <= journal->nodes.count ? journal->nodes.items[id - 1] : NULL;
}

struct undo_node *journal_find_node(const struct journal *journal, const struct stat *status)
{
    struct identity key = identity_of(status);
    struct undo_node **node = map_find(&journal->identities, &key, sizeof(key));
    return node && !(((*node)->before.st_mode ^ status->st_mode) & S_IFMT) ? *node : NULL;
}

static size_t make_key(struct slot_key *key, uint32_t folder, const char *name, size_t length)
{
    key->folder = folder;
    memcpy(key->name, name, length);
    return offsetof(struct slot_key, name) + length;
}

struct undo_slot *journal_find_slot(const struct journal *journal, const struct undo_node *folder,
                                    const char *name)
{
    struct slot_key key;
    return map_find(&journal->slots, &key,
                    make_key(&key, folder->id, name, strnlen(name, NAME_MAX)));
}

static void unbind(struct journal *journal, const struct undo_node *node)
{
    struct undo_node **known =
        map_find(&journal->identities, &node->identity, sizeof(node->identity));
    if (known && *known == node)
        map_remove(&journal->identities, &node->identity, sizeof(node->identity));
}

static void bind_node(struct journal *journal, struct undo_node *node, const uint64_t *numbers)
{
    unbind(journal, node);
    node->identity = (struct identity){numbers[0], numbers[1]};
    node->marks &= ~(unsigned)NODE_GONE;
    *(struct undo_node **)map_insert(&journal->identities, &node->identity, sizeof(node->identity),
                                     sizeof(struct undo_node *)) = node;
}

static int take_start(struct journal *journal, const struct undo_record *record)
{
    uint64_t length = record->numbers[1];
    if (journal->cwd || length > record->length)
        return -EBADMSG;
    journal->started = journal->new_since = record->numbers[0];
    journal->first_merged = (uint32_t)record->numbers[2];
    journal->cwd = arena_bytes(&journal->arena, record->bytes, length);
    journal->command =
        arena_bytes(&journal->arena, record->bytes + length, record->length - length);
    return 0;
}

static int take_node(struct journal *journal, const struct undo_record *record)
{
    const uint64_t *numbers = record->numbers;
    if (!journal->nodes.count && !S_ISDIR(numbers[2]))
        return -EBADMSG;
    struct undo_node *node = arena_allocate(&journal->arena, sizeof(*node));
    *ARRAY_ADD(journal->nodes) = node; // NOLINT(bugprone-sizeof-expression)
    node->id = (uint32_t)journal->nodes.count;
    node->before = (struct stat){
        .st_dev = numbers[0],
        .st_ino = numbers[1],
        .st_mode = (mode_t)numbers[2],
        .st_uid = (uid_t)numbers[3],
        .st_gid = (gid_t)numbers[4],
        .st_nlink = (nlink_t)numbers[5],
        .st_size = (off_t)numbers[6],
        .st_atim = {(time_t)numbers[7], (long)numbers[8]},
        .st_mtim = {(time_t)numbers[9], (long)numbers[10]},
        .st_rdev = numbers[11],
    };
    node->link_text = arena_bytes(&journal->arena, record->bytes, record->length);
    bind_node(journal, node, numbers);
    return 0;
}

static bool is_one_name(const char *name, size_t length)
{
    return length && length <= NAME_MAX && !memchr(name, '/', length) && !memchr(name, 0, length) &&
           !(length <= 2 && name[0] == '.' && name[length - 1] == '.');
}

static int take_slot(struct journal *journal, struct undo_node *folder,
                     const struct undo_record *record)
{
    struct undo_node *original = journal_node(journal, record->numbers[1]);
    if (!S_ISDIR(folder->before.st_mode) || (folder->id > 1 && !folder->origin) ||
        (record->numbers[1] && !original) || !is_one_name(record->bytes, record->length))
        return -EBADMSG;
    /* A folder has one name, and does not lie within itself. */
    if (original && S_ISDIR(original->before.st_mode) &&
        (original->origin || original->id <= folder->id))
        return -EBADMSG;
    struct slot_key key;
    size_t size = make_key(&key, folder->id, record->bytes, record->length);
    struct undo_slot *slot = map_insert(&journal->slots, &key, size, sizeof(*slot));
    if (!slot->folder) {
        const char *name = arena_bytes(&journal->arena, record->bytes, record->length);
        *slot = (struct undo_slot){folder, name, original, .next = folder->slots};
        folder->slots = slot;
        if (original && !original->origin)
            original->origin = slot;
        if (original)
            original->name_count++;
    }
    slot->marks |= (unsigned)record->numbers[2];
    if (slot->original && (slot->marks & SLOT_TOUCHED))
        slot->original->has_left = true;
    if (slot->original && (slot->marks & SLOT_REFILLED))
        slot->original->was_remade = true;
    return 0;
}

static int take_for_node(struct journal *journal, struct undo_node *node,
                         const struct undo_record *record)
{
    switch (record->kind) {
    case KIND_SLOT:
        return take_slot(journal, node, record);
    case KIND_DESCRIBE:
        node->marks |= NODE_DESCRIBED;
        node->inode_flags = (unsigned)record->numbers[1];
        node->xattrs = arena_bytes(&journal->arena, record->bytes, record->length);
        node->xattrs_length = record->length;
        return 0;
    case KIND_MARK:
        node->marks |= (unsigned)record->numbers[1];
        if (record->numbers[1] & NODE_COPIED)
            node->digest = record->numbers[2];
        if (record->numbers[1] & NODE_DISOWNED)
            map_insert(&journal->disowned, &node->identity, sizeof(node->identity), 1);
        if (record->numbers[1] & NODE_GONE)
            unbind(journal, node);
        return 0;
    case KIND_BIND:
        bind_node(journal, node, record->numbers + 1);
        return 0;
    case KIND_BORROW:
        node->copy =
            (struct undo_source){(uint32_t)record->numbers[1], (uint32_t)record->numbers[2]};
        node->kept =
            (struct undo_source){(uint32_t)record->numbers[3], (uint32_t)record->numbers[4]};
        return 0;
    default:
        return -EBADMSG;
    }
}

static int take(struct journal *journal, const struct undo_record *record)
{
    if (record->kind == KIND_START)
        return take_start(journal, record);
    if (record->kind == KIND_NODE)
        return take_node(journal, record);
    if (record->kind == KIND_UNDO) {
        journal->is_undoing = true;
        journal->undo_began = record->numbers[0];
        return 0;
    }
    if (record->kind == KIND_UNDO_TRACE) {
        const uint64_t *n = record->numbers;
        *ARRAY_ADD(journal->undo_traces) =
            (struct undo_trace){n[0], n[1], {n[2], n[3]}, {n[4], n[5]}};
        return 0;
    }
    if (record->kind == KIND_NEW_SINCE) {
        journal->new_since = record->numbers[0];
        return 0;
    }
    if (record->kind == KIND_PATH) {
        *ARRAY_ADD(journal->paths) = arena_bytes(&journal->arena, record->bytes, record->length);
        return journal->paths.items[journal->paths.count - 1][0] == '/' ? 0 : -EBADMSG;
    }
    struct undo_node *node = journal_node(journal, record->numbers[0]);
    return node ? take_for_node(journal, node, record) : -EBADMSG;
}

int journal_parse(struct journal *journal, const struct buffer *file)
{
    struct record_reader reader = {file};
    struct undo_record record;
    int result;
    while ((result = record_next(&reader, &record)) == 0 && (result = take(journal, &record)) == 0)
        continue;
    journal->size = reader.offset;
    if (result < 0)
        return result;
    return journal->cwd ? 0 : -EBADMSG;
}

int journal_open(struct journal *journal, int folder)
{
    AUTO_MAPPED struct buffer file = {0};
    journal->folder = folder;
    journal->fd = openat(folder, JOURNAL_FILE, O_RDWR | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
    int error = journal->fd < 0 ? last_error() : record_map(&file, journal->fd);
    return error < 0 ? error : journal_parse(journal, &file);
}

static int write_at_end(struct journal *journal, const struct buffer *bytes)
{
    if (journal->fd < 0) {
        buffer_append(&journal->unstored, bytes->data, bytes->length);
        return 0;
    }
    /* A full disk or a kill may have left part of a record. */
    if (lseek(journal->fd, 0, SEEK_END) != (off_t)journal->size &&
        ftruncate(journal->fd, (off_t)journal->size) < 0)
        return last_error();
    return buffer_write_fd(bytes, journal->fd);
}

/* How much the end state and an undo will write because of this record. */
static uint64_t room_for(const struct undo_record *record)
{
    if (record->kind == KIND_SLOT && record->numbers[1])
        return ROOM_PER_OLD_NAME + 2 * record->length;
    return record->kind == KIND_NODE ? ROOM_PER_OLD_FILE : 0;
}

static int append(struct journal *journal, const struct undo_record *record)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (!journal->size)
        buffer_add(&bytes, RECORD_FIRST_LINE);
    record_add(&bytes, record);
    if (journal->size + bytes.length > RECORD_MAX_FILE_SIZE)
        return -EFBIG;
    int error =
        journal->is_saving ? room_promise(&journal->room, journal->folder, room_for(record)) : 0;
    if (error < 0)
        return error;
    do
        error = write_at_end(journal, &bytes);
    while (room_is_lacking(error) && !journal->is_saving &&
           room_release(journal->folder, bytes.length));
    if (error < 0) {
        room_withdraw(&journal->room, room_for(record));
        return error;
    }
    journal->size += bytes.length;
    return take(journal, record);
}

int journal_start(struct journal *journal, const char *cwd, const char *command, uint64_t started,
                  uint32_t first_merged)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_format(&text, "%s%s", cwd, command);
    return append(journal,
                  &(struct undo_record){
                      KIND_START, {started, strlen(cwd), first_merged}, text.data, text.length});
}

int journal_store(struct journal *journal, int folder)
{
    static const char new_name[] = JOURNAL_FILE ".new";
    AUTO_BUFFER struct buffer bytes = journal->unstored;
    journal->unstored = (struct buffer){0};
    journal->folder = folder;
    journal->fd = openat(folder, new_name, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (journal->fd < 0 || fchmod(journal->fd, 0600) < 0)
        return last_error();
    return buffer_write_fd(&bytes, journal->fd)
               ?: errno_of(renameat(folder, new_name, folder, JOURNAL_FILE));
}

int journal_create(struct journal *journal, int folder, const char *cwd, const char *command)
{
    return journal_start(journal, cwd, command, (uint64_t)clock_ns(CLOCK_REALTIME_COARSE), 0)
               ?: journal_store(journal, folder);
}

int journal_add_node(struct journal *journal, const struct stat *status, const char *link_text,
                     struct undo_node **node)
{
    struct undo_record record = {
        KIND_NODE,
        {status->st_dev, status->st_ino, status->st_mode, status->st_uid, status->st_gid,
         status->st_nlink, (uint64_t)status->st_size, (uint64_t)status->st_atim.tv_sec,
         (uint64_t)status->st_atim.tv_nsec, (uint64_t)status->st_mtim.tv_sec,
         (uint64_t)status->st_mtim.tv_nsec, status->st_rdev},
        link_text,
        strlen(link_text),
    };
    int error = append(journal, &record);
    if (error == 0)
        *node = journal_node(journal, journal->nodes.count);
    return error;
}

int journal_add_slot(struct journal *journal, const struct undo_node *folder, const char *name,
                     const struct undo_node *original, unsigned marks)
{
    const struct undo_slot *slot = journal_find_slot(journal, folder, name);
    if (slot && (slot->marks & marks) == marks)
        return 0;
    if (!is_one_name(name, strlen(name)))
        return -EINVAL;
    uint32_t id = original && !slot ? original->id : 0;
    return append(journal,
                  &(struct undo_record){KIND_SLOT, {folder->id, id, marks}, name, strlen(name)});
}

int journal_describe(struct journal *journal, struct undo_node *node, const struct buffer *xattrs,
                     unsigned inode_flags)
{
    struct undo_record record = {
        KIND_DESCRIBE, {node->id, inode_flags}, buffer_text(xattrs), xattrs->length};
    return append(journal, &record);
}

int journal_mark(struct journal *journal, struct undo_node *node, unsigned marks)
{
    if ((node->marks & marks) == marks)
        return 0;
    return append(journal, &(struct undo_record){KIND_MARK, {node->id, marks}});
}

int journal_mark_copied(struct journal *journal, struct undo_node *node, uint64_t digest)
{
    return append(journal, &(struct undo_record){KIND_MARK, {node->id, NODE_COPIED, digest}});
}

int journal_bind(struct journal *journal, struct undo_node *node, const struct stat *status)
{
    if (journal_find_node(journal, status) == node)
        return 0;
    return append(journal,
                  &(struct undo_record){KIND_BIND, {node->id, status->st_dev, status->st_ino}});
}

int journal_begin_undo(struct journal *journal)
{
    uint64_t now = (uint64_t)clock_ns(CLOCK_REALTIME_COARSE);
    return journal->is_undoing ? 0 : append(journal, &(struct undo_record){KIND_UNDO, {now}});
}

int journal_borrow(struct journal *journal, struct undo_node *node, struct undo_source copy,
                   struct undo_source kept)
{
    return append(journal, &(struct undo_record){
                               KIND_BORROW, {node->id, copy.run, copy.node, kept.run, kept.node}});
}

int journal_set_new_since(struct journal *journal, uint64_t moment)
{
    return moment < journal->new_since
               ? append(journal, &(struct undo_record){KIND_NEW_SINCE, {moment}})
               : 0;
}

int journal_add_path(struct journal *journal, const char *path)
{
    return append(journal, &(struct undo_record){KIND_PATH, .bytes = path, strlen(path)});
}

int journal_add_undo_trace(struct journal *journal, struct undo_trace trace)
{
    return append(journal,
                  &(struct undo_record){KIND_UNDO_TRACE,
                                        {trace.began, trace.ended, trace.from.device,
                                         trace.from.inode, trace.to.device, trace.to.inode}});
}

static const char *saved_name(const struct undo_node *node, struct undo_source source,
                              const char *kind, char name[static JOURNAL_NAME_SIZE])
{
    if (source.run)
        (void)snprintf(name, JOURNAL_NAME_SIZE, "../%u/%u.%s", source.run, source.node, kind);
    else
        (void)snprintf(name, JOURNAL_NAME_SIZE, "%u.%s", node->id, kind);
    return name;
}

const char *journal_copy_name(const struct undo_node *node, char name[static JOURNAL_NAME_SIZE])
{
    return saved_name(node, node->copy, "copy", name);
}

const char *journal_kept_name(const struct undo_node *node, char name[static JOURNAL_NAME_SIZE])
{
    return saved_name(node, node->kept, "kept", name);
}

int journal_open_copy(const struct journal *journal, const struct undo_node *node)
{
    char name[JOURNAL_NAME_SIZE];
    return errno_of(openat(journal->folder, journal_copy_name(node, name),
                           O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
}

bool journal_can_remake(const struct undo_node *node)
{
    return !S_ISREG(node->before.st_mode) || ((node->marks & NODE_COPIED) && !node->is_damaged);
}

char *journal_path(const struct undo_slot *slot)
{
    size_t length = 0;
    for (const struct undo_slot *at = slot; at; at = at->folder->origin)
        length += 1 + strlen(at->name);
    char *path = must(calloc(1, length + 2));
    path[0] = '/';
    for (const struct undo_slot *at = slot; at; at = at->folder->origin) {
        size_t size = strlen(at->name);
        length -= 1 + size;
        path[length] = '/';
        memcpy(path + length + 1, at->name, size);
    }
    return path;
}
