"""Pagination, omitted capabilities, and how often the tool list is fetched."""

import sys
import time

import pytest
from mcp_support import build_plain_command, build_tool_entry, call_tool

from harness import MCPServer
from harness.runtime.mcp import refresh


def build_page(names, **fields):
    return {"tools": [build_tool_entry(name) for name in names], **fields}


def get_tool_names(scripted_server):
    with scripted_server.create_client() as server:
        return "".join(tool.name for tool in server.tools)


@pytest.mark.parametrize(
    "pages",
    [
        {None: build_page("a", nextCursor=""), "": build_page("b")},
        {None: build_page("ab", nextCursor="")},
        {None: build_page("ab", nextCursor=""), "": build_page("ab", nextCursor="")},
        {None: build_page("a", nextCursor="x"), "x": build_page("b", nextCursor="x")},
        {None: build_page("", nextCursor="x"), "x": build_page("ab", nextCursor=None)},
        {None: build_page("a", nextCursor=1), "1": build_page("b")},
        {None: build_page("ab", ttlMs=-1, cacheScope=5)},
    ],
)
def test_every_page_is_read(scripted_server, caplog, pages):
    scripted_server.handlers["tools/list"] = lambda params: pages.get(
        params.get("cursor"), scripted_server.Error(-32602)
    )
    assert get_tool_names(scripted_server) == "ab"
    assert "may be missing" not in caplog.text


def test_a_rejected_cursor_restarts_the_list(scripted_server):
    responses = iter([build_page("a", nextCursor="x"), scripted_server.Error(-32602), build_page("bc")])
    scripted_server.handlers["tools/list"] = lambda _: next(responses)
    assert get_tool_names(scripted_server) == "bc"


def test_a_cursor_that_is_always_rejected_keeps_the_earlier_pages(scripted_server, caplog):
    first_page = build_page("a", nextCursor="x")
    scripted_server.handlers["tools/list"] = lambda params: (
        scripted_server.Error(-32602) if params.get("cursor") else first_page
    )
    assert get_tool_names(scripted_server) == "a"
    assert "rejected its own nextCursor" in caplog.text


def test_an_endless_list_keeps_its_tools(scripted_server, caplog):
    scripted_server.handlers["tools/list"] = lambda params: build_page("a", nextCursor=f"{params.get('cursor')}x")
    assert get_tool_names(scripted_server) == "a"
    assert "had not ended after 21 pages" in caplog.text


@pytest.mark.parametrize("transport", ["sse", "json", "stream"])
def test_a_split_surrogate_pair_does_not_lose_the_list(scripted_server, transport):
    entry = build_tool_entry("a", description="\N{ROCKET} \\ud83d \ud83d")
    scripted_server.handlers["tools/list"] = lambda _: {"tools": [entry]}
    scripted_server.streams_responses = transport == "stream"
    with scripted_server.create_client("sse" if transport == "sse" else "http") as server:
        assert server.tools[0].description == "\N{ROCKET} \\ud83d \N{REPLACEMENT CHARACTER}"


def test_a_server_without_tools_connects(scripted_server, caplog):
    del scripted_server.handlers["tools/list"]
    assert get_tool_names(scripted_server) == ""
    assert "does not implement tools/list" in caplog.text


def test_a_server_may_omit_its_capabilities_and_name(scripted_server):
    scripted_server.handlers["initialize"] = lambda _: {"protocolVersion": "2025-06-18"}
    assert get_tool_names(scripted_server) == "pay"


def test_a_list_is_not_polled_within_its_ttl(scripted_server, monkeypatch):
    monkeypatch.setattr(refresh, "POLL_SECONDS", 0.01)
    scripted_server.handlers["tools/list"] = lambda _: build_page("a", ttlMs=60_000)
    with scripted_server.create_client():
        time.sleep(0.3)
    assert scripted_server.methods.count("tools/list") == 1


def test_a_notification_for_every_list_request_is_throttled(scripted_server):
    scripted_server.handlers["tools/list"] = lambda _: scripted_server.notify_change() or build_page("a")
    with scripted_server.create_client():
        time.sleep(0.7)
    assert scripted_server.methods.count("tools/list") < 10


def test_a_log_line_on_stdout_triggers_no_refresh():
    # The wrapper logs each line of the server to stdout, and replaces "COUNT" with the number of lists so far.
    source = """
import subprocess, sys
count = 0
for line in subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True).stdout:
    count += '"inputSchema"' in line
    print("DEBUG sending a response", line.replace("COUNT", str(count)), sep="\\n", end="", flush=True)
"""
    with MCPServer("noisy", command=[sys.executable, "-S", "-c", source, *build_plain_command()]) as server:
        results = [call_tool(server.tools[0], result={"content": "COUNT"}) for _ in range(2)]
    assert results == ["1", "1"]


def test_polls_have_jitter():
    delays = {refresh.add_jitter(100) for _ in range(20)}
    assert len(delays) > 1
    assert all(100 <= delay <= 125 for delay in delays)
