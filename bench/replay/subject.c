#include "bench/replay/subject.h"

#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/match/compiled.h"

#include <malloc.h>

enum {
    MAX_SHOWN = 5,
};

bool subject_applies(const struct subject *subject)
{
    const struct contender *contender = subject->contender;
    return subject_questions(subject)->count &&
           (subject->topic == TOPIC_PATHS || !contender->paths || contender->hosts);
}

/* The library starts from parsed rules as the others do, so only its index is built again. */
static struct policy *index_again(const struct policy *policy, enum topic topic)
{
    struct policy *copy = NEW(struct policy);
    *copy = (struct policy){.cwd = policy->cwd,
                            .switches = policy->switches,
                            .clauses = policy->clauses,
                            .clause_count = policy->clause_count};
    if (topic == TOPIC_PATHS)
        match_compile(copy);
    for (size_t i = 0; topic == TOPIC_HOSTS && i < copy->clause_count; i++)
        host_index_add(&copy->hosts, &copy->clauses[i].rule);
    return copy;
}

static void free_index(struct policy *copy)
{
    automaton_free(&copy->paths);
    host_index_free(&copy->hosts);
    arena_free(&copy->arena);
    free(copy);
}

static void release(struct subject *subject)
{
    const struct contender *contender = subject->contender;
    if (!subject->preparations.count)
        return;
    if (!contender->paths)
        free_index(subject->state);
    else if (subject->topic == TOPIC_PATHS)
        contender->paths->release(subject->state);
    else
        contender->hosts->release(subject->state);
}

static int64_t allocated(void)
{
    struct mallinfo2 info = mallinfo2();
    return (int64_t)(info.uordblks + info.hblkhd);
}

void subject_prepare(struct subject *subject)
{
    const struct contender *contender = subject->contender;
    const struct trace *trace = subject->trace;
    release(subject);
    int64_t before = allocated(), began = clock_ns(CLOCK_MONOTONIC);
    if (!contender->paths)
        subject->state = index_again(trace->policy, subject->topic);
    else if (subject->topic == TOPIC_PATHS)
        subject->state = contender->paths->prepare(trace->rules.items, trace->rules.count);
    else
        subject->state =
            contender->hosts->prepare(trace->host_rules.items, trace->host_rules.count);
    int64_t time = clock_ns(CLOCK_MONOTONIC) - began;
    if (!subject->preparations.count)
        subject->memory = allocated() - before;
    *ARRAY_ADD(subject->preparations) = time;
}

void subject_free(struct subject *subject)
{
    release(subject);
    for (size_t i = 0; i < subject->repeats.count; i++) {
        free(subject->repeats.items[i].warm.items);
        free(subject->repeats.items[i].cold.items);
    }
    free(subject->repeats.items);
    free(subject->preparations.items);
}

bool subject_allows(const struct subject *subject, const struct question *question)
{
    const struct contender *contender = subject->contender;
    if (subject->topic == TOPIC_HOSTS)
        return contender->paths
                   ? contender->hosts->allows(subject->state, question->text, question->port)
                   : policy_check_name(subject->state, question->text, question->port).allow;
    return contender->paths
               ? contender->paths->allows(subject->state, question->access, question->text)
               : policy_check_path(subject->state, question->access, question->text).allow;
}

static void show_difference(const struct subject *subject, const struct question *question)
{
    static const char *const accesses[] = {"read", "write", "delete", "mkdir", "symlink", "list"};
    const struct policy *policy = subject->trace->policy;
    bool is_path = subject->topic == TOPIC_PATHS;
    struct verdict verdict = is_path ? policy_check_path(policy, question->access, question->text)
                                     : policy_check_name(policy, question->text, question->port);
    complain("%s %s %s %s, against the rule \"%s\" in %s", subject->contender->name,
             question->allow ? "refuses" : "allows", is_path ? accesses[question->access] : "host",
             question->text, verdict.rule->text, subject->trace->name);
}

void subject_check(struct subject *subject, size_t every)
{
    const question_list *questions = subject_questions(subject);
    for (size_t i = 0; i < questions->count; i += every, subject->checked++) {
        bool allow = subject_allows(subject, &questions->items[i]);
        subject->refused += !allow;
        if (allow != questions->items[i].allow && subject->differ++ < MAX_SHOWN)
            show_difference(subject, &questions->items[i]);
    }
}
