"""Times a client's steps at growing depths."""

import pickle
import re
import resource
import statistics
import sys
import time
import uuid
from http.client import HTTPConnection
from itertools import pairwise
from types import SimpleNamespace

WINDOW_STEPS = 11
"""How many steps are timed around each depth."""
MIN_TIMED_STEPS = 3
MAX_WINDOW_CPU_SECONDS = 2.0
"""A window closes early once it has MIN_TIMED_STEPS steps and has taken this many seconds of CPU."""
TAG = b"feed%010d"
"""Every id from the stub contains this pattern."""
_IDS = re.compile(rb"feed\d{10}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Script:
    """Records the CPU time at each tool call, and tells the stub to end the turn when the window is full."""

    def __init__(self, job) -> None:
        self.job, self.depth = job, 0
        self.step = SimpleNamespace(declare=[tool["name"] for tool in job.tools], defer=[], allow=None, item=None)

    def open_window(self, start: int, size: int) -> None:
        self.start, self.size, self.times = start, size, []

    def handle_call(self, **arguments) -> str:
        self.depth += 1
        if self.depth == self.start:
            self._notify_stub("/start")
        if self.depth >= self.start:
            times = self.times
            times.append(time.process_time())
            is_slow = len(times) > MIN_TIMED_STEPS and times[-1] - times[0] > MAX_WINDOW_CPU_SECONDS
            if len(times) > self.size or is_slow:
                self._notify_stub("/finish")
        return f"{self.depth:06} {self.job.result}"[: len(self.job.result)]

    def _notify_stub(self, path: str) -> None:
        stub = HTTPConnection(self.job.url.removeprefix("http://"))
        stub.request("GET", path)
        stub.getresponse()
        stub.close()


def _extend_history(turn: list, steps: int) -> list:
    """A turn of one call, with that call and its result repeated in the client's own types, under new ids."""
    pickled = pickle.dumps(turn[1:-1])

    def copy_step(n: int) -> list:
        def replace_id(found: re.Match) -> bytes:
            if b"-" in found[0]:
                return str(uuid.uuid4()).encode()
            return TAG % (10**9 + n)

        return pickle.loads(_IDS.sub(replace_id, pickled))

    return [turn[0], *(message for n in range(steps) for message in copy_step(n)), turn[-1]]


class StepTimer:
    """One client, measured at one depth after another."""

    def __init__(self, make_client, job) -> None:
        self.job, self.script = job, Script(job)
        self.client = make_client(job, self.script)
        self.script.open_window(1, 0)
        self.history = self.first = self.client.run("Begin.", [])

    def measure_at_depth(self, depth: int) -> dict:
        script, start = self.script, depth - WINDOW_STEPS // 2
        if self.job.prebuilt:
            script.depth, self.history = start - 1, _extend_history(self.first, start - 1)
        script.open_window(start, WINDOW_STEPS)
        self.history = self.client.run("Go on.", self.history)
        steps = [later - earlier for earlier, later in pairwise(script.times)]
        return {"ms": 1000 * statistics.median(steps), "timed_steps": len(steps), "peak_mb": _get_peak_bytes() / 1e6}


def _get_peak_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with open("/proc/self/status") as status:  # Here ru_maxrss would start at the size of the parent process.
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])
