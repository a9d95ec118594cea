/* Which of a session's commands a line on a control descriptor is about. */
#include "supervisor/ask/ask.h"
#include "supervisor/ask/channels.h"
#include "supervisor/core/tree.h"

void ask_begin_job(struct session *session, pid_t leader, const char *label)
{
    struct channels *channels = session->hosts->channels;
    LOCKED(&channels->hosts->lock);
    char *slot = map_insert(&channels->labels, &leader, sizeof(leader), RUN_MAX_LABEL + 1);
    memcpy(slot, label, strnlen(label, RUN_MAX_LABEL));
    if (*slot)
        protocol_tell_command(channels, "began", slot);
}

void ask_end_job(struct session *session, pid_t leader)
{
    struct channels *channels = session->hosts->channels;
    LOCKED(&channels->hosts->lock);
    const char *label = map_find(&channels->labels, &leader, sizeof(leader));
    if (label && *label)
        protocol_tell_command(channels, "ended", label);
    map_remove(&channels->labels, &leader, sizeof(leader));
}

const char *labels_find(const struct channels *channels, pid_t caller)
{
    if (!channels->labels.count)
        return NULL;
    const char *label = NULL;
    if (caller) {
        pid_t leader = tree_leader_of(channels->hosts->session, caller);
        label = map_find(&channels->labels, &leader, sizeof(leader));
    } else if (channels->labels.count == 1) {
        MAP_FOREACH(job, &channels->labels)
            label = job.value;
    }
    return label && *label ? label : NULL;
}
