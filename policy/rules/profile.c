/* The rules that nobody has to write: the default profile, and the built-ins. */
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
    struct rule_spec spec = {
        kind, NULL, PROFILE_SOURCE, .literal = true, .optional = true, .built_in = true};
    int error = 0;
    for (size_t i = 0; !error && i < count; i++) {
        spec.text = paths[i];
        error = builder_add(builder, &spec);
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
    return builder->default_allow_by || builder->switches.files_disabled;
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
    if (!error)
        credentials_hide(builder);
    return error;
}

static int guard_roots(struct policy_builder *builder, const char *variable, const char *separators)
{
    AUTO_FREE char *list = copy_string(getenv(variable) ?: "");
    int error = 0;
    for (char *rest = list, *path; !error && (path = strsep(&rest, separators));) {
        AUTO_FREE char *absolute = path_absolute(builder->cwd, path);
        struct rule_spec spec = {RULE_DENY_WRITE, absolute,
                                 variable,        "it says which servers tlsTerminate trusts",
                                 .literal = true, .built_in = true};
        error = *path ? builder_add(builder, &spec) : 0;
    }
    return error;
}

static const char undo_advice[] = "a run cannot read what earlier runs saved for undo";

bool policy_is_undo_store_rule(const struct rule *rule)
{
    return rule->kind == RULE_SECRET && rule->advice && strcmp(rule->advice, undo_advice) == 0;
}

int policy_hide_future_undo_store(struct policy_builder *builder, const char *state_folder)
{
    AUTO_FREE char *path = text_format("%s/undo", state_folder);
    struct rule_spec spec = {
        RULE_SECRET, path, BUILT_IN, .advice = undo_advice, .literal = true, .built_in = true};
    return builder_add(builder, &spec);
}

int policy_hide_undo_store(struct policy_builder *builder, const char *state_folder)
{
    AUTO_FREE char *path = text_format("%s/undo", state_folder);
    return access(path, F_OK) < 0 ? 0 : policy_hide_future_undo_store(builder, state_folder);
}

int policy_add_builtins(struct policy_builder *builder, const char *config_folder,
                        const char *state_folder)
{
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        struct rule_spec spec = {RULE_ALLOW_WRITE, devices[i], BUILT_IN};
        builder_add_resolved(builder, &spec, devices[i])->rule.is_device = true;
    }
    builder->grants_worktrees = true;
    builder->relay.terminates_tls |= builder->switches.download_only;
    builder->state_folder = arena_string(&builder->arena, state_folder);
    int error = policy_add_literal(builder, RULE_SCRATCH, "/dev/shm", BUILT_IN);
    if (!error && config_folder)
        error = policy_add_literal(builder, RULE_DENY_WRITE, config_folder, BUILT_IN);
    if (!error && state_folder)
        error = policy_add_literal(builder, RULE_DENY_WRITE, state_folder, BUILT_IN);
    /* Other runs may keep their sessions in the usual folder, whatever this one does. */
    AUTO_FREE char *usual = text_format("%s/.local/state/stile", builder->home ?: "");
    if (!error && state_folder && builder->home && strcmp(usual, state_folder) != 0)
        error = policy_add_literal(builder, RULE_DENY_WRITE, usual, BUILT_IN);
    if (!error && state_folder)
        error = policy_hide_undo_store(builder, state_folder);
    if (!error && builder->relay.terminates_tls)
        error =
            guard_roots(builder, "SSL_CERT_FILE", "") ?: guard_roots(builder, "SSL_CERT_DIR", ":");
    return error;
}
