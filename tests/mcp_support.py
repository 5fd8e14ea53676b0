"""What the tests of MCP servers share."""

import asyncio
import json
import socket
import sys
import time
from pathlib import Path

from harness import MCPServer

TESTS_DIRECTORY = Path(__file__).parent


def build_tool_entry(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


def build_plain_command(*tools):
    return [
        sys.executable,
        "-S",
        str(TESTS_DIRECTORY / "runtime/mcp/plain_server.py"),
        json.dumps(tools or [build_tool_entry("echo")]),
    ]


def create_plain_server(*tools, **options):
    return MCPServer("plain", command=build_plain_command(*tools), **options)


def call_tool(tool, **arguments):
    return asyncio.run(asyncio.wait_for(tool(**arguments), 30))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
