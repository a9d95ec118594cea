"""Finds the real Claude Code, and stands in for its API so that it makes a test's tool calls."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest


def installed(name):
    """A file of the agents' npm packages. Without them, the test is skipped."""
    folder = os.environ.get("STILE_TEST_CLAUDE")
    if not folder:
        pytest.skip("needs Claude Code from npm; see 'make test-claude' in docs/claude-code.md")
    path = Path(folder, "node_modules", name)
    assert path.exists(), f"{path} is missing"
    return path


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        block = self.server.api.answer(request)
        reason = "tool_use" if block["type"] == "tool_use" else "end_turn"
        message = {"id": f"msg_{block.get('id')}", "type": "message", "role": "assistant",
                   "model": request.get("model"), "content": [block], "stop_reason": reason,
                   "usage": {"input_tokens": 1, "output_tokens": 1}}
        streams = request.get("stream")
        body = ("".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
                        for event in message_events(message))
                if streams else json.dumps(message)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def message_events(message):
    [block] = message["content"]
    if block["type"] == "tool_use":
        start = {**block, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
    return [{"type": "message_start", "message": {**message, "content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": start},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]},
             "usage": message["usage"]},
            {"type": "message_stop"}]


class Api:
    """Listens on the loopback of the private network."""

    def __init__(self, net):
        self.play([])
        self._server = ThreadingHTTPServer(None, Handler, bind_and_activate=False)
        self._server.socket.close()
        self._server.socket = net.socket()
        self._server.socket.bind(("127.0.0.1", 0))
        self._server.socket.listen()
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}"

    def play(self, calls):
        """Each call is a tool's name and its input. `results` gets the text that each returns."""
        self.calls, self.results = calls, []

    def answer(self, request):
        if not any(tool.get("name") == "Bash" for tool in request.get("tools", [])):
            return {"type": "text", "text": "No."}
        self.results = [str(block["content"]) for message in request["messages"]
                        for block in message["content"]
                        if isinstance(block, dict) and block["type"] == "tool_result"]
        done = len(self.results)
        if done == len(self.calls):
            return {"type": "text", "text": "Done."}
        name, arguments = self.calls[done]
        return {"type": "tool_use", "id": f"toolu_{done}", "name": name, "input": arguments}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
