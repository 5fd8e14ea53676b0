"""The lifecycle of a connection: options, timeouts, shutdown, threads and forks."""

import asyncio
import json
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp_support import TESTS_DIRECTORY, build_tool_entry, call_tool, create_plain_server, wait_until

from harness import ConfigError, MCPError, MCPServer, ToolError
from harness.model.errors import UnknownEffect


def test_a_token_in_the_command_is_masked_in_errors():
    command = [sys.executable, "-c", "import sys; sys.exit(str(sys.argv))", "--api-key", "dummy-0123456789"]
    with pytest.raises(MCPError, match="redacted") as caught, MCPServer("s", command=command):
        pass
    assert "dummy-0123456789" not in str(caught.value)


def test_a_result_is_kept_when_the_next_refresh_hangs():
    with create_plain_server(timeout=1) as server:
        assert (
            call_tool(server.tools[0], tools=None, result={"content": [{"type": "text", "text": "Paid."}]}) == "Paid."
        )


def test_a_long_call_is_not_cancelled_by_a_refresh_timeout():
    with create_plain_server(connect_timeout=1.5) as server:
        assert (
            call_tool(server.tools[0], tools=[build_tool_entry("echo")], seconds=2, result={"content": "Done."})
            == "Done."
        )


def test_only_the_tail_of_stderr_is_kept(caplog):
    with create_plain_server() as server:
        tracemalloc.start()
        with pytest.raises(UnknownEffect):
            call_tool(server.tools[0], stderr_megabytes=100, exit_message="out of memory")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        wait_until(lambda: "out of memory" in caplog.text)
    assert peak < 20 * 2**20


def test_stopping_a_server_ends_its_calls_and_its_process():
    server = create_plain_server()

    async def stop_during_a_call():
        async with server:
            tool = server.tools[0]
            pid = json.loads(await tool())["pid"]
            call_task = asyncio.create_task(tool(seconds=600, tools=[]))
            await asyncio.sleep(0.2)
        with pytest.raises(UnknownEffect):
            await call_task
        return tool, pid

    tool, pid = asyncio.run(stop_during_a_call())
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    with pytest.raises(ToolError, match="was not made"):
        call_tool(tool)


def test_many_threads_share_one_server():
    server = create_plain_server()

    def call_server(number):
        with server:
            return call_tool(server.tools[0], result={"content": str(number)})

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call_server, range(32))) == [str(number) for number in range(32)]
    assert not server.tools


FORK_SCRIPT = """
import json, os, sys
from mcp_support import call_tool, create_plain_server

def get_server_pid():
    return json.loads(call_tool(server.tools[0]))["pid"]

with create_plain_server() as server:
    before = get_server_pid()
    child = os.fork()
    if child == 0:
        print("child has its own:", get_server_pid() != before)
        sys.exit()
    print("child exit:", os.waitpid(child, 0)[1])
    print("parent keeps its own:", get_server_pid() == before)
create_plain_server().attach_session(required=True)  # An open connection must not block the exit.
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_process_gets_its_own_connection():
    process = subprocess.run(
        [sys.executable, "-c", FORK_SCRIPT], cwd=TESTS_DIRECTORY, capture_output=True, text=True, timeout=90
    )
    assert process.stdout.splitlines() == ["child has its own: True", "child exit: 0", "parent keeps its own: True"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a command or a url"),
        ({"command": "uvx server"}, "as a list"),
        ({"url": "localhost:8000"}, "starts with http"),
        ({"command": ["a"], "env": {"TOKEN": None}}, "None as the value of 'TOKEN'"),
        ({"command": ["a"], "exclude": "wipe"}, "lists of names"),
        ({"command": ["a"], "approval": lambda path: path == "/"}, "a function of `call`"),
        ({"url": "http://a.test", "headers": {"Key": "a\nb"}}, "control or non-ASCII character"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(ConfigError, match=message):
        MCPServer("s", **options)


def test_without_the_sdk_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ConfigError, match=r"\[mcp\]"):
        create_plain_server()
