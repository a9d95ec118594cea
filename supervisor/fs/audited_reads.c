/*
 * The patterns become the read denies of a policy of their own, and so match exactly as those do.
 */
#include "supervisor/fs/audited_reads.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "policy/rules/builder.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/core/options.h"
#include "supervisor/fs/scan.h"

#include <dirent.h>
#include <fcntl.h>

struct move {
    struct call *call;
    const struct entry *from, *to;
};

int audited_reads_load(struct session *session)
{
    const struct policy *policy = session->policy;
    struct policy_builder *builder = NULL;
    int error = 0;
    for (size_t i = 0; error == 0 && i < policy_rule_count(policy); i++) {
        const struct rule *rule = policy_rule(policy, i);
        if (rule->kind != RULE_AUDIT_READ)
            continue;
        if (session->options->audit_path) {
            builder = builder ?: policy_builder_new(policy_cwd(policy), policy_home(policy));
            error = policy_add_rule(builder, RULE_DENY_READ, rule->text, rule->source);
        } else if (strcmp(rule->source, "--audit-reads") == 0) {
            complain("--audit-reads needs a log; add --audit FILE");
            return -EINVAL;
        }
    }
    if (!builder)
        return 0;
    if (error < 0 || (error = policy_compile(builder, &session->audited_reads)) < 0)
        complain("%s", policy_builder_error(builder));
    policy_builder_free(builder);
    return error;
}

const struct rule *audited_reads_find(const struct session *session, const char *path)
{
    if (!session->audited_reads || path[0] != '/')
        return NULL;
    const struct rule *rule = policy_check_path(session->audited_reads, ACCESS_READ, path).rule;
    return rule->kind == RULE_DENY_READ ? rule : NULL;
}

void audited_reads_note_miss(struct call *call, const char *path)
{
    if (!call->session->audited_reads || path[0] != '/')
        return;
    AUTO_FREE char *plain = paths_normalize(path);
    if (paths_has_long_name(plain) || !audited_reads_find(call->session, plain))
        return;
    struct verdict verdict = policy_check_path(session_policy(call->session), ACCESS_READ, plain);
    struct event event = {OP_READ, verdict, plain, .detail = "no such file", .routine = true};
    if (!verdict.allow)
        report_event(call, &event);
}

static int note_read(struct call *call, const char *path, const char *detail)
{
    struct event event = {OP_READ,
                          policy_check_path(session_policy(call->session), ACCESS_READ, path), path,
                          .detail = detail, .facts.type = S_IFREG};
    return event.verdict.allow ? report_event(call, &event) : 0;
}

static int note_item(const struct scan_item *item, void *context)
{
    const struct move *move = context;
    const struct session *session = move->call->session;
    AUTO_FREE char *from = text_format("%s%s", move->from->path, item->relative);
    AUTO_FREE char *to = text_format("%s%s", move->to->path, item->relative);
    if (item->type == DT_DIR)
        return policy_same_below(session->audited_reads, from, to) ? SCAN_SKIP : 0;
    if (item->type != DT_REG || !audited_reads_find(session, from) ||
        audited_reads_find(session, to))
        return 0;
    return note_read(move->call, from, "given a name that is not audited");
}

/* A folder that cannot be listed does not move, as it may hold such a file. */
static int note_move(struct move move)
{
    mode_t type = move.from->status.st_mode;
    int result = note_item(&(struct scan_item){.relative = "", .type = IFTODT(type)}, &move);
    if (result == 0 && S_ISDIR(type))
        result = scan_tree(move.from->parent, move.from->name, note_item, &move);
    return result < 0 ? -EACCES : 0;
}

/* A git control file is opened as a copy in memory, which even a write-only open can read. */
static bool hands_out_copy(const struct change *change)
{
    return change->is_open && change->is_taken_over && change->entry->exists &&
           (change->flags & (O_ACCMODE | O_TRUNC)) == O_WRONLY;
}

int audited_reads_note_change(const struct change *change)
{
    const struct session *session = change->call->session;
    if (hands_out_copy(change) && audited_reads_find(session, change->entry->path))
        return note_read(change->call, change->entry->path, "opened as a readable copy");
    if (!change->to || !session->audited_reads)
        return 0;
    int error = note_move((struct move){change->call, change->entry, change->to});
    if (error == 0 && change->event.facts.exchanges)
        error = note_move((struct move){change->call, change->to, change->entry});
    return error;
}
