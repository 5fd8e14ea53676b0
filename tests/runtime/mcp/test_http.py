"""Authentication and HTTP transports, against the SDK's own server."""

import subprocess
import sys

import pytest
from mcp_support import TESTS_DIRECTORY, call_tool, find_free_port, is_listening, wait_until

from harness import MCPError, MCPServer

oauth = pytest.importorskip("mcp.client.oauth", reason="the test's server needs version 2 of the MCP SDK")
AUTH_HEADERS = {"Authorization": "Bearer static-token"}


@pytest.fixture(scope="module")
def origin():
    port = find_free_port()
    with subprocess.Popen([sys.executable, TESTS_DIRECTORY / "runtime/mcp/oauth_server.py", str(port)]) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def test_oauth_authenticates_once_and_again_after_the_token_is_revoked(origin):
    import httpx2

    opened_urls = []

    async def open_browser(url):
        opened_urls.append(url)
        async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as client:
            await client.get(url)

    server = MCPServer("guarded", url=f"{origin}/mcp", auth=oauth.BrowserAuth("tests", open_url=open_browser))
    for _ in range(2):
        with server:
            assert call_tool(server.tools[0], times=2) == "xx"
    assert len(opened_urls) == 1
    with server:
        repeat, revoke = server.tools
        call_tool(revoke)
        assert call_tool(repeat, times=1) == "x"
        assert len(opened_urls) == 2


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("/mcp?key=secret-in-the-url", {}, "HTTP 401: it wants credentials"),
        ("/sse", {"transport": "sse"}, "HTTP 401: it wants credentials"),
        ("/mcp", {"headers": {"Authorization": "Bearer secret-but-wrong"}}, "HTTP 401: it refused the token"),
        ("/mcp", {"auth": oauth.BearerAuth("secret-but-wrong")}, "HTTP 401: it refused the token"),
        ("/elsewhere", {"headers": AUTH_HEADERS}, "HTTP 404: check the URL's path"),
    ],
)
def test_an_http_error_names_its_cause_without_credentials(origin, path, options, message):
    with pytest.raises(MCPError, match=message) as caught, MCPServer("guarded", url=origin + path, **options):
        pass
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(("path", "transport"), [("/mcp", "http"), ("/sse", "sse"), ("/sse", "http")])
def test_each_transport_carries_a_large_result(origin, path, transport):
    with MCPServer("guarded", url=origin + path, headers=AUTH_HEADERS, transport=transport) as server:
        assert len(call_tool(server.tools[0], times=2_000_000)) == 2_000_000
