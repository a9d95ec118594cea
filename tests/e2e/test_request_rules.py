"""The rules on requests in advice, explain, replay and suggest, and what cannot lift them."""

import json

import pytest

RULES = ["--allow-url-read", "allowed.test/ok"]
POST = "curl -fsd x http://allowed.test/ok/Inbox"


def test_the_advice_lets_the_request_pass(box, net):
    result = box.inside(POST, flags=RULES, status=22)
    assert "POST allowed.test:80/ok/Inbox" in result.stderr and net.seen("http") == []
    advice = result.stderr.split("allow it with ")[1].split()[:2]
    assert advice == ["--allow-url-write", "allowed.test:80/ok/inbox"]
    box.inside(POST, flags=RULES + advice)


def test_a_denys_reason_is_shown(box, net):
    box.networking(allowWrite=["allowed.test"], denyWrite=[
        {"path": "allowed.test/ok", "unless": ["allowed.test/ok/mine"], "reason": "only mine"}])
    result = box.inside(f"curl -fsd x http://allowed.test/ok/mine; {POST}", status=22)
    assert "only mine" in result.stderr
    assert [seen["path"] for seen in net.seen("http")] == ["/ok/mine"]


@pytest.mark.parametrize("flags, question, status, text", [
    (RULES, "GET http://allowed.test/ok/a?b", 0, "network.allowRead allowed.test/ok"),
    (RULES, "PUT http://allowed.test/ok", 1, "--allow-url-write allowed.test:80/ok"),
    (RULES, "GET allowed.test/ok", 1, "set network.tlsTerminate"),
    (RULES, "GET http://other.test/ok", 1, "--allow-domain other.test:80"),
    (["--download-only", "--allow-domain", "allowed.test"], "POST allowed.test", 1, "only GET"),
])
def test_explain_outside_and_inside(box, net, flags, question, status, text):
    words = ["explain", "request", *question.split()]
    assert text in box.stile(*words, *flags, status=status).stdout
    assert text in box.run("stile", *words, flags=flags, status=status).stdout


@pytest.mark.parametrize("question, text", [
    ("GET", "one action and one target"), ("get a.test", "in capitals"),
    ("GET ftp://a.test/", "http:// or https://"), ("GET *.a.test/", "many hosts")])
def test_a_bad_question(box, question, text):
    assert text in box.stile("explain", "request", *question.split(), status=125).stderr


def test_replay_and_suggest(box, net):
    job = ["curl -fs http://allowed.test/ok/a", POST, "curl -fs http://allowed.test/zeros/1"]
    box.inside(" || true\n".join([*job, "curl -fs https://allowed.test/ok", ""]), flags=RULES,
               audit=True)
    assert box.stile("replay", box.log, "--as-logged").stdout == ""
    listed = box.stile("replay", box.log, "--allow-domain", "allowed.test", "--deny-url-read",
                       "allowed.test/ok/a", status=1).stdout.splitlines()
    assert [line.split(": ")[0] for line in listed] == [
        "would refuse request GET allowed.test/ok/a",
        "would allow  request POST allowed.test/ok/Inbox",
        "would allow  request GET allowed.test/zeros/1"]
    more = box.stile("suggest", box.log).stdout
    assert json.loads(more)["network"] == {"allowRead": ["allowed.test:80/zeros/1"],
                                           "allowWrite": ["allowed.test:80/ok/inbox"]}
    box.inside("\n".join(job), flags=[*RULES, "-s", more])


def test_download_only_is_replayed_and_never_suggested_away(box, net):
    push = "curl -fs 'http://allowed.test/ok/info/refs?service=git-receive-pack'"
    box.refused(POST, push, flags=["--download-only", "--allow-domain", "allowed.test"], audit=True)
    assert box.stile("replay", box.log, "--as-logged").stdout == ""
    assert "would allow  request POST" in box.stile(
        "replay", box.log, "--as-logged", "--download-post", "allowed.test/ok", status=1).stdout
    assert "network" not in json.loads(box.stile("suggest", box.log).stdout)


def test_a_mask_goes_by_allowed_domains(box, net):
    box.networking(allowedDomains=["other.test"], allowRead=["allowed.test"], tlsTerminate={})
    mask = {"credentials": {"envVars": [{"name": "KEY", "mode": "mask"}]}}
    box.inside('for host in allowed other; do curl -fsH "X-Key: $KEY" https://$host.test/ok; done',
               flags=["-s", json.dumps(mask)], env={"KEY": "made-up-value-0123"})
    assert ["made-up-value-0123" in json.dumps(seen) for seen in net.seen("http")] == [False, True]


def test_a_masked_aws_key_warns(box):
    settings = {"network": {"tlsTerminate": {}},
                "credentials": {"envVars": [{"name": "AWS_SECRET_ACCESS_KEY", "mode": "mask"}]}}
    assert "not re-signed" in box.stile("policy", "-s", json.dumps(settings)).stderr


def test_a_grant_in_a_session_lifts_no_rule(box, net):
    box.settings = None
    session = ["--session", "day", "--download-only", *RULES]
    try:
        box.inside("curl -fs http://allowed.test/ok", flags=session)
        for host, status in ("allowed.test", 1), ("*", 0):
            box.stile("allow", "--session", "day", "connect", host, status=status)
        box.inside("curl -fs http://other.test/ok", flags=session)
        box.refused(POST, "curl -fs http://allowed.test/zeros/1",
                    "curl -fsd x http://other.test/ok", flags=session)
    finally:
        box.stile("session", "end", "day", status=None)
    assert [seen["path"] for seen in net.seen("http")] == ["/ok", "/ok"]


def test_an_untrusted_project_can_only_tighten(box):
    box.write("~/.claude/settings.json", json.dumps({"sandbox": {"network": {
        "allowRead": ["a.test"], "allowWrite": ["b.test", "c.test"]}}}))
    box.write(".claude/settings.json", json.dumps({"sandbox": {"network": {
        "allowWrite": ["a.test"], "denyWrite": ["b.test/x", "https://c.test/x"]}}}))
    questions = ["GET a.test", "PUT a.test", "PUT b.test/y", "PUT b.test/x", "GET c.test"]
    assert [box.stile("explain", "--claude", "request", *each.replace(" ", " http://").split(),
                      status=None).stdout.split(":")[0] for each in questions] == [
        "allowed", "denied", "allowed", "denied", "denied"]


@pytest.mark.parametrize("keys", [{"downloadOnly": True}, {"denyWrite": ["allowed.test"]}])
def test_a_session_takes_new_rules_and_keeps_them_under_new_lists(box, net, keys):
    session = ["--session", "day"]
    box.settings = None

    def configure(**network):
        box.write("~/.config/stile/settings.json", json.dumps({"network": network}))

    try:
        configure(allowedDomains=["allowed.test"])
        box.inside(POST, flags=session)
        for hosts in ["allowed.test"], ["*"]:
            configure(allowedDomains=hosts, **keys)
            box.inside(f"curl -fs http://allowed.test/ok; no '{POST}'", flags=session)
    finally:
        box.stile("session", "end", "day", status=None)
    assert [seen["method"] for seen in net.seen("http")] == ["POST", "GET", "GET"]
