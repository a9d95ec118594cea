#include "tools/main/session_policy.h"

#include "policy/base/text.h"
#include "tools/cli/folders.h"

#include <fcntl.h>
#include <sys/stat.h>

void session_policy_free(struct session_policy *policy)
{
    free(policy->specs);
    free(policy->words.items);
    arena_free(&policy->copies);
}

static int note_option(void *target, const struct option_spec *spec, const char *value)
{
    struct session_policy *policy = target;
    const struct option_spec *original = &policy_option_specs[spec - policy->specs];
    AUTO_FREE char *word = text_format("%s%s%s", spec->name, value ? "=" : "", value ?: "");
    *ARRAY_ADD(policy->words) = (char *)arena_string(&policy->copies, word);
    return original->apply(policy->options, original, value);
}

const struct option_spec *session_policy_specs(struct session_policy *policy)
{
    size_t count = 0;
    while (policy_option_specs[count].apply)
        count++;
    policy->specs = must(calloc(count + 1, sizeof(*policy->specs)));
    for (size_t i = 0; i < count; i++) {
        policy->specs[i] = policy_option_specs[i];
        policy->specs[i].apply = note_option;
    }
    return policy->specs;
}

static int parse(char **words, struct policy_options *options)
{
    const struct option_group groups[] = {{"", policy_option_specs, options}, {0}};
    return options_parse(&(struct usage){"run", "", "", groups}, &words);
}

static void add_stamp(struct buffer *text, const char *path)
{
    struct stat status = {0};
    int error = path ? errno_of(stat(path, &status)) : 0;
    buffer_format(text, "%d %ju %jd %jd.%ld,", error, (uintmax_t)status.st_ino,
                  (intmax_t)status.st_size, (intmax_t)status.st_ctime, status.st_ctim.tv_nsec);
}

static uint64_t stamp(const char *project, char **words)
{
    AUTO_POLICY_OPTIONS struct policy_options options = {0};
    if (parse(words, &options) != 0 || options.claude)
        return 0;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE char *user_settings = folders_user_settings();
    add_stamp(&text, user_settings);
    for (size_t i = 0; i < options.settings.count; i++) {
        const char *name = options.settings.items[i];
        AUTO_FREE char *path = text_format("%s/%s", name[0] == '/' ? "" : project, name);
        add_stamp(&text, path);
    }
    return text_hash(buffer_text(&text));
}

static int load(void *context, char **words, struct session_plan *plan)
{
    struct session_policy *policy = context;
    struct policy_options *options = policy->options;
    policy_options_free(options);
    *options = (struct policy_options){0};
    int error = parse(words, options) ?: policy_options_load_for(options, NULL, NULL);
    plan->builder = options->builder;
    plan->variables = &options->variables;
    return error;
}

int session_policy_run(struct session_policy *policy, struct run_options *options)
{
    *ARRAY_ADD(policy->words) = NULL;
    policy_options_wipe_passwords(policy->options);
    struct session_plan plan = {.source = &(struct policy_source){stamp, load, policy},
                                .policy_words = policy->words.items};
    return session_run(&plan, options);
}
