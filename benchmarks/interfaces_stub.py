"""A Messages API that always calls one tool. It runs in a process of its own, whose CPU is not the client's."""

import contextlib
import itertools
import json
import multiprocessing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STREAM_SUFFIX = b'"stream":true}'  # The library writes this field last.
BYTES_PER_TOKEN = 4
_response_numbers = itertools.count()


def build_response(cached_tokens):
    number = next(_response_numbers)
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": "t0", "input": {"a": "x", "b": "y", "c": "z"}}
    usage = {"input_tokens": 9, "cache_read_input_tokens": cached_tokens, "output_tokens": 9}
    return {"id": f"msg_{number}", "content": [call], "stop_reason": "tool_use", "usage": usage}


def encode_stream(reply):
    events = [
        {"type": "message_start", "message": {**reply, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": reply["content"][0]},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # The headers and the body then go out in one write.

    def do_POST(self):
        request = self.rfile.read(int(self.headers["content-length"]))
        reply = build_response(len(request) // BYTES_PER_TOKEN)
        is_stream = request.endswith(STREAM_SUFFIX)
        body = (encode_stream(reply) if is_stream else json.dumps(reply)).encode()
        self.send_response_only(200)
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def run_stub_server():
    """Yields the URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.terminate()
