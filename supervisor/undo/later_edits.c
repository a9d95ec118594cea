/* Finds what was edited, made or removed after the run, by comparing with the end state. */
#include "supervisor/undo/check.h"
#include "supervisor/undo/guarded.h"

#include <fcntl.h>

/* A file that another program moved to a name that the run touched looks new, but is not. */
static bool was_born_before(struct inventory *inventory, const struct item *item)
{
    struct identity identity = identity_of(&item->status);
    if (map_find(&inventory->journal->disowned, &identity, sizeof(identity)))
        return false;
    uint64_t birth = inventory_birth(inventory, item);
    return birth &&
           birth + (uint64_t)END_STATE_ROUNDING_MILLISECONDS * NANOSECONDS_PER_MILLISECOND <
               inventory->journal->new_since;
}

/* A run saves a copy of what it moves from a protected name, but format 1 has no such copy. */
static bool returns_to_protected_name(const struct inventory *inventory, const struct item *item)
{
    if (!item->node || item->node->item != item || inventory_is_in_place(item) ||
        inventory_is_in_store(inventory, item) || (item->node->marks & NODE_WRITTEN))
        return false;
    AUTO_FREE char *path = journal_path(item->node->origin);
    return guarded_path(path, NULL);
}

static bool has_changed_since(struct inventory *inventory, const struct item *item, uint64_t moment)
{
    int folder = inventory_enter(inventory, item->parent);
    return folder < 0 || end_state_has_changed(folder, item->name, moment);
}

/* Whether an undo that was cut short put the item there. */
static bool is_unfinished_work(const struct item *item)
{
    const struct undo_slot *slot = item->slot;
    if (!slot || !(slot->marks & SLOT_REFILLED) || !slot->original)
        return slot && (slot->marks & SLOT_PARKING);
    return !item->node && !slot->original->item && !(slot->original->marks & NODE_RESTORED);
}

static const char *find_edit(struct inventory *inventory, const struct item *item, uint64_t ended)
{
    static const char older[] = "older than the run, and put there from outside it";
    if (is_unfinished_work(item))
        return NULL;
    if (inventory->end_state->is_early)
        return !item->node && was_born_before(inventory, item) ? older : NULL;
    /* Under the name that this run gave it, no guard kept a later run from writing to it. */
    if (!inventory->journal->is_undoing && returns_to_protected_name(inventory, item) &&
        has_changed_since(inventory, item,
                          inventory->end_state->exists ? inventory->end_state->written : ended))
        return "changed after the run, and would go back to a protected name";
    if (!end_state_is_at_stake(item))
        return NULL;
    const struct end_entry *at_end = item->node ? item->node->at_end : item->at_end;
    if (inventory->end_state->exists && !at_end)
        return "made after the run";
    if (!item->node && !inventory->journal->is_undoing && was_born_before(inventory, item))
        return older;
    if (!inventory->end_state->exists)
        return !S_ISDIR(item->status.st_mode) && time_as_number(item->status.st_ctim) > ended
                   ? "changed after the run was killed"
                   : NULL;
    bool is_same = (item->node || !at_end->node) && end_state_matches(inventory, item, at_end);
    return is_same ? NULL : "changed after the run";
}

static bool is_missing(const struct inventory *inventory, const struct undo_node *node)
{
    if (node->item || !node->origin || (node->marks & NODE_DROPPED && !node->at_end))
        return false;
    /* The file that has replaced it is reported separately. */
    if (node->origin->item && !node->origin->item->node && !(node->origin->marks & SLOT_TOUCHED))
        return false;
    return (node->at_end || !inventory->end_state->exists) &&
           (node->marks & (NODE_DROPPED | NODE_COPIED)) != (NODE_DROPPED | NODE_COPIED);
}

size_t check_later_edits(struct inventory *inventory, check_listener *tell, void *context)
{
    const struct journal *journal = inventory->journal;
    uint64_t ended = end_state_last_sign_of_life(journal);
    struct check_findings findings = {inventory, tell, context};
    for (size_t i = 0; i < inventory->items.count; i++) {
        const char *what = find_edit(inventory, inventory->items.items[i], ended);
        AUTO_FREE char *path = what ? inventory_path(inventory, inventory->items.items[i]) : NULL;
        if (what)
            check_report(&findings, path, what);
    }
    for (size_t i = 0; i < journal->nodes.count; i++) {
        const struct undo_node *node = journal->nodes.items[i];
        if (!is_missing(inventory, node))
            continue;
        AUTO_FREE char *path = journal_path(node->origin);
        check_report(&findings, path, "deleted or moved after the run");
    }
    for (size_t i = 0; i < inventory->end_state->edits.count; i++) {
        const struct end_edit *edit = &inventory->end_state->edits.items[i];
        check_report(&findings, edit->path, edit->what);
    }
    if (!inventory->end_state->is_early && !journal->is_undoing)
        check_reactivation(&findings,
                           inventory->end_state->exists ? inventory->end_state->written : ended);
    return findings.count;
}
