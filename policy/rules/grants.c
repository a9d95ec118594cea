#include "policy/rules/grants.h"

#include "policy/builtin/rules.h"
#include "policy/names/protected.h"

void grants_free(struct grants *grants)
{
    arena_free(&grants->texts);
    free(grants->clauses.items);
}

struct link_check {
    const struct policy *policy;
    bool met_writable_link;
};

/* A deny below the link says nothing about the link itself, so it counts as writable too. */
static void check_link(const char *path, bool ends_in_link, void *context)
{
    struct link_check *check = context;
    struct verdict verdict = policy_check_path(check->policy, ACCESS_WRITE, path);
    check->met_writable_link |=
        verdict.allow || (!ends_in_link && verdict.rule != BUILTIN(NOT_WRITABLE));
}

static int prepare_path(struct policy_builder *scratch, const struct policy *policy,
                        const struct grant *grant)
{
    const char *path = grant->target;
    if (path[0] != '/' || strlen(path) > POLICY_MAX_RULE_LENGTH)
        return builder_fail(scratch, "a path must be absolute, and at most %d bytes long",
                            POLICY_MAX_RULE_LENGTH);
    struct link_check check = {policy};
    struct link_end end = links_follow(scratch, path, check_link, &check);
    if (paths_has_long_name(end.path))
        return builder_fail(scratch, "a name in it is longer than %d bytes", AUTOMATON_MAX_NAME);
    if (grant->is_answer && strcmp(end.path, path) != 0)
        return builder_fail(scratch, "it now leads to %s", end.path);
    if (check.met_writable_link)
        return builder_fail(scratch,
                            "it passes through a symlink that the session could have made, and "
                            "leads to %s; name that path if you mean it",
                            end.path);
    if ((path_is_within(end.path, "/dev") && !path_is_within(end.path, "/dev/shm")) ||
        path_is_within(end.path, "/proc") || path_is_within(end.path, "/sys"))
        return builder_fail(scratch, "devices and the kernel's files can be allowed only when a "
                                     "session starts");

    struct rule_spec spec = {grant->kind, end.path, grant->source,
                             "a symlink on its path would redirect it"};
    struct clause *clause = builder_add_resolved(scratch, &spec, end.path);
    clause->existing = end.existing;
    clause->anchored = true;
    clause->keeps_hidden = grant->is_answer;
    return 0;
}

int grants_prepare(struct policy_builder *scratch, const struct policy *policy,
                   const struct grant *grant, struct clause *clause)
{
    int error =
        grant->kind == RULE_ALLOW_DOMAIN
            ? builder_add(scratch, &(struct rule_spec){grant->kind, grant->target, grant->source})
            : prepare_path(scratch, policy, grant);
    if (error < 0)
        return error;
    *clause = scratch->clauses.items[0];
    clause->is_granted = true;
    return 0;
}

void grants_append(struct grants *grants, const struct clause *clause)
{
    struct clause *copy = ARRAY_ADD(grants->clauses);
    *copy = *clause;
    copy->rule.text = arena_string(&grants->texts, clause->rule.text);
    copy->rule.source = arena_string(&grants->texts, clause->rule.source);
    copy->rule.path = clause->rule.path ? copy->rule.text : NULL;
}

/* The read denies that no grant may open any part of: globs, and those of managed settings. */
static struct policy *compile_firm_denies(const struct policy_builder *settings)
{
    struct policy *policy = NEW(struct policy);
    policy->cwd = "/";
    policy->clauses = must(calloc(settings->clauses.count + 1, sizeof(struct clause)));
    for (size_t i = 0; i < settings->clauses.count; i++) {
        struct clause clause = settings->clauses.items[i];
        clause.stored = &settings->clauses.items[i].rule;
        if (clause.rule.kind == RULE_DENY_READ && (clause.managed || clause.pattern))
            policy->clauses[policy->clause_count++] = clause;
    }
    match_compile(policy);
    return policy;
}

/* The deny that keeps a path hidden in spite of a grant, or NULL. It lives in `settings`. */
static const struct rule *find_read_deny(const struct policy_builder *settings,
                                         const struct policy *firm, const char *path)
{
    struct verdict verdict = policy_check_path(firm, ACCESS_READ, path);
    if (!verdict.allow)
        return verdict.rule;
    for (size_t i = 0; i < settings->clauses.count; i++) {
        const struct rule *rule = &settings->clauses.items[i].rule;
        if (rule->kind == RULE_DENY_READ && !rule->is_glob && strcasecmp(rule->path, path) == 0)
            return rule;
    }
    return NULL;
}

/* Adds the grants to the builder's clauses, less what the settings forbid. */
static void add_grants(struct policy_builder *settings, const struct grants *grants)
{
    AUTO_FREE struct clause *kept = must(calloc(grants->clauses.count + 1, sizeof(*kept)));
    size_t count = 0;
    struct policy *firm = compile_firm_denies(settings);
    for (size_t i = 0; i < grants->clauses.count; i++) {
        struct clause clause = grants->clauses.items[i];
        const char *path = clause.rule.path;
        bool is_forbidden = path ? settings->reads_locked_by || find_read_deny(settings, firm, path)
                                 : settings->domains_locked_by != NULL;
        clause.keeps_hidden |= is_forbidden;
        if (!is_forbidden || clause.rule.kind == RULE_ALLOW_WRITE)
            kept[count++] = clause;
    }
    policy_free(firm);
    for (size_t i = 0; i < count; i++)
        *ARRAY_ADD(settings->clauses) = kept[i];
}

int grants_compile(struct policy_builder *settings, const struct grants *grants,
                   struct policy **policy)
{
    /*
     * What is known of the file tree is old by now, and compiling must not make the builder grow.
     */
    struct arena own = settings->arena;
    settings->arena = (struct arena){0};
    map_clear(&settings->link_cache);
    size_t count = settings->clauses.count;
    add_grants(settings, grants);
    int error = policy_compile(settings, policy);
    settings->clauses.count = count;
    map_clear(&settings->link_cache);
    arena_free(&settings->arena);
    settings->arena = own;
    return error;
}

static bool blame(struct buffer *why, const char *what, const struct rule *rule)
{
    buffer_format(why, "%s \"%s\" (%s)", what, rule->text, rule->source);
    if (rule->kind == RULE_IMPLICIT && rule->advice)
        buffer_format(why, "; %s", rule->advice);
    return false;
}

static bool blame_lock(struct buffer *why, const char *what, const char *source)
{
    buffer_format(why, "only managed settings may allow %s (%s)", what, source);
    return false;
}

/* The verdict on all that an entry of allowedDomains names, by one host that stands for it. */
static struct verdict check_entry(const struct policy *policy, const char *text)
{
    AUTO_BUFFER struct buffer unused = {0};
    struct domain domain = {0};
    (void)domain_parse(text, &domain, &unused);
    /* "*" covers that name, but not the addresses that it stands for. */
    if (domain.form == DOMAIN_NAME && strcmp(domain.name, "localhost") == 0)
        return policy_check_address(policy, &(struct endpoint){in6addr_loopback, domain.port});
    if (domain.form == DOMAIN_BLOCK)
        return policy_check_address(policy, &(struct endpoint){domain.block.address, domain.port});
    AUTO_FREE char *name = text_format("%s%s", domain.form == DOMAIN_NAME ? "" : "_.",
                                       domain.form == DOMAIN_EVERYTHING ? "invalid" : domain.name);
    return policy_check_name(policy, name, domain.port);
}

static bool host_has_effect(const struct policy_builder *settings, const char *text,
                            const struct policy *before, const struct policy *after,
                            struct buffer *why)
{
    struct verdict was = check_entry(before, text), is = check_entry(after, text);
    /* A block may hold more than its first address, and "*" leaves out some addresses. */
    if (was.allow && (!strchr(text, '/') || strcmp(was.rule->text, text) == 0))
        return blame(why, "it is already allowed by", was.rule);
    if (is.allow)
        return true;
    if (!policy_is_unlisted(is))
        return blame(why, "a deny wins:", is.rule);
    if (settings->domains_locked_by)
        return blame_lock(why, "hosts", settings->domains_locked_by);
    buffer_add(why, "the block starts with addresses that must be allowed one by one");
    return false;
}

/* A grant on a tool's folder also opens the credential stores that belong to it. */
static bool uncovers_store(const struct policy *before, const struct policy *after)
{
    for (size_t i = 0; i < before->clause_count; i++) {
        const char *path = before->clauses[i].rule.path;
        if (before->clauses[i].is_store && !policy_check_path(before, ACCESS_READ, path).allow &&
            policy_check_path(after, ACCESS_READ, path).allow)
            return true;
    }
    return false;
}

static bool read_has_effect(const struct policy_builder *settings, const char *path,
                            const struct policy *before, const struct policy *after,
                            struct buffer *why)
{
    struct verdict verdict = policy_check_path(before, ACCESS_READ, path);
    if (verdict.allow && verdict.rule->kind != RULE_SCRATCH && !uncovers_store(before, after)) {
        buffer_add(why, "it can already be read; if something in it is hidden, name that");
        return false;
    }
    verdict = policy_check_path(after, ACCESS_READ, path);
    if (verdict.allow)
        return true;
    if (settings->reads_locked_by)
        return blame_lock(why, "reads", settings->reads_locked_by);
    return blame(why, "a deny wins:", verdict.rule);
}

static bool write_has_effect(const char *path, const struct policy *before,
                             const struct policy *after, struct buffer *why)
{
    struct verdict verdict = policy_check_path(after, ACCESS_WRITE, path);
    if (!verdict.allow)
        return blame(why, "a deny wins:", verdict.rule);
    for (struct protected_match match = {0}; protected_next(path, after->home, &match);) {
        if (match.is_partial || protected_is_lifted(after, path, &match))
            continue;
        buffer_format(why, "%.*s is a protected name, which no grant lifts",
                      (int)(match.end - match.start), path + match.start);
        return false;
    }
    if (strstr(path, "/.git/hooks/") || text_ends_with(path, "/.git/hooks"))
        return blame(why, "no grant lifts the guard of", BUILTIN(GIT_HOOKS));
    verdict = policy_check_path(before, ACCESS_WRITE, path);
    if (verdict.allow && verdict.rule->kind != RULE_SCRATCH && !verdict.rule->is_glob &&
        !uncovers_store(before, after)) {
        blame(why, "it is already allowed by", verdict.rule);
        buffer_add(why, "; if it was refused all the same, 'stile why' in the session tells why");
        return false;
    }
    return true;
}

bool grants_has_effect(const struct policy_builder *settings, const struct clause *grant,
                       const struct policy *before, const struct policy *after, struct buffer *why)
{
    const struct rule *rule = &grant->rule;
    if (rule->kind == RULE_ALLOW_DOMAIN)
        return host_has_effect(settings, rule->text, before, after, why);
    return rule->kind == RULE_ALLOW_READ ? read_has_effect(settings, rule->path, before, after, why)
                                         : write_has_effect(rule->path, before, after, why);
}
