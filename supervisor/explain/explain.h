/*
 * Judges a call without making it, for `stile explain`. The question goes to the resolver, rules
 * and guards of a run, and nothing is then done: no file changes, and nothing is sent.
 */
#pragma once

#include "policy/net/domain.h"
#include "supervisor/core/call.h"

struct net;

enum {
    EXPLAIN_MAX_ENTRIES = 10000, /* of a folder to delete, when a live run asks */
};

/* A zeroed explanation is empty. */
struct explanation {
    struct verdict verdict;
    struct buffer target;  /* what the verdict fell on, resolved */
    struct buffer subject; /* the argument for the rule's flag, if that is not the target */
    struct buffer remedy;  /* how to allow it, once explanation_advise has been called */
    struct buffer notes;   /* further remarks, each ended by a NUL */
    bool lacks_permission; /* the file's own permissions refuse it, outside a run too */
};

#define AUTO_EXPLANATION CLEANUP(explanation_free)

void explanation_free(struct explanation *explanation);
PRINTF_LIKE(2, 3) void explanation_note(struct explanation *explanation, const char *format, ...);
void explanation_advise(struct explanation *explanation, const struct session *session);

/*
 * Explains ACCESS_READ, ACCESS_WRITE or ACCESS_DELETE. A write includes making the missing folders,
 * and may be of any contents. Writing a folder means making a file in it; deleting one means
 * deleting all that it holds. If the path cannot be resolved, returns the error of a real call.
 *
 * The call's session must be a dry run's, with a guard of its own. Its command may be a live one.
 */
int explain_file(struct call *call, enum access access, const char *path,
                 struct explanation *explanation);

/* Gives the path with its symlinks resolved, whether or not it exists. */
int explain_resolve(struct call *call, const char *path, struct buffer *resolved);

/* A Unix socket's path, or "@name". */
int explain_socket(struct call *call, const char *path, struct explanation *explanation);

static inline bool explain_is_one_host(const struct domain *host)
{
    return host->form == DOMAIN_NAME || (host->form == DOMAIN_BLOCK && host->block.prefix == 128);
}

/* `host` is a name or one address. Without a port, a name is allowed if any port of it is. */
void explain_host(struct net *net, const struct domain *host, struct explanation *explanation);

/* The first address that /etc/hosts gives a name. */
bool explain_find_in_hosts(const char *name, struct in6_addr *ip);
