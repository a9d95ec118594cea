/* Replays audit logs through the policy library and other evaluators: see docs/harness.md. */
#include "bench/replay/conformance.h"
#include "bench/replay/naive.h"
#include "bench/replay/output.h"
#include "bench/replay/timing.h"
#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "policy/base/version.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    STATUS_DISAGREES = 1,
    STATUS_FAILED = 2,
    OPERAND = 1, /* what getopt returns for one */
    MAX_REPEATS = 1000,
    MAX_NUMBER = 1000000000,
};

struct harness {
    ARRAY(struct trace_source) sources;
    ARRAY(struct contender) contenders;
    struct timing_plan plan;
    size_t check_every;
    bool only_conformance;
    const char *json_file;
    trace_list traces;
    subject_list subjects;
};

static const char usage[] =
    "Usage: stile-harness [OPTIONS] LOG [--and [-s FILE]... LOG]...\n"
    "       stile-harness --conformance [-e WHICH]...\n"
    "  -e, --evaluator WHICH  also try \"naive\", or the one in a shared object; repeatable\n"
    "  -s, --settings FILE    judge this log by these settings, not by its own rules; repeatable\n"
    "      --and              go on to another log, to be timed in turns with the others\n"
    "  -t, --seconds N        time each evaluator on each log for this long (1); 0 only compares\n"
    "  -r, --repeats N        divide that time among this many repeats (11)\n"
    "      --cold N           in each repeat, also time N decisions with empty caches (0)\n"
    "  -c, --check-every N    compare verdicts on every Nth question only (1)\n"
    "  -j, --json FILE        write the raw samples to a new file\n"
    "      --conformance      only put the conformance set to each evaluator\n"
    "  -h, --help, --version\n"
    "Prints a table, with times in nanoseconds. The status is 1 if any verdict is wrong.\n";

static void harness_free(struct harness *harness)
{
    for (size_t i = 0; i < harness->subjects.count; i++)
        subject_free(&harness->subjects.items[i]);
    for (size_t i = 0; i < harness->sources.count; i++)
        free(harness->sources.items[i].settings.items);
    free(harness->subjects.items);
    free(harness->sources.items);
    free(harness->contenders.items);
    trace_list_free(&harness->traces);
}

static int add_evaluator(struct harness *harness, const char *which)
{
    struct contender found = {.paths = &evaluator, .hosts = &host_evaluator};
    if (strcmp(which, evaluator.name) != 0) {
        /* Without a slash, dlopen would search the system's folders instead. */
        AUTO_FREE char *path = text_format("%s%s", strchr(which, '/') ? "" : "./", which);
        void *object = dlopen(path, RTLD_NOW);
        found.hosts = object ? dlsym(object, "host_evaluator") : NULL;
        found.paths = object ? dlsym(object, "evaluator") : NULL;
    }
    if (!found.paths) {
        complain("no evaluator: %s", dlerror());
        return -ENOENT;
    }
    const struct evaluator *paths = found.paths;
    const struct host_evaluator *hosts = found.hosts;
    if (!paths->name || !paths->prepare || !paths->allows || !paths->release ||
        (hosts && (!hosts->prepare || !hosts->allows || !hosts->release))) {
        complain("%s leaves a member of its evaluator NULL", which);
        return -EINVAL;
    }
    found.name = paths->name;
    *ARRAY_ADD(harness->contenders) = found;
    return 0;
}

static int parse_number(const char *text, double least, double most, double *number)
{
    char *end = NULL;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= most)) {
        complain("\"%s\" is not a number from %.0f to %.0f", text, least, most);
        return -EINVAL;
    }
    *number = value;
    return 0;
}

static int parse_count(const char *text, double least, double most, size_t *count)
{
    double number = (double)*count;
    int error = parse_number(text, least, most, &number);
    *count = (size_t)number;
    return error;
}

/* Returns 1 if there is nothing more to do. */
static int take_option(struct harness *harness, int key, const char *value)
{
    struct trace_source *source = &harness->sources.items[harness->sources.count - 1];
    switch (key) {
    case OPERAND:
        if (source->log)
            return -EINVAL;
        source->log = value;
        return 0;
    case 'A':
        *ARRAY_ADD(harness->sources) = (struct trace_source){0};
        return 0;
    case 's':
        *ARRAY_ADD(source->settings) = value;
        return 0;
    case 'j':
        harness->json_file = value;
        return 0;
    case 'F':
        harness->only_conformance = true;
        return 0;
    case 'e':
        return add_evaluator(harness, value);
    case 't':
        return parse_number(value, 0, MAX_NUMBER, &harness->plan.seconds);
    case 'r':
        return parse_count(value, 1, MAX_REPEATS, &harness->plan.repeats);
    case 'C':
        return parse_count(value, 0, MAX_REPEATS, &harness->plan.cold);
    case 'c':
        return parse_count(value, 1, MAX_NUMBER, &harness->check_every);
    case 'h':
    case 'V':
        fputs(key == 'h' ? usage : "stile-harness " STILE_VERSION "\n", stdout);
        return 1;
    default:
        return -EINVAL;
    }
}

static int parse_options(struct harness *harness, int argc, char **argv)
{
    static const struct option options[] = {
        {"settings", required_argument, NULL, 's'}, {"evaluator", required_argument, NULL, 'e'},
        {"seconds", required_argument, NULL, 't'},  {"check-every", required_argument, NULL, 'c'},
        {"repeats", required_argument, NULL, 'r'},  {"cold", required_argument, NULL, 'C'},
        {"json", required_argument, NULL, 'j'},     {"and", no_argument, NULL, 'A'},
        {"conformance", no_argument, NULL, 'F'},    {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},        {0},
    };
    *ARRAY_ADD(harness->sources) = (struct trace_source){0};
    *ARRAY_ADD(harness->contenders) = (struct contender){"automaton"};
    int result = 0;
    for (int key;
         !result && (key = getopt_long(argc, argv, "-s:e:t:c:r:j:h", options, NULL)) != -1;)
        result = take_option(harness, key, optarg);
    while (!result && optind < argc) /* after "--" */
        result = take_option(harness, OPERAND, argv[optind++]);
    for (size_t i = 0; !result && i < harness->sources.count; i++) {
        if (!harness->sources.items[i].log != harness->only_conformance)
            result = -EINVAL;
    }
    if (!result && harness->only_conformance && harness->json_file)
        result = -EINVAL;
    if (result < 0)
        fputs(usage, stderr);
    return result;
}

/* This and the next return the number of wrong verdicts. */
static size_t check_conformance(struct harness *harness)
{
    size_t failed = 0;
    for (size_t i = 0; i < harness->contenders.count; i++) {
        struct contender *contender = &harness->contenders.items[i];
        size_t asked = conformance_check(contender);
        if (harness->only_conformance)
            printf("%s: %zu of %zu right\n", contender->name, asked - contender->failed, asked);
        failed += contender->failed;
    }
    return failed;
}

static size_t check_trace(struct harness *harness, const struct trace *trace)
{
    const struct self_check *check = &trace->check;
    size_t differ = check->differ;
    if (trace->has_logged_rules)
        complain("%s: of the logged verdicts, %zu follow from the rules, %zu from other checks, "
                 "and %zu differ",
                 trace->name, check->by_rules, check->otherwise, check->differ);
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
        for (size_t i = 0; i < harness->contenders.count; i++) {
            struct subject subject = {&harness->contenders.items[i], trace, topic};
            if (!subject_applies(&subject))
                continue;
            subject_prepare(&subject);
            subject_check(&subject, harness->check_every);
            differ += subject.differ;
            *ARRAY_ADD(harness->subjects) = subject;
        }
    }
    return differ;
}

/* The subjects take turns, so that a slow spell of the machine falls on no single one. */
static void measure(struct harness *harness)
{
    size_t count = harness->subjects.count;
    for (size_t repeat = 0; harness->plan.seconds > 0 && repeat < harness->plan.repeats; repeat++) {
        for (size_t i = 0; i < count; i++)
            timing_repeat(&harness->subjects.items[repeat % 2 ? count - 1 - i : i], &harness->plan);
    }
}

int main(int argc, char **argv)
{
    CLEANUP(harness_free) struct harness harness = {.plan = {1, 11}, .check_every = 1};
    int result = parse_options(&harness, argc, argv);
    for (size_t i = 0; !result && !harness.only_conformance && i < harness.sources.count; i++)
        result = trace_load(&harness.traces, &harness.sources.items[i]);
    if (result != 0)
        return result < 0 ? STATUS_FAILED : 0;
    const char *file = harness.json_file;
    AUTO_FD int json = file ? open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE) : -1;
    if (file && json < 0) {
        complain("cannot create %s: %s", file, strerror(errno));
        return STATUS_FAILED;
    }

    size_t wrong = check_conformance(&harness);
    for (size_t i = 0; i < harness.traces.count; i++)
        wrong += check_trace(&harness, &harness.traces.items[i]);
    measure(&harness);
    output_tables(&harness.subjects);
    if (file && output_json(&harness.subjects, file, json) < 0)
        return STATUS_FAILED;
    return wrong ? STATUS_DISAGREES : 0;
}
