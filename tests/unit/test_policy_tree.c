/* What a policy takes from the files that are there at the start: links, gaps and worktrees. */
#include "policy/base/text.h"
#include "tests/unit/policy_fixture.h"

#define FILES(keys) tree_policy(state, "{'filesystem': {" keys "}}")

static void test_a_rule_also_covers_where_its_links_lead(void **state)
{
    make("real/", "");
    make("../out/", "");
    make_link("real", "second");
    make_link("second", "first");
    make_link("../out", "out");
    make_link("missing/target", "dangling");
    make_link("loop", "loop");
    AUTO_POLICY struct policy *policy = FILES("'allowWrite': ['.', 'out'], 'denyWrite': "
                                              "['first/f', 'first/*.key', 'dangling', 'loop/x']");
    assert_denied(policy, WRITE, "first/f");
    assert_denied(policy, WRITE, "second/f");
    assert_denied(policy, WRITE, "real/f");
    assert_denied(policy, WRITE, "real/a.key");
    assert_allowed(policy, WRITE, "real/g");
    assert_denied(policy, SYMLINK, "second");
    assert_denied(policy, DELETE, "dangling");
    assert_denied(policy, WRITE, "missing/target");
    assert_denied(policy, WRITE, "loop/x");
    assert_allowed(policy, WRITE, "~/out/file");
}

static void test_dots_after_a_link_climb_from_its_target(void **state)
{
    make("../far/deep/", "");
    make_link("../far/deep", "link");
    AUTO_POLICY struct policy *policy = FILES("'allowWrite': ['link/../x', 'link/a..b']");
    assert_allowed(policy, WRITE, "~/far/x");
    assert_denied(policy, WRITE, "x");
    assert_allowed(policy, WRITE, "~/far/deep/a..b");
}

static void test_home_is_resolved(void **state)
{
    const struct tree *tree = *state;
    make_link("..", "up");
    AUTO_FREE char *home = text_format("%s/up/", tree->cwd);
    AUTO_BUILDER struct policy_builder *builder = policy_builder_new(tree->cwd, home);
    AUTO_POLICY struct policy *policy = compiled(builder);
    assert_string_equal(policy_home(policy), tree->home);
}

static void test_which_rule_makes_reads_dynamic(void **state)
{
    static const char *const cases[][2] = {
        {"'allowWrite': '.'", NULL},
        {"'allowWrite': '.', 'denyRead': '~/.ssh'", NULL},
        {"'allowWrite': ['.', 'new/*.log', '~/folder/new'], 'denyRead': '~/.ssh'", NULL},
        {"'allowWrite': '~/link', 'denyRead': '~/.ssh'", NULL},
        {"'allowWrite': '.', 'denyRead': '~', 'allowRead': '~/folder'", NULL},
        {"'denyRead': '~', 'allowRead': ['.', 'missing', '*.c']", NULL},
        {"'denyRead': '/dev'", NULL},
        {"'denyRead': '**/.env'", "**/.env"},
        {"'allowWrite': '.', 'denyRead': 'a/b'", "a/b"},
        {"'allowWrite': '.', 'denyRead': '~/PROJECT/a'", "~/PROJECT/a"},
        {"'allowWrite': '~/file', 'denyRead': '~/.ssh'", "~/.ssh"},
        {"'allowWrite': '~/file-link', 'denyRead': '~/.ssh'", "~/.ssh"},
        {"'allowWrite': '~/missing/deep', 'denyRead': '~/.ssh'", "~/.ssh"},
        {"'allowWrite': '~/c.*', 'denyRead': '~/.ssh'", "~/.ssh"},
        {"'default': 'allow', 'denyRead': '~/.ssh'", "~/.ssh"},
        {"'denyRead': '/dev/shm/x'", "/dev/shm/x"},
        {"'denyRead': '~', 'allowRead': '~/file'", "~/file"},
        {"'denyRead': '~', 'allowRead': '~/missing'", NULL},
        {"'denyRead': '~', 'allowRead': '~/missing/*.c'", "~/missing/*.c"},
        {"'denyRead': '~', 'allowRead': '~/new', 'allowWrite': '~/new'", "~"},
        {"'denyRead': '~', 'allowRead': '~/folder/*.c'", "~/folder/*.c"},
        {"'denyRead': '~', 'allowWrite': 'new'", "new"},
    };
    make("../folder/", "");
    make("../file", "");
    make_link("folder", "../link");
    make_link("project/file", "../file-link");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUILDER struct policy_builder *builder = tree_builder(state);
        AUTO_FREE char *text = text_format("{'filesystem': {%s}}", cases[i][0]);
        add_settings(builder, text);
        assert_int_equal(policy_add_builtins(builder, NULL, NULL), 0);
        AUTO_POLICY struct policy *policy = compiled(builder);
        const struct rule *rule = policy_dynamic_read_rule(policy);
        if (strcmp(rule ? rule->text : "none", cases[i][1] ?: "none") != 0)
            fail_msg("%s gave %s", text, rule ? rule->text : "none");
    }
}

static void test_where_entries_may_be_made(void **state)
{
    const struct tree *tree = *state;
    AUTO_POLICY struct policy *folder = FILES("'allowWrite': '.'");
    AUTO_POLICY struct policy *missing = FILES("'allowWrite': '~/missing/deep'");
    AUTO_POLICY struct policy *denied = FILES("'allowWrite': '~', 'denyWrite': '.'");
    assert_true(policy_may_create_in(folder, tree->cwd));
    assert_false(policy_may_create_in(folder, tree->home));
    assert_true(policy_may_create_in(missing, tree->home));
    assert_false(policy_may_create_in(missing, "/"));
    assert_false(policy_may_create_in(denied, tree->cwd));
}

static void test_the_settings_file_is_denied_under_both_names(void **state)
{
    make("real.json", "{\"filesystem\": {\"allowWrite\": \".\"}}");
    make_link("real.json", "link.json");
    AUTO_BUILDER struct policy_builder *builder = tree_builder(state);
    assert_int_equal(policy_add_settings_file(builder, "link.json"), 0);
    assert_int_equal(policy_add_settings_file(builder, "absent.json"), -ENOENT);
    assert_contains(policy_builder_error(builder), "absent.json: cannot read");
    assert_int_equal(policy_add_settings_file(builder, "."), -EISDIR);
    assert_int_equal(policy_add_settings_file(builder, "/dev/zero"), -EINVAL);
    AUTO_POLICY struct policy *policy = compiled(builder);
    assert_allowed(policy, WRITE, "other.json");
    assert_denied(policy, WRITE, "real.json");
    assert_denied(policy, DELETE, "link.json");
}

static void test_the_default_profile(void **state)
{
    (void)state;
    static const char *const folders[] = {CWD, HOME, "/nonexistent", "/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        AUTO_BUILDER struct policy_builder *builder = policy_builder_new(folders[i], HOME);
        assert_int_equal(policy_add_default_profile(builder), 0);
        assert_int_equal(policy_add_builtins(builder, HOME "/.config/stile", NULL), 0);
        AUTO_POLICY struct policy *policy = compiled(builder);
        assert_int_equal(policy_check_path(policy, ACCESS_WRITE, CWD "/file").allow, i == 0);
        assert_int_equal(policy_builder_warning(builder, 0) == NULL, i == 0);
        assert_denied(policy, READ, "~/.ssh/id_ed25519");
        assert_allowed(policy, READ, "~/.gitconfig");
        assert_int_equal(check(policy, ACCESS_WRITE, "/var/tmp/x").rule->kind, RULE_SCRATCH);
        assert_denied(policy, MKDIR, "/dev/pts");
        assert_null(policy_dynamic_read_rule(policy));
    }
}

/* Makes the working directory a linked worktree of the git directory ~/NAME. */
static void make_worktree(void **state, const char *name)
{
    const struct tree *tree = *state;
    AUTO_FREE char *back = text_format("%s/.git\n", tree->cwd);
    const char *const files[][2] = {
        {"HEAD", "ref: refs/heads/main\n"},
        {"config", ""},
        {"objects/", ""},
        {"refs/", ""},
        {"worktrees/w/gitdir", back},
        {"worktrees/w/commondir", "../..\n"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = text_format("../%s/%s", name, files[i][0]);
        make(path, files[i][1]);
    }
    AUTO_FREE char *pointer = text_format("gitdir: %s/%s/worktrees/w\n", tree->home, name);
    make(".git", pointer);
}

static bool worktree_allows(void **state, const char *keys, enum access access, const char *path)
{
    AUTO_BUILDER struct policy_builder *builder = tree_builder(state);
    AUTO_FREE char *text = text_format("{'filesystem': {%s}}", keys);
    add_settings(builder, text);
    assert_int_equal(policy_add_builtins(builder, NULL, NULL), 0);
    AUTO_POLICY struct policy *policy = compiled(builder);
    return check(policy, access, path).allow;
}

#define SHARED_IS_WRITABLE(keys) worktree_allows(state, keys, ACCESS_WRITE, "~/main/.git/objects/x")

static void test_a_writable_worktree_brings_its_git_directory(void **state)
{
    make_worktree(state, "main/.git");
    assert_true(SHARED_IS_WRITABLE("'allowWrite': '.'"));
    assert_false(worktree_allows(state, "'allowWrite': '.'", ACCESS_WRITE, "~/main/file"));
    assert_false(SHARED_IS_WRITABLE(""));
    assert_false(SHARED_IS_WRITABLE("'allowWrite': 'out'"));
    assert_false(SHARED_IS_WRITABLE("'allowWrite': '.', 'denyWrite': '.'"));
    assert_false(SHARED_IS_WRITABLE("'allowWrite': '.', 'denyWrite': '~/main'"));
    assert_true(worktree_allows(state, "'allowWrite': '.', 'denyRead': '~'", ACCESS_READ,
                                "~/main/.git/HEAD"));
    assert_false(worktree_allows(state, "'allowWrite': '.', 'denyRead': '~/main/.git'", ACCESS_READ,
                                 "~/main/.git/HEAD"));
    make(".git", "gitdir: ../main/.git/worktrees/w\r\n");
    make("../main/.git/worktrees/w/gitdir", "../../../../project/.git\n");
    assert_true(SHARED_IS_WRITABLE("'allowWrite': '.'"));
}

static void test_a_pointer_that_nothing_vouches_for_grants_nothing(void **state)
{
    make_link("project", "../alias");
    static const char *const forgeries[][2] = {
        {"../main/.git/worktrees/w/gitdir", "/elsewhere/.git\n"},
        {"../main/.git/worktrees/w/gitdir", "../../../../alias/.git\n"},
        {"../main/.git/worktrees/w/commondir", "../../..\n"},
        {".git", "gitdir: ../main/.git\n"},
        {".git", "gitdir: fake/worktrees/w\n"},
        {".git", ""},
    };
    make("fake/worktrees/w/gitdir", "../../../.git\n");
    make("fake/worktrees/w/commondir", "../../../../main/.git\n");
    for (size_t i = 0; i < COUNT_OF(forgeries); i++) {
        make_worktree(state, "main/.git");
        make(forgeries[i][0], forgeries[i][1]);
        assert_false(SHARED_IS_WRITABLE("'allowWrite': '.'"));
    }
    make_worktree(state, "main/.git");
    assert_false(SHARED_IS_WRITABLE("'allowWrite': ['.', '~/main/.git/worktrees']"));
    make_worktree(state, "Downloads");
    assert_false(worktree_allows(state, "'allowWrite': '.'", ACCESS_WRITE, "~/Downloads/x"));
    assert_int_equal(unlink(".git"), 0);
    assert_int_equal(mkfifo(".git", 0600), 0);
    assert_false(SHARED_IS_WRITABLE("'allowWrite': '.'"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        tree_test(test_a_rule_also_covers_where_its_links_lead),
        tree_test(test_dots_after_a_link_climb_from_its_target),
        tree_test(test_home_is_resolved),
        tree_test(test_which_rule_makes_reads_dynamic),
        tree_test(test_where_entries_may_be_made),
        tree_test(test_the_settings_file_is_denied_under_both_names),
        cmocka_unit_test(test_the_default_profile),
        tree_test(test_a_writable_worktree_brings_its_git_directory),
        tree_test(test_a_pointer_that_nothing_vouches_for_grants_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
