#include "bench/replay/output.h"

#include "bench/replay/timing.h"
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "policy/base/version.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/utsname.h>

enum {
    JSON_FORMAT = 1,
    MAX_CPUINFO = 16 << 20,
};

static void list_free(time_list *list)
{
    free(list->items);
}

static void add_times(time_list *all, const time_list *more, int64_t less)
{
    for (size_t i = 0; i < more->count; i++)
        *ARRAY_ADD(*all) = more->items[i] > less ? more->items[i] - less : 0;
}

static void print_row(const struct subject *subject, int64_t clock)
{
    CLEANUP(list_free) time_list means = {0}, warm = {0}, cold = {0}, preparations = {0};
    for (size_t i = 0; i < subject->repeats.count; i++) {
        const struct repeat *repeat = &subject->repeats.items[i];
        *ARRAY_ADD(means) = repeat->time * 10 / repeat->decisions;
        add_times(&warm, &repeat->warm, clock);
        add_times(&cold, &repeat->cold, clock);
    }
    add_times(&preparations, &subject->preparations, 0);
    AUTO_FREE char *name = text_format("%s%s", subject->contender->name,
                                       subject->topic == TOPIC_HOSTS ? "/hosts" : "");
    printf("%-15s %7zu %7zu %6zu %7zu %9.1f", name, subject->checked, subject->refused,
           subject->differ, warm.count, (double)timing_quantile(&means, 0.5) / 10);
    const int64_t cells[] = {timing_quantile(&warm, 0.5),   timing_quantile(&warm, 0.99),
                             timing_quantile(&warm, 0.999), timing_quantile(&preparations, 0.5),
                             timing_quantile(&cold, 0.5),   subject->memory};
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        printf(" %9lld", (long long)cells[i]);
    printf(" %6zu\n", subject->contender->failed);
}

static bool starts_trace(const subject_list *subjects, size_t index)
{
    return !index || subjects->items[index - 1].trace != subjects->items[index].trace;
}

void output_tables(const subject_list *subjects)
{
    int64_t clock = timing_clock_cost();
    for (size_t i = 0; i < subjects->count; i++) {
        const struct subject *subject = &subjects->items[i];
        if (starts_trace(subjects, i)) {
            AUTO_BUFFER struct buffer name = {0};
            quote_printable(&name, subject->trace->name);
            if (subjects->items[0].trace != subjects->items[subjects->count - 1].trace)
                printf("%s%s\n", i ? "\n" : "", buffer_text(&name));
            printf("%-15s %7s %7s %6s %7s %9s %9s %9s %9s %9s %9s %9s %6s\n", "evaluator",
                   "checked", "refused", "differ", "timed", "mean", "p50", "p99", "p999", "compile",
                   "cold", "memory", "failed");
        }
        print_row(subject, clock);
    }
}

static void put_times(struct buffer *out, const char *key, const time_list *times)
{
    json_open(out, key, '[');
    for (size_t i = 0; i < times->count; i++)
        json_put_number(out, NULL, times->items[i]);
    json_close(out, ']');
}

static void put_machine(struct buffer *out)
{
    AUTO_BUFFER struct buffer cpus = {0};
    struct utsname system = {0};
    (void)uname(&system);
    (void)buffer_read_file(&cpus, AT_FDCWD, "/proc/cpuinfo", MAX_CPUINFO);
    const char *model = strstr(buffer_text(&cpus), "model name");
    model = model ? strstr(model, ": ") : NULL;
    AUTO_FREE char *processor = model ? must(strndup(model + 2, strcspn(model + 2, "\n"))) : NULL;
    json_open(out, "machine", '{');
    json_put_string(out, "architecture", system.machine);
    json_put_string(out, "kernel", system.release);
    json_put_string(out, "processor", processor);
    json_put_number(out, "cores", sysconf(_SC_NPROCESSORS_ONLN));
    json_put_number(out, "memory", (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    json_close(out, '}');
}

static void open_trace(struct buffer *out, const struct trace *trace)
{
    json_open(out, NULL, '{');
    json_put_string(out, "name", trace->name);
    json_put_number(out, "path_rules", (int64_t)trace->rules.count);
    json_put_number(out, "host_rules", (int64_t)trace->host_rules.count);
    if (trace->has_logged_rules) {
        json_open(out, "logged_verdicts", '{');
        json_put_number(out, "by_rules", (int64_t)trace->check.by_rules);
        json_put_number(out, "otherwise", (int64_t)trace->check.otherwise);
        json_put_number(out, "differ", (int64_t)trace->check.differ);
        json_close(out, '}');
    }
    json_open(out, "results", '[');
}

static void put_subject(struct buffer *out, const struct subject *subject)
{
    json_open(out, NULL, '{');
    json_put_string(out, "evaluator", subject->contender->name);
    json_put_string(out, "topic", subject->topic == TOPIC_HOSTS ? "hosts" : "paths");
    json_put_number(out, "questions", (int64_t)subject_questions(subject)->count);
    json_put_number(out, "checked", (int64_t)subject->checked);
    json_put_number(out, "refused", (int64_t)subject->refused);
    json_put_number(out, "differ", (int64_t)subject->differ);
    json_put_number(out, "failed", (int64_t)subject->contender->failed);
    json_put_number(out, "memory", subject->memory);
    json_put_number(out, "stride", (int64_t)subject->stride);
    put_times(out, "compile", &subject->preparations);
    json_open(out, "repeats", '[');
    for (size_t i = 0; i < subject->repeats.count; i++) {
        const struct repeat *repeat = &subject->repeats.items[i];
        json_open(out, NULL, '{');
        json_put_number(out, "decisions", repeat->decisions);
        json_put_number(out, "time", repeat->time);
        put_times(out, "warm", &repeat->warm);
        put_times(out, "cold", &repeat->cold);
        json_close(out, '}');
    }
    buffer_add(out, "]}");
}

int output_json(const subject_list *subjects, const char *file, int fd)
{
    AUTO_BUFFER struct buffer out = {0};
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_SELF, &usage);
    json_open(&out, NULL, '{');
    json_put_number(&out, "stileHarness", JSON_FORMAT);
    json_put_string(&out, "version", STILE_VERSION);
    json_put_string(&out, "compiler", __VERSION__);
    put_machine(&out);
    json_put_number(&out, "clock", timing_clock_cost());
    json_put_number(&out, "sweep", (int64_t)timing_sweep_size());
    json_put_number(&out, "peak_memory", usage.ru_maxrss * 1024);
    json_open(&out, "traces", '[');
    for (size_t i = 0; i < subjects->count; i++) {
        if (starts_trace(subjects, i))
            open_trace(&out, subjects->items[i].trace);
        put_subject(&out, &subjects->items[i]);
        if (i + 1 == subjects->count || starts_trace(subjects, i + 1))
            buffer_add(&out, "]}");
    }
    buffer_add(&out, "]}\n");
    int error = buffer_write_fd(&out, fd);
    if (error < 0)
        complain("cannot write %s: %s", file, strerror(-error));
    return error;
}
