/* `stile trust`: lets a project's settings, as they read now, loosen the policy. */
#include "policy/base/buffer.h"
#include "policy/base/complain.h"
#include "policy/base/quote.h"
#include "supervisor/core/options.h"
#include "tools/claude/places.h"
#include "tools/cli/commands.h"
#include "tools/cli/options.h"
#include "tools/cli/user_file.h"

static int note_revoke(void *target, const struct option_spec *spec, const char *value)
{
    (void)spec;
    (void)value;
    *(bool *)target = true;
    return 0;
}

static const struct option_spec specs[] = {
    {0, "--revoke", NULL, "take the trust back", note_revoke},
    {0},
};

static const char synopsis[] =
    "Usage: stile trust [--revoke]\n"
    "\n"
    "A project's .claude/settings.json and settings.local.json come with the repository, so\n"
    "they can only tighten the policy. This lists what they would loosen, and lets them, until\n"
    "either file changes. Use it in the project's root.\n";

static const char examples[] = "Examples:\n"
                               "  stile trust\n"
                               "  stile trust --revoke\n";

static void add_line(struct buffer *out, const char *before, const char *text, const char *after)
{
    buffer_add(out, before);
    quote_printable(out, text);
    buffer_add(out, after);
}

static int revoke_trust(const char *record, const char *root, struct buffer *out)
{
    int error = errno_of(unlink(record));
    if (error == -ENOENT)
        add_line(out, "The settings in ", root, " were not trusted.\n");
    else if (error == 0)
        add_line(out, "The settings in ", root, " are no longer trusted.\n");
    else
        complain("cannot remove %s: %s", record, strerror(-error));
    return error == -ENOENT ? 0 : error;
}

static int fill_record(struct buffer *contents, void *context)
{
    const struct buffer *record = context;
    buffer_truncate(contents, 0);
    buffer_append(contents, record->data, record->length);
    return 0;
}

static int record_trust(const char *record, const char *root, const struct claude_project *project,
                        struct buffer *out)
{
    if (!project->file_count) {
        add_line(out, "There are no settings of Claude Code's in ", root, " to trust.\n");
        return 0;
    }
    if (project->locked_by) {
        complain("%s: the managed settings let a project only tighten", project->locked_by);
        return -EPERM;
    }
    int error = user_file_edit(record, fill_record, (void *)&project->record);
    if (error < 0) {
        complain("cannot write %s: %s", record, strerror(-error));
        return error;
    }
    add_line(out, "Trusted the settings in ", root, ", until they change.\n");
    buffer_add(out, project->omissions.count ? "These now apply:\n" : "They loosen nothing.\n");
    for (size_t i = 0; i < project->omissions.count; i++) {
        const struct claude_omission *entry = &project->omissions.items[i];
        add_line(out, "  ", entry->key, ": ");
        add_line(out, "", entry->value, "  ");
        add_line(out, "(", entry->source, ")\n");
    }
    buffer_add(out, "'stile trust --revoke' takes that back.\n");
    return 0;
}

/* One reading finds the faults in what trust would let in, and the other lists it. */
static int grant_trust(const char *record, const struct claude_places *places, struct buffer *out)
{
    AUTO_BUILDER struct policy_builder *with = NULL;
    AUTO_BUILDER struct policy_builder *without = NULL;
    int error = places_read(places, CLAUDE_TRUST_ALWAYS, &with)
                    ?: places_read(places, CLAUDE_TRUST_NEVER, &without);
    const char *warning;
    for (size_t i = 0; !error && (warning = policy_builder_warning(with, i)); i++)
        complain("warning: %s", warning);
    return error ?: record_trust(record, places->root, claude_project(without), out);
}

int command_trust(char **words)
{
    bool revokes = false;
    const struct option_group groups[] = {{"Options", specs, &revokes}, {0}};
    int result = options_parse(&(struct usage){"trust", synopsis, examples, groups}, &words);
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
    if (*words) {
        complain("trust takes no \"%s\"; use it in the project's root", *words);
        return RUN_STATUS_FAILED;
    }
    AUTO_PLACES struct claude_places places = {0};
    if (places_find(&places, NULL) < 0 || places_need_state(&places) < 0)
        return RUN_STATUS_FAILED;
    AUTO_FREE char *record = claude_record_path(places.state_folder, "trust", places.root);
    AUTO_BUFFER struct buffer out = {0};
    int error =
        revokes ? revoke_trust(record, places.root, &out) : grant_trust(record, &places, &out);
    return error < 0 || options_print(&out) < 0 ? RUN_STATUS_FAILED : 0;
}
