/* `stile trust`: lets a project's settings, as they read now, loosen the policy. */
#include "policy/base/complain.h"
#include "policy/base/quote.h"
#include "supervisor/core/options.h"
#include "tools/claude/places.h"
#include "tools/cli/commands.h"
#include "tools/cli/options.h"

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

static int revoke_trust(const char *record, const char *root, struct buffer *out)
{
    int error = errno_of(unlink(record));
    if (error == -ENOENT)
        quote_between(out, "The settings in ", root, " were not trusted.\n");
    else if (error == 0)
        quote_between(out, "The settings in ", root, " are no longer trusted.\n");
    else
        complain("cannot remove %s: %s", record, strerror(-error));
    return error == -ENOENT ? 0 : error;
}

static int record_trust(const char *record, const char *root, const struct claude_project *project,
                        struct buffer *out)
{
    if (!project->file_count) {
        quote_between(out, "There are no settings of Claude Code's in ", root, " to trust.\n");
        return 0;
    }
    if (project->locked_by) {
        complain("%s: the managed settings let a project only tighten", project->locked_by);
        return -EPERM;
    }
    int error = places_write_record(record, &project->record);
    if (error < 0) {
        complain("cannot write %s: %s", record, strerror(-error));
        return error;
    }
    quote_between(out, "Trusted the settings in ", root, ", until they change.\n");
    buffer_add(out, project->omissions.count ? "These now apply:\n" : "They loosen nothing.\n");
    for (size_t i = 0; i < project->omissions.count; i++) {
        const struct claude_omission *entry = &project->omissions.items[i];
        quote_between(out, "  ", entry->key, ": ");
        quote_between(out, "", entry->value, "  ");
        quote_between(out, "(", entry->source, ")\n");
    }
    buffer_add(out, "'stile trust --revoke' takes that back.\n");
    return 0;
}

/* Reads the settings twice: as trusted to find their faults, and as untrusted to list the gain. */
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
