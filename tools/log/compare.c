#include "tools/log/compare.h"

#include "policy/base/path.h"
#include "tools/log/likeness.h"

enum pass {
    PASS_LEARN,
    PASS_MATCH, /* use up the older items that recur exactly */
    PASS_PAIR,
};

struct known_item {
    size_t *unpaired; /* in `loose`; NULL once this item has been matched */
};

/* One pass over a run. */
struct sweep {
    struct comparison *comparison;
    struct activity *activity;
    enum pass pass;
    size_t *actors;        /* for each command */
    struct buffer keys[2]; /* of the item at hand: exact and loose */
};

void compare_free(struct comparison *comparison)
{
    map_clear(&comparison->exact);
    map_clear(&comparison->loose);
    map_clear(&comparison->actors);
}

static void begin_key(struct sweep *sweep, const char *kind, size_t number)
{
    for (size_t i = 0; i < COUNT_OF(sweep->keys); i++) {
        buffer_truncate(&sweep->keys[i], 0);
        buffer_format(&sweep->keys[i], "%s %zu", kind, number);
    }
}

static void add_part(struct sweep *sweep, const char *text, bool may_vary)
{
    for (size_t i = 0; i < COUNT_OF(sweep->keys); i++) {
        buffer_add_char(&sweep->keys[i], '\0');
        likeness_add(&sweep->keys[i], sweep->activity, text ?: "",
                     i && may_vary && !sweep->comparison->is_strict);
    }
}

/* Does the pass's work on the item at hand. Returns true if that has proved to be known. */
static bool visit(struct sweep *sweep)
{
    struct comparison *comparison = sweep->comparison;
    const struct buffer *exact = &sweep->keys[0];
    const struct buffer *loose = &sweep->keys[1];
    struct known_item *item = map_find(&comparison->exact, exact->data, exact->length);
    if (sweep->pass == PASS_LEARN && !item) {
        item = map_insert(&comparison->exact, exact->data, exact->length, sizeof(*item));
        item->unpaired = map_insert(&comparison->loose, loose->data, loose->length, sizeof(size_t));
        ++*item->unpaired;
    }
    if (sweep->pass == PASS_MATCH && item && item->unpaired) {
        *item->unpaired -= *item->unpaired > 0;
        item->unpaired = NULL;
    }
    if (sweep->pass != PASS_PAIR || item)
        return sweep->pass == PASS_PAIR;
    size_t *unpaired = map_find(&comparison->loose, loose->data, loose->length);
    if (!unpaired || !*unpaired)
        return false;
    --*unpaired;
    map_insert(&comparison->exact, exact->data, exact->length, sizeof(*item));
    return true;
}

static size_t number_actor(struct sweep *sweep)
{
    struct map *actors = &sweep->comparison->actors;
    size_t *number =
        map_insert(actors, sweep->keys[1].data, sweep->keys[1].length, sizeof(*number));
    return *number = *number ?: actors->count;
}

/* Who did something: the command, or the program where one of the logs has no commands. */
static size_t find_actor(struct sweep *sweep, uint32_t command, const char *program)
{
    if (command && !sweep->comparison->lacks_commands)
        return sweep->actors[command];
    begin_key(sweep, "program", 0);
    add_part(sweep, program, true);
    return number_actor(sweep);
}

static size_t sweep_commands(struct sweep *sweep)
{
    size_t left = 0;
    for (size_t i = 1; i < sweep->activity->processes.commands.count; i++) {
        struct logged_command *command = &sweep->activity->processes.commands.items[i];
        begin_key(sweep, "ran", (size_t)command->is_cut << 1 | (command->made != NULL));
        add_part(sweep, command->program, true);
        add_part(sweep, command->cwd, true);
        const char *word = command->words;
        for (uint32_t j = 0; j < command->word_count; j++, word += strlen(word) + 1)
            add_part(sweep, word, true);
        sweep->actors[i] = number_actor(sweep);
        command->is_context = visit(sweep);
        left += !command->is_context;
    }
    return left;
}

/*
 * Who left a file: the program and its working directory. The arguments are left out, or `npm ci`
 * would differ from `npm install` in every file. Which of several makes a folder is often chance.
 */
static void add_maker(struct sweep *sweep, const struct effect_change *change)
{
    if (change->is_folder || !change->command || sweep->comparison->lacks_commands)
        return;
    add_part(sweep, change->program, true);
    add_part(sweep, sweep->activity->processes.commands.items[change->command].cwd, true);
}

/* Whether a file was there before depends on the project, so `made` and `changed` are alike. */
static bool visit_change(struct sweep *sweep, const struct effect_change *change)
{
    size_t cache =
        sweep->comparison->is_strict ? 0 : activity_cache_length(sweep->activity, change);
    if (cache) {
        AUTO_FREE char *folder = must(strndup(change->path, cache));
        begin_key(sweep, "cache", find_actor(sweep, change->command, change->program));
        add_part(sweep, folder, true);
        return visit(sweep);
    }
    const struct effect_facts *facts = &change->facts;
    bool is_program = !change->is_folder && (facts->mode & (S_IXUSR | S_IXGRP | S_IXOTH));
    size_t grants = change->is_folder ? 0 : facts->mode & (S_ISUID | S_ISGID | S_IWOTH);
    begin_key(sweep, effect_kind_name(change->kind == EFFECT_CHANGED ? EFFECT_MADE : change->kind),
              grants << 3 | (size_t)is_program << 2 | (size_t)change->is_flagged << 1 |
                  change->is_folder);
    add_part(sweep, change->path, !change->is_flagged);
    add_part(sweep, change->from, true);
    add_part(sweep, facts->points_to, true);
    add_maker(sweep, change);
    return visit(sweep);
}

/* How much of a target must be the very same: a method, host and port, or a file that was read. */
static size_t fixed_length(const struct activity *activity, const struct activity_event *event)
{
    const char *op = event->op, *target = event->target;
    if (strcmp(op, "read") == 0) {
        bool is_passing = path_is_within(target, "/proc") ||
                          (activity->tmpdir && path_is_within(target, activity->tmpdir));
        return is_passing ? 0 : strlen(target);
    }
    bool is_network = strcmp(op, "request") == 0 || strcmp(op, "connect") == 0 ||
                      strcmp(op, "resolve") == 0 || strcmp(op, "bind") == 0;
    return is_network ? strcspn(target, "/@") : 0;
}

static bool visit_event(struct sweep *sweep, const struct activity_event *event)
{
    begin_key(sweep, activity_kind_names[event->kind],
              find_actor(sweep, event->command, event->program));
    add_part(sweep, event->op, false);
    size_t fixed = fixed_length(sweep->activity, event);
    AUTO_FREE char *start = must(strndup(event->target, fixed));
    add_part(sweep, start, false);
    add_part(sweep, event->server_name, false);
    add_part(sweep, event->target + fixed, true);
    return visit(sweep);
}

/* Returns the number of items that the pass leaves in the run. */
static size_t sweep_run(struct comparison *comparison, struct activity *activity, enum pass pass)
{
    AUTO_FREE size_t *actors = must(calloc(activity->processes.commands.count + 1, sizeof(size_t)));
    struct sweep sweep = {comparison, activity, pass, actors};
    size_t commands = sweep_commands(&sweep);
    size_t changes = 0;
    for (size_t i = 0; i < activity->files.changes.count; i++) {
        if (!visit_change(&sweep, &activity->files.changes.items[i]))
            activity->files.changes.items[changes++] = activity->files.changes.items[i];
    }
    activity->files.changes.count = changes;
    size_t events = 0;
    for (size_t i = 0; i < activity->events.count; i++) {
        if (!visit_event(&sweep, &activity->events.items[i]))
            activity->events.items[events++] = activity->events.items[i];
    }
    activity->events.count = events;
    buffer_free(&sweep.keys[0]);
    buffer_free(&sweep.keys[1]);
    return commands + changes + events;
}

void compare_learn(struct comparison *comparison, struct activity *older)
{
    comparison->lacks_commands |= !older->processes.commands.count;
    sweep_run(comparison, older, PASS_LEARN);
}

size_t compare_subtract(struct comparison *comparison, struct activity *newer)
{
    newer->is_difference = true;
    sweep_run(comparison, newer, PASS_MATCH);
    return sweep_run(comparison, newer, PASS_PAIR);
}
