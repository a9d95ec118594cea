/* The settings that come with a project. Anyone may have written them, so no fault stops a run. */
#include "policy/claude/internal.h"

#include <fcntl.h>
#include <sys/stat.h>

#define TRUST_FORMAT "stile trust, format 1\n"

enum {
    MAX_PROJECT_FILES = 3,
};

/*
 * The top of the repository above the root, where Claude Code keeps local settings too; or NULL. A
 * .git in the root does not end the search: a command could make one to escape those settings.
 */
static char *find_repository_above(const struct policy_builder *builder, const char *root)
{
    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, root);
    for (path_pop(&folder); folder.length > 1; path_pop(&folder)) {
        AUTO_FREE char *git = text_format("%s/.git", folder.data);
        struct stat status;
        if (builder->home && path_is_within(builder->home, folder.data))
            break;
        if (lstat(git, &status) == 0)
            return status.st_uid == geteuid() ? buffer_take(&folder) : NULL;
    }
    return NULL;
}

/*
 * Whether a command could have made a file unreadable, by chmod of it or of a folder above it.
 * Carrying on without the file would let that command escape the project's restrictions.
 */
static bool run_could_cause(const char *path, int error)
{
    if (error != -EACCES && error != -EIO && error != -EMFILE && error != -ENFILE)
        return false;
    AUTO_BUFFER struct buffer reached = {0};
    struct stat status;
    for (buffer_add(&reached, path); lstat(reached.data, &status) < 0; path_pop(&reached)) {
        if (reached.length == 1)
            return true;
    }
    return status.st_uid == geteuid();
}

/* The file may be a link to anywhere: to a secret, to the kernel's log, or to the root itself. */
static int load_file(struct policy_builder *builder, const char *folder, const char *name,
                     struct claude_file *files)
{
    struct claude_project *project = &builder->claude->project;
    AUTO_FREE char *path = text_format("%s/.claude/%s", folder[1] ? folder : "", name);
    const char *target = links_follow(builder, path, NULL, NULL).path;
    bool is_kernels = path_is_within(target, "/proc") || path_is_within(target, "/sys");
    if (is_kernels || path_is_within(builder->claude->places.root, target)) {
        /* Keep the denies on the links, but drop the last: no run can put a file at the target. */
        int error = policy_add_literal(builder, RULE_DENY_WRITE, path, CLAUDE_SOURCE);
        builder->clauses.count -= error == 0;
        builder_warn(builder, "left out: %s: it is not a regular file", path);
        return 0;
    }
    AUTO_BUFFER struct buffer text = {0};
    int found = claude_fetch(builder, path, CLAUDE_MAX_PROJECT_SIZE, &text);
    if (found <= 0)
        return !found || run_could_cause(target, found) ? found : claude_warn_skipped(builder);
    buffer_format(&project->record, "%zu %zu %s\n", strlen(path), text.length, path);
    buffer_append(&project->record, buffer_text(&text), text.length);
    struct claude_file *file = &files[project->file_count];
    if (claude_parse(builder, path, &text, file) == 0) {
        project->file_count++;
        return claude_check_env(builder, file, SCOPE_PROJECT);
    }
    claude_unset_any_proxies(&text);
    /* The parser's message quotes the text, which could be a secret behind the link. */
    if (strcmp(target, path) != 0)
        (void)builder_fail(builder, "%s: it leads to a file that holds no JSON object", path);
    return claude_warn_skipped(builder);
}

static int load_files(struct policy_builder *builder, struct claude_file *files)
{
    struct claude *claude = builder->claude;
    const char *root = claude->places.root;
    AUTO_FREE char *above = find_repository_above(builder, root);
    buffer_format(&claude->project.record, TRUST_FORMAT "%zu %s\n", strlen(root), root);
    int error = claude->holds_user_folder ? 0 : load_file(builder, root, "settings.json", files);
    error = error ?: load_file(builder, root, "settings.local.json", files);
    return error || !above ? error : load_file(builder, above, "settings.local.json", files);
}

static bool is_recorded(const struct claude *claude, const char *state_folder)
{
    if (!state_folder || !claude->project.file_count)
        return false;
    const struct buffer *record = &claude->project.record;
    AUTO_FREE char *path = claude_record_path(state_folder, "trust", claude->places.root);
    AUTO_BUFFER struct buffer kept = {0};
    return buffer_read_file(&kept, AT_FDCWD, path, record->length) == 0 &&
           kept.length == record->length && memcmp(kept.data, record->data, kept.length) == 0;
}

/* Applying a file fails only at a cap. The rest is then skipped, with a warning. */
static void apply_files(struct policy_builder *builder, const struct claude_file *files)
{
    const struct claude_project *project = &builder->claude->project;
    int error = 0;
    for (size_t i = 0; i < project->file_count; i++) {
        if (!project->trusted)
            claude_unset_proxies(builder, &files[i]);
        error = error ?: claude_apply(builder, &files[i], SCOPE_PROJECT);
    }
    if (error == 0)
        return;
    /* Make room for that warning, even after a flood of others. */
    if (builder->warning_count >= BUILDER_MAX_WARNINGS)
        builder->warning_count = BUILDER_MAX_WARNINGS - 1;
    (void)claude_warn_skipped(builder);
}

/* The files are read once, so the bytes that are checked for trust are the ones applied. */
int claude_add_project(struct policy_builder *builder, const struct claude_places *places,
                       enum claude_trust trust)
{
    struct claude *claude = builder->claude;
    struct claude_project *project = &claude->project;
    struct claude_file files[MAX_PROJECT_FILES] = {0};
    /* The project's rules are counted apart, so that they cannot use up the room of the others. */
    struct builder_usage others = builder->used;
    builder->used = (struct builder_usage){0};
    claude->project_first = builder->clauses.count;
    int error = load_files(builder, files);
    if (error < 0)
        return error;
    project->trusted =
        !project->locked_by &&
        (trust == CLAUDE_TRUST_ALWAYS ||
         (trust == CLAUDE_TRUST_AS_RECORDED && is_recorded(claude, places->state_folder)));
    apply_files(builder, files);
    claude->project_end = builder->clauses.count;
    claude_keep_shell_usable(builder);
    builder->used = others;
    return 0;
}
