"""The simulator's HTTP server, argument validation and independence from the library."""

import asyncio
import inspect
import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from harness.simulator import Simulator, cache_evidence


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"model": "claude-opus-5", "max_tokens": 1, "messages": [1]}'])
def test_a_malformed_request_is_a_400(sim, body):
    assert httpx2.post(f"{sim.url}/v1/messages", content=body, trust_env=False).status_code == 400


def test_an_exception_in_a_script_is_raised_on_close():
    with pytest.raises(ZeroDivisionError), Simulator(respond=lambda prompt: 1 / 0) as sim:
        httpx2.post(f"{sim.url}/responses", json={"model": "m", "input": "hi"}, trust_env=False)


def test_an_unknown_feature_raises_value_error():
    with pytest.raises(ValueError, match="Unknown feature 'cache'"):
        Simulator(off=["cache"])


def test_an_unknown_api_raises_value_error():
    with pytest.raises(ValueError, match="Unknown API"):
        cache_evidence("claude", "claude-opus-5")


def test_1000_concurrent_connections_are_served(sim):
    body = json.dumps({"model": "m", "input": "hi"})

    async def send_concurrently():
        connections = await asyncio.gather(
            *(asyncio.open_connection("127.0.0.1", urlsplit(sim.url).port) for _ in range(1000))
        )
        for _, writer in connections:
            writer.write(f"POST /responses HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        status_lines = [await reader.readline() for reader, _ in connections]
        for _, writer in connections:
            writer.close()
        return status_lines

    resource = pytest.importorskip("resource")
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 2100:
        pytest.skip("needs 2,100 open files")
    assert asyncio.run(send_concurrently()) == [b"HTTP/1.1 200 OK\r\n"] * 1000


def test_the_simulator_imports_nothing_from_the_library():
    package_directory = Path(inspect.getfile(Simulator)).parent
    for file in package_directory.rglob("*.py"):
        depth = len(file.relative_to(package_directory).parts)
        parent_prefix = re.escape("." * (depth + 1))  # A relative import with this many dots leaves the package.
        assert not re.search(rf"^\s*(from|import) (harness|{parent_prefix})", file.read_text(), re.M), file
