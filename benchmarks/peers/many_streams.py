"""Many streams at once, from an upstream that sends events at a model's pace. Both ends use bare sockets."""

import asyncio
import json
import re
import socket
import statistics
import time
from collections.abc import Awaitable, Callable

STREAMS = 200
EVENTS = 100
SECONDS_PER_EVENT = 0.05
SECONDS_BETWEEN_STARTS = 0.01
DELTA_TEXT = "A few words. "
_LAST_CHUNK = b"0\r\n\r\n"


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _encode_chunk(kind: str, **fields: object) -> bytes:
    event = f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(event), event)


async def serve_stream(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    seconds_per_event: float = SECONDS_PER_EVENT,
    wait_for_start: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Answer one request with a Claude stream. Its text starts when `wait_for_start` returns."""
    head = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(re.search(rb"content-length: (\d+)", head.lower())[1]))
    writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
    writer.write(b"transfer-encoding: chunked\r\nconnection: close\r\n\r\n")
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-opus-5", "content": []}
    usage = {"input_tokens": 1000, "output_tokens": EVENTS}
    writer.write(_encode_chunk("message_start", message={**message, "usage": usage}))
    writer.write(_encode_chunk("content_block_start", index=0, content_block={"type": "text", "text": ""}))
    if wait_for_start:
        await wait_for_start()
    delta = _encode_chunk("content_block_delta", index=0, delta={"type": "text_delta", "text": DELTA_TEXT})
    for _ in range(EVENTS):
        await asyncio.sleep(seconds_per_event)
        writer.write(delta)
    writer.write(_encode_chunk("content_block_stop", index=0))
    writer.write(_encode_chunk("message_delta", delta={"stop_reason": "end_turn"}, usage=usage))
    writer.write(_encode_chunk("message_stop") + _LAST_CHUNK)
    writer.close()


async def _time_stream(port: int, number: int) -> tuple[float, float]:
    """The seconds until one stream's first event, and until its last."""
    await asyncio.sleep(number * SECONDS_BETWEEN_STARTS)
    tools = [{"name": f"tool_{index}", "input_schema": {"type": "object"}} for index in range(20)]
    messages = [{"role": "user", "content": f"Question {number}. " * 1000}]
    settings = {"model": "claude-opus-5", "max_tokens": 1000, "stream": True}
    body = json.dumps({**settings, "tools": tools, "messages": messages})

    start = time.perf_counter()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"POST /v1/messages HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
    await reader.readuntil(b"message_start")
    first = time.perf_counter() - start
    rest = await reader.readuntil(b"message_stop")
    last = time.perf_counter() - start
    assert rest.count(b"text_delta") == EVENTS
    await reader.readuntil(_LAST_CHUNK)
    writer.close()
    return first, last


async def _time_streams(upstream: int, port: int) -> list[tuple[float, float]]:
    async with await asyncio.start_server(serve_stream, "127.0.0.1", upstream, backlog=STREAMS):
        await _time_stream(port, 0)  # The first request loads the price list.
        return await asyncio.gather(*(_time_stream(port, number) for number in range(STREAMS)))


def measure_streams(upstream: int, port: int) -> list[float]:
    """Serve on `upstream`, and stream through `port`. Gives the median and the 99th percentile of both times, in ms."""
    percentiles = []
    for seconds in zip(*asyncio.run(_time_streams(upstream, port)), strict=True):
        percentiles += [1000 * statistics.median(seconds), 1000 * statistics.quantiles(seconds, n=100)[-1]]
    return percentiles
