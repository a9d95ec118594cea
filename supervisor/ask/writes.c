#include "supervisor/ask/writes.h"

#include "policy/base/path.h"
#include "policy/builtin/rules.h"
#include "supervisor/ask/grants.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/hosts/hosts.h"

static _Thread_local bool may_ask;
static _Thread_local char *wanted; /* the path to ask about, once the handler has returned */

/* The folder that holds a path. NULL if that is home or above it, which is too much to offer. */
static char *folder_to_offer(const struct session *session, const char *path)
{
    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, path);
    path_pop(&folder);
    return path_is_within(policy_home(session->policy) ?: "/", folder.data) ? NULL
                                                                            : buffer_take(&folder);
}

static bool is_symlink(const struct entry *entry)
{
    return entry && entry->exists && S_ISLNK(entry->status.st_mode);
}

bool writes_will_ask(const struct change *change)
{
    const struct session *session = change->call->session;
    const struct event *event = &change->event;
    const char *path = event->subject ?: event->path;
    /* Programs copy a file that they cannot link to. */
    bool is_link_source = change->op == OP_LINK && strcmp(path, event->path) == 0;
    if (!may_ask || session->is_dry_run || event->routine || event->facts.hidden_by ||
        event->facts.is_unlinked || is_link_source ||
        event->verdict.rule != BUILTIN(NOT_WRITABLE) || !hosts_can_ask(session, event->verdict))
        return false;
    /* No grant may be on a symlink itself. */
    bool needs_folder =
        change->op == OP_SYMLINK || is_symlink(change->entry) || is_symlink(change->to);
    free(wanted);
    wanted = needs_folder ? folder_to_offer(session, path) : copy_string(path);
    return wanted;
}

/* Sets `may_ask` if the path has been granted, since a rename may need its other path too. */
static long ask(struct call *call, const char *path)
{
    struct stat status;
    bool is_folder = lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
    AUTO_FREE char *folder = is_folder ? NULL : folder_to_offer(call->session, path);
    struct question question = {
        .actor = {call_pid(call), call_exe(call)}, .path = path, .folder = folder};
    struct verdict verdict = hosts_check(call->session, &question);
    long result = 0;
    if (hosts_can_ask(call->session, verdict) && grants_are_possible_at(call->session, path))
        result = hosts_ask(call, &question, &verdict);
    may_ask = verdict.allow;
    return result;
}

long writes_run_handler(struct call *call, call_handler *handler)
{
    enum {
        MAX_QUESTIONS = 2, /* a call has at most two paths */
    };
    may_ask = session_is_lasting(call->session);
    for (int asked = 1;; asked++) {
        live_policy_refresh(call->session);
        long result = handler(call);
        AUTO_FREE char *path = TAKE(wanted);
        if (!path || (result = ask(call, path)) < 0) {
            may_ask = false;
            return result;
        }
        may_ask = may_ask && asked < MAX_QUESTIONS;
    }
}
