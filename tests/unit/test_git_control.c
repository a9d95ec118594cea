/* What may be added to git's control files. */
#include "policy/git/control.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static void assert_offence(enum git_file file, const char *old_text, const char *new_text,
                           const char *expected)
{
    AUTO_BUFFER struct buffer before = {0};
    AUTO_BUFFER struct buffer after = {0};
    AUTO_BUFFER struct buffer offence = {0};
    buffer_add(&before, old_text);
    buffer_add(&after, new_text);
    bool passes = git_review_passes(&(struct git_review){file, &before, &after}, &offence);
    if (passes != !*expected)
        fail_msg("wrong verdict for %s", new_text);
    assert_string_equal(buffer_text(&offence), expected);
}

static void everyday_settings_pass(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",
        "[core]\nrepositoryformatversion=1\nfileMode\nfsmonitor=false",
        "[remote \"a.b\"]url=https://h.test/x.git\nfetch=+refs/*:refs/*",
        "[remote \"o\"]url=git@h.test:a/b.git\npushurl=ssh://git@[::1]:22/x",
        "[remote \"o\"]url=../my repo (old)",
        "[branch \"a/b\"]remote=.\nmerge=refs/heads/a\nmergeoptions=--no-ff --log",
        "[submodule \"lib\"]update=rebase",
        "[url \"git@h.test:\"]insteadOf=https://h.test/",
        "[alias]co=checkout",
        "[filter \"lfs\"]clean=git-lfs clean -- %f\nprocess=git-lfs filter-process --skip",
        "[pager]branch=false\n[commit]template=.message\n[maintenance \"gc\"]enabled=false",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_offence(GIT_FILE_CONFIG, "", texts[i], "");
}

static void settings_that_run_something_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[Core]FSMonitor=./x", "core.fsmonitor"},
        {"[core]fsmonitor", "core.fsmonitor"},
        {"[core]worktree=/", "core.worktree"},
        {"[include]path=x", "include.path"},
        {"[hook \"h\"]command=x", "hook.h.command"},
        {"[hook \"h\"]event=pre-commit", "hook.h.event"},
        {"[alias \"st\"]command=!x", "alias.st.command"},
        {"[submodule \"s\"]gitdir=x", "submodule.s.gitdir"},
        {"[extensions]refstorage=files://x", "extensions.refstorage"},
        {"[gc]recentobjectshook=x", "gc.recentobjectshook"},
        {"[pager]log=x", "pager.log"},
        {"[alias]st=!x", "alias.st"},
        {"[alias]st=rebase -x x", "alias.st"},
        {"[remote.o]uploadpack=x", "remote.o.uploadpack"},
        {"[remote \"o\"]vcs=x", "remote.o.vcs"},
        {"[remote \"o\"]url=ext::x", "remote.o.url"},
        {"[remote \"o\"]url=x://h/", "remote.o.url"},
        {"[remote \"o\"]url=ssh://-oProxyCommand=x/", "remote.o.url"},
        {"[remote \"o\"]url=ssh://`x`h/", "remote.o.url"},
        {"[remote \"o\"]url=$(x)h:y", "remote.o.url"},
        {"[remote \"ext::x\"]promisor=true", "remote.ext::x.promisor"},
        {"[branch \"b\"]remote=ext::x", "branch.b.remote"},
        {"[branch \"b\"]mergeoptions=-s x", "branch.b.mergeoptions"},
        {"[url \"ex\"]insteadof=a", "url.ex.insteadof"},
        {"[submodule \"s\"]update=!x", "submodule.s.update"},
        {"[filter \"user\"]clean=x", "filter.user.clean"},
        {"[filter \"lfs\"]clean=git-lfs clean -- %f & x", "filter.lfs.clean"},
        {"[filter \"x\"]clean=git-lfs clean -- %f", "filter.x.clean"},
        {"[commit]template=%(prefix)/../x", "commit.template"},
        {"[user \"x\"]name=x", "user.x.name"},
        {"name=x", "name"},
        {"[user]name=a\\\\\n[core]pager=x", "core.pager"},
        {"[user", "a line that git cannot read"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_offence(GIT_FILE_CONFIG, "", cases[i][0], cases[i][1]);
}

static void what_was_there_may_stay_but_not_change(void **state)
{
    (void)state;
    const char *before = "[core]editor=vi\n[broken";
    assert_offence(GIT_FILE_CONFIG, before, "[user]name=a\n[core]\neditor = \"vi\"", "");
    assert_offence(GIT_FILE_CONFIG, before, "", "");
    assert_offence(GIT_FILE_CONFIG, before, "[core]editor=vim", "core.editor");
    assert_offence(GIT_FILE_CONFIG, before, "[core]pager=vi", "core.pager");
}

static void steps_and_strategies_run_nothing_new(void **state)
{
    (void)state;
    assert_offence(GIT_FILE_TODO, "", "pick 1 exec x\n# x, exec <command>\n", "");
    assert_offence(GIT_FILE_TODO, "", "pick 1\n \tx\t./y\n", " \tx\t./y");
    assert_offence(GIT_FILE_TODO, "pick 1\nexec make\n", "exec make\n", "");
    assert_offence(GIT_FILE_TODO, "exec make\n", "exec make x", "exec make x");
    assert_offence(GIT_FILE_STRATEGY, "", "ort\n", "");
    assert_offence(GIT_FILE_STRATEGY, "", "x/y\n", "x/y");
    assert_offence(GIT_FILE_OPTIONS, "", "[options]signoff=true\nstrategy=ours", "");
    assert_offence(GIT_FILE_OPTIONS, "", "[options]strategy=x", "options.strategy");
    assert_offence(GIT_FILE_APPLY, "", " '--whitespace=fix' '-p1' '--no-reject'\n", "");
    assert_offence(GIT_FILE_APPLY, "", " '-p1' '--bu' 'x'\n", "--bu");
}

static void hostile_files_are_refused(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer offence = {0};
    struct git_review review = {GIT_FILE_TODO, &(struct buffer){0}, &text};
    buffer_append(&text, "\0\nexec x", 8);
    assert_false(git_review_passes(&review, &offence));

    buffer_truncate(&text, 0);
    buffer_format(&text, "[branch \"%0*d\"]", 1 << 20, 0);
    for (int i = 0; i < 31; i++)
        buffer_add(&text, "merge\n");
    review.file = GIT_FILE_CONFIG;
    assert_true(git_review_passes(&review, &offence));
    buffer_add(&text, "merge\n");
    assert_false(git_review_passes(&review, &offence));
    assert_non_null(strstr(buffer_text(&offence), "cap of 32 MiB"));
}

static void a_pointer_loses_only_its_line_ends(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, "gitdir: ../a b \r\n\n");
    AUTO_FREE char *path = git_pointer_text(&text, "gitdir: ");
    assert_string_equal(path, "../a b ");
    buffer_truncate(&text, strlen("gitdir: "));
    assert_null(git_pointer_text(&text, "gitdir: "));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(everyday_settings_pass),
        cmocka_unit_test(settings_that_run_something_are_named),
        cmocka_unit_test(what_was_there_may_stay_but_not_change),
        cmocka_unit_test(steps_and_strategies_run_nothing_new),
        cmocka_unit_test(hostile_files_are_refused),
        cmocka_unit_test(a_pointer_loses_only_its_line_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
