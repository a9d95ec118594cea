#include "policy/git/control.h"

#include "policy/base/map.h"
#include "policy/base/text.h"
#include "policy/git/config.h"
#include "policy/git/keys.h"

enum {
    MAX_QUOTED = 120,
    /* Each setting repeats its section's name, so this bounds the work and memory for a file. */
    MAX_SETTINGS_BYTES = 32 << 20,
};

const char *const git_hook_names[] = {
    "applypatch-msg",
    "pre-applypatch",
    "post-applypatch",
    "pre-commit",
    "pre-merge-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
    "pre-rebase",
    "post-checkout",
    "post-merge",
    "pre-push",
    "pre-receive",
    "update",
    "proc-receive",
    "post-receive",
    "post-update",
    "reference-transaction",
    "push-to-checkout",
    "pre-auto-gc",
    "post-rewrite",
    "sendemail-validate",
    "fsmonitor-watchman",
    "p4-changelist",
    "p4-prepare-changelist",
    "p4-post-changelist",
    "p4-pre-submit",
    "post-index-change",
    NULL,
};

struct git_reviewer {
    const struct git_review *review;
    struct map known;
    bool is_learning;
    size_t settings_bytes;
    struct buffer *offence;
};

/* Remembers an unsafe item of the old contents. In the new contents, refuses one not remembered. */
static int check_unsafe(struct git_reviewer *reviewer, const char *text, size_t length,
                        size_t shown)
{
    if (reviewer->is_learning)
        map_insert(&reviewer->known, text, length, 0);
    if (map_find(&reviewer->known, text, length))
        return 0;
    buffer_append(reviewer->offence, text, shown < MAX_QUOTED ? shown : MAX_QUOTED);
    return -EACCES;
}

static bool is_harmless_option(const char *key, const char *value)
{
    return strcmp(key, "options.strategy") != 0 || (value && git_strategy_is_builtin(value));
}

static int review_setting(const char *key, const char *value, void *context)
{
    struct git_reviewer *reviewer = context;
    const struct git_review *review = reviewer->review;
    reviewer->settings_bytes += strlen(key);
    if (reviewer->settings_bytes > MAX_SETTINGS_BYTES)
        return -EFBIG;
    if (review->file == GIT_FILE_OPTIONS ? is_harmless_option(key, value)
                                         : git_setting_is_harmless(key, value))
        return 0;

    AUTO_BUFFER struct buffer setting = {0};
    buffer_format(&setting, "%s%s%s", key, value ? "\n" : "", value ? value : "");
    if (!reviewer->is_learning && strcmp(key, "core.worktree") == 0 && value &&
        !map_find(&reviewer->known, setting.data, setting.length) && review->may_use_worktree &&
        review->may_use_worktree(value, review->context))
        return 0;
    return check_unsafe(reviewer, setting.data, setting.length, strlen(key));
}

/* Older versions of git take any word that starts with "exec" for that command. */
static bool is_exec_step(const char *line)
{
    line += strspn(line, " \t\r");
    size_t word = strcspn(line, " \t\r\n");
    return (word == 1 && line[0] == 'x') || text_starts_with(line, "exec");
}

static int review_steps(struct git_reviewer *reviewer, const struct buffer *contents)
{
    for (const char *line = buffer_text(contents); *line;) {
        size_t length = strcspn(line, "\n");
        if (is_exec_step(line) && check_unsafe(reviewer, line, length, length) < 0)
            return -EACCES;
        line += length + (line[length] == '\n');
    }
    return 0;
}

static int review_strategy(struct git_reviewer *reviewer, const struct buffer *contents)
{
    AUTO_FREE char *name = git_pointer_text(contents, "");
    if (!name || git_strategy_is_builtin(name))
        return 0;
    return check_unsafe(reviewer, name, strlen(name), strlen(name));
}

/* Each option is in single quotes, which can be broken only by a quote or an exclamation mark. */
static int review_apply_options(struct git_reviewer *reviewer, const struct buffer *contents)
{
    for (const char *at = buffer_text(contents); (at = strstr(at, "'--"));) {
        size_t length = strcspn(++at, "='");
        if (!git_apply_option_is_harmless(at, length) &&
            check_unsafe(reviewer, at, length, length) < 0)
            return -EACCES;
    }
    return 0;
}

static int review_contents(struct git_reviewer *reviewer, const struct buffer *contents)
{
    reviewer->settings_bytes = 0;
    if (reviewer->review->file == GIT_FILE_TODO)
        return review_steps(reviewer, contents);
    if (reviewer->review->file == GIT_FILE_STRATEGY)
        return review_strategy(reviewer, contents);
    if (reviewer->review->file == GIT_FILE_APPLY)
        return review_apply_options(reviewer, contents);
    return git_config_read(buffer_text(contents), contents->length, review_setting, reviewer);
}

bool git_review_passes(const struct git_review *review, struct buffer *offence)
{
    if (strlen(buffer_text(review->after)) != review->after->length) {
        buffer_add(offence, "a NUL byte");
        return false;
    }
    struct git_reviewer reviewer = {.review = review, .is_learning = true, .offence = offence};
    /* Of a broken old file, the settings before the fault count, so that it can be repaired. */
    (void)review_contents(&reviewer, review->before);
    reviewer.is_learning = false;
    int error = review_contents(&reviewer, review->after);
    map_clear(&reviewer.known);
    if (error == -EINVAL)
        buffer_add(offence, "a line that git cannot read");
    if (error == -EFBIG)
        buffer_add(offence, "the names of its settings exceed the cap of 32 MiB");
    return error == 0;
}

struct hook_settings {
    bool with_includes;
    struct buffer all;           /* each key and value, ended by a NUL */
    struct buffer worktree_flag; /* the last value of extensions.worktreeConfig */
    bool has_version;            /* without one, git ignores the extensions */
};

static void hook_settings_free(struct hook_settings *settings)
{
    buffer_free(&settings->all);
    buffer_free(&settings->worktree_flag);
}

static int gather_hook_setting(const char *key, const char *value, void *context)
{
    struct hook_settings *settings = context;
    if (git_key_sets_hooks(key) || (settings->with_includes && git_key_is_include(key)))
        buffer_format(&settings->all, "%s%s%s%c", key, value ? "\n" : "", value ?: "", '\0');
    if (strcmp(key, "extensions.worktreeconfig") == 0) {
        buffer_truncate(&settings->worktree_flag, 0);
        buffer_add(&settings->worktree_flag, value ?: "true");
    }
    if (strcmp(key, "core.repositoryformatversion") == 0)
        settings->has_version = value && value[0] >= '0' && value[0] <= '9';
    return settings->all.length > MAX_SETTINGS_BYTES ? -EFBIG : 0;
}

bool git_review_keeps_hooks(const struct git_review *review, struct buffer *offence)
{
    CLEANUP(hook_settings_free) struct hook_settings old = {review->leads_to_hooks};
    CLEANUP(hook_settings_free) struct hook_settings new = {review->leads_to_hooks};
    (void)git_config_read(buffer_text(review->before), review->before->length, gather_hook_setting,
                          &old);
    (void)git_config_read(buffer_text(review->after), review->after->length, gather_hook_setting,
                          &new);
    for (size_t at = 0; at < old.all.length || at < new.all.length;) {
        const char *was = at < old.all.length ? old.all.data + at : "";
        const char *is = at < new.all.length ? new.all.data + at : "";
        if (strcmp(was, is) != 0) {
            const char *setting = *was ? was : is;
            size_t length = strcspn(setting, "\n");
            buffer_append(offence, setting, length < MAX_QUOTED ? length : MAX_QUOTED);
            return false;
        }
        at += strlen(was) + 1;
    }
    if (!review->leads_to_hooks || !old.worktree_flag.length || !old.has_version ||
        (new.has_version &&strcmp(buffer_text(&old.worktree_flag),
                                  buffer_text(&new.worktree_flag)) == 0))
        return true;
    buffer_add(offence, "extensions.worktreeconfig");
    return false;
}

char *git_pointer_text(const struct buffer *contents, const char *prefix)
{
    const char *text = buffer_text(contents);
    size_t start = strlen(prefix);
    size_t end = contents->length;
    if (!text_starts_with(text, prefix))
        return NULL;
    while (end > start && (text[end - 1] == '\n' || text[end - 1] == '\r'))
        end--;
    return end > start ? must(strndup(text + start, end - start)) : NULL;
}
