/* The presets that let a run sign and log in through the user's agents: ssh-agent and gpg. */
#pragma once

#include "policy/presets/presets.h"

/* For the table of presets. */
int ssh_agent_add(struct policy_builder *builder, const char *source, struct preset_variables *out);
bool ssh_agent_covers(const char *path, const char *home);
int gpg_add(struct policy_builder *builder, const char *source, struct preset_variables *out);
bool gpg_covers(const char *path, const char *home);

/*
 * Starts gpg-agent if a preset has granted one of its sockets. Call it outside the sandbox, and
 * before this process becomes a subreaper, so that the agent outlives the run.
 */
void gpg_start_agent(const struct policy *policy);

/* If the policy has the gpg preset, makes the run's GnuPG home in `tmpdir` and sets GNUPGHOME. */
int gpg_make_home(const struct policy *policy, const char *tmpdir);
