/* Finds Claude Code's files and reads them, weakest first, so that the strongest scalar wins. */
#include "policy/claude/internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

static void free_claude(struct claude *claude)
{
    arena_free(&claude->arena);
    free(claude->modes.denied.items);
    free(claude->modes.asked.items);
    free(claude->modes.excluded.items);
    free(claude->project.omissions.items);
    free(claude->managed.items);
    free(claude->closed.items);
    buffer_free(&claude->project.record);
    free(claude);
}

const struct claude_modes *claude_modes(const struct policy_builder *builder)
{
    return builder->claude ? &builder->claude->modes : NULL;
}

const struct claude_project *claude_project(const struct policy_builder *builder)
{
    return builder->claude ? &builder->claude->project : NULL;
}

char *claude_record_path(const char *state_folder, const char *kind, const char *subject)
{
    return text_format("%s/%s/%016" PRIx64, state_folder, kind, text_hash(subject));
}

static void start(struct policy_builder *builder, const char *root)
{
    struct claude *claude = builder->claude = NEW(struct claude);
    builder->free_claude = free_claude;
    claude->modes = (struct claude_modes){true, true, true};
    claude->places.root = arena_string(&claude->arena, root);
    claude->root_is_writable =
        strcmp(root, "/") != 0 && !(builder->home && path_is_within(builder->home, root));
    builder->untrusted_root = claude->root_is_writable ? claude->places.root : NULL;
}

static int grant_root(struct policy_builder *builder)
{
    const char *root = builder->claude->places.root;
    if (builder->claude->root_is_writable)
        return policy_add_literal(builder, RULE_ALLOW_WRITE, root, "project root");
    builder_warn(builder,
                 "the project root, %s, is not writable, since it is or holds the home directory; "
                 "name what commands may change in sandbox.filesystem.allowWrite",
                 root);
    return 0;
}

int claude_prepare(struct policy_builder *builder, const char *root)
{
    if (builder->claude)
        return 0;
    start(builder, root);
    return grant_root(builder);
}

int claude_fetch(struct policy_builder *builder, const char *path, size_t limit,
                 struct buffer *text)
{
    struct stat status;
    int error = policy_add_literal(builder, RULE_DENY_WRITE, path, CLAUDE_SOURCE);
    if (error < 0 || (lstat(path, &status) < 0 && (errno == ENOENT || errno == ENOTDIR)))
        return error;
    bool is_special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    /* Claude Code's own sandbox mounts /dev/null in place of the files that are missing. */
    if (is_special && S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3))
        return 0;
    /* Merely opening a device can act on it. */
    error = is_special ? -EINVAL : buffer_read_file(text, AT_FDCWD, path, limit);
    if (error == -EFBIG)
        (void)builder_fail(builder, "%s: the settings are larger than %zu MiB", path, limit >> 20);
    else if (error < 0)
        (void)builder_fail(builder, "%s: cannot read the settings: %s; mend or remove the file",
                           path, error == -EINVAL ? "it is not a regular file" : strerror(-error));
    return error ?: 1;
}

int claude_parse(struct policy_builder *builder, const char *path, const struct buffer *text,
                 struct claude_file *file)
{
    static const struct json empty = {.type = JSON_OBJECT};
    struct arena *arena = &builder->claude->arena;
    *file = (struct claude_file){arena_string(arena, path), &empty};
    if (strspn(buffer_text(text), " \t\r\n") == text->length)
        return 0;
    return reading_parse(&(struct reading){builder, path, .is_loose = true}, arena, text->data,
                         text->length, &file->top);
}

/* Reads and parses a file. Returns what claude_fetch does, and 0 if `folder` is NULL. */
static int load(struct policy_builder *builder, const char *folder, const char *name,
                struct claude_file *file)
{
    AUTO_FREE char *path = folder ? text_format("%s/%s", folder, name) : NULL;
    AUTO_BUFFER struct buffer text = {0};
    int found = path ? claude_fetch(builder, path, POLICY_MAX_SETTINGS_SIZE, &text) : 0;
    return found <= 0 ? found : claude_parse(builder, path, &text, file) ?: 1;
}

int claude_apply(struct policy_builder *builder, const struct claude_file *file,
                 enum claude_scope scope)
{
    struct reading reading = {builder, file->path, .admits = claude_admits};
    builder->claude->scope = scope;
    builder->adds_managed = scope == SCOPE_MANAGED;
    int error = claude_read(&reading, file->top);
    builder->adds_managed = false;
    builder->claude->scope = SCOPE_GIVEN;
    return error;
}

static bool has_entries(const struct claude_file *file, const char *path)
{
    const struct json *list = json_find(file->top, path);
    return list && (list->type != JSON_ARRAY || list->first);
}

static bool denies_hosts(const struct claude_file *file)
{
    const struct json *rules = json_find(file->top, "permissions.deny");
    READING_FOREACH(rule, rules) {
        if (rule->text && strstr(rule->text, "WebFetch("))
            return true;
    }
    return has_entries(file, "sandbox.network.deniedDomains") ||
           has_entries(file, "sandbox.network.deny") || has_entries(file, "sandbox.network.ask");
}

/* Notes the managed keys that restrict the other scopes, since those are applied first. */
static void note_locks(struct policy_builder *builder, const struct claude_file *file)
{
    struct claude *claude = builder->claude;
    struct reading reading = {builder, file->path};
    const struct json *top = file->top;
    for (const struct claude_key *key = claude_keys; key->name; key++) {
        const struct json *value =
            key->type == CLAUDE_LOCK ? json_find(json_find(top, key->parent), key->name) : NULL;
        if (value)
            claude->locks[key->detail] =
                json_is_true(value) ? reading_source(&reading, value) : NULL;
    }
    const struct json *escape = json_find(top, "sandbox.allowUnsandboxedCommands");
    if (escape)
        claude->project.locked_by = json_is_true(escape) ? NULL : reading_source(&reading, escape);
    const struct json *preset = json_find(top, "sandbox.credentials.preset");
    claude->files_are_managed |=
        json_find(top, "sandbox.filesystem") || json_find(top, "sandbox.credentials.files") ||
        json_find(top, "permissions.deny") || (preset && !json_is_text(preset, "none"));
    const struct json *binding = json_find(top, "sandbox.network.allowLocalBinding");
    claude->hosts_are_managed |= denies_hosts(file);
    claude->hosts_are_strict |= json_is_true(json_find(top, "sandbox.network.strictAllowlist"));
    claude->ports_are_managed |= claude->hosts_are_strict || (binding && !json_is_true(binding));
}

static int load_managed_file(struct policy_builder *builder, const char *folder, const char *name)
{
    struct claude_file file;
    int found = load(builder, folder, name, &file);
    if (found <= 0)
        return found;
    note_locks(builder, &file);
    *ARRAY_ADD(builder->claude->managed) = file;
    return 0;
}

static int is_drop_in(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && text_ends_with(entry->d_name, ".json");
}

static int load_managed(struct policy_builder *builder, const char *folder)
{
    AUTO_FREE char *drop_ins = text_format("%s/managed-settings.d", folder);
    int error = policy_add_literal(builder, RULE_DENY_WRITE, drop_ins, CLAUDE_SOURCE)
                    ?: load_managed_file(builder, folder, "managed-settings.json");
    if (error < 0)
        return error;
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(drop_ins, &entries, is_drop_in, alphasort);
    if (count < 0 && errno != ENOENT && errno != ENOTDIR)
        return builder_fail(builder, "%s: cannot list the settings: %s", drop_ins, strerror(errno));
    if (count > CLAUDE_MAX_MANAGED_FILES)
        error = builder_fail(builder, "%s: there are more than %d files; merge some", drop_ins,
                             CLAUDE_MAX_MANAGED_FILES);
    for (int i = 0; i < count; i++) {
        error = error ?: load_managed_file(builder, drop_ins, entries[i]->d_name);
        free(entries[i]);
    }
    return error;
}

static int add_user(struct policy_builder *builder)
{
    struct claude *claude = builder->claude;
    struct claude_file file;
    int found = load(builder, claude->places.user_folder, "settings.json", &file);
    if (found <= 0)
        return found;
    int error = claude->holds_user_folder ? claude_check_env(builder, &file, SCOPE_USER) : 0;
    error = error ?: claude_apply(builder, &file, SCOPE_USER) ?: claude_read_choices(builder, &file);
    claude->hosts_are_strict |= builder->switches.strict_allowlist;
    return error;
}

bool claude_is_own_hook(const struct claude_places *places, const char *line)
{
    struct policy_builder *builder = policy_builder_new("/", NULL);
    start(builder, "/");
    (void)load_managed(builder, places->managed_folder);
    bool is_own = false;
    bool only_managed = false;
    for (size_t i = 0; i < builder->claude->managed.count; i++) {
        const struct json *top = builder->claude->managed.items[i].top;
        const struct json *lock = json_member(top, "allowManagedHooksOnly");
        only_managed = lock ? json_is_true(lock) : only_managed;
        is_own |= claude_has_hook(top, line);
    }
    struct claude_file file;
    if (!is_own && !only_managed && load(builder, places->user_folder, "settings.json", &file) > 0)
        is_own = claude_has_hook(file.top, line);
    policy_builder_free(builder);
    return is_own;
}

/* In the home directory, the project's shared file is the user's own. */
static bool holds_user_folder(const struct claude_places *places)
{
    AUTO_FREE char *own = text_format("%s/.claude", places->root);
    AUTO_FREE char *left = realpath(own, NULL);
    AUTO_FREE char *right =
        left && places->user_folder ? realpath(places->user_folder, NULL) : NULL;
    return right && strcmp(left, right) == 0;
}

static void set_locks(struct policy_builder *builder, bool on)
{
    const struct claude *claude = builder->claude;
    builder->domains_locked_by = on ? claude->locks[LOCK_DOMAINS] : NULL;
    builder->reads_locked_by = on ? claude->locks[LOCK_READ_PATHS] : NULL;
}

int claude_begin(struct policy_builder *builder, const struct claude_places *places,
                 enum claude_trust trust)
{
    start(builder, places->root);
    struct claude *claude = builder->claude;
    claude->places.user_folder = arena_string(&claude->arena, places->user_folder);
    claude->holds_user_folder = holds_user_folder(places);
    int error = load_managed(builder, places->managed_folder) ?: grant_root(builder);
    if (!error)
        credentials_hide(builder);
    claude->project.locked_by = claude->project.locked_by ?: claude->locks[LOCK_DOMAINS];
    claude->ports_are_managed |= claude->locks[LOCK_DOMAINS] != NULL;
    set_locks(builder, true);
    return error ?: add_user(builder) ?: claude_add_project(builder, places, trust);
}

static void warn_of_omissions(struct policy_builder *builder)
{
    const struct claude_project *project = &builder->claude->project;
    size_t count = project->omissions.count;
    if (!count)
        return;
    const struct claude_omission *first = project->omissions.items;
    AUTO_FREE char *more = count > 1 ? text_format(" and %zu more", count - 1) : copy_string("");
    builder_warn(builder, "%s: left out %s%s, %s%s", first->source, first->key, more,
                 project->locked_by ? "since a project may only tighten under "
                                    : "since the project is not trusted; see 'stile trust'",
                 project->locked_by ?: "");
}

int claude_finish(struct policy_builder *builder)
{
    const struct claude *claude = builder->claude;
    int error = 0;
    set_locks(builder, false);
    for (size_t i = 0; !error && i < claude->managed.count; i++)
        error = claude_apply(builder, &claude->managed.items[i], SCOPE_MANAGED);
    set_locks(builder, true);
    builder->switches.strict_allowlist |= claude->locks[LOCK_DOMAINS] != NULL;
    warn_of_omissions(builder);
    claude_keep_closed(builder);
    return error ?: claude_check_masks(builder);
}
