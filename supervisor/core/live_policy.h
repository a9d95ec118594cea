/*
 * The policy in force, which new settings, new domain lists and the user's grants replace while
 * calls are being handled. Each thread holds one policy until it asks for the newest, so a call is
 * judged under one. A policy is freed when no thread holds it. The rules in its verdicts are not:
 * they last as long as the session.
 *
 * `session->policy` stays the first policy. Use it only for what cannot change, such as the home.
 */
#pragma once

#include "supervisor/core/session.h"

struct grant;

/*
 * Call it once, before other threads start. `settings` is what the first policy was compiled from,
 * and must outlast the session. If it is NULL, only the domain lists can be replaced.
 */
int live_policy_start(struct session *session, struct policy_builder *settings);

/* Moves the calling thread to the newest policy. The policy that it held may be freed. */
void live_policy_refresh(const struct session *session);

/* The policy that the calling thread holds, and the same for verdicts on hosts. */
const struct policy *session_policy(const struct session *session);
const struct policy *session_host_policy(const struct session *session);

/* How many policies came before the one that the calling thread holds. */
uint64_t live_policy_number(const struct session *session);

/* Whether this is a session of many commands, which takes grants, and not a plain run. */
bool session_is_lasting(const struct session *session);

/*
 * The three functions below replace the policy, and refresh the calling thread. If one fails, it
 * has changed nothing, and has added the reason to `why`.
 */

/* Takes `settings`, and frees it in time. The grants, and the rules for masked files, are kept. */
int live_policy_renew(struct session *session, struct policy_builder *settings, struct buffer *why);

/* Takes `lists` likewise. Its domain lists replace those of the settings from now on. */
int live_policy_set_domains(struct session *session, struct policy_builder *lists,
                            struct buffer *why);

/* Has the last word on a grant that would have an effect. `rule` has the resolved path. */
typedef int grant_check(const struct rule *rule, struct buffer *why);

/* On success, `why` gets the target as it was granted, with any symlinks resolved. */
int live_policy_grant(struct session *session, const struct grant *grant, grant_check *check,
                      struct buffer *why);

/*
 * Takes `rules`, which keep the session from a command's result: see kept_files.h. Release the file
 * when that command has ended, even if this failed.
 */
int live_policy_keep_file(struct session *session, const char *path, struct policy_builder *rules,
                          struct buffer *why);
void live_policy_release_file(struct session *session, const char *path);
