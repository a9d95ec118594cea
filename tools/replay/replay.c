/* `stile replay`: which logged calls other settings would judge differently. */
#include "policy/base/complain.h"
#include "policy/base/map.h"
#include "policy/base/quote.h"
#include "policy/rules/logged.h"
#include "policy/verdict/requests.h"
#include "tools/cli/colour.h"
#include "tools/cli/commands.h"
#include "tools/policy/options.h"
#include "tools/records/input.h"
#include "tools/replay/judge.h"
#include "tools/replay/logged_policy.h"

struct replay {
    struct policy_options options;
    char *cwd; /* and `home`: what the options' builder was loaded for */
    char *home;
    struct policy *policy; /* of the options */
    struct policy *logged; /* with --as-logged: the log's rules, and those on top */
    struct effect *effect;
    bool knows_tmpdir;
    size_t runs_without_end;

    struct map listed; /* the lines that have been printed */
    struct buffer line;
    struct buffer out;
    bool coloured;
    size_t calls;
    size_t differences[2]; /* by the new verdict */
    size_t doubts[REPLAY_DOUBTS];
};

static const struct option_spec replay_specs[] = {
    {0, "--as-logged", NULL, "start from the rules in the log; policy options add to them",
     OPTION_FLAG(struct policy_options, adds_only)},
    {0},
};

static const char synopsis[] =
    "Usage: stile replay LOG [--as-logged] [POLICY OPTIONS]\n"
    "\n"
    "Lists the calls in an audit log that these settings would judge differently, without\n"
    "running anything. Relative rules start in the logged run's working directory. Calls\n"
    "that cannot be judged from a log are counted on standard error, with the reason.\n";

static const char examples[] =
    "Examples:\n"
    "  stile replay run.jsonl -s tighter.json\n"
    "  stile replay run.jsonl --deny-write '**/*.lock' --allow-domain example.com\n"
    "  stile replay run.jsonl --as-logged --deny-write dist\n"
    "\n"
    "The exit status is 1 if any call is listed. If none is, it is 0, or 125 if the log is\n"
    "incomplete or stile failed.\n";

static void replay_free(struct replay *replay)
{
    policy_options_free(&replay->options);
    free(replay->cwd);
    free(replay->home);
    policy_free(replay->policy);
    policy_free(replay->logged);
    effect_free(replay->effect);
    map_clear(&replay->listed);
    buffer_free(&replay->line);
    buffer_free(&replay->out);
}

static int compile(struct replay *replay)
{
    policy_free(TAKE(replay->policy));
    int error = policy_compile(replay->options.builder, &replay->policy);
    if (error < 0)
        complain("%s", policy_builder_error(replay->options.builder));
    return error;
}

static int deny_masked_files(struct replay *replay)
{
    const struct policy_relay *relay = policy_relay(replay->policy);
    for (size_t i = 0; i < relay->mask_count; i++) {
        const struct policy_mask *mask = &relay->masks[i];
        if (mask->path &&
            policy_add_masked_file(replay->options.builder, mask->path, mask->source)) {
            complain("%s", policy_builder_error(replay->options.builder));
            return -EINVAL;
        }
    }
    return relay->mask_count ? compile(replay) : 0;
}

/* Settings may come through a pipe, so they are read again only if the cwd or home differs. */
static int begin_run(struct replay *replay, const struct record *start)
{
    effect_free(replay->effect);
    replay->effect = effect_new();
    replay->knows_tmpdir = false;
    const char *home = start->home && start->home[0] == '/' ? start->home : "";
    if (replay->cwd && strcmp(replay->cwd, start->cwd) == 0 && strcmp(replay->home, home) == 0)
        return 0;
    free(replay->cwd);
    free(replay->home);
    replay->cwd = copy_string(start->cwd);
    replay->home = copy_string(home);
    policy_builder_free(TAKE(replay->options.builder));
    return policy_options_load_for(&replay->options, replay->cwd, *home ? replay->home : NULL)
               ?: compile(replay)
                  ?: deny_masked_files(replay);
}

static int add_tmpdir(struct replay *replay, const char *tmpdir)
{
    replay->knows_tmpdir = true;
    if (policy_add_literal(replay->options.builder, RULE_PRIVATE, tmpdir, "built-in") == 0)
        return compile(replay);
    complain("%s", policy_builder_error(replay->options.builder));
    return -EINVAL;
}

static int take_logged_rules(struct replay *replay, const struct record *record, size_t line)
{
    if (!record->policy) {
        complain("the run at line %zu is from a release that did not log its rules; replay it "
                 "without --as-logged, and give its settings and flags",
                 line);
        return -EINVAL;
    }
    AUTO_BUFFER struct buffer why = {0};
    struct logged_policy logged = {record->policy, replay->cwd, *replay->home ? replay->home : NULL,
                                   replay->policy};
    policy_free(TAKE(replay->logged));
    int error = logged_policy_compile(&logged, &replay->logged, &why);
    if (error < 0)
        complain("cannot use the rules at line %zu of the log: %s", line, why.data);
    return error;
}

static int follow_rules(struct replay *replay, const struct record *record, size_t line)
{
    if (replay->options.adds_only)
        return record->op == RECORD_START || record->policy
                   ? take_logged_rules(replay, record, line)
                   : 0;
    const char *tmpdir = replay->knows_tmpdir ? NULL : record_tmpdir(record);
    return tmpdir ? add_tmpdir(replay, tmpdir) : 0;
}

static int list(struct replay *replay, const struct record *record, struct replayed now)
{
    struct buffer *line = &replay->line;
    buffer_truncate(line, 0);
    buffer_format(line, " %s ", record->op_name);
    input_add_target(line, record);
    buffer_format(line, ": %s (%s)", now.rule, now.source);
    if (record->exe[0])
        buffer_format(line, "; by %s", record->exe);
    replay->differences[now.allow]++;
    bool *is_listed = map_insert(&replay->listed, line->data, line->length, sizeof(bool[2]));
    if (is_listed[now.allow])
        return 0;
    is_listed[now.allow] = true;
    colour_add(&replay->out, replay->coloured, now.allow ? COLOUR_GREEN : COLOUR_RED,
               now.allow ? "would allow " : "would refuse");
    quote_printable(&replay->out, line->data);
    buffer_add_char(&replay->out, '\n');
    return input_flush(&replay->out, false);
}

static int take_record(const struct record *record, size_t line, void *context)
{
    struct replay *replay = context;
    int error = record->op == RECORD_START ? begin_run(replay, record) : 0;
    if (error < 0 || (error = follow_rules(replay, record, line)) < 0)
        return error;
    replay->runs_without_end += record->op == RECORD_START;
    replay->runs_without_end -= record->op == RECORD_EXIT && replay->runs_without_end;
    replay->calls += record->verdict != NULL;
    struct replayed now = {record->allow};
    if (record->verdict && !(replay->logged && strcmp(record->source, LOGGED_POLICY_OMITS) == 0))
        now = replay_judge(replay->logged ?: replay->policy, replay->effect, record);
    effect_apply(replay->effect, record);
    replay->doubts[now.doubt]++;
    return now.allow == record->allow ? 0 : list(replay, record, now);
}

static bool denies_reads(const struct policy *policy)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        const struct rule *rule = policy_rule(policy, i);
        if ((rule->kind == RULE_DENY_READ || rule->kind == RULE_SECRET ||
             rule->kind == RULE_BLANK_READ) &&
            strcmp(rule->source, "default profile") != 0 && strcmp(rule->source, "built-in") != 0)
            return true;
    }
    return false;
}

static void sum_up(const struct replay *replay)
{
    if (replay->differences[false] || replay->differences[true])
        complain("of %zu logged calls, %zu would now be refused and %zu allowed", replay->calls,
                 replay->differences[false], replay->differences[true]);
    else
        complain("of %zu logged calls, none would be judged differently", replay->calls);
    for (enum replay_doubt doubt = REPLAY_CERTAIN + 1; doubt < REPLAY_DOUBTS; doubt++) {
        if (replay->doubts[doubt])
            complain("%zu cannot be replayed in full: %s", replay->doubts[doubt],
                     replay_doubt_text(doubt));
    }
    if (verdict_has_request_rules(replay->policy))
        complain("requests inside TLS that the run did not terminate are not logged, so they are "
                 "not listed");
    if (denies_reads(replay->policy))
        complain("allowed reads are not logged, so what a read deny would stop is not listed");
}

int command_replay(char **words)
{
    CLEANUP(replay_free) struct replay replay = {.coloured = colour_is_wanted(STDOUT_FILENO)};
    const struct option_group groups[] = {{"Options", replay_specs, &replay.options},
                                          {"Policy options", policy_option_specs, &replay.options},
                                          {0}};
    const char *log = NULL;
    int result = input_parse(&(struct usage){"replay", synopsis, examples, groups}, words, &log);
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : INPUT_STATUS_FAILED;
    result = input_read(log, take_record, &replay);
    if (input_flush(&replay.out, true) < 0 || result < 0)
        return INPUT_STATUS_FAILED;
    sum_up(&replay);
    if (replay.runs_without_end)
        complain("the log is incomplete: a run in it has no end on record, so it may have "
                 "made other calls");
    if (replay.listed.count)
        return 1;
    return replay.runs_without_end ? INPUT_STATUS_FAILED : 0;
}
