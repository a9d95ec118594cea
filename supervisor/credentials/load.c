#include "supervisor/credentials/load.h"

#include "policy/base/complain.h"
#include "policy/net/url_rule.h"
#include "supervisor/core/arguments.h"
#include "supervisor/credentials/extract.h"
#include "supervisor/credentials/masks.h"
#include "supervisor/fs/masked.h"
#include "supervisor/report/report.h"

#include <ctype.h>
#include <fcntl.h>

struct mask_source {
    const struct policy_mask *mask;
    int file; /* O_PATH, if the file is to be shown masked; else -1 */
    struct buffer text;
};

struct mask_loading {
    const struct policy *policy;
    struct policy_builder *builder;
    struct masks *masks;
    struct report *report;
    struct mask_source *source; /* the one being read */
    bool has_added_rules;
};

PRINTF_LIKE(2, 3)
static int complain_of_mask(const struct mask_loading *loading, const char *format, ...)
{
    const struct policy_mask *mask = loading->source->mask;
    AUTO_BUFFER struct buffer cause = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&cause, format, arguments);
    va_end(arguments);
    complain("%s: cannot mask %s: %s", mask->source, mask->variable ?: mask->path, cause.data);
    return -EINVAL;
}

/* Returns whether a rule on requests admits hosts too. Those are not meant to get credentials. */
static bool list_allowed_domains(const struct policy *policy, struct policy_words *listed)
{
    bool has_others = false;
    listed->items = must(calloc(policy_rule_count(policy) + 1, sizeof(*listed->items)));
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        const struct rule *rule = policy_rule(policy, i);
        has_others |= url_rule_allows(rule->kind);
        if (rule->kind == RULE_ALLOW_DOMAIN)
            listed->items[listed->count++] = rule->text;
    }
    return has_others;
}

static int add_value(const char *value, size_t length, void *context)
{
    const struct mask_loading *loading = context;
    const struct policy_mask *mask = loading->source->mask;
    struct policy_words listed = {0};
    bool is_narrowed = !mask->has_hosts && list_allowed_domains(loading->policy, &listed);
    int error = masks_add(loading->masks, value, length,
                          mask->has_hosts ? &mask->hosts
                          : is_narrowed   ? &listed
                                          : NULL);
    free(listed.items);
    if (error == 0)
        report_hide(loading->report, value, length);
    if (error == -ERANGE)
        return complain_of_mask(loading, "a secret must have %d to %d bytes; use the mode \"deny\"",
                                MASKS_MIN_LENGTH, MASKS_MAX_LENGTH);
    if (error == -E2BIG)
        return complain_of_mask(loading, "there are more than %d secrets", MASKS_MAX_VALUES);
    return error < 0 ? complain_of_mask(loading, "%s", strerror(-error)) : 0;
}

static int deny_source(struct mask_loading *loading)
{
    const struct policy_mask *mask = loading->source->mask;
    struct policy_builder *builder = loading->builder;
    loading->has_added_rules = true;
    int error = mask->path
                    ? policy_add_masked_file(builder, mask->path, mask->source)
                    : policy_add_rule(builder, RULE_DENY_VARIABLE, mask->variable, mask->source);
    return error < 0 ? complain_of_mask(loading, "%s", policy_builder_error(builder)) : 0;
}

/* What the run gets of a variable or file. */
enum mask_outcome {
    OUTCOME_MASKED,
    OUTCOME_DENIED,
    OUTCOME_EXPOSED,
};

/* Returns an outcome. White space around a whole value, such as a file's last newline, stays. */
static int add_values(struct mask_loading *loading, const struct buffer *text)
{
    const struct policy_mask *mask = loading->source->mask;
    if (!mask->extract) {
        const char *start = buffer_text(text), *end = start + text->length;
        while (start < end && isspace((unsigned char)*start))
            start++;
        while (start < end && isspace((unsigned char)end[-1]))
            end--;
        return start < end ? add_value(start, (size_t)(end - start), loading) : OUTCOME_MASKED;
    }

    AUTO_BUFFER struct buffer fault = {0};
    int count = extract_each(mask->extract, text, add_value, loading, &fault);
    if (count < 0)
        return fault.length ? complain_of_mask(loading, "\"extract\" %s", fault.data) : count;
    if (count || !text->length)
        return OUTCOME_MASKED;
    if (mask->on_no_match == NO_MATCH_DENY)
        return OUTCOME_DENIED;
    if (mask->on_no_match == NO_MATCH_ERROR)
        return complain_of_mask(loading,
                                "\"extract\" matches nothing; mend it, or set onExtractNoMatch");
    complain_of_mask(loading, "\"extract\" matches nothing, so the run can read it as it is");
    return OUTCOME_EXPOSED;
}

/* The fault has been reported. An onExtractNoMatch of "error" still stops the run. */
static int deny_on_fault(const struct mask_loading *loading, int outcome)
{
    const struct policy_mask *mask = loading->source->mask;
    bool denies = mask->denies_on_fault && mask->on_no_match != NO_MATCH_ERROR;
    return outcome < 0 && denies ? OUTCOME_DENIED : outcome;
}

/* An environment can hold a name more than once. */
static int load_variable(struct mask_loading *loading)
{
    const char *name = loading->source->mask->variable;
    size_t length = strlen(name);
    for (char **entry = environ; *entry; entry++) {
        if (strncmp(*entry, name, length) != 0 || (*entry)[length] != '=')
            continue;
        AUTO_WIPED struct buffer value = {0};
        buffer_add(&value, *entry + length + 1);
        int outcome = deny_on_fault(loading, add_values(loading, &value));
        if (outcome == OUTCOME_DENIED)
            outcome = deny_source(loading);
        if (outcome < 0)
            return outcome;
    }
    return 0;
}

/* Returns an outcome. A file that is missing now stays unreadable if it turns up later. */
static int read_file(struct mask_loading *loading)
{
    struct mask_source *source = loading->source;
    const char *path = source->mask->path;
    char link[FD_PATH_SIZE];
    source->file = open(path, O_PATH | O_CLOEXEC);
    int error = source->file < 0
                    ? last_error()
                    : buffer_read_file(&source->text, AT_FDCWD, fd_path(source->file, link),
                                       MASKS_MAX_FILE_SIZE);
    if (error == -ENOENT || error == -ENOTDIR || error == -EACCES)
        return OUTCOME_DENIED;
    if (error == -EISDIR || error == -EINVAL)
        return complain_of_mask(loading, "it is not a regular file; use the mode \"deny\"");
    if (error == -EFBIG)
        return complain_of_mask(loading, "it has more than %d bytes", MASKS_MAX_FILE_SIZE);
    return error < 0 ? complain_of_mask(loading, "%s", strerror(-error))
                     : add_values(loading, &source->text);
}

/* A rule denies the real file, so any access that is not served the masked copy is refused. */
static int load_file(struct mask_loading *loading)
{
    int outcome = deny_on_fault(loading, read_file(loading));
    if (outcome < 0)
        return outcome;
    if (outcome != OUTCOME_MASKED)
        scope_close(&loading->source->file);
    return outcome == OUTCOME_EXPOSED ? 0 : deny_source(loading);
}

/* Serves a masked copy, unless one of the user's own rules denies reading the file. */
static int show_file(struct mask_loading *loading, struct session *session)
{
    struct mask_source *source = loading->source;
    AUTO_FREE char *path = realpath(source->mask->path, NULL);
    if (!path)
        return complain_of_mask(loading, "%s", strerror(errno));
    if (!policy_check_path(loading->policy, ACCESS_READ, path).allow)
        return 0;
    AUTO_BUFFER struct buffer shown = {0};
    swap_text(masks_hiding(loading->masks), source->text.data, source->text.length, &shown);
    int error = masked_add(&session->masked_files, path, take_fd(&source->file), &shown);
    return error < 0 ? complain_of_mask(loading, "%s", strerror(-error)) : 0;
}

/* Overwrites in place, since procfs shows the memory where the kernel first put the strings. */
void masks_hide_in_words(const struct masks *masks, char **words, bool are_variables)
{
    for (; *words; words++) {
        char *text = are_variables ? strchrnul(*words, '=') : *words;
        AUTO_BUFFER struct buffer hidden = {0};
        if (swap_text(masks_hiding(masks), text, strlen(text), &hidden))
            memcpy(text, hidden.data, hidden.length);
    }
}

/* The command's arguments may be copies, which leaves the secret in stile's own command line. */
static int hide_in_own_arguments(const struct masks *masks)
{
    struct arguments own;
    int error = arguments_find(&own);
    if (error < 0) {
        complain("cannot mask stile's own command line: %s", strerror(-error));
        return error;
    }
    AUTO_BUFFER struct buffer hidden = {0};
    if (swap_text(masks_hiding(masks), own.start, own.size, &hidden))
        memcpy(own.start, hidden.data, hidden.length);
    return 0;
}

/* Every value is known before any copy is made, as one file may hold another's secret. */
static int load_sources(struct mask_loading *loading, struct mask_source *sources, size_t count,
                        struct session *session)
{
    int error = 0;
    for (size_t i = 0; error == 0 && i < count; i++) {
        loading->source = &sources[i];
        error = sources[i].mask->path ? load_file(loading) : load_variable(loading);
    }
    for (size_t i = 0; error == 0 && i < count; i++) {
        loading->source = &sources[i];
        error = sources[i].file < 0 ? 0 : show_file(loading, session);
    }
    return error;
}

int masks_load(struct session *session, char **argv, struct policy_builder *builder,
               struct policy **policy)
{
    const struct policy_relay *relay = policy_relay(*policy);
    size_t count = relay->mask_count;
    if (!count)
        return 0;
    AUTO_FREE struct mask_source *sources = must(calloc(count, sizeof(*sources)));
    for (size_t i = 0; i < count; i++)
        sources[i] = (struct mask_source){&relay->masks[i], -1};
    struct mask_loading loading = {*policy, builder, masks_new(), session->report};
    int error = load_sources(&loading, sources, count, session);
    for (size_t i = 0; i < count; i++) {
        scope_close(&sources[i].file);
        spelling_wipe(&sources[i].text);
    }

    masks_hide_in_words(loading.masks, environ, true);
    masks_hide_in_words(loading.masks, argv, false);
    error = error ?: hide_in_own_arguments(loading.masks);
    if (error == 0 && masks_count(loading.masks))
        session->masks = TAKE(loading.masks);
    masks_free(loading.masks);
    if (error == 0 && !loading.has_added_rules)
        return 0;
    policy_free(TAKE(*policy));
    if (error == 0 && (error = policy_compile(builder, policy)) < 0)
        complain("%s", policy_builder_error(builder));
    return error;
}
