/* Shell lines against Claude Code's Bash rules, excludedCommands and the check on removals. */
#include "policy/base/buffer.h"
#include "tools/claude/command_rules.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct claude_rule denied[] = {{"curl *"}, {"git push:*"}, {"npm * --global"}, {"halt"}};
static struct claude_rule asked[] = {{"git commit *"}};
static struct claude_rule excluded[] = {{"docker *"}, {"make"}};
static const struct claude_modes modes = {
    .denied = {denied, COUNT_OF(denied)},
    .asked = {asked, COUNT_OF(asked)},
    .excluded = {excluded, COUNT_OF(excluded)},
};

static const char *outcome(const char *line)
{
    const struct shell_context context = {"/none/me/p/sub", "/none/me/p", "/none/me"};
    struct shell_review review = command_rules_review(&modes, &context, line);
    if (review.denied_by || review.asked_by)
        return review.denied_by ? "deny" : "ask";
    if (review.removes_critical || review.is_doubtful)
        return review.removes_critical ? "critical" : "doubt";
    return command_rules_exclude(&modes, line) ? "excluded" : "plain";
}

static void expect_all(const char *wanted, const char *const *lines)
{
    for (; *lines; lines++) {
        if (strcmp(outcome(*lines), wanted) != 0)
            fail_msg("%s, not %s: %.200s", outcome(*lines), wanted, *lines);
    }
}

#define EXPECT(wanted, ...) expect_all(wanted, (const char *[]){__VA_ARGS__, NULL})

static void rules_hold_wherever_the_command_stands(void **state)
{
    (void)state;
    EXPECT("deny", "curl", "curl x", "git  push origin", "npm i x --global", "halt", "a; curl x",
           "a && b | curl x &", "a\ncurl x", "(curl x)", "{ curl x; }", "echo $(curl x)",
           "echo \"`curl x`\"", "cat <(curl x)", "echo ${a:-$(curl x)}", "echo $((1 + $(curl x)))",
           "A=1 curl x", "'cu'r\\l x", "/usr/bin/curl x", "timeout 5 env A=1 nice -n 3 curl x",
           "bash -lc 'curl x'", "eval curl x", "if a; then curl x; fi", "for x do curl x; done",
           "if [[ a ]] then curl x; fi", "f() { curl x; }", "function f { curl x; }", "2>f curl x",
           "cat <<E\n$(curl x)\nE", "cat <<E\nE\ncurl x", "echo $((1<<2))\ncurl x\n2", "cu\\\nrl x",
           "echo a#b; curl x", "git commit -m x; curl x", "! curl x");
    EXPECT("ask", "git commit -m 'a; curl x'", "make && git commit");
}

static void text_is_not_a_command(void **state)
{
    (void)state;
    EXPECT("plain", "", "curlew", "git pushy", "halt now", "echo curl x", "echo 'a; curl x'",
           "echo \"a; curl x\"", "a # ; curl x", "cat <<'E'\n$(curl x)\nE", "cat <<E\ncurl x\nE",
           "echo \"$(cat <<'E'\nit's (a) b\nE\n)\"", "ls $HOME/*.c 2>&1 | head", "[ -f a ] && b",
           "git log $RANGE", "for f in *.o; do rm \"$f\"; done", "echo '$(curl x)' \\`");
}

static void what_cannot_be_followed_is_doubtful(void **state)
{
    (void)state;
    EXPECT("doubt", "$X x", "git $VERB", "cur? x", "{curl,x}", "$'\\x63url' x", "echo 'a",
           "echo $(a", "a)", "cat <<E\nx", "case a in a) b;; esac", "a[1<<2]=x\ncurl x\n2]=x",
           "echo ${ a; }", "sudo -u me curl x", "command -v curl", "rm -rf \"$DIR\"/", "rm $ARGS",
           "cd $DIR && rm -r a", "sh -c \"$LINE\"");
}

static void removals_of_critical_paths_are_found(void **state)
{
    (void)state;
    EXPECT("critical", "rm -rf /", "rm -rf /*", "rm -rf /usr", "rm -rf ~", "rm -rf ~/", "rm -r ~/*",
           "rm -rf \"$HOME\"", "rm -rf ${HOME}/.", "rmdir ..", "rm -rf ../..", "rm -rf -- ../../p",
           "rm -rf ../*", "rm -rf ../*/", "rm -rf ~/p*", "cd .. && rm -rf .", "cd; rm -rf p",
           "cd a; rm -rf ..", "a || cd a && rm -rf ..", "sudo /bin/rm -rf a /none//me/",
           "sh -c 'rm -rf ~'", "rm -rf $PWD/..");
    EXPECT("plain", "rm -rf build", "rm -rf .", "rm -rf *", "rm -rf ../build ~/.cache/a", "rm '~'",
           "rm -rf /tmp/a", "cd a && rm -rf ..", "echo rm -rf /", "rm -f ../*.o");
}

static void exclusion_takes_the_whole_line(void **state)
{
    (void)state;
    EXPECT("excluded", "docker", "docker ps", "make", "make && docker run -v $PWD:/a 'b;c'",
           "docker ps | docker rm", "docker ps 2>&1", "docker ps >&2 && make <&0");
    EXPECT("plain", "make all", "dockerd", "docker ps; id", "docker ps | cat", "docker ps >f",
           "docker ps >&f", "docker ps >&1f", "docker ps 2>&1>f", "docker ps >&1$X", "docker $(id)",
           "docker \"`id`\"", "(docker ps)", "docker ps &", "docker ${a@P}", "PATH=. docker ps",
           "./docker ps", "'docker /../a'", "env docker ps", "docker ps\nid", "docker <(make)");
}

static void expect_limit(const char *opener, const char *closer, size_t most)
{
    for (size_t count = most; count <= most + 1; count++) {
        AUTO_BUFFER struct buffer text = {0};
        AUTO_SHELL_LINE struct shell_line line = {0};
        for (size_t i = 0; i < 2 * count; i++)
            buffer_add(&text, i < count ? opener : closer);
        assert_int_equal(shell_read(text.data, &line), count == most ? 0 : -EINVAL);
    }
}

static void the_reader_has_limits(void **state)
{
    (void)state;
    expect_limit("( ", " )", SHELL_MAX_DEPTH - 1);
    expect_limit("a ", "", SHELL_MAX_WORDS);
    expect_limit("<<E ", "\nE", SHELL_MAX_DOCUMENTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_hold_wherever_the_command_stands),
        cmocka_unit_test(text_is_not_a_command),
        cmocka_unit_test(what_cannot_be_followed_is_doubtful),
        cmocka_unit_test(removals_of_critical_paths_are_found),
        cmocka_unit_test(exclusion_takes_the_whole_line),
        cmocka_unit_test(the_reader_has_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
