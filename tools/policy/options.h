/* The options that every command with a policy takes, and which settings apply with them. */
#pragma once

#include "policy/presets/presets.h"
#include "tools/cli/options.h"

struct policy_argument {
    const struct option_spec *spec;
    const char *value;
};

/* What policy_option_specs fills in. Start with it zeroed. */
struct policy_options {
    ARRAY(const char *) settings;
    ARRAY(struct policy_argument) rules;
    uint32_t presets; /* a set of preset_bit */
    bool strict;
    bool claude;
    bool project;
    bool isolate;
    bool download_only;
    bool clear_env;
    bool adds_only; /* to rules from elsewhere: no default profile, and nothing built in */
    struct policy_builder *builder;    /* once loaded */
    struct preset_variables variables; /* once loaded; set them before starting a run */
};

#define AUTO_POLICY_OPTIONS CLEANUP(policy_options_free)

extern const struct option_spec policy_option_specs[];

/* Fills the builder and prints its warnings. Returns a negative errno after saying why. */
int policy_options_load(struct policy_options *options);

/* The same for a run in another `cwd`, which does not affect -s FILE. `home` may be NULL. */
int policy_options_load_for(struct policy_options *options, const char *cwd, const char *home);

/* Wipes inline settings that may hold a proxy's password: the run can read our command line. */
void policy_options_wipe_passwords(struct policy_options *options);

/* Whether the default profile applies, and with it the user's own settings file. */
bool policy_options_use_default(const struct policy_options *options);

void policy_options_free(struct policy_options *options);
