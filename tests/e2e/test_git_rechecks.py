"""What the git guard knows of a repository stays true while the run changes it."""

import pytest

from harness import absent

STUB = "#!/bin/sh\nexit 0\ncall_lefthook run pre-commit\n"


@pytest.mark.parametrize("prepare, target", [
    ("ln -s ../../d/stub .git/hooks/pre-commit", "lefthook.yml"),
    ("mkdir h; ln -s ../h d/link; git config core.hooksPath d/link", "h/pre-commit"),
    ("ln -s ../script d/link; ln -s ../../d/link .git/hooks/pre-commit", "script"),
])
def test_closing_a_folder_frees_nothing_that_it_leads_to(box, prepare, target):
    box.repo()
    box.write("d/stub", STUB, 0o755)
    box.outside(prepare)
    box.inside(f"""no 'echo x >{target}'; chmod 0 d; no 'echo x >{target}'
                   chmod 755 d; no 'echo x >{target}'; echo x >other; chmod 0 d""")
    box.inside(f"no 'echo x >{target}'; chmod 755 d; echo y >other")
    assert absent(box.path(target)) and box.read("other") == "y\n"


@pytest.mark.parametrize("prepare, setting, link", [
    ("git config include.path ../shared", "git config -f shared", "t"),
    ("git worktree add -q w", "touch w/x; git config", "w/t"),
])
def test_a_new_setting_holds_at_once_for_all_that_read_it(box, prepare, setting, link):
    box.repo()
    box.write("~/.ssh/id_rsa", "secret\n")
    box.outside(prepare)
    box.inside(f"{setting} commit.template t; no 'ln -s ~/.ssh/id_rsa {link}'; echo x >{link}")
    assert box.read(link) == "x\n"


def test_a_setting_cannot_name_a_link_in_a_closed_folder(box):
    box.repo()
    box.write("~/.ssh/id_rsa", "secret\n")
    box.inside("""mkdir d; ln -s ~/.ssh/id_rsa d/t; chmod 0 d; no 'git config commit.template d/t'
                  chmod 755 d; git config commit.template d/plain""")
    assert "d/t" not in box.read(".git/config")
