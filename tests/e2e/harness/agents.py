"""Stands in for a model's API under its real name, so that a test can drive a real agent.

The name resolves only in the private network, and leads to a server of the test's own.
"""

import json
import queue
import socket
import ssl
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .claude import installed, message_events
from .job import alive, wait_for
from .secure import Pair, make_pair

TURN_SECONDS = 120


class Anthropic:
    """Each protocol finds a request's tool results, and wraps a command or text as a reply."""

    host = "api.anthropic.com"

    def shell_tool(self, request):
        return next((tool["name"] for tool in request.get("tools", [])
                     if tool["name"].lower() == "bash"), None)

    def results(self, request):
        return [str(block["content"]) for message in request["messages"]
                for block in message["content"]
                if isinstance(block, dict) and block["type"] == "tool_result"]

    def reply(self, tool, number, command):
        block = ({"type": "tool_use", "id": f"toolu_{number}", "name": tool,
                  "input": {"command": command, "description": "A step"}}
                 if command else {"type": "text", "text": "Done."})
        return message_events({
            "id": f"msg_{number}", "type": "message", "role": "assistant", "model": "stand-in",
            "content": [block], "stop_reason": "tool_use" if command else "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 1}})


class OpenAI:
    host = "api.openai.com"

    def shell_tool(self, request):
        return "exec" if "exec_command" in json.dumps(request) else None

    def results(self, request):
        return [str(item["output"]) for item in request["input"]
                if item.get("type") == "custom_tool_call_output"]

    def reply(self, tool, number, command):
        """Codex's tool takes JavaScript, which in turn calls the shell."""
        arguments = json.dumps({"cmd": command, "login": False, "yield_time_ms": 30000})
        script = ('// @exec: {"yield_time_ms": 60000}\n'
                  f"text((await tools.exec_command({arguments})).output)")
        item = ({"type": "custom_tool_call", "call_id": f"call_{number}", "name": tool,
                 "input": script}
                if command else {"type": "message", "role": "assistant",
                                 "content": [{"type": "output_text", "text": "Done."}]})
        response = {"id": f"resp_{number}"}
        return [{"type": "response.created", "response": response},
                {"type": "response.output_item.done", "item": item},
                {"type": "response.completed", "response": response}]


class Google:
    host = "generativelanguage.googleapis.com"

    def shell_tool(self, request):
        return "run_shell_command" if request.get("tools") else None

    def results(self, request):
        return [str(part["functionResponse"]["response"]) for content in request["contents"]
                for part in content["parts"] if "functionResponse" in part]

    def reply(self, tool, number, command):
        part = ({"functionCall": {"name": tool, "args": {"command": command}}}
                if command else {"text": "Done."})
        return [{"candidates": [{"content": {"role": "model", "parts": [part]},
                                 "finishReason": "STOP"}]}]


@dataclass(frozen=True)
class Agent:
    line: str  # as in the manual
    task: str  # the words that give it a task, and let it run commands unasked
    protocol: object
    key: str  # the variable for its key


AGENTS = {
    "claude": Agent("stile run --preset claude-code -- claude",
                    "-p Go. --allowedTools Bash --permission-mode default",
                    Anthropic(), "ANTHROPIC_API_KEY"),
    "codex": Agent("stile run --preset codex -- codex --sandbox danger-full-access",
                   "exec --skip-git-repo-check Go.", OpenAI(), "CODEX_API_KEY"),
    "gemini": Agent("stile run --preset gemini -- gemini",
                    "-p Go. --yolo --skip-trust -m gemini-2.5-flash", Google(), "GEMINI_API_KEY"),
    "opencode": Agent("stile run --preset opencode --allow-domain api.anthropic.com -- opencode",
                      "run Go.", Anthropic(), "ANTHROPIC_API_KEY"),
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_error(426 if self.headers["Upgrade"] else 404)  # 426: use HTTP, not a WebSocket

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = "".join((f"event: {event['type']}\n" if "type" in event else "")
                       + f"data: {json.dumps(event)}\n\n"
                       for event in self.server.model.answer(request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Model:
    """Holds back each of the agent's requests until the test has its next command."""

    def __init__(self, box, net, name):
        self.box, self.agent, self.job = box, AGENTS[name], None
        self.protocol = protocol = self.agent.protocol
        box.env["PATH"] += f":{installed(f'.bin/{name}').parent}"
        box.env.update({self.agent.key: "made-up", "SHELL": "/bin/bash"})
        self._commands, self._results = queue.Queue(), queue.Queue()
        pair = make_pair(box.top / "model", f"DNS:{protocol.host}", Pair.of(net))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pair.certificate, pair.key)
        listener = net.socket(side="far")
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((net.RESOLVER, 443))  # the other far hosts have that port taken
        listener.listen()
        net.add_name(protocol.host, A=[net.RESOLVER])
        self._server = ThreadingHTTPServer(None, Handler, bind_and_activate=False)
        self._server.socket.close()
        self._server.socket = tls.wrap_socket(listener, True, do_handshake_on_connect=False)
        self._server.model = self

    def answer(self, request):
        tool = self.protocol.shell_tool(request)
        if not tool:  # a request on the side, such as for a title
            return self.protocol.reply(None, 0, None)
        results = self.protocol.results(request)
        if results:
            self._results.put(results[-1])
        return self.protocol.reply(tool, len(results), self._commands.get())

    def start(self, line=None):
        argv = f"{line or self.agent.line} {self.agent.task}".split()
        self.job = self.box.spawn(*argv, stdin=subprocess.DEVNULL)

    def shell(self, command):
        """Has the agent run a command, and returns what it then tells the model."""
        self._commands.put(command)
        wait_for(lambda: not self._results.empty() or not alive(self.job.pid), TURN_SECONDS)
        assert not self._results.empty(), f"the agent has ended:\n{self.job.wait()}"
        return self._results.get()

    def finish(self):
        """Ends the conversation, and returns the agent's result."""
        self._commands.put(None)
        result = self.job.wait(TURN_SECONDS)
        assert result.status == 0, result
        return result

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._commands.put(None)
        self._server.shutdown()
        self._server.server_close()
