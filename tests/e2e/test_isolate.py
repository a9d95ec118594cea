"""--isolate: runs of one user see nothing of each other, or of that user's files."""

import os
import shutil
from pathlib import Path

import pytest

from harness import absent

PROGRAM = "#!/bin/sh\necho ran\n"


@pytest.fixture(autouse=True)
def isolated(box):
    box.settings = None
    box.flags = [*box.flags, "--isolate"]


@pytest.fixture
def name():
    """A name for entries of the shared temporary folders."""
    return f"stile-test-{os.urandom(6).hex()}"


def on_path(box, *folders):
    return {"PATH": ":".join([*map(str, folders), box.env["PATH"]])}


def test_a_job_sees_nothing_of_another(box, name):
    other = box.mkdir("../other")
    places = [other, f"/tmp/{name}", f"/var/tmp/{name}", f"/dev/shm/{name}"]
    job = box.start_script(f"""for d in {' '.join(map(str, places))} $TMPDIR $HOME; do
            mkdir -p $d; echo x >$d/f; cp /bin/true $d/p; cat $d/f >/dev/null; ls $d >/dev/null
        done; echo $$ $TMPDIR $HOME; read -r; cat /tmp/{name}/f""", cwd=other)
    pid, *private = job.readline().split()
    lines = [line for d in places + private
             for line in (f"cat {d}/f", f"ls {d}/", f"{d}/p", f"rm {d}/f", f"ln {d}/f f")]
    lines += [f"cat /proc/{pid}/{file}" for file in ("cmdline", "environ", "status", "cwd/f")]
    lines += [f"ls /proc/{pid}/fd", f"readlink /proc/{pid}/cwd", f"kill {pid}", "ls /tmp"]
    box.outside(f"cat /tmp/{name}/f /proc/{pid}/cmdline; {other}/p")
    box.inside("cat /proc/self/cmdline /proc/$$/status /proc/meminfo; ls /\n"
               + "\n".join(f"no '{line}'" for line in lines))
    job.send("\n")
    assert job.readline().strip() == "x"
    job.wait()
    assert absent(*map(Path, places[1:] + private)) and (other / "f").exists()


def test_a_file_that_an_earlier_run_left_in_tmp_is_not_the_jobs(box, name):
    box.stile("run", "-c", f"echo x >/tmp/{name}")
    try:
        result = box.refused(f"cat /tmp/{name}", f"echo y >/tmp/{name}")
        assert f"--allow-read /tmp/{name}" in result.summary
        result = box.run("cat", f"/tmp/{name}", flags=["--allow-read", f"/tmp/{name}"])
        assert result.stdout == "x\n"
    finally:
        os.unlink(f"/tmp/{name}")


def test_a_job_puts_no_symlink_directly_in_a_shared_folder(box, name):
    result = box.inside(f"""mkdir /tmp/{name}; cd /tmp/{name}; echo x >f; ln -s f link; cat link
        no 'ln -s f /tmp/{name}.1'; no 'mv link /tmp/{name}.2'; no 'ln -P link /tmp/{name}.3'
        no 'ln -s f /dev/shm/{name}'; no 'ls -d /tmp/{name}.1'; test -L link""")
    assert result.stdout == "x\n" and "other jobs would follow a symlink" in result.summary


def test_a_job_does_not_follow_the_symlinks_of_another(box, name):
    mine = box.write("mine", "kept")
    job = box.start_script(f"""mkdir /tmp/{name}; ln -s {mine} /tmp/{name}/out
        ln -s {mine.parent} /tmp/{name}/dir; echo; read -r""", cwd=box.mkdir("../other"))
    job.readline()
    result = box.refused(f"cat /tmp/{name}/out", f"echo x >/tmp/{name}/out",
                         f"rm /tmp/{name}/dir/mine")
    assert mine.read_text() == "kept" and "--allow-read" in result.summary
    box.stile("explain", "--isolate", "read", f"/tmp/{name}/out", status=1)
    granted = box.run("cat", f"/tmp/{name}/out", flags=["--allow-read", f"/tmp/{name}"])
    assert granted.stdout == "kept"
    job.send("\n")
    job.wait()


def test_a_deleted_file_of_another_is_not_the_jobs_under_the_same_path(box, name):
    folder = Path("/tmp", name)
    box.outside(f"mkdir {folder}; echo secret >{folder}/f; ln {folder}/f {folder}.kept")
    job = box.start("python3", "-c", """if True:
        import ctypes, os, sys
        folder = sys.argv[1]
        held = os.open(f"{folder}/f", os.O_PATH)
        print(flush=True); sys.stdin.readline()
        os.mkdir(folder)
        own = os.open(f"{folder}/f", os.O_RDWR | os.O_CREAT)
        os.write(own, b"own"); os.unlink(f"{folder}/f"); os.fchmod(own, 0o600)
        for fd in own, held:
            try:
                print(open(f"/proc/self/fd/{fd}").read().strip(), end=" ")
            except PermissionError:
                print("refused", end=" ")
        print(ctypes.CDLL(None).linkat(held, b"", -100, f"{folder}/g".encode(), 0x1000))""",
                    str(folder))
    try:
        job.readline()
        shutil.rmtree(folder)
        job.send("\n")
        assert job.readline().split() == ["own", "refused", "-1"]
        job.wait()
    finally:
        os.unlink(f"{folder}.kept")


@pytest.mark.parametrize("make", ["cp /bin/true $p", "cat /bin/true >$p; chmod +x $p"])
def test_a_program_in_tmp_gets_advice_if_the_job_fails(box, name, make):
    script = f"p=/tmp/{name}; {make}"
    advice = f"tried to run /tmp/{name}: "
    assert advice in box.run("sh", "-c", f"{script}; $p", status=126).stderr
    assert advice not in box.run("sh", "-c", f"{script}; cp $p $TMPDIR/p; $TMPDIR/p").stderr


@pytest.mark.parametrize("flags", [[], ["--session", "s"]])
def test_stiles_own_processes_do_not_show_the_drivers_environment(box, flags):
    script = """echo $PPID; read -r pids; grep -c STILE_RUN /proc/$$/environ
        for p in $pids; do
            for f in environ task/$p/environ cmdline mem maps; do head -c 1 /proc/$p/$f; done
        done 2>&1 | grep -vc 'Permission denied'"""
    try:
        job = box.start("bash", "-c", f"{script} || true", flags=flags)
        pids = [int(job.readline())]
        while len(pids) < (4 if flags else 2):  # a session adds its starter and a leader
            stat = Path(f"/proc/{pids[-1]}/stat").read_text()
            pids.append(int(stat.rpartition(")")[2].split()[1]))
        job.send(" ".join(map(str, pids)) + "\n")
        assert [job.readline().strip(), job.readline().strip()] == ["1", "0"]
        job.wait()
    finally:
        box.stile("session", "end", "s", status=None)


def test_two_jobs_use_the_same_names_for_semaphores_and_shared_memory(box, name):
    code = """if True:
        import os, sys, _multiprocessing as m, _posixshmem as s
        name, mine = sys.argv[1:]
        m.SemLock(1, int(mine), 9, name, False)
        os.write(s.shm_open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL), mine.encode())
        print(flush=True); sys.stdin.readline()
        print(m.SemLock._rebuild(0, 1, 9, name)._get_value(),
              os.read(s.shm_open(name, os.O_RDONLY), 9).decode(), flush=True)
        s.shm_unlink(name); m.sem_unlink(name)"""
    first = box.start("python3", "-c", code, f"/{name}", "1")
    first.readline()
    assert box.python(code, f"/{name}", "2").stdout == "\n2 2\n"
    first.send("\n")
    assert first.readline().strip() == "1 1"
    first.wait()


def test_the_home_is_private_and_the_real_one_needs_a_grant(box):
    notes = box.write("~/notes", "x")
    result = box.inside(f"""echo y >~/notes; cat ~/notes; no 'cat {notes}'; no 'ls {box.home}'
        no 'printenv SECRET'""", env={"SECRET": "1"})
    assert result.stdout == "y\n" and f"--allow-read {notes}" in result.summary
    assert box.run("cat", notes, flags=["--allow-read", notes]).stdout == "x"
    box.inside("test ! -e ~/notes")


def test_a_presets_cache_ends_with_the_job(box):
    box.inside('mkdir -p "$PIP_CACHE_DIR"; [[ $PIP_CACHE_DIR = ~/* ]]', flags=["--preset", "pip"])
    assert absent(box.path("~/.cache/stile"))


@pytest.mark.parametrize("entry, program, needs, hidden", [
    ("~/.nvm/v/bin", "~/.nvm/v/bin/tool", "~/.nvm/v/lib/a", "~/.nvm/v/answers"),
    ("~/.pyenv/shims", "~/.pyenv/shims/tool", "~/.pyenv/versions/3/lib/a", "~/notes"),
    ("~/.local/bin", "~/.local/bin/tool", "~/.local/lib/a", "~/.local/share/a"),
    ("~/bin", "~/bin/tool", "~/bin/a", "~/lib/a"),
    ("~/p/node_modules/.bin", "~/p/node_modules/t/tool", "~/p/node_modules/u/a", "~/p/a"),
    ("~/venv/bin", "~/python/bin/tool", "~/python/lib/a", "~/python/a")])
def test_a_toolchain_on_the_path_works(box, entry, program, needs, hidden):
    box.write(program, f"#!/bin/sh\ncat {box.write(needs, 'lib')}\n", 0o755)
    if not program.startswith(entry):
        (box.mkdir(entry) / "tool").symlink_to(box.path(program))
    script = f"tool; no 'cat {box.write(hidden, 'x')}'"
    assert box.inside(script, env=on_path(box, box.path(entry))).stdout == "lib"


def test_a_wide_or_planted_path_entry_opens_nothing(box):
    files = [box.write(name, PROGRAM, 0o755) for name in ("~/f", "../f", "../other/bin/f")]
    box.inside("ln -s ../other/bin planted; mkdir bin; ln -s ../../other/bin/f bin/f")
    path = on_path(box, ".", "", "..", "~", "/", "/tmp", box.home, box.top, box.path("planted"),
                   box.path("bin"))
    box.inside("\n".join(f"no 'cat {file}'; no {file}" for file in files), env=path)


def test_a_system_folder_that_holds_private_files_is_not_opened(box):
    def opened(state):
        listed = box.stile("policy", "--isolate", env={"XDG_STATE_HOME": state}).stdout
        return {line.split()[0] for line in listed.splitlines() if line.endswith(" --isolate")}

    assert {"/usr", "/etc"} <= opened(str(box.home))
    assert "/etc" not in opened("/etc/state")
    assert opened("/usr/share/state") & {"/usr", "/usr/share", "/usr/lib"} == {"/usr/lib"}


def test_a_deny_still_covers_the_system_and_the_path(box):
    tool = box.write("~/tools/bin/tool", PROGRAM, 0o755)
    path = on_path(box, tool.parent)
    box.inside("tool; cat /etc/passwd", env=path)
    box.inside(f"no {tool}; no 'cat {tool}'; no 'cat /etc/passwd'", env=path,
               flags=["--deny-read", "~", "--deny-read", "/etc/passwd"])


@pytest.mark.parametrize("tool, script", [
    ("python3", "python3 -c 'import multiprocessing as m; assert m.Pool(2).map(abs, [-1]) == [1]'"),
    ("cat", "no 'cat /proc/1/stat'; cat /proc/$$/stat"),
    ("gcc", "echo 'int main(void) { return 0; }' >a.c; gcc -o $TMPDIR/a a.c; $TMPDIR/a"),
    ("git", "git config --global user.name a; git init -q; git commit -q --allow-empty -m a")])
def test_everyday_tools_meet_no_refusal(box, tool, script):
    assert shutil.which(tool)
    assert box.inside(script, flags=["--env", "EMAIL=a@example.com"]).summary == ""


def test_explain_and_replay_agree_with_the_run(box):
    notes = box.write("~/notes", "x")
    box.inside(f"no 'cat {notes}'; no 'cat /proc/1/cmdline'", audit=True)
    assert box.audit(op="read", verdict="deny", path=notes)
    assert "--isolate" in box.stile("explain", "--isolate", "read", notes, status=1).stdout
    box.stile("explain", "--isolate", "read", "/etc/passwd")
    assert str(notes) not in box.stile("replay", "--isolate", box.log).stdout
    assert str(notes) in box.stile("replay", box.log, status=None).stdout


def test_a_session_has_one_home_and_takes_grants(box):
    notes = box.write("~/notes", "x")
    box.flags = [*box.flags, "--session", "s"]
    try:
        box.inside(f"echo y >~/f; no 'cat {notes}'")
        box.stile("allow", "--session", "s", "read", notes)
        assert box.inside(f"cat ~/f {notes}").stdout == "y\nx"
    finally:
        box.stile("session", "end", "s", status=None)


def test_settings_that_open_every_file_are_refused(box):
    box.flags.remove("--isolate")
    box.settings = {"isolate": True, "filesystem": {"disabled": True}}
    assert "cannot be isolated" in box.run("true", status=125).stderr


def test_a_grant_of_all_of_tmp_is_warned_of(box):
    assert "all of /tmp is granted" in box.run("true", cwd="/tmp").stderr
