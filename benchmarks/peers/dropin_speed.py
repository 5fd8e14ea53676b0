"""What the drop-in adds to a request: CPU in the client, delay in the proxy, and delay under many streams."""

import argparse
import json
import re
import statistics
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

import environments
import httpx2
import many_streams
import speed
from clients.loops import CALL_RUNNERS
from clients.wire import build_definition
from output import print_table, print_verdict
from proxies import run_harness_proxy, run_headroom_proxy, run_litellm_proxy
from speed_report import FRAMEWORKS, STEPS, TOOLS
from stub import MODELS, Stub

from harness.dropin import http_client
from harness.dropin.request_planner import SUSPENSION_REASON

PATHS = {"anthropic": "/v1/messages", "openai": "/v1/responses"}
HEADERS = {"content-type": "application/json", "authorization": f"Bearer {environments.DUMMY_KEY}"}
TIMED_STEPS = 21
STEPS_PER_CHANGE = 7
CPU_SHARE = 1 / 5
MAX_DELAY_RATIOS = {"litellm": 1 / 10, "headroom": 1 / 2}
WARM_UP_STEPS = 3
MAX_SENT_STEPS = 400
BYTES_PER_TOKEN = 4
REQUEST_TIMEOUT_SECONDS = 120


class Size(NamedTuple):
    tool_count: int
    step_count: int
    sample_count: int


class Agent:
    """A growing history, as request bodies. One of its tools is swapped for another every few steps."""

    def __init__(self, api: str, tool_count: int) -> None:
        self.api = api
        self.steps = 0
        self.tools = [build_definition(api, speed.build_tool(number)) for number in range(tool_count + 1)]
        self.history = [json.dumps({"role": "user", "content": "Begin."})]

    def build_body(self) -> bytes:
        omitted_tool = self.tools[-1 - self.steps // STEPS_PER_CHANGE % 2]
        fields = {"model": MODELS[self.api], "tools": [tool for tool in self.tools if tool is not omitted_tool]}
        history_field = "input"
        if self.api == "anthropic":
            fields["max_tokens"] = 1000
            history_field = "messages"
        return f'{json.dumps(fields)[:-1]}, "{history_field}": [{",".join(self.history)}]}}'.encode()

    def add_response(self, reply: bytes) -> None:
        reply_items, results = CALL_RUNNERS[self.api](json.loads(reply), lambda **arguments: speed.RESULT)
        self.history += map(json.dumps, [*reply_items, *results])
        self.steps += 1


def report_cache_hit(stub: Stub, api: str, body: bytes) -> None:
    """Make the stub's usage report `body` as cached. Otherwise the drop-in suspends its rewrites."""
    token_count = len(body) // BYTES_PER_TOKEN
    fields = {"anthropic": rb"cache_read_input_tokens", "openai": rb"input_tokens|cached_tokens"}[api]
    chunks = stub.replies[PATHS[api].removeprefix("/v1")][0]
    chunks[:] = [re.sub(rb'"(%s)": ?\d+' % fields, rb'"\1":%d' % token_count, chunk) for chunk in chunks]


def measure_added_cpu(stub: Stub, api: str, size: Size) -> float:
    """The mean milliseconds that the drop-in's client takes more than a plain one, tool changes included."""
    agent, url, differences = Agent(api, size.tool_count), stub.url + PATHS[api], []
    with http_client(platform="direct", trust_env=False) as dropin, httpx2.Client(trust_env=False) as plain:
        while agent.steps < size.step_count:
            body = agent.build_body()
            report_cache_hit(stub, api, body)
            start = time.thread_time()
            reply = dropin.post(url, content=body, headers=HEADERS)
            middle = time.thread_time()
            if agent.steps >= size.step_count - size.sample_count:
                plain.post(url, content=body, headers=HEADERS)
                differences.append((middle - start) - (time.thread_time() - middle))
            agent.add_response(reply.content)
        assert dropin.mender.tally.optimizations["tool changes"] > size.step_count / 2
    return 1000 * statistics.mean(differences)


def find_fastest_framework(stub: Stub, api: str, size: Size) -> tuple[float, str]:
    cells = [
        speed.measure_client(stub, name, api, size.tool_count, [size.step_count], real=False)[0] for name in FRAMEWORKS
    ]
    return min((cell["ms"], cell["client"]) for cell in cells if "ms" in cell)


def post_request(connection: HTTPConnection, path: str, body: bytes) -> tuple[bytes, float]:
    """Return the response body and the elapsed milliseconds."""
    start = time.perf_counter()
    connection.request("POST", path, body, HEADERS)
    response = connection.getresponse()
    reply = response.read()
    if SUSPENSION_REASON in response.getheader("x-harness-result", ""):
        raise RuntimeError("The drop-in suspended its rewrites, so the measured delay would be too low.")
    if response.status != 200:
        raise HTTPException(f"status {response.status}: {reply[:300]!r}")
    return reply, 1000 * (time.perf_counter() - start)


def measure_delays(stub: Stub, urls: dict[str, str], api: str, size: Size) -> dict[str, list[float]]:
    """Return the milliseconds of each timed request, by route. A competing proxy that fails is reported and omitted.

    Every route receives the same last requests in turn, so load affects all routes. Only this project's proxy also
    receives earlier ones, up to `MAX_SENT_STEPS` in all, so that it has the state of their tool changes.
    """
    agent, times = Agent(api, size.tool_count), {name: [] for name in urls}
    hosts = {name: url.removeprefix("http://") for name, url in urls.items()}
    with closing(HTTPConnection(hosts["direct"])) as connection:
        while agent.steps < size.step_count - MAX_SENT_STEPS:
            stub.count = agent.steps
            agent.add_response(post_request(connection, PATHS[api], b"{}")[0])  # The stub ignores the body.
    while agent.steps < size.step_count:
        body, replies = agent.build_body(), {}
        report_cache_hit(stub, api, body)
        for name in list(times) if agent.steps >= size.step_count - size.sample_count - WARM_UP_STEPS else ["harness"]:
            stub.count = agent.steps  # Every route then sees the response ids that the next request replays.
            try:
                # A server may close an idle connection while a slower route is measured.
                with closing(HTTPConnection(hosts[name], timeout=REQUEST_TIMEOUT_SECONDS)) as connection:
                    connection.connect()
                    replies[name], milliseconds = post_request(connection, PATHS[api], body)
                times[name].append(milliseconds)
            except (HTTPException, OSError) as error:
                if name not in MAX_DELAY_RATIOS:
                    raise
                print_verdict(None, f"{name}, {api}: {error}")
                del times[name]
        agent.add_response(replies["harness"])
    return {name: samples[-size.sample_count :] for name, samples in times.items()}


def print_cpu(stub: Stub, size: Size) -> None:
    print(f"\nClient CPU at {size.tool_count} tools and {size.step_count} steps")
    for api in PATHS:
        added = measure_added_cpu(stub, api, size)
        peer_ms, name = find_fastest_framework(stub, api, size)
        summary = f"{added:.2f} ms beside {peer_ms:.1f} ms ({name}): {added / peer_ms:.3f}"
        print_verdict(added < CPU_SHARE * peer_ms, f"under a fifth of the lightest framework's, {api}: {summary}")


def print_delay(stub: Stub, size: Size) -> None:
    print(f"\nThe delay that a proxy adds at {size.tool_count} tools and {size.step_count} steps")
    proxies = {"harness": run_harness_proxy, "litellm": run_litellm_proxy, "headroom": run_headroom_proxy}
    with ExitStack() as stack:
        urls = {"direct": stub.url} | {name: stack.enter_context(run(stub.url)) for name, run in proxies.items()}
        for api in PATHS:
            times = measure_delays(stub, urls, api, size)
            direct_ms = statistics.median(times.pop("direct"))
            added = {name: statistics.median(samples) - direct_ms for name, samples in times.items()}
            for name, samples in times.items():
                metrics = {"median": statistics.median, "mean": statistics.mean, "minimum": min, "maximum": max}
                columns = [f"{label} {compute(samples) - direct_ms:.1f} ms" for label, compute in metrics.items()]
                print(f"  {api}, {name}: {', '.join(columns)}", flush=True)
            for name, max_ratio in MAX_DELAY_RATIOS.items():
                if name in added:
                    ratio = added["harness"] / added[name]
                    print_verdict(ratio <= max_ratio, f"at most {max_ratio} of {name}'s median, {api}: {ratio:.3f}")


def print_streams() -> None:
    rows = [["route", "first event, median", "first event, 99th", "last event, median", "last event, 99th"]]
    upstream = many_streams.find_free_port()
    with run_harness_proxy(f"http://127.0.0.1:{upstream}") as url:
        for route, through in {"direct": upstream, "harness proxy": httpx2.URL(url).port}.items():
            rows.append([route, *(f"{ms:.0f}" for ms in many_streams.measure_streams(upstream, through))])
    print_table(f"{many_streams.STREAMS} streams at once: wall milliseconds from the request", rows)


def main() -> None:
    parts = ["cpu", "delay", "streams"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--tools", type=int, default=TOOLS, help="the tool count, for cpu and delay")
    parser.add_argument("--steps", type=int, default=STEPS, help="the step count, for cpu and delay")
    parser.add_argument("--samples", type=int, default=TIMED_STEPS, help="how many of the last steps to time")
    arguments = parser.parse_args()
    size = Size(arguments.tools, arguments.steps, arguments.samples)
    max_sample_count = min(size.step_count, MAX_SENT_STEPS) - WARM_UP_STEPS
    if size.tool_count < 2 or not 1 <= size.sample_count <= max_sample_count:
        parser.error(f"--tools must be at least 2, and --samples from 1 to {max_sample_count} at this --steps")
    environments.clear_vendor_variables()
    stub = Stub()
    if "cpu" in arguments.part:
        print_cpu(stub, size)
    if "delay" in arguments.part:
        print_delay(stub, size)
    if "streams" in arguments.part:
        print_streams()


if __name__ == "__main__":
    main()
