/* Replays an audit log through the policy library and other evaluators: see docs/library.md. */
#include "bench/replay/naive.h"
#include "bench/replay/timing.h"
#include "policy/base/complain.h"
#include "policy/match/compiled.h"

#include <dlfcn.h>
#include <getopt.h>
#include <stdio.h>

enum {
    STATUS_DISAGREES = 1,
    STATUS_FAILED = 2,
    MAX_SHOWN = 5,
};

struct replay_bench {
    ARRAY(const char *) settings;
    ARRAY(struct evaluator) evaluators;
    double seconds;
    size_t check_every;
    struct trace trace;
    struct policy_builder *builder;
    struct policy *policy;
    double compile_time;
    ARRAY(struct plain_rule) rules;
};

static const char usage[] =
    "Usage: replay [OPTIONS] LOG\n"
    "  -s, --settings FILE    judge by these settings, not the default profile; repeatable\n"
    "  -e, --evaluator WHICH  also try \"naive\", or the one in a shared object; repeatable\n"
    "  -t, --seconds N        time each evaluator for about this long (1); 0 only compares\n"
    "  -c, --check-every N    compare verdicts on every Nth question only (1)\n"
    "Prints a table, with times in nanoseconds. The status is 1 if evaluators disagree.\n";

static void replay_free(struct replay_bench *replay)
{
    free(replay->settings.items);
    free(replay->evaluators.items);
    trace_free(&replay->trace);
    policy_builder_free(replay->builder);
    policy_free(replay->policy);
    free(replay->rules.items);
}

static int add_evaluator(struct replay_bench *replay, const char *which)
{
    const struct evaluator *found = &evaluator;
    if (strcmp(which, evaluator.name) != 0) {
        void *object = dlopen(which, RTLD_NOW);
        found = object ? dlsym(object, "evaluator") : NULL;
    }
    if (!found) {
        complain("no evaluator: %s", dlerror());
        return -ENOENT;
    }
    *ARRAY_ADD(replay->evaluators) = *found;
    return 0;
}

static int parse_number(const char *text, double least, double *number)
{
    char *end = NULL;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= 1e9)) {
        complain("\"%s\" is not a number from %g to a billion", text, least);
        return -EINVAL;
    }
    *number = value;
    return 0;
}

static int parse_options(struct replay_bench *replay, int argc, char **argv)
{
    static const struct option options[] = {
        {"settings", required_argument, NULL, 's'},
        {"evaluator", required_argument, NULL, 'e'},
        {"seconds", required_argument, NULL, 't'},
        {"check-every", required_argument, NULL, 'c'},
        {0},
    };
    double every = 1;
    int error = 0;
    for (int key; !error && (key = getopt_long(argc, argv, "s:e:t:c:", options, NULL)) != -1;) {
        if (key == 's')
            *ARRAY_ADD(replay->settings) = optarg;
        else if (key == 'e')
            error = add_evaluator(replay, optarg);
        else if (key == 't')
            error = parse_number(optarg, 0, &replay->seconds);
        else
            error = key == 'c' ? parse_number(optarg, 1, &every) : -EINVAL;
    }
    replay->check_every = (size_t)every;
    if (!error && optind + 1 == argc)
        return 0;
    fputs(usage, stderr);
    return -EINVAL;
}

static int compile(struct replay_bench *replay)
{
    const struct trace *trace = &replay->trace;
    struct policy_builder *builder = replay->builder = policy_builder_new(trace->cwd, trace->home);
    int error = policy_add_builtins(builder, NULL, NULL);
    if (!error && trace->tmpdir)
        error = policy_add_literal(builder, RULE_PRIVATE, trace->tmpdir, "built-in");
    for (size_t i = 0; !error && i < replay->settings.count; i++) {
        /* The builder would look for it in the logged run's folder. */
        AUTO_FREE char *path = realpath(replay->settings.items[i], NULL);
        error = policy_add_settings_file(builder, path ? path : replay->settings.items[i]);
    }
    if (!error && !replay->settings.count)
        error = policy_add_default_profile(builder);
    int64_t began = clock_ns(CLOCK_MONOTONIC);
    error = error ? error : policy_compile(builder, &replay->policy);
    replay->compile_time = timing_since(began);
    if (error < 0)
        complain("%s", policy_builder_error(builder));
    return error;
}

static void list_rules(struct replay_bench *replay)
{
    for (size_t i = 0; i < replay->policy->clause_count; i++) {
        const struct clause *clause = &replay->policy->clauses[i];
        if (clause->rule.path)
            *ARRAY_ADD(replay->rules) = (struct plain_rule){
                .kind = clause->rule.kind,
                .path = clause->rule.path,
                .pattern = clause->pattern,
                .exact = clause->exact,
                .is_device = clause->rule.is_device,
                .keeps_hidden = clause->keeps_hidden,
                .anchored = clause->anchored,
            };
    }
}

static bool library_allows(const void *policy, enum access access, const char *path)
{
    return policy_check_path(policy, access, path).allow;
}

/* Prints an evaluator's row, and returns how often it disagrees with the library. */
static size_t try_evaluator(const struct replay_bench *replay, const struct evaluator *subject,
                            const void *state, double compile_time)
{
    static const char *const accesses[] = {"read", "write", "delete", "mkdir", "symlink"};
    size_t asked = 0, refused = 0, differences = 0;
    for (size_t i = 0; i < replay->trace.questions.count; i += replay->check_every, asked++) {
        const struct question *question = &replay->trace.questions.items[i];
        struct verdict verdict =
            policy_check_path(replay->policy, question->access, question->path);
        bool allow = subject->allows(state, question->access, question->path);
        refused += !allow;
        if (allow != verdict.allow && differences++ < MAX_SHOWN)
            complain("%s %s %s %s, against the rule \"%s\"", subject->name,
                     allow ? "allows" : "refuses", accesses[question->access], question->path,
                     verdict.rule->text);
    }
    struct timing timing = {0};
    if (replay->seconds > 0)
        timing = timing_measure(subject, state, &replay->trace, replay->seconds);
    printf("%-12s %8zu %8zu %8zu %8zu %10.1f %10.0f %10.0f %10.0f %11.0f\n", subject->name, asked,
           refused, differences, timing.decisions, timing.mean, timing.p50, timing.p99, timing.p999,
           compile_time);
    return differences;
}

int main(int argc, char **argv)
{
    static const struct evaluator library = {.name = "automaton", .allows = library_allows};
    CLEANUP(replay_free) struct replay_bench replay = {.seconds = 1};
    if (parse_options(&replay, argc, argv) < 0 || trace_load(&replay.trace, argv[optind]) < 0 ||
        compile(&replay) < 0)
        return STATUS_FAILED;
    list_rules(&replay);

    printf("%-12s %8s %8s %8s %8s %10s %10s %10s %10s %11s\n", "evaluator", "checked", "refused",
           "differ", "timed", "mean", "p50", "p99", "p999", "compile");
    size_t differences = try_evaluator(&replay, &library, replay.policy, replay.compile_time);
    for (size_t i = 0; i < replay.evaluators.count; i++) {
        const struct evaluator *subject = &replay.evaluators.items[i];
        int64_t began = clock_ns(CLOCK_MONOTONIC);
        void *state = subject->prepare(replay.rules.items, replay.rules.count);
        differences += try_evaluator(&replay, subject, state, timing_since(began));
        subject->release(state);
    }
    return differences ? STATUS_DISAGREES : 0;
}
