/* Reads the input as an audit log, follows its changes and replays it. A fault must say why. */
#include "tools/records/processes.h"
#include "tools/records/reader.h"
#include "tools/replay/judge.h"
#include "tools/replay/logged_policy.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct policy *fixed_policy(void)
{
    static const char settings[] =
        "{\"filesystem\": {\"denyWrite\": \"**/*.o\", \"denyDelete\": \"out\"}}";
    static struct policy *policy;
    if (policy)
        return policy;
    struct policy_builder *builder = policy_builder_new("/home/me/project", "/home/me");
    if (policy_add_settings(builder, "fuzz", settings, strlen(settings)) < 0 ||
        policy_add_default_profile(builder) < 0 || policy_compile(builder, &policy) < 0)
        abort();
    policy_builder_free(builder);
    return policy;
}

static void take_logged_policy(const struct record *start, struct policy **policy)
{
    AUTO_BUFFER struct buffer why = {0};
    struct logged_policy logged = {start->policy, start->cwd, "/home/me"};
    policy_free(TAKE(*policy));
    if ((logged_policy_compile(&logged, policy, &why) < 0) != (why.length > 0))
        abort();
}

static void check_changes(struct effect *effect)
{
    struct effect_list list = {0};
    effect_finish(effect, &list);
    for (size_t i = 0; i < list.changes.count; i++) {
        if (!record_path_is_resolved(list.changes.items[i].path))
            abort();
    }
    effect_list_free(&list);
}

/* A walk from the top must meet every command once. */
static void check_commands(const struct process_tree *tree)
{
    size_t met = 0;
    for (uint32_t number = 0; (number = processes_next(tree, number)); met++) {
        AUTO_BUFFER struct buffer line = {0};
        processes_add_line(&line, &tree->commands.items[number], 20);
    }
    if (met + 1 != (tree->commands.count ?: 1))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FD int fd = memfd_create("log", MFD_CLOEXEC);
    if (pwrite(fd, data, size, 0) != (ssize_t)size)
        abort();
    AUTO_LOG_READER struct log_reader reader = {.fd = fd};
    struct effect *effect = effect_new();
    struct policy *logged = NULL;
    CLEANUP(processes_free) struct process_tree tree = {0};
    int result;
    while ((result = log_read(&reader)) > 0) {
        if (result != LOG_RECORD)
            continue;
        if (reader.record.op == RECORD_START && reader.record.policy)
            take_logged_policy(&reader.record, &logged);
        if (!replay_judge(logged ?: fixed_policy(), effect, &reader.record).rule)
            abort();
        effect_apply_by(effect, &reader.record, processes_apply(&tree, &reader.record));
        free(processes_find_script(&reader.record));
    }
    if ((result < 0) != (reader.fault.length > 0))
        abort();
    check_commands(&tree);
    check_changes(effect);
    effect_free(effect);
    policy_free(logged);
    return 0;
}
