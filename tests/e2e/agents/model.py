"""A stand-in model on loopback, which plays scripts of tool calls and keeps what it is sent."""

import contextlib
import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .dialects import Call, dialect_of

LOGIN_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")


def _texts(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []


class Script:
    def __init__(self, number, steps):
        self.prompt = f"Do task number {number}."
        self.number = number
        self.steps = steps
        self.results = {}  # by step: all the text that the model was sent after that call
        self.offered = []
        self.done = False

    def next_call(self, dialect, turns):
        calls = [i for i, item in enumerate(turns) if dialect.is_call(item)]
        step = len(calls)
        self.offered = dialect.tools()
        if calls:
            self.results[step - 1] = "\n".join(_texts(turns[calls[-1] + 1 :]))
        if step >= len(self.steps):
            self.done = True
            return None
        call = self.steps[step].call(self.offered)
        if not call:
            # An error would only make the agent try again.
            print(f"no tool for {self.steps[step]} among {self.offered}")
            return None
        return Call(f"{self.number}_{step}", *call)


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts = []
        self.logins = set()  # the headers that clients authenticated with
        self.heard = ""  # the body of every request
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.socket.close()

    def script(self, *steps):
        """The model plays the steps in a conversation whose last prompt holds script.prompt."""
        self.scripts.append(Script(len(self.scripts), steps))
        return self.scripts[-1]

    def next_call(self, dialect):
        # A request that offers no tool is for a title or a summary.
        for at, item in reversed(list(enumerate(dialect.history if dialect.tools() else []))):
            asked = re.findall(r"Do task number (\d+)", json.dumps(item))
            if asked and dialect.is_prompt(item):
                return self.scripts[int(asked[-1])].next_call(dialect, dialect.history[at:])
        return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def _send(self, body, kind="application/json", status=200):
        self.server.logins |= {self.headers[name] for name in LOGIN_HEADERS if name in self.headers}
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers.get("Transfer-Encoding") == "chunked":
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if not size:
                break
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def do_HEAD(self):
        self._send("")

    def do_GET(self):
        self._send('{"data": [], "models": []}', status=200 if "models" in self.path else 404)

    def do_POST(self):
        body = self._body().decode()
        self.server.heard += body
        dialect = dialect_of(self.path.partition("?")[0], json.loads(body or "{}"))
        if not dialect:
            return self._send('{"input_tokens": 1, "totalTokens": 1}')
        answer = dialect.answer(self.server.next_call(dialect))
        if not isinstance(answer, list):
            return self._send(json.dumps(answer))
        stream = ""
        for event in answer:
            stream += f"event: {event['type']}\n" if dialect.names_events else ""
            stream += f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
        return self._send(stream, "text/event-stream")
