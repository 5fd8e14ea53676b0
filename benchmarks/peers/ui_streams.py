"""The server's CPU for concurrent AG-UI streams: `harness.ui` beside pydantic-ai's adapter and a bare relay."""

import argparse
import asyncio
import json
import resource
import tempfile
from functools import partial
from pathlib import Path

import httpx2
from environments import PEERS_DIRECTORY, get_interpreter
from many_streams import DELTA_TEXT, EVENTS, find_free_port, serve_stream
from output import print_table, print_verdict
from servers import run_server
from ui_server import ENDPOINTS, PARAMETERS

TARGET_RATIO = 5
MAX_OPENING_STREAMS = 2
PAGE_TOOLS = [{"name": f"page_{index}", "description": "A tool.", "parameters": PARAMETERS} for index in range(5)]


async def read_stream(port: int, number: int) -> None:
    messages = [{"id": "1", "role": "user", "content": f"Question {number}."}]
    body = json.dumps({"threadId": str(number), "runId": "1", "messages": messages, "tools": PAGE_TOOLS})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    headers = f"host: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
    writer.write(f"POST /chat HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
    response = (await reader.read()).decode()
    writer.close()
    assert response.count(DELTA_TEXT) == EVENTS and "RUN_ERROR" not in response, response[-500:]


async def read_streams(upstream_port: int, port: int, stream_count: int, seconds_per_event: float) -> None:
    """Open the streams a few at a time, since a burst makes the SDK time out and retry. Then start their text."""
    opening_slots, all_open = asyncio.Semaphore(MAX_OPENING_STREAMS), asyncio.Barrier(stream_count)

    async def open_stream(number: int) -> None:
        await opening_slots.acquire()
        await read_stream(port, number)

    async def wait_for_start() -> None:
        opening_slots.release()
        index = await all_open.wait()
        await asyncio.sleep(seconds_per_event * index / stream_count)

    serve = partial(serve_stream, seconds_per_event=seconds_per_event, wait_for_start=wait_for_start)
    async with await asyncio.start_server(serve, "127.0.0.1", upstream_port, backlog=stream_count):
        await asyncio.gather(*map(open_stream, range(stream_count)))


def measure_cpu_seconds(name: str, arguments: argparse.Namespace) -> float:
    upstream_port, port = find_free_port(), find_free_port()
    command = [get_interpreter(name), PEERS_DIRECTORY / "ui_server.py", name, str(port)]
    command += [f"http://127.0.0.1:{upstream_port}", str(arguments.tools)]
    cpu_url = f"http://127.0.0.1:{port}/cpu"
    with tempfile.TemporaryDirectory() as directory, run_server(command, cpu_url, Path(directory), {}):
        asyncio.run(read_streams(upstream_port, port, 1, 0))  # The first request imports modules and loads prices.
        start = httpx2.get(cpu_url, trust_env=False, timeout=60).json()
        asyncio.run(read_streams(upstream_port, port, arguments.streams, arguments.interval))
        return httpx2.get(cpu_url, trust_env=False, timeout=60).json() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--tools", type=int, default=200, help="the number of the server's tools")
    parser.add_argument("--interval", type=float, default=0.05, help="the seconds between the deltas of a stream")
    parser.add_argument("--server", choices=ENDPOINTS, action="append")
    arguments = parser.parse_args()
    _, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(max_files, 2 * arguments.streams + 1000), max_files))

    seconds = {name: measure_cpu_seconds(name, arguments) for name in arguments.server or ENDPOINTS}
    rows = [[name, f"{total:.1f}", f"{1000 * total / arguments.streams:.1f}"] for name, total in seconds.items()]
    title = f"{arguments.streams:,} concurrent streams of {EVENTS} deltas, with {arguments.tools} tools"
    print_table(title, [["server", "CPU seconds", "ms per stream"], *rows])
    if seconds.keys() >= {"harness", "pydantic-ai-ui"}:
        ratio = seconds["pydantic-ai-ui"] / seconds["harness"]
        print_verdict(ratio >= TARGET_RATIO, f"{ratio:.1f}x less CPU than pydantic-ai; the target is {TARGET_RATIO}x")


if __name__ == "__main__":
    main()
