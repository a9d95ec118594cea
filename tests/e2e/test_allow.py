"""stile allow, questions about writes, and what a long session must not let go stale."""

import os

import pytest
from harness import Terminal, absent

PROMPT = "then Enter: "
OBEY = 'while read -r line; do bash -c "$line" </dev/null && echo yes || echo no; done'


class Day:
    """A session with one command that stays, as a wrapped agent does."""

    def __init__(self, box):
        self.box = box
        self.words = None
        self.agent = None

    def start(self, *flags):
        self.words = self.box.sandbox("--session", "day", *flags)
        self.agent = self.box.spawn(*self.words, "-c", OBEY)
        assert self.can("true")
        return self

    def can(self, line):
        self.agent.send(f"({line}) >/dev/null 2>&1\n")
        return self.agent.readline().strip() == "yes"

    def run(self, line, **options):
        return self.box.execute(*self.words, "-c", line, **options)

    def allow(self, what, target, status=0, **options):
        if what != "connect" and target.startswith("~"):
            target = self.box.path(target)
        return self.box.stile("allow", "--session", "day", what, target, status=status,
                              **options).stderr

    def asking(self, script):
        return Terminal(self.box, *self.words, "--ask", "-c", script)


@pytest.fixture
def day(box):
    yield Day(box)
    box.stile("session", "end", "day", status=None)


def answer(terminal, text):
    question = terminal.expect(PROMPT)
    terminal.type(text + "\r")
    return question


def test_a_write_is_granted_to_a_running_command_until_the_end(box, day):
    box.mkdir("~/notes")
    day.start()
    assert not day.can("touch ~/notes/a")
    assert str(box.path("~/notes")) in day.allow("write", "../notes")
    assert day.can("touch ~/notes/a && mv ~/notes/a ~/notes/b")
    assert "only in a new session" in day.allow("write", "~/new/deep")
    day.run("mkdir -p ~/new/deep && echo 1 >~/new/deep/a && cat ~/new/deep/a && ! touch ~/new/a")
    assert not day.can("touch ~/c") and not day.can("touch ~/notes/.bashrc")
    assert not day.can("rm -r ~/new/deep && ln -s .. ~/new/deep")
    box.stile("session", "end", "day")
    day.run("! touch ~/notes/c")
    assert os.listdir(box.path("~/notes")) == ["b"] and absent(box.path("~/c"))


def test_a_read_is_granted_to_a_running_command(box, day):
    box.settings = None
    for name in "~/.ssh/config", "~/.ssh/id_ed25519", "~/private/a", "~/private/b":
        box.write(name, "text")
    os.link(box.path("~/private/a"), box.path("~/private/c"))
    os.link(box.path("~/private/b"), box.path("alias"))
    box.write("~/.netrc", "text")
    day.start("--deny-read", "~/private")
    for name in "~/.netrc", "~/private/b":
        assert not day.can(f"cat {name}")
        day.allow("read", name)
        assert day.can(f"grep text {name}")
    assert not day.can("cat ~/.ssh/id_ed25519") and not day.can("cat ~/private/a")
    assert not day.can("echo >>~/.netrc")


def test_a_host_is_granted_to_a_running_command(box, net, day):
    box.networking(deniedDomains=["no.allowed.test"])
    day.start()
    assert not day.can("curl -fs http://allowed.test/ok")
    day.allow("connect", "allowed.test")
    assert day.can("curl -fs http://allowed.test/ok && curl -fs https://allowed.test/ok")
    assert "a deny wins" in day.allow("connect", "no.allowed.test", 1)
    assert not day.can("curl -fs http://other.test/ok") and not net.seen("dns", name="other.test")


def test_a_grant_that_would_not_work_says_why(box, day):
    box.filesystem(denyWrite=["~/kept"], denyRead=["~/private"])
    box.mkdir("~/notes")
    beyond = box.mkdir(box.top / "beyond")
    day.start()
    assert day.can("ln -s ~/notes trap")
    for what, target, reason in [
        ("write", "~/kept/a", 'a deny wins: "~/kept"'),
        ("read", "~/private", 'a deny wins: "~/private"'),
        ("write", "~/.bashrc", "protected name"),
        ("write", "~/project/a", "already allowed"),
        ("write", "~/project/trap", "symlink"),
        ("write", "~/.config/stile/settings.json", "a deny wins"),
        ("write", "/usr/lib/x", "cannot be written, even outside"),
        ("write", str(beyond), "confined itself"),
        ("connect", "https://a.test/x", "not a host"),
    ]:
        assert reason in day.allow(what, target, 1)
    assert not day.can("touch ~/notes/a") and not day.can("touch ~/kept")
    for words in [], ["write"], ["run", "x"], ["write", ""], ["write", "a", "b"]:
        box.stile("allow", "--session", "day", *words, status=125)
    assert "--session" in box.stile("allow", "write", "a", status=125).stderr
    assert "other" in box.stile("allow", "--session", "other", "write", "a", status=125).stderr


def test_no_run_can_grant(box, day):
    box.mkdir("~/notes")
    box.networking(allowAllUnixSockets=True)
    day.start()
    line = "stile allow --session day write ~/notes"
    assert not day.can(line)
    box.refused(line)
    assert not day.can("touch ~/notes/a")
    box.outside(line)
    assert day.can("touch ~/notes/a")


def test_a_session_asks_about_writes(box, day):
    for name in "~/one", "~/all", "~/none":
        box.mkdir(name)
    day.start()
    script = """echo 1 >~/one/a; echo 2 >>~/one/a; touch ~/all/a ~/all/b
                touch ~/none/a ~/none/b ~/.bashrc; echo x >f; mv f ~/top; echo end"""
    with day.asking(script) as terminal:
        assert f"writing to {box.home}/one/a?" in terminal.expect(PROMPT)
        assert day.can("touch a && mv a b && rm b"), "a lock is held while the question is open"
        assert absent(box.path("~/one/a"))
        terminal.type("o\r")
        answer(terminal, "y")
        assert "all/a" in answer(terminal, "f")
        assert "none/a" in answer(terminal, "n")
        assert "whole folder" not in answer(terminal, "y")
        assert PROMPT not in terminal.expect("end")
        assert terminal.job.wait().status == 0
    assert (box.read("~/one/a"), box.read("~/top")) == ("1\n2\n", "x\n")
    assert sorted(os.listdir(box.path("~/all"))) == ["a", "b"]
    assert absent(box.path("~/none/a"), box.path("~/none/b"), box.path("~/.bashrc"))
    assert day.can("touch ~/one/a") and not day.can("touch ~/one/b")


def test_a_grant_settles_an_open_question(box, day):
    box.mkdir("~/notes")
    with day.start().asking("touch ~/notes/a; echo end $?") as terminal:
        terminal.expect(PROMPT)
        day.allow("write", "~/notes")
        terminal.expect("end 0")


def test_a_yes_follows_no_link_that_was_made_meanwhile(box, day):
    box.mkdir("~/notes")
    box.mkdir("~/elsewhere")
    with day.start().asking("touch ~/notes/a; s=$?; read -r; echo end $s") as terminal:
        terminal.expect(PROMPT)
        box.outside("rmdir ~/notes; ln -s elsewhere ~/notes")
        terminal.type("f\r")
        terminal.expect("now leads to")
        terminal.type("\r")
        terminal.expect("end 1")
    assert absent(box.path("~/elsewhere/a"))


def test_a_call_is_refused_once_nobody_is_left_to_ask(box, day):
    with day.start().asking("echo ready; read -r") as terminal:
        terminal.expect("ready")
        day.agent.send("touch ~/a 2>/dev/null\n")
        terminal.expect(PROMPT)
        terminal.hang_up()
        assert day.agent.readline().strip() == "no"
    assert absent(box.path("~/a"))


def test_an_unclosed_git_file_is_settled_when_its_command_ends(box, day):
    box.repo()
    day.start()
    write = ("python3 -c \"import os; "
             "os.write(os.open('.git/config', os.O_WRONLY | os.O_TRUNC), b'%s')\"")
    day.run(write % r"[user]\nname = Other\n")
    assert box.read(".git/config") == "[user]\nname = Other\n"
    assert "core.pager" in day.run(write % r"[core]\npager = x\n").stderr
    assert box.read(".git/config") == "[user]\nname = Other\n"


def test_a_link_made_between_commands_is_protected(box, day):
    day.start().run("echo 1 >rc")
    box.outside("ln -s project/rc ~/.bashrc")
    day.run("! echo 2 >rc")
    assert box.read("rc") == "1\n"
    box.outside("rm ~/.bashrc")
    day.run("echo 3 >rc")


def test_a_folder_that_reuses_an_inode_is_not_the_sessions(box, day):
    day.start().run("mkdir made made/.vscode")
    box.outside("rm -r made; mkdir other")
    day.run("! mkdir other/.vscode")
    assert absent(box.path("other/.vscode"))


def test_new_hosts_and_name_servers_are_noticed(box, net, day):
    box.networking(allowedDomains=["late.test", "allowed.test"], requireHostMatch=False)
    net.resolv_conf.write_text("nameserver 127.0.0.9\noptions timeout:1 attempts:1\n")
    day.start()
    assert not day.can(f"curl -fs http://{net.OTHER}/ok")
    assert not day.can("getent hosts allowed.test")
    net.reset()
    net.hosts_file.write_text(f"{net.OTHER} late.test\n")
    assert day.can("curl -fs http://late.test/ok") and day.can("curl -fs http://allowed.test/ok")
