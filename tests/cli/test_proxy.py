"""`harness proxy` as a process."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from agents import KEY, Claude

from harness.simulator import Call

TOKEN = "dummy-access-token-0123456789"


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_a_proxy_configured_by_the_environment_drains_and_prints_its_summary(sim, stop_signal):
    settings = {
        "HARNESS_PROXY_LISTEN_PORT": "0",
        "HARNESS_PROXY_UPSTREAM": f"anthropic={sim.url} {sim.url}/unused",
        "HARNESS_PROXY_PLATFORM": "direct",
        "HARNESS_PROXY_TOKEN": f"{TOKEN}\n",
        "HARNESS_PROXY_DRAIN_TIMEOUT": "60",
    }
    is_draining = Event()

    def respond_during_shutdown(prompt):
        process.send_signal(stop_signal)
        is_draining.wait(30)
        return Call("read")

    sim.respond = lambda prompt: Call("read")
    with (
        subprocess.Popen(
            [sys.executable, "-m", "harness.cli", "proxy"],
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process,
        ThreadPoolExecutor() as executor,
    ):
        try:
            output = process.stdout.readline()
            agent = Claude("claude-opus-5", re.search(r"http://\S+", output)[0] + f"/harness-token/{TOKEN}")
            for tools in (["read"], ["read"], ["read", "edit"]):
                agent.run_step(tools, "Go on.")
            sim.respond = respond_during_shutdown
            last_step = executor.submit(agent.run_step, ["read"], "Go on.")
            for line in process.stdout:
                output += line
                if "In-flight requests have 60 seconds" in line:
                    is_draining.set()
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert last_step.result() == ["read"]
    assert output.count("info: time=") == 4
    assert "2 kept the prefix through tool changes" in output
    assert "a saving of $" in output
    assert KEY not in output
    assert TOKEN not in output
