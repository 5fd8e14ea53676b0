"""An endpoint that reads and discards each body, and asks for a tool call until `GET /finish`."""

import json
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from unittest.mock import patch

from clients.timing import TAG

from harness.simulator import Call, Simulator, writer

MODELS = {
    "anthropic": "claude-opus-5",
    "openai": "gpt-6.2-sol",
    "gemini": "gemini-4-hydrogen",
    "openai-chat": "gpt-4.1",
}
CALL = Call("tool_0", {"path": "src/main.py", "query": "parse", "limit": 20})
MAX_DELTAS_PER_TEXT = 16
"""The arguments of `CALL` then stream in deltas of four characters, which is about one token."""
_USER_MESSAGES = [{"role": "user", "content": "Go."}]
_CONTENTS = {"contents": [{"parts": [{"text": "Go."}]}]}
_SAMPLES = {
    "/messages": ("anthropic", {"messages": _USER_MESSAGES, "max_tokens": 100}),
    "/responses": ("openai", {"input": "Go."}),
    "/interactions": ("gemini", {"input": "Go."}),
    f"/models/{MODELS['gemini']}:generateContent": ("gemini", _CONTENTS),
    f"/models/{MODELS['gemini']}:streamGenerateContent?alt=sse": ("gemini", _CONTENTS),
    "/chat/completions": ("openai-chat", {"messages": _USER_MESSAGES}),
}


def _record_response(simulator: Simulator, path: str, answer: Call | str, *, stream: bool) -> list[bytes]:
    """One of the simulator's replies, split wherever an id must differ from one reply to the next."""
    api, body = _SAMPLES[path]
    if stream and not path.startswith("/models"):
        body = {**body, "stream": True}
        if api == "openai-chat":
            body["stream_options"] = {"include_usage": True}
    simulator.script(answer)
    connection = HTTPConnection(simulator.url.removeprefix("http://"))
    connection.request("POST", path, json.dumps({"model": MODELS[api], **body}))
    response = connection.getresponse()
    return response.read().split(response.headers["request-id"].removeprefix("req_").encode())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # The headers and the body then go out in one write.

    def do_GET(self) -> None:
        self.server.is_timing = self.path == "/start"
        self.server.finishing = self.path == "/finish"
        self.send_body(b"{}")

    def do_POST(self) -> None:
        stub = self.server
        stub.size = remaining_bytes = int(self.headers["content-length"])
        while remaining_bytes and (chunk := self.rfile.read(min(remaining_bytes, 1 << 16))):
            remaining_bytes -= len(chunk)
        path = next(path for path in _SAMPLES if path.partition("?")[0] in self.path)
        call, answer = (stub.streams if stub.is_streaming else stub.replies)[path]
        chunks = answer if stub.finishing else call
        stub.finishing = False
        stub.api = _SAMPLES[path][0]
        stub.count += 1
        send_reply = self.send_events if stub.is_streaming else self.send_body
        send_reply((TAG % stub.count).join(chunks))

    def send_events(self, body: bytes) -> None:
        """Send each server-sent event of `body` as its own HTTP chunk."""
        self.send_response_only(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in body.split(b"\n\n")[:-1]:
            if self.server.is_timing and self.server.event_delay_seconds:
                self.wfile.flush()
                time.sleep(self.server.event_delay_seconds)
            self.wfile.write(b"%x\r\n%s\n\n\r\n" % (len(event) + 2, event))
        self.wfile.write(b"0\r\n\r\n")

    def send_body(self, body: bytes) -> None:
        self.send_response_only(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Stub(ThreadingHTTPServer):
    """Serves one client at a time. `api` and `size` describe the last request.

    Between `GET /start` and `GET /finish`, it waits `event_delay_seconds` before each event of a stream.
    """

    finishing = False
    is_streaming = False
    is_timing = False
    count = 0
    size = 0
    api = ""

    def __init__(self, event_delay_seconds: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.event_delay_seconds = event_delay_seconds
        with Simulator() as simulator, patch.object(writer, "MAX_DELTAS_PER_TEXT", MAX_DELTAS_PER_TEXT):
            self.replies, self.streams = (
                {
                    path: [_record_response(simulator, path, answer, stream=stream) for answer in (CALL, "Done.")]
                    for path in _SAMPLES
                }
                for stream in (False, True)
            )
        Thread(target=self.serve_forever, daemon=True).start()
