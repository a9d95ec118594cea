"""What a log says of its own run and rules, `stile replay --as-logged`, and the records' schema."""

import json
import os
import platform
import shutil
from pathlib import Path

import pytest

jsonschema = pytest.importorskip("jsonschema")

ROOT = Path(__file__).parent.parent.parent
SAMPLES = ROOT / "tests/samples"
SCHEMA = json.loads((ROOT / "docs/audit-log.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def check_schema(records):
    """The schema lets later releases add names, but it must know all that this one writes."""
    fields, rule_fields = SCHEMA["properties"], SCHEMA["$defs"]["rule"]["properties"]
    assert records
    for record in records:
        VALIDATOR.validate(record)
        assert set(record) <= set(fields) and record["op"] in fields["op"]["examples"]
        assert set(record.get("policy", {})) <= set(SCHEMA["$defs"]["policy"]["properties"])
        for rule in record.get("policy", {}).get("rules", []):
            assert set(rule) <= set(rule_fields) and rule["kind"] in rule_fields["kind"]["examples"]


def replay(box, *flags, status=0, **options):
    return box.stile("replay", "--as-logged", box.log, *flags, status=status, **options)


def test_start_describes_the_run_and_every_record_is_numbered(box):
    line = "touch a; echo $STILE_RUN $(id -u) $(id -un)"
    flags = ["--timeout", "60", "--max-file-size", "1M", "--strict", "--deny-write", "*.key"]
    run, uid, user = box.inside(line, audit=True, flags=flags).stdout.split()
    records = box.audit()
    assert [(record["run"], record["seq"]) for record in records] == [
        (run, number + 1) for number in range(len(records))]
    start = records[0]
    assert (start["host"], start["uid"], start["user"]) == (platform.node(), int(uid), user)
    assert start["version"] == box.stile("--version").stdout.split()[1]
    assert start["limits"] == {"timeout_microseconds": 60_000_000, "file_size_bytes": 1 << 20}
    assert start["policy"]["switches"]["strict"]
    assert ("denyWrite", "*.key", "--deny-write") in [
        (rule["kind"], rule["text"], rule["source"]) for rule in start["policy"]["rules"]]


def test_the_rules_hold_no_secret(box):
    box.networking(parentProxy={"http": "http://me:hunter2@127.0.0.1:9"}, tlsTerminate={},
                   allowedDomains=["allowed.test"])
    box.settings["credentials"] = {"envVars": [{"name": "TOKEN", "mode": "mask"}]}
    box.run("true", "hunter4-0123456789", audit=True, flags=["--env", "SET=hunter3"],
            env={"TOKEN": "hunter4-0123456789"})
    assert b"hunter" not in box.log.read_bytes()
    policy = box.audit()[0]["policy"]
    assert policy["parent_proxy"] and policy["masked"] == ["TOKEN"]
    assert "SET" in [rule["text"] for rule in policy["rules"]]


def test_replay_agrees_with_the_run_after_settings_and_files_have_changed(box, read_mode):
    odd = os.fsdecode(b"odd\xff")
    box.settings = None
    for name in "~/.aws/config", "~/notes/a", "~/notes/open", "kept", f"~/{odd}/a":
        box.write(name)
    box.path("~/link").symlink_to(box.mkdir("~/real"))
    flags = ["--allow-write", "~/link", "--allow-write", f"~/{odd}", "--allow-write", "~/new/deep",
             "--allow-write", "~/*.txt", "--deny-write", "**/*.key", "--deny-delete", "kept",
             "--deny-read", "~/notes", "--allow-read", "~/notes/open", "--audit-reads", "~/notes",
             "--result", "result"]
    box.inside("""touch a ~/link/b ~/odd*/a ~/c.txt $TMPDIR/d; mkdir -p ~/new/deep; cat ~/notes/open
        no 'touch c.key'; no 'rm kept'; no 'cat ~/notes/a'; no 'cat ~/.aws/config'; no 'touch ~/x'
        no 'touch .bashrc'; no 'touch result'; no 'mkdir ~/.kube'
        ln -s a l; ln a h; mv h i; mkfifo f; chmod 600 a; no 'unshare -U true'
        no "kill -0 $PPID"; true""", audit=True, flags=flags)
    check_schema(box.audit())
    box.path("~/link").unlink()
    shutil.rmtree(box.path("~/.aws"))
    box.write("~/.config/stile/settings.json", '{"filesystem": {"denyWrite": ["a"]}}')
    assert replay(box, cwd=box.top, env={"HOME": str(box.top)}).stdout == ""
    assert replay(box).stdout == ""
    box.stile("replay", box.log, status=1)

    assert f"would refuse write {box.path('a')}:" in replay(
        box, "--deny-write", "a", status=1).stdout
    listed = replay(box, "--allow-read", "~/notes/a", "-s",
                    '{"filesystem": {"allowWrite": ["~/x"]}}', status=1).stdout
    assert f"would allow  read {box.path('~/notes/a')}:" in listed
    assert f"would allow  write {box.path('~/x')}:" in listed and "refuse" not in listed


def test_replay_agrees_on_hosts_and_requests(box, net):
    box.networking(allowedDomains=["*.allowed.test", "allowed.test"],
                   deniedDomains=["no.allowed.test"], denyWrite=["allowed.test/closed"])
    box.inside("""curl -fs http://allowed.test/ok; no 'curl -fs http://other.test/ok'
        no 'curl -fs http://no.allowed.test/ok'; no 'curl -fs -d x http://allowed.test/closed'
        curl -fs https://a.allowed.test/ok""", audit=True, flags=["--download-only"])
    check_schema(box.audit())
    assert box.audit(op="request", verdict="deny") and box.audit(op="transfer")
    assert replay(box).stdout == ""
    assert "would allow" in replay(box, "--allow-domain", "other.test", status=1).stdout
    assert "would refuse" in replay(box, "--deny-domain", "allowed.test", status=1).stdout


def test_replay_agrees_on_a_chosen_read_of_a_masked_file(box):
    box.networking(allowedDomains=["allowed.test"], tlsTerminate={})
    box.settings["credentials"] = {"files": [{"path": box.write("token", "made-up"),
                                              "mode": "mask"}]}
    box.inside("cat token", audit=True, flags=["--audit-reads", "token"])
    assert box.audit(op="read", detail="read masked") and replay(box).stdout == ""


def test_a_session_logs_its_rules_when_they_change(box, session):
    notes = box.mkdir("~/notes")
    box.inside("no 'touch ~/notes/a'", audit=True)
    box.inside("touch a", flags=["--result", box.top / "result"])
    assert not box.audit(op="rules")
    box.stile("allow", "--session", session.name, "write", notes)
    box.inside("touch ~/notes/a")
    session.end()
    [change] = box.audit(op="rules")
    refused, allowed = box.audit(op="write", path=notes / "a")
    assert refused["seq"] < change["seq"] < allowed["seq"]
    assert [rule["path"] for rule in change["policy"]["rules"] if "granted" in rule] == [str(notes)]
    check_schema(box.audit())
    assert replay(box).stdout == ""


def test_stored_logs_fit_the_schema_and_replay_if_they_hold_rules(box):
    shutil.copy(SAMPLES / "audit-format-1.jsonl", box.log)
    for record in box.audit():
        VALIDATOR.validate(record)
    assert "did not log its rules" in replay(box, status=125).stderr
    shutil.copy(SAMPLES / "audit-format-1-numbered.jsonl", box.log)
    check_schema(box.audit())
    assert replay(box).stdout == ""


@pytest.mark.parametrize("rule", [
    {"kind": "allowTime"}, {"kind": "allowWrite"}, {"kind": "allowWrite", "path": "/a/../b"},
    {"kind": "denyRead", "path": "/a", "absent": 2}, {"kind": "allowDomain", "text": "a b"}])
def test_damaged_rules_are_an_error(box, rule):
    start = {"op": "start", "format": 1, "cwd": "/",
             "policy": {"rules": [{"text": "a", "source": "b", **rule}]}}
    box.log.write_text(json.dumps(start) + "\n")
    assert "cannot use the rules at line 1" in replay(box, status=125).stderr


def test_the_schema_refuses_broken_records():
    VALIDATOR.check_schema(SCHEMA)
    good = {"time": "2026-01-02T03:04:05.100000Z", "op": "write", "path": "/a", "verdict": "deny"}
    assert VALIDATOR.is_valid(good) and VALIDATOR.is_valid({**good, "op": "later", "more": 1})
    for fault in {"verdict": "maybe"}, {"op": "rename"}, {"op": "start"}, {"mode": 755}, {"seq": 1}:
        assert not VALIDATOR.is_valid({**good, **fault})
