#include "bench/replay/conformance.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "policy/rules/builder.h"

/* Rules start in this folder, and so do the questions' paths. Nothing is looked up in it. */
#define FOLDER "/dev/null/project"

enum {
    MAX_RULES = 6,
};

/*
 * A question is an access's letter, a colon and a path: r(ead), w(rite), d(elete), m(kdir),
 * s(ymlink) or l(ist). Or it is "h:NAME" for a lookup, or "h:NAME:PORT" for a connection.
 */
struct example {
    const char *name;
    struct {
        enum rule_kind kind;
        const char *text;
        bool is_store, is_throwaway;
    } rules[MAX_RULES];
    const char *allowed, *refused;
    bool is_isolated;
};

static const struct example examples[] = {
    {"no rules", {{0}}, "r:a r:/ l:a", "w:a d:a m:a s:a w:/ h:a.test"},
    {"a grant",
     {{RULE_ALLOW_WRITE, "a/b"}},
     "w:a/b w:a/b/c d:a/b/c/d m:a m:a/b/c s:a/b/c",
     "w:a w:a/bc w:a/c w:A/b w:a/B m:c s:a s:a/b d:a"},
    {"a write deny",
     {{RULE_ALLOW_WRITE, "."}, {RULE_DENY_WRITE, "a/b"}, {RULE_ALLOW_WRITE, "a/b/c"}},
     "w:a w:a/bc w:b r:a/b s:a/c m:a",
     "w:a/b w:A/B w:a/b/c w:a/b/d d:a/b m:a/b s:a s:A"},
    {"a delete deny",
     {{RULE_ALLOW_WRITE, "."}, {RULE_DENY_DELETE, "a"}},
     "w:a w:a/b m:a/b d:ab d:b/a",
     "d:a d:a/b d:A/b"},
    {"globs that deny",
     {{RULE_ALLOW_WRITE, "."},
      {RULE_DENY_WRITE, "**/*.pem"},
      {RULE_DENY_WRITE, "a/?x"},
      {RULE_DENY_WRITE, "b/[0-4]*"},
      {RULE_DENY_WRITE, "c/**/d/**/e*f"}},
     "w:k.pem2 w:kpem w:a/x w:a/xxx w:z/a/1x w:b/5 w:b/x/1 w:c/ef w:c/d/e/f",
     "w:k.pem w:.pem w:x/y/K.PEM w:k.pem/z w:a/1x w:a/1x/y w:b/0 w:b/4z w:c/d/ef w:c/1/d/2/3/e4f"},
    {"globs that allow",
     {{RULE_ALLOW_WRITE, "out/*.o"}, {RULE_ALLOW_WRITE, "**/cache/**"}},
     "w:out/a.o m:out w:cache/a w:x/y/cache/a/b",
     "w:out/a.O w:out/a.o/b w:out/x/a.o w:out w:caches/a w:/cache/a"},
    {"the deepest read rule",
     {{RULE_DENY_READ, "a"},
      {RULE_ALLOW_READ, "a/b"},
      {RULE_DENY_READ, "a/b/c"},
      {RULE_ALLOW_WRITE, "a/w"}},
     "r:ab r:a/b r:a/b/d r:a/w/x",
     "r:a l:a r:A/x r:a/B r:a/b/c r:a/b/c/d w:a/b"},
    {"read globs",
     {{RULE_DENY_READ, "**/.env*"},
      {RULE_ALLOW_READ, "**/.env.example"},
      {RULE_DENY_READ, "a"},
      {RULE_ALLOW_READ, "a/*.md"}},
     "r:env r:.env.example r:x/.env.example r:a/b.md",
     "r:.env r:x/.ENV.local r:.env/x r:a/.env.example r:a/b.md/c r:a/c/b.md r:a/.env.md"},
    {"a secret", {{RULE_SECRET, "a"}, {RULE_ALLOW_READ, "a/b"}}, "r:b r:ab", "r:a r:a/b r:A/c"},
    {"a blank file",
     {{RULE_ALLOW_WRITE, "."}, {RULE_BLANK_READ, "**/.env"}},
     "l:.env r:.envy w:.envy",
     "r:.env r:a/.env w:.env d:a/.env"},
    {"shared and private folders",
     {{RULE_SCRATCH, "tmp"},
      {RULE_PRIVATE, "a/own"},
      {RULE_DENY_READ, "a"},
      {RULE_DENY_WRITE, "**/x"}},
     "w:tmp/a d:tmp/a/b r:a/own/b w:a/own/x",
     "w:tmp d:tmp w:tmp/x r:a/owner w:a/owner"},
    {"a credential store",
     {{RULE_ALLOW_WRITE, "."},
      {RULE_DENY_READ, "keys", .is_store = true},
      {RULE_ALLOW_WRITE, "keys/a/b"}},
     "w:key w:keys/a/b r:keys/a/b m:keys/a",
     "w:keys w:keys/c r:keys/c d:keys/a m:keys/c"},
    {"a throwaway folder",
     {{RULE_ALLOW_WRITE, "."},
      {RULE_DENY_WRITE, "**/x"},
      {RULE_DENY_DELETE, "b"},
      {RULE_PRIVATE, "a", .is_throwaway = true},
      {RULE_PRIVATE, "b", .is_throwaway = true}},
     "w:a/x w:b/y",
     "w:b/x d:b/y w:c/x"},
    {"an isolated run",
     {{RULE_ALLOW_READ, "a"}, {RULE_ALLOW_WRITE, "b"}, {RULE_DENY_READ, "a/c"}},
     "l:/ r:a/b r:b/c",
     "r:c r:/etc r:a/c w:a/b",
     .is_isolated = true},
    {"hosts",
     {{RULE_ALLOW_DOMAIN, "a.test"},
      {RULE_ALLOW_DOMAIN, "*.b.test"},
      {RULE_ALLOW_DOMAIN, "c.test:443"},
      {RULE_DENY_DOMAIN, "x.b.test"},
      {RULE_DENY_DOMAIN, "a.test:22"}},
     "h:a.test h:a.test:80 h:y.b.test:80 h:z.x.b.test h:c.test h:c.test:443",
     "h:xa.test h:x.a.test h:a.test.evil h:a.test:22 h:b.test h:xb.test h:x.b.test:80 h:c.test:80"},
    {"every host but some",
     {{RULE_ALLOW_DOMAIN, "*"}, {RULE_DENY_DOMAIN, "*.a.test"}},
     "h:a.test h:b.test:1",
     "h:x.a.test h:y.x.a.test:443"},
};

static struct policy *compile(const struct example *example)
{
    struct policy_builder *builder = policy_builder_new(FOLDER, NULL);
    struct policy *policy = NULL;
    int error = 0;
    builder->switches.isolate = example->is_isolated;
    for (size_t i = 0; !error && i < MAX_RULES && example->rules[i].text; i++) {
        error =
            policy_add_rule(builder, example->rules[i].kind, example->rules[i].text, example->name);
        if (error < 0)
            break;
        struct clause *added = &builder->clauses.items[builder->clauses.count - 1];
        added->is_store = example->rules[i].is_store;
        added->rule.is_throwaway = example->rules[i].is_throwaway;
    }
    if (error < 0 || policy_compile(builder, &policy) < 0) {
        complain("%s", policy_builder_error(builder));
        abort();
    }
    policy_builder_free(builder);
    return policy;
}

static void add_questions(struct trace *trace, const char *words, bool allow)
{
    static const char letters[] = "rwdmsl"; /* in the order of enum access */
    char *rest = arena_bytes(&trace->arena, words, strlen(words));
    for (char *word; (word = strsep(&rest, " "));) {
        char *target = word + 2;
        struct question question = {.allow = allow};
        if (*word == 'h') {
            question.text = strsep(&target, ":");
            question.port = target ? (int)strtol(target, NULL, 10) : POLICY_ANY_PORT;
        } else {
            AUTO_FREE char *path = text_format("%s%s", *target == '/' ? "" : FOLDER "/", target);
            question.text = arena_string(&trace->arena, path);
            question.access = (enum access)(strchr(letters, *word) - letters);
        }
        question_list *list = &trace->questions[*word == 'h' ? TOPIC_HOSTS : TOPIC_PATHS];
        *ARRAY_ADD(*list) = question;
    }
}

size_t conformance_check(struct contender *contender)
{
    CLEANUP(trace_list_free) trace_list traces = {0};
    size_t asked = 0;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct trace *trace = ARRAY_ADD(traces);
        AUTO_FREE char *name = text_format("the conformance set (%s)", examples[i].name);
        *trace = (struct trace){0};
        trace->name = arena_string(&trace->arena, name);
        trace_set_policy(trace, compile(&examples[i]));
        add_questions(trace, examples[i].allowed, true);
        add_questions(trace, examples[i].refused, false);
        for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
            CLEANUP(subject_free) struct subject subject = {contender, trace, topic};
            if (!subject_applies(&subject))
                continue;
            subject_prepare(&subject);
            subject_check(&subject, 1);
            asked += subject.checked;
            contender->failed += subject.differ;
        }
    }
    return asked;
}
