/* `stile policy`: every rule and setting in force. */
#include "tools/inspect/listing.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "tools/cli/commands.h"

static const char synopsis[] =
    "Usage: stile policy [OPTIONS]\n"
    "\n"
    "Lists every rule and setting that a run started here would have, with its source.\n"
    "It shows no password and no masked value. Inside a run, and with no policy option,\n"
    "it lists the rules that are in force in that run.\n";

static const char examples[] =
    "Examples:\n"
    "  stile policy --claude\n"
    "  stile policy --preset npm\n"
    "  stile policy -s ~/.srt-settings.json --json | jq '.rules[] | select(.srtIgnores)'\n"
    "\n"
    "The exit status is 0, or 125 if the settings cannot be used.\n";

static void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->rules.count; i++)
        free(listing->rules.items[i].path);
    free(listing->rules.items);
    buffer_free(&listing->reads_reason);
    proxies_free(&listing->proxies);
}

static const char *why_srt_ignores(const struct rule *rule)
{
    if (strcmp(rule->source, "built-in") == 0 || strcmp(rule->source, "default profile") == 0)
        return NULL;
    if (rule->kind == RULE_DENY_DELETE || rule->kind == RULE_PRIVATE ||
        rule->kind == RULE_BLANK_READ || rule->kind == RULE_ALLOW_PROTECTED ||
        rule->kind == RULE_ALLOW_VARIABLE ||
        (rule->kind == RULE_DOWNLOAD_POST && strcmp(rule->source, "--download-only") != 0))
        return "a key of stile's own";
    if (rule->is_glob && (rule->kind == RULE_ALLOW_WRITE || rule->kind == RULE_DENY_WRITE))
        return "a glob in a write rule";
    if (rule->kind == RULE_ALLOW_WRITE && access(rule->path, F_OK) < 0 && errno == ENOENT)
        return "a grant for a missing path";
    return NULL;
}

/* A rule's absolute path with any glob, for the caller to free; NULL if it names no path. */
static char *full_path(const struct clause *clause)
{
    const char *path = clause->rule.path;
    if (!path)
        return NULL;
    return text_format("%s%s", clause->pattern && !path[1] ? "" : path, clause->pattern ?: "");
}

static void list_rules(struct listing *listing, const struct policy *policy, const char *tmpdir)
{
    for (enum rule_kind kind = RULE_ALLOW_WRITE; kind < RULE_KIND_COUNT; kind++) {
        for (size_t i = 0; i < policy_rule_count(policy); i++) {
            const struct rule *rule = policy_rule(policy, i);
            if (rule->kind != kind)
                continue;
            bool is_tmpdir = strcmp(rule->text, tmpdir) == 0;
            *ARRAY_ADD(listing->rules) = (struct listing_rule){
                rule, is_tmpdir ? "$TMPDIR" : rule->text,
                is_tmpdir ? NULL : full_path(&policy->clauses[i]), why_srt_ignores(rule)};
        }
    }
}

static void start_listing(struct listing *listing, const struct policy *policy, const char *tmpdir)
{
    const struct policy_switches *on = policy_switches(policy);
    *listing = (struct listing){.switches = {
                                    {"disabled", on->files_disabled},
                                    {"allowGitConfig", on->allow_git_config},
                                    {"strict", on->strict},
                                    {"allowLocalBinding", on->allow_local_binding},
                                    {"strictAllowlist", on->strict_allowlist},
                                    {"requireHostMatch", on->require_host_match},
                                    {"allowPlaintextInject", on->allow_plaintext_inject},
                                    {"isolate", on->isolate},
                                    {"clearEnv", on->clear_env},
                                    {"downloadOnly", on->download_only},
                                }};
    list_rules(listing, policy, tmpdir);
}

static int fill_from_run(struct listing *listing, struct inspection *inspection,
                         struct query_rules *rules)
{
    int error = inside_rules(&inspection->answer, rules);
    if (error < 0)
        return error;
    inspection->policy = &rules->policy;
    start_listing(listing, inspection->policy, rules->tmpdir);
    listing->supervised_reads = rules->supervised_reads;
    buffer_add(&listing->reads_reason, "as the rules of this run call for");
    listing->proxies = rules->proxies;
    listing->proxies.fault = rules->proxies.fault ? copy_string(rules->proxies.fault) : NULL;
    return 0;
}

static int fill_from_settings(struct listing *listing, struct inspection *inspection)
{
    if (inspection_load(inspection) < 0)
        return -EINVAL;
    start_listing(listing, inspection->policy, inspection->dry_run.session.tmpdir);
    listing->supervised_reads = dry_run_reads(&inspection->dry_run, &listing->reads_reason);
    int error = proxies_load(inspection->policy, &listing->proxies);
    const char *lower = getenv("no_proxy");
    if (listing->proxies.exceptions.length)
        listing->no_proxy = policy_relay(inspection->policy)->no_proxy
                                ?: (lower && *lower ? lower : getenv("NO_PROXY"));
    return error;
}

int command_policy(char **words)
{
    AUTO_INSPECTION struct inspection inspection = {0};
    int result = inspection_parse(&inspection, (struct usage){"policy", synopsis, examples}, words,
                                  "name a settings file with -s");
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
    CLEANUP(listing_free) struct listing listing = {0};
    struct query_rules rules = {0};
    result = inspection_asks_run(&inspection) ? fill_from_run(&listing, &inspection, &rules)
                                              : fill_from_settings(&listing, &inspection);
    if (result < 0)
        return RUN_STATUS_FAILED;
    (inspection.wants_json ? listing_add_json : listing_add_text)(&listing, &inspection);
    return options_print(&inspection.out) < 0 ? RUN_STATUS_FAILED : 0;
}
