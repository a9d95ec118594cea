"""The real Claude Code, wrapped whole, hears of refusals after each tool call."""

import json

import pytest
from harness.claude import Api, installed

pytestmark = pytest.mark.timeout(180)


class RecordingApi(Api):
    def answer(self, request):
        if request.get("tools"):
            self.conversation = json.dumps(request["messages"])
        return super().answer(request)


def test_each_refusal_is_told_once(box, net):
    program, box.settings = installed(".bin/claude"), None
    key = box.write("~/.ssh/id_test", "key")
    with RecordingApi(net) as api:
        box.env.update(ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY="made-up", SHELL="/bin/bash")
        api.play([("Bash", {"command": "touch ~/quiet 2>/dev/null; true"}),
                  ("Bash", {"command": "touch ~/failed"}),
                  ("Write", {"file_path": str(box.path("~/written")), "content": "x"}),
                  ("Read", {"file_path": str(key)}),
                  ("Bash", {"command": "touch allowed"})])
        box.run(program, "-p", "Go.", "--permission-mode", "bypassPermissions", timeout=120,
                flags=["--preset", "claude-code", "--report-reads",
                       "--allow-domain", api.url.removeprefix("http://")])
    for name in "quiet", "failed", "written":
        assert api.conversation.count(f"refused write {box.path('~/' + name)}") == 1
        assert not box.path(f"~/{name}").exists()
    assert api.conversation.count(f"refused read {key}: ") == 1 and box.path("allowed").exists()
