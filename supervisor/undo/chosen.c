#include "supervisor/undo/chosen.h"

#include "policy/base/complain.h"
#include "policy/base/path.h"

#include <fcntl.h>

static enum chosen_part part_of(const struct undo_paths *chosen, const struct journal *journal,
                                const char *path)
{
    for (size_t i = 0; i < journal->paths.count; i++)
        if (path_is_within(path, journal->paths.items[i]))
            return CHOSEN_OUTSIDE;
    enum chosen_part part = chosen->count ? CHOSEN_OUTSIDE : CHOSEN_INSIDE;
    for (size_t i = 0; i < chosen->count; i++) {
        if (path_is_within(path, chosen->items[i]))
            return CHOSEN_INSIDE;
        if (path_is_within(chosen->items[i], path))
            part = CHOSEN_ABOVE;
    }
    return part;
}

enum chosen_part chosen_part_of_slot(const struct undo_paths *chosen, const struct journal *journal,
                                     const struct undo_slot *slot)
{
    AUTO_FREE char *path = chosen->count || journal->paths.count ? journal_path(slot) : NULL;
    return path ? part_of(chosen, journal, path) : CHOSEN_INSIDE;
}

enum chosen_part chosen_part_of_entry(const struct undo_paths *chosen,
                                      const struct journal *journal, const struct end_entry *entry)
{
    AUTO_FREE char *path = chosen->count || journal->paths.count ? end_state_path(entry) : NULL;
    return path ? part_of(chosen, journal, path) : CHOSEN_INSIDE;
}

/* Whether an old file's first name, and another that it had or has, can be taken back apart. */
static int check_pair(const struct undo_paths *chosen, const struct journal *journal,
                      const struct undo_node *node, const char *path, uint32_t number)
{
    if (!node || !node->origin)
        return 0;
    AUTO_FREE char *origin = journal_path(node->origin);
    enum chosen_part one = part_of(chosen, journal, origin);
    enum chosen_part other = part_of(chosen, journal, path);
    bool is_above = S_ISDIR(node->before.st_mode) && (one == CHOSEN_ABOVE || other == CHOSEN_ABOVE);
    if (is_above ? strcmp(origin, path) == 0 : (one == CHOSEN_INSIDE) == (other == CHOSEN_INSIDE))
        return 0;
    complain("in run %u, %s was moved or linked to %s; name both of them, or neither", number,
             origin, path);
    return -ECANCELED;
}

int chosen_check(const struct undo_paths *chosen, const struct past_run *run, uint32_t number)
{
    const struct journal *journal = &run->journal;
    int error = 0;
    for (size_t i = 0; chosen->count && error == 0 && i < run->end_state.entries.count; i++) {
        const struct end_entry *entry = run->end_state.entries.items[i];
        AUTO_FREE char *path = entry->node && entry->parent ? end_state_path(entry) : NULL;
        if (path)
            error = check_pair(chosen, journal, journal_node(journal, entry->node), path, number);
    }
    for (size_t i = 0; chosen->count && i < journal->nodes.count; i++) {
        for (const struct undo_slot *slot = journal->nodes.items[i]->slots; error == 0 && slot;
             slot = slot->next) {
            AUTO_FREE char *path = journal_path(slot);
            error = check_pair(chosen, journal, slot->original, path, number);
        }
    }
    return error;
}

int chosen_drop(const struct undo_paths *chosen, struct past_run *run)
{
    struct journal *journal = &run->journal;
    int error = 0;
    for (size_t i = 0; error == 0 && i < journal->nodes.count; i++) {
        const struct undo_node *node = journal->nodes.items[i];
        const struct undo_slot *slot = node->origin;
        enum chosen_part part = slot ? chosen_part_of_slot(chosen, journal, slot) : CHOSEN_OUTSIDE;
        char name[JOURNAL_NAME_SIZE];
        if (part == CHOSEN_INSIDE) {
            (void)unlinkat(journal->folder, journal_copy_name(node, name), 0);
            (void)unlinkat(journal->folder, journal_kept_name(node, name), 0);
        } else if (part == CHOSEN_ABOVE && S_ISDIR(node->before.st_mode) && !node->at_end) {
            error = journal_add_slot(journal, slot->folder, slot->name, NULL, SLOT_REFILLED);
        }
    }
    for (size_t i = 0; error == 0 && journal->nodes.count && i < chosen->count; i++)
        error = journal_add_path(journal, chosen->items[i]);
    return error;
}
