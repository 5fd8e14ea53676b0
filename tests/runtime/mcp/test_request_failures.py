"""The failure of one HTTP request affects only that request."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp_support import call_tool, wait_until

from harness import BackOff, ToolError
from harness.model.errors import UnknownEffect

every_transport = pytest.mark.parametrize("transport", ["http", "sse"])
EVENT_STREAM = {"content-type": "text/event-stream"}


@pytest.fixture
def start_blocked_call(scripted_server):
    """Starts a call, and returns a function that lets the server complete it and returns its result."""
    started, released = threading.Event(), threading.Event()

    def handle_call(params):
        if status := params["arguments"].get("status"):
            return scripted_server.Response(status)
        if params["arguments"].get("blocked"):
            started.set()
            released.wait(30)
        return {"content": "Paid."}

    def start_call(tool):
        future = pool.submit(call_tool, tool, blocked=True)
        assert started.wait(30)
        return lambda: released.set() or future.result()

    scripted_server.handlers["tools/call"] = handle_call
    with ThreadPoolExecutor() as pool:
        yield start_call
        released.set()


@pytest.mark.parametrize("failure", [401, 404, 429, 503, 200, "disconnect", "error"])
def test_a_failed_refresh_does_not_cancel_a_call(scripted_server, start_blocked_call, failure):
    outcomes = {"disconnect": scripted_server.DISCONNECT, "error": scripted_server.Error(-32603)}
    with scripted_server.create_client() as server:
        finish_call = start_blocked_call(server.tools[0])
        scripted_server.handlers["tools/list"] = lambda _: outcomes.get(failure) or scripted_server.Response(failure)
        for list_count in (2, 3):  # The second refresh starts only after the first has failed.
            scripted_server.notify_change()
            wait_until(lambda expected=list_count: scripted_server.methods.count("tools/list") >= expected)
        assert finish_call() == "Paid."


def test_tools_are_restored_when_a_busy_server_completes_its_call(scripted_server, start_blocked_call):
    list_tools = scripted_server.handlers["tools/list"]
    with scripted_server.create_client() as server:
        finish_call = start_blocked_call(server.tools[0])
        scripted_server.handlers["tools/list"] = lambda _: scripted_server.Response(503)
        scripted_server.notify_change()
        wait_until(lambda: not server.tools)
        scripted_server.handlers["tools/list"] = list_tools
        finish_call()
        wait_until(lambda: server.tools)
    assert scripted_server.methods.count("initialize") == 1


@pytest.mark.parametrize(("status", "expected"), [(429, BackOff), (502, UnknownEffect), (403, ToolError)])
def test_a_failed_call_does_not_affect_another(scripted_server, start_blocked_call, status, expected):
    with scripted_server.create_client() as server:
        finish_call = start_blocked_call(server.tools[0])
        with pytest.raises(expected) as caught:
            call_tool(server.tools[0], status=status)
        assert caught.type is expected
        assert finish_call() == "Paid."


@every_transport
def test_the_connection_survives_a_rate_limited_call(scripted_server, transport):
    responses = [{"content": "Paid."}, scripted_server.Response(429, headers={"retry-after": "7"})]
    scripted_server.handlers["tools/call"] = lambda _: responses.pop()
    with scripted_server.create_client(transport) as server:
        with pytest.raises(BackOff) as caught:
            call_tool(server.tools[0])
        assert caught.value.seconds == 7
        assert call_tool(server.tools[0]) == "Paid."


@pytest.mark.parametrize(
    "response",
    [
        (200, b'{"jsonrpc": "2.0", "resu'),
        (200, b'{"jsonrpc": "2.0", "id": "other", "result": {}}'),
        (200, b"<html>OK</html>", {"content-type": "text/html"}),
        (200, b"{}", {"content-length": "100"}),
        (200, b"", EVENT_STREAM),
        (200, b"data: {broken\n\n", EVENT_STREAM),
        (202,),
    ],
)
def test_an_unreadable_response_has_an_unknown_effect(scripted_server, response):
    scripted_server.handlers["tools/call"] = lambda _: scripted_server.Response(*response)
    with scripted_server.create_client() as server, pytest.raises(UnknownEffect):
        call_tool(server.tools[0])
    assert scripted_server.methods.count("tools/call") == 1


@pytest.mark.parametrize("status", [200, 400])
def test_an_error_without_an_id_reaches_the_model(scripted_server, status):
    body = b'{"jsonrpc": "2.0", "id": null, "error": {"code": -32602, "message": "No such order"}}'
    scripted_server.handlers["tools/call"] = lambda _: scripted_server.Response(status, body)
    with scripted_server.create_client() as server, pytest.raises(ToolError, match=r"The call failed.*No such order"):
        call_tool(server.tools[0])


def test_calls_with_an_expired_session_run_once_in_a_new_session(scripted_server):
    with scripted_server.create_client() as server, ThreadPoolExecutor() as pool:
        tools = server.tools
        scripted_server.session_id = "second"
        assert list(pool.map(call_tool, tools * 3)) == ["Paid."] * 3
        assert server.tools is tools
    assert scripted_server.methods.count("tools/call") == 3


def test_a_call_is_resent_only_once(scripted_server):
    scripted_server.handlers["tools/call"] = lambda _: scripted_server.Response(404)
    with scripted_server.create_client() as server, pytest.raises(ToolError, match="session id"):
        call_tool(server.tools[0])
    assert scripted_server.methods.count("tools/call") == 2


def test_a_call_is_not_sent_if_the_session_cannot_be_renewed(scripted_server):
    with scripted_server.create_client() as server:
        scripted_server.session_id = "second"
        scripted_server.handlers["initialize"] = lambda _: scripted_server.Response(503)
        with pytest.raises(ToolError, match="was not made"):
            call_tool(server.tools[0])
        assert not server.tools
