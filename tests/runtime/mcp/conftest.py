"""An HTTP MCP server without the SDK, whose response to each method a test can replace."""

import contextlib
import json
import queue
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mcp_support import build_tool_entry

from harness import MCPServer


class ScriptedServer(ThreadingHTTPServer):
    """`handlers[method](params)` returns a result, a `Response` or an `Error`. `DISCONNECT` closes the socket."""

    DISCONNECT = object()

    @dataclass
    class Response:
        status: int
        body: bytes = b""
        headers: dict = field(default_factory=dict)

    @dataclass
    class Error:
        code: int

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.session_id = "first"
        self.streams_responses = False
        self.methods = []
        self.events = queue.Queue()
        server_info = {"name": "scripted", "version": "1"}
        self.handlers = {
            "initialize": lambda _: {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": server_info},
            "tools/list": lambda _: {"tools": [build_tool_entry("pay")]},
            "tools/call": lambda _: {"content": "Paid."},
        }

    def create_client(self, transport="http", **options):
        url = f"http://127.0.0.1:{self.server_port}/{transport}"
        return MCPServer("scripted", url=url, transport=transport, **options)

    def notify_change(self):
        self.events.put({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})


class RequestHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def write_response(self, status, body=b"", headers=()):
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"content-type": "application/json", **dict(headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def do_GET(self):
        endpoint_event = b"event: endpoint\ndata: /sse\n\n" if self.path == "/sse" else b""
        self.write_response(200, endpoint_event, {"content-type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):
            while event := self.server.events.get():
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        self.server.events.put(None)

    def do_DELETE(self):
        self.write_response(200)

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.headers.get("mcp-session-id", server.session_id) != server.session_id:
            return self.write_response(404)
        if "id" not in request:
            return self.write_response(202)
        server.methods.append(request["method"])
        outcome = server.handlers.get(request["method"], lambda _: server.Error(-32601))(request.get("params") or {})
        if outcome is server.DISCONNECT:
            return None
        if isinstance(outcome, server.Response):
            return self.write_response(outcome.status, outcome.body, outcome.headers)

        reply = {"jsonrpc": "2.0", "id": request["id"]}
        if isinstance(outcome, server.Error):
            reply["error"] = {"code": outcome.code, "message": "Rejected."}
        else:
            reply["result"] = outcome
        if self.path == "/sse":
            server.events.put(reply)
            return self.write_response(202)
        if server.streams_responses:
            event = f"data: {json.dumps(reply)}\r\n\r\n".encode()
            return self.write_response(200, event, {"content-type": "text/event-stream"})
        return self.write_response(200, json.dumps(reply).encode(), {"mcp-session-id": server.session_id})


@pytest.fixture
def scripted_server():
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.events.put(None)
        server.shutdown()
