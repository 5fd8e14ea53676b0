"""A loopback server for what the simulator does not do: showing the headers that carry keys, and answering slowly."""

import contextlib
import http.server
import json
import threading
from dataclasses import dataclass, field


@dataclass
class RawResponse:
    """`body` is JSON data, text, or a function that yields text or bytes. Chunks are sent `pause` seconds apart."""

    status: int = 400
    body: object = "Seen."
    headers: dict = field(default_factory=dict)
    pause: float = 0

    def iter_chunks(self):
        if callable(self.body):
            return self.body()
        return [self.body if isinstance(self.body, str) else json.dumps(self.body)]


@dataclass
class ReceivedRequest:
    path: str
    headers: dict
    body: dict


class RawServer:
    """Sends `response`, or its result for the request's body if it is callable, and records `requests`."""

    def __init__(self):
        self.response = RawResponse()
        self.requests = []
        self._closed = threading.Event()
        owner = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                with contextlib.suppress(ConnectionError):
                    owner._handle_request(self)

            def log_message(self, *arguments):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()

    def _handle_request(self, request):
        body = json.loads(request.rfile.read(int(request.headers["content-length"])))
        headers = {name.lower(): ",".join(request.headers.get_all(name)) for name in request.headers}
        self.requests.append(ReceivedRequest(request.path, headers, body))
        response = self.response(body) if callable(self.response) else self.response
        streamed = body.get("stream") and response.status == 200
        request.send_response_only(response.status)
        request.send_header("content-type", "text/event-stream" if streamed else "application/json")
        for name, value in response.headers.items():
            request.send_header(name, value)
        request.end_headers()
        for chunk in response.iter_chunks():
            request.wfile.write(chunk if isinstance(chunk, bytes) else chunk.encode())
            if self._closed.wait(response.pause):
                return

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
