/* Makes a client's arguments and environment into those that a plain run would have had. */
#pragma once

#include "supervisor/launch/launch.h"
#include "supervisor/launch/packet.h"

/* Notes which variables are the session's. Those rules are never renewed. */
struct job_words *job_words_new(const struct session *session);

/*
 * Returns the arguments and then the environment, with the session's variables in place of the
 * client's. The caller frees the list, but not the words.
 */
char **job_words_make(const struct job_words *own, char **words, size_t argument_count);

/* Puts stand-ins in place of masked values. Only the keeper knows those, so it is asked. */
int job_words_mask(const struct launch *launch, struct packet *request);

/* In the keeper: answers one such request. */
int job_words_serve(const struct session *session, int socket);
