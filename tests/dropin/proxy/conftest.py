import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
from dropin.proxy.helpers import stop_proxy

from harness.dropin import RequestOptimizer
from harness.dropin.proxy import ProxyServer


class UpstreamHandler(BaseHTTPRequestHandler):
    """Responds with the server's `status`, `headers` and `body`, and closes the connection once `may_close` is set."""

    def do_POST(self):
        self.server.request_bodies.append(self.rfile.read(int(self.headers.get("content-length", 0))))
        self.server.request_targets.append(self.path)
        self.server.request_headers.append(self.headers)
        self.send_response(self.server.status)
        for header in self.server.headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(self.server.body)
        self.server.may_close.wait(30)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), UpstreamHandler) as server:
        server.status, server.headers, server.body, server.request_headers = 200, {}, b"{}", []
        server.request_bodies, server.request_targets = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.may_close = threading.Event()
        server.may_close.set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.may_close.set()
        server.shutdown()


@pytest.fixture
def start_proxy(tmp_path):
    """A factory of running proxies, which record to record.jsonl in `tmp_path`."""
    servers = []

    def start_proxy(upstream_url, **options):
        optimizer = RequestOptimizer(platform="direct", record=tmp_path / "record.jsonl")
        server = ProxyServer(optimizer, upstream=upstream_url, **options)
        server.thread = threading.Thread(target=server.run)
        server.thread.start()
        servers.append(server)
        return server

    yield start_proxy
    for server in servers:
        stop_proxy(server)


@pytest.fixture
def plain_client():
    with httpx2.Client(verify=False, trust_env=False, timeout=30) as client:
        yield client


@pytest.fixture
def direct_client(start_proxy, upstream, plain_client):
    """A client of a proxy that forwards to `upstream`."""
    plain_client.base_url = start_proxy(upstream.url).url
    return plain_client
