/*
 * Holds the compiled matcher to a naive one that tries every rule with fnmatch, on random rules.
 * SEED and ROUNDS in the environment choose other cases, or more.
 */
#include "bench/replay/naive.h"
#include "policy/match/compiled.h"
#include "tests/unit/policy_fixture.h"

#define ROOT "/nonexistent"

enum {
    MAX_RULES = 10,
    MAX_DEPTH = 6,
    PATHS_PER_ROUND = 60,
};

static const char *const names[] = {"a", "b", "A", "ab", "a.x", "abab.x", "aBAb.long.x"};
static const char *const patterns[] = {"*",   "**",  "**",  "a*",    "*b",    "?",    "[ab]",
                                       "*.x", "A*x", "*.*", "abab*", "*ab.x", "*ba*", "a*g.x"};
static const enum rule_kind kinds[] = {
    RULE_ALLOW_WRITE, RULE_ALLOW_WRITE, RULE_DENY_WRITE, RULE_DENY_DELETE, RULE_ALLOW_READ,
    RULE_ALLOW_READ,  RULE_DENY_READ,   RULE_DENY_READ,  RULE_SECRET,
};

struct path {
    const char *parts[MAX_DEPTH];
    size_t count;
};

struct made_rule {
    char text[128];
    char start[128];
    char pattern[128];
};

struct round {
    unsigned number;
    unsigned short random[3];
    struct made_rule made[MAX_RULES];
    struct plain_rule rules[MAX_RULES];
    size_t count;
    struct policy *policy;
    void *naive;
};

static size_t pick(struct round *round, size_t count)
{
    return (size_t)nrand48(round->random) % count;
}

static void spell(const struct path *path, char out[static 128])
{
    out = stpcpy(out, ROOT);
    for (size_t i = 0; i < path->count; i++)
        out = stpcpy(stpcpy(out, "/"), path->parts[i]);
}

static struct path extend(struct round *round, struct path path, size_t count)
{
    while (count--)
        path.parts[path.count++] = names[pick(round, COUNT_OF(names))];
    return path;
}

static bool is_deny(enum rule_kind kind)
{
    return kind != RULE_ALLOW_WRITE && kind != RULE_ALLOW_READ;
}

/* The model's rule is made here from the same choices, so that the builder's parsing is tested. */
static struct plain_rule make_rule(struct round *round, struct made_rule *made, size_t glob_percent)
{
    struct plain_rule rule = {kinds[pick(round, COUNT_OF(kinds))], made->start};
    struct path path = extend(round, (struct path){0}, pick(round, 4));
    size_t literal = path.count;
    for (size_t i = path.count; i--;) {
        if (pick(round, 100) < glob_percent) {
            path.parts[i] = patterns[pick(round, COUNT_OF(patterns))];
            literal = i;
        }
    }
    spell(&path, made->text);
    rule.anchored = !is_deny(rule.kind);
    rule.exact = !is_deny(rule.kind) && literal < path.count;
    for (; path.count && !strcmp(path.parts[path.count - 1], "**"); path.count--)
        rule.exact = false;
    spell(&path, made->pattern);
    path.count = literal;
    spell(&path, made->start);
    rule.pattern = made->pattern + strlen(made->start);
    return rule;
}

static bool naive(const struct round *round, enum access access, const struct path *path)
{
    char text[128];
    spell(path, text);
    return evaluator.allows(round->naive, access, text);
}

static void require(const struct round *round, bool condition, const char *what, const char *path)
{
    if (condition)
        return;
    for (size_t i = 0; i < round->count; i++)
        print_error("kind %d: %s\n", (int)round->rules[i].kind, round->made[i].text);
    fail_msg("round %u: %s at %s", round->number, what, path);
}

static void check_verdicts(struct round *round)
{
    struct path path = extend(round, (struct path){0}, pick(round, MAX_DEPTH));
    char text[128];
    spell(&path, text);
    for (enum access access = ACCESS_READ; access <= ACCESS_SYMLINK; access++) {
        struct verdict verdict = policy_check_path(round->policy, access, text);
        require(round, verdict.allow == naive(round, access, &path), "another verdict", text);
        struct policy from_root = *round->policy;
        from_root.folders = (struct folder_index){0};
        require(round, policy_check_path(&from_root, access, text).rule == verdict.rule,
                "another rule without the known folders", text);
        bool named = verdict.rule->kind == RULE_IMPLICIT;
        for (size_t i = 0; i < round->count; i++) {
            bool refuses = is_deny(round->rules[i].kind);
            bool holds_its_place = access == ACCESS_SYMLINK && round->rules[i].anchored;
            named |= !strcmp(round->made[i].text, verdict.rule->text) &&
                     (verdict.allow ? !refuses : refuses || holds_its_place) &&
                     naive_concerns(round->naive, i, text);
        }
        require(round, named, "a rule that does not apply", text);
    }
}

/* Returns whether the two folders were said to be alike. */
static bool check_same_below(struct round *round)
{
    struct path ends[2];
    char texts[2][128];
    for (size_t i = 0; i < 2; i++) {
        ends[i] = extend(round, (struct path){0}, pick(round, 4));
        spell(&ends[i], texts[i]);
    }
    if (!policy_same_below(round->policy, texts[0], texts[1]))
        return false;
    for (int tries = 0; tries < 8; tries++) {
        struct path below = extend(round, (struct path){0}, 1 + pick(round, 3));
        struct path both[2] = {ends[0], ends[1]};
        for (size_t i = 0; i < 2 * below.count; i++)
            both[i % 2].parts[both[i % 2].count++] = below.parts[i / 2];
        for (enum access access = ACCESS_READ; access <= ACCESS_SYMLINK; access++)
            require(round, naive(round, access, &both[0]) == naive(round, access, &both[1]),
                    "a difference below", texts[0]);
    }
    return true;
}

/* What a Landlock ruleset built from the coverage would let through. */
static void check_coverage(struct round *round)
{
    struct path path = extend(round, (struct path){0}, pick(round, MAX_DEPTH));
    bool readable = naive(round, ACCESS_READ, &path);
    bool is_static = !policy_dynamic_read_rule(round->policy);
    bool creatable = path.count && naive(round, ACCESS_WRITE, &path);
    char text[128];
    for (size_t depth = path.count + 1; depth--;) {
        struct path folder = path;
        folder.count = depth;
        spell(&folder, text);
        enum coverage coverage = policy_read_coverage(round->policy, text);
        require(round, !readable || coverage != COVERS_NOTHING, "too little coverage", text);
        require(round, readable || !is_static || coverage != COVERS_ALL, "too much coverage", text);
        if (creatable && depth + 1 == path.count) {
            require(round, policy_may_create_in(round->policy, text), "an unforeseen entry", text);
            require(round, !is_static || coverage != COVERS_PART, "a new entry by a hole", text);
        }
    }
}

static unsigned number_from(const char *variable, unsigned fallback)
{
    const char *text = getenv(variable);
    return text ? (unsigned)strtoul(text, NULL, 10) : fallback;
}

static void test_the_matcher_agrees_with_a_naive_one(void **state)
{
    (void)state;
    unsigned seed = number_from("SEED", 1);
    unsigned rounds = number_from("ROUNDS", 1500);
    size_t alike = 0;
    for (unsigned number = 0; number < rounds; number++) {
        struct round round = {number, {seed, number, number >> 16}};
        round.count = 1 + pick(&round, MAX_RULES);
        const char *cwd = number % 4 ? ROOT : ROOT "/a";
        AUTO_BUILDER struct policy_builder *builder = policy_builder_new(cwd, NULL);
        for (size_t i = 0; i < round.count; i++) {
            round.rules[i] = make_rule(&round, &round.made[i], number % 3 * 25);
            assert_int_equal(
                policy_add_rule(builder, round.rules[i].kind, round.made[i].text, "test"), 0);
        }
        AUTO_POLICY struct policy *policy = compiled(builder);
        round.policy = policy;
        round.naive = evaluator.prepare(round.rules, round.count);
        for (int i = 0; i < PATHS_PER_ROUND; i++) {
            check_verdicts(&round);
            /* Coverage takes the working directory to be there, which the model does not know. */
            if (number % 4)
                check_coverage(&round);
            alike += check_same_below(&round);
        }
        evaluator.release(round.naive);
    }
    assert_true(alike > rounds * PATHS_PER_ROUND / 4);
}

static void spell_host(struct round *round, char out[static 128])
{
    static const char *const labels[] = {"a.", "b.", "ab."};
    for (size_t count = pick(round, 4); count--;)
        out = stpcpy(out, labels[pick(round, COUNT_OF(labels))]);
    stpcpy(out, "test");
}

static void test_host_names_get_the_verdicts_of_a_naive_matcher(void **state)
{
    (void)state;
    static const int ports[] = {0, 0, 80, 443};
    unsigned rounds = number_from("ROUNDS", 1500);
    size_t allowed = 0;
    for (unsigned number = 0; number < rounds; number++) {
        struct round round = {number, {number_from("SEED", 1), number, number >> 16}};
        struct host_rule rules[MAX_RULES];
        AUTO_BUILDER struct policy_builder *builder = policy_builder_new(ROOT, NULL);
        round.count = 1 + pick(&round, MAX_RULES);
        for (size_t i = 0; i < round.count; i++) {
            struct made_rule *made = &round.made[i];
            size_t form = pick(&round, 12);
            spell_host(&round, stpcpy(made->pattern, form < 6 ? "*.a." : ""));
            if (!form)
                stpcpy(made->pattern, "*");
            rules[i] = (struct host_rule){pick(&round, 3), made->pattern, ports[pick(&round, 4)]};
            char *end = stpcpy(made->text, made->pattern);
            if (rules[i].port)
                sprintf(end, ":%d", rules[i].port);
            round.rules[i].kind = rules[i].allow ? RULE_ALLOW_DOMAIN : RULE_DENY_DOMAIN;
            assert_int_equal(policy_add_rule(builder, round.rules[i].kind, made->text, "test"), 0);
        }
        AUTO_POLICY struct policy *policy = compiled(builder);
        void *model = host_evaluator.prepare(rules, round.count);
        for (int i = 0; i < PATHS_PER_ROUND; i++) {
            char name[128];
            spell_host(&round, name);
            int port = ports[pick(&round, 4)] ?: POLICY_ANY_PORT;
            bool allow = policy_check_name(policy, name, port).allow;
            require(&round, allow == host_evaluator.allows(model, name, port), "another verdict",
                    name);
            allowed += allow;
        }
        host_evaluator.release(model);
    }
    assert_in_range(allowed, rounds * PATHS_PER_ROUND / 10, rounds * PATHS_PER_ROUND / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_matcher_agrees_with_a_naive_one),
        cmocka_unit_test(test_host_names_get_the_verdicts_of_a_naive_matcher),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
