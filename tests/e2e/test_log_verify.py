"""`stile log --verify`, and the digests that stile keeps for it."""

import hashlib
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent.parent / "samples"
DIGESTS = "~/.local/state/stile/log-digests"
DIGESTS_MAX = 1000


def verify(box, *words, log=None, status=0, **options):
    result = box.stile("log", "--verify", log or box.log, *words, status=status, **options)
    return result.stderr if status else result.stdout


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_every_kind_of_tampering_is_caught_and_named(box):
    box.inside("touch a b c; no 'touch ~/x'; no 'rmdir .'", audit=True)
    good = box.log.read_bytes()
    lines = good.splitlines(keepends=True)
    assert sha256(good) in verify(box)
    for changed, finding in [
        (good.replace(b'"verdict":"deny"', b'"verdict":"allow"'), "was edited"),
        (good.replace(b'"status":0', b'"status":1'), "was edited"),
        (b"".join(lines[:2] + lines[3:]), "removed before line 3"),
        (b"".join(lines[1:]), "removed before line 1"),
        (b"".join(lines[:-1]), f"cut after record {len(lines) - 1} of {len(lines)}"),
        (good[:-1], "was cut"),
        (b"".join([lines[0], lines[2], lines[1], *lines[3:]]), "reordered"),
        (b"".join(lines[:2] + lines[1:]), "repeated, at line 3"),
        (b"".join([lines[0], b"{}\n", *lines[1:]]), "line 2 was edited or put in"),
        (good + b"\n", "1 bytes were added"),
        (b"", "emptied"),
        (b"\0" * 300_000, "replaced"),
    ]:
        box.log.write_bytes(changed)
        assert finding in verify(box, status=1)
        assert "not the one given" in verify(box, "--digest", sha256(good), status=1)
    box.log.unlink()
    verify(box, status=1)
    box.log.write_bytes(good)
    verify(box)


def test_one_genuine_log_cannot_stand_for_another(box):
    other, link = box.top / "other.jsonl", box.top / "latest"
    box.run("true", audit=True)
    older = box.log.read_bytes()
    box.log.unlink()
    link.symlink_to(box.log)
    box.run("true", flags=["--audit", link])
    box.run("true", flags=["--audit", other])
    assert "took the place of an earlier log" in verify(box)
    verify(box, log=link)

    link.unlink()
    link.symlink_to(other)
    assert f"swapped for the log that stile wrote to {other}" in verify(box, log=link, status=1)
    box.log.write_bytes(older)
    assert "swapped or cut" in verify(box, status=1)
    box.log.unlink()
    box.log.symlink_to(other)
    assert "swapped" in verify(box, status=1)
    copy = shutil.copy(other, box.top / "copy")
    assert f"a copy of the one written to {other}" in verify(box, log=copy, status=1)
    verify(box, log=other)


def test_a_later_run_does_not_launder_an_edited_log(box):
    box.inside("no 'touch ~/x'", audit=True)
    box.run("true", audit=True)
    assert "2 runs" in verify(box)
    box.log.write_bytes(box.log.read_bytes().replace(b"/x", b"/y"))
    for _ in range(2):
        box.run("true", audit=True)
        assert "had been changed before" in verify(box, status=1)
    verify(box, "--digest", sha256(box.log.read_bytes()), status=1)
    assert [start.get("earlier") for start in box.audit(op="start")] == [
        None, "intact", "changed", "intact"]


def test_a_fifo_cannot_stand_for_a_log(box):
    box.run("true", audit=True)
    box.log.unlink()
    os.mkfifo(box.log)
    assert "not a regular file" in verify(box, status=1)


def test_no_run_can_change_a_digest(box):
    box.run("true", audit=True)
    box.filesystem(allowWrite=[box.home])
    box.inside(f"""touch ~/allowed; for digest in {DIGESTS}/*; do
        test -s $digest; no "echo >$digest"; no "rm $digest"; done; no 'mv ~/.local ~/moved'""")
    verify(box)


def test_a_killed_run_is_reported_and_stays_so(box):
    job = box.start_script(": >made; echo $PPID; exec sleep 600", audit=True)
    os.kill(int(job.readline()), signal.SIGKILL)
    job.wait()
    assert "was killed" in verify(box, status=1)
    good = box.log.read_bytes()
    box.log.write_bytes(good.replace(b"/made", b"/mode"))
    assert "was edited" in verify(box, status=1)
    box.log.write_bytes(good + b'{"op":"exit","status":0}\n')
    assert "25 bytes after that cannot be checked" in verify(box, status=1)
    box.run("true", audit=True)
    assert "was killed" in verify(box, status=1)


def test_the_log_of_a_stuck_supervisor_is_ended_and_verifies(box):
    job = box.start_script(": >made; echo $PPID; read -r _", audit=True, flags=["--timeout", "1"])
    os.kill(int(job.readline()), signal.SIGSTOP)
    job.process.wait()
    assert [record["seq"] for record in box.audit()] == list(range(1, len(box.audit()) + 1))
    assert box.audit()[-1]["status"] == 124
    verify(box)


def test_a_session_verifies_while_it_lasts_and_afterwards(box, session):
    result = box.top / "result.json"
    box.inside("touch a", audit=True, flags=["--result", result])
    assert "still going" in box.stile("log", "--verify", "--session", session.name).stdout
    box.inside("touch b")
    session.end()
    verify(box)
    then = json.loads(result.read_text())
    verify(box, "--digest", then["log_sha256"], log="-",
           input=box.log.read_bytes()[:then["log_bytes"]].decode())


def test_the_digest_is_that_of_the_result_and_of_sha256sum(box):
    """The log is large, and has amended records."""
    result = box.top / "result.json"
    box.python("import os\nos.makedirs('full/a')\nfor _ in range(1500):\n"
               " try: os.rmdir('full')\n except OSError: pass", audit=True,
               flags=["--result", result])
    digest = json.loads(result.read_text())["log_sha256"]
    assert box.log.stat().st_size > 300_000 and box.audit(error="ENOTEMPTY")
    assert digest == box.execute("sha256sum", box.log).stdout[:64] and digest in verify(box)
    verify(box, "--digest", digest.upper(), log=shutil.copy(box.log, box.top / "moved"))


def test_a_run_goes_on_where_no_digest_can_be_kept(box):
    env = {"XDG_STATE_HOME": str(box.write("~/not-a-folder"))}
    assert "cannot keep the log's digest" in box.run("true", audit=True, env=env).summary
    assert "--digest" in verify(box, status=1)
    box.run("true", audit=True)
    assert "had no digest of what stands before" in verify(box, status=1)


def test_only_the_newest_digests_and_those_in_use_are_kept(box):
    busy = box.top / "busy.jsonl"
    box.start_script("echo; read -r _", flags=["--audit", busy]).readline()
    folder = box.path(DIGESTS)
    os.utime(next(folder.iterdir()), (0, 0))
    for number in range(1, DIGESTS_MAX):
        (folder / f"{number:064x}").touch()
        os.utime(folder / f"{number:064x}", (number, number))
    box.run("true", audit=True)
    names = {path.name for path in folder.iterdir()}
    assert len(names) < DIGESTS_MAX
    assert f"{1:064x}" not in names and f"{DIGESTS_MAX - 1:064x}" in names
    verify(box)
    verify(box, log=busy)


def test_stored_samples(box):
    old = (SAMPLES / "audit-format-1.jsonl").read_bytes()
    box.log.write_bytes(old)
    assert "release of stile that kept no digests" in verify(box, status=1)
    verify(box, "--digest", sha256(old))

    shutil.copy(SAMPLES / "audit-format-1-numbered.jsonl", box.log)
    sample = (SAMPLES / "log-digest-format-1").read_text()
    name = f"{DIGESTS}/{sha256(bytes(box.log))}"
    box.write(name, sample)
    verify(box)
    box.write(name, sample.replace("format 1", "format 2"))
    assert "newer stile" in verify(box, status=1)
    box.write(name, sample[:-60])
    assert "damaged" in verify(box, status=1)


@pytest.mark.parametrize("words", [["--digest", "abc"], ["--digest", "g" * 64], ["--json"]])
def test_bad_options_are_no_verdict(box, words):
    assert "--digest" in verify(box, *words, status=125)
