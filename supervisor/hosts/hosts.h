/*
 * What is allowed on the network right now: the domain lists, which the control channel can
 * replace, and the user's answers on hosts that those leave out. A session's questions about writes
 * go the same way. Rules stay valid all session.
 */
#pragma once

#include "supervisor/report/report.h"

/*
 * About a name or, if `endpoint` is set, about the address that `host` spells. If `path` is set, it
 * is about writing there.
 */
struct question {
    const char *host;
    int port;
    const struct endpoint *endpoint;
    struct actor actor;
    const char *path;
    const char *folder; /* that holds `path`, if the user may allow all of it; or NULL */
};

/* The user's lasting answer on a host, or else `unlisted`. */
struct verdict hosts_find_answer(const struct session *session, const struct question *question,
                                 struct verdict unlisted);

/* The verdict of the current lists and answers on a name or an address. */
struct verdict hosts_check(const struct session *session, const struct question *question);
struct verdict hosts_check_name(const struct session *session, const char *name, int port);

/*
 * Whether a refusal only means that no list names the host or path, and somebody is there to ask.
 */
bool hosts_can_ask(const struct session *session, struct verdict verdict);

/*
 * Asks about a host, after hosts_can_ask, and waits for the verdict. It refreshes the thread's
 * policy. If the caller gets a signal meanwhile, this returns CALL_REPEAT and the question stays
 * open.
 */
long hosts_ask(struct call *call, const struct question *question, struct verdict *verdict);
