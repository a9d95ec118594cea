/* The rules that nobody has to write: the default profile, and the built-ins. */
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/builder.h"
#include "policy/rules/undo_store.h"

#define BUILT_IN "built-in"

static const char *const scratch_folders[] = {"/tmp", "/var/tmp"};

/* In a container, /dev/ptmx is a link to /dev/pts/ptmx. */
static const char *const devices[] = {
    "/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
    "/dev/urandom", "/dev/tty",  "/dev/ptmx", "/dev/pts/ptmx",
};

static int add_to_profile(struct policy_builder *builder, enum rule_kind kind,
                          const char *const *paths, size_t count)
{
    struct draft draft = {
        kind, NULL, PROFILE_SOURCE, .literal = true, .optional = true, .built_in = true};
    int error = 0;
    for (size_t i = 0; !error && i < count; i++) {
        draft.text = paths[i];
        error = builder_add(builder, &draft);
    }
    return error;
}

static bool is_granted(const struct policy_builder *builder, const char *path)
{
    for (size_t i = 0; i < builder->clauses.count; i++) {
        const struct rule *rule = &builder->clauses.items[i].rule;
        if (rule->kind == RULE_ALLOW_WRITE && !rule->is_glob && path_is_within(path, rule->path))
            return true;
    }
    return builder->open_by || builder->switches.files_disabled;
}

static void warn_of_store(struct policy_builder *builder)
{
    const char *cwd = builder->cwd;
    const char *store = credentials_holding(builder, cwd);
    if (!store || builder->switches.files_disabled)
        return;
    for (size_t i = 0; i < builder->clauses.count; i++) {
        const struct clause *clause = &builder->clauses.items[i];
        const struct rule *rule = &clause->rule;
        if ((rule->kind == RULE_ALLOW_WRITE || rule->kind == RULE_ALLOW_READ) &&
            !clause->is_implied && path_is_within(cwd, rule->path) &&
            credentials_holding(builder, rule->path))
            return;
    }
    builder_warn(builder,
                 "the working directory is in the credential store %s, so it cannot be read or "
                 "changed; to allow that, give its full path, %s, to --allow-write",
                 store, cwd);
}

int profile_hide_credentials(struct policy_builder *builder)
{
    credentials_find(builder);
    warn_of_store(builder);
    return 0;
}

int policy_add_default_profile(struct policy_builder *builder)
{
    const char *cwd = builder->cwd;
    const char *home = builder->home;
    int error = 0;
    if (strcmp(cwd, "/") != 0 && !(home && path_is_within(home, cwd)))
        error = add_to_profile(builder, RULE_ALLOW_WRITE, &cwd, 1);
    else if (!is_granted(builder, cwd))
        builder_warn(
            builder,
            "the working directory, %s, is not writable by default, since it is or "
            "holds the home directory; name what the command may change with --allow-write",
            cwd);
    if (!error)
        error = add_to_profile(builder, RULE_SCRATCH, scratch_folders, COUNT_OF(scratch_folders));
    return error ?: profile_hide_credentials(builder);
}

static int guard_roots(struct policy_builder *builder, const char *variable, const char *separators)
{
    AUTO_FREE char *list = copy_string(getenv(variable) ?: "");
    int error = 0;
    for (char *rest = list, *path; !error && (path = strsep(&rest, separators));) {
        AUTO_FREE char *absolute =
            path[0] == '/' ? copy_string(path) : text_format("%s/%s", builder->cwd, path);
        struct draft draft = {RULE_DENY_WRITE, absolute,
                              variable,        "it says which servers tlsTerminate trusts",
                              .literal = true, .built_in = true};
        error = *path ? builder_add(builder, &draft) : 0;
    }
    return error;
}

int policy_add_builtins(struct policy_builder *builder, const char *config_folder,
                        const char *state_folder)
{
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        struct draft draft = {RULE_ALLOW_WRITE, devices[i], BUILT_IN};
        builder_add_resolved(builder, &draft, devices[i])->rule.is_device = true;
    }
    builder->grants_worktrees = true;
    int error = policy_add_literal(builder, RULE_SCRATCH, "/dev/shm", BUILT_IN);
    if (!error && config_folder)
        error = policy_add_literal(builder, RULE_DENY_WRITE, config_folder, BUILT_IN);
    if (!error && state_folder)
        error = policy_add_literal(builder, RULE_DENY_WRITE, state_folder, BUILT_IN);
    if (!error && state_folder)
        error = policy_hide_undo_store(builder, state_folder);
    if (!error && builder->relay.terminates_tls)
        error =
            guard_roots(builder, "SSL_CERT_FILE", "") ?: guard_roots(builder, "SSL_CERT_DIR", ":");
    return error;
}
